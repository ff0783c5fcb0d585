//! A typed method for each request.

use std::collections::BTreeMap;
use std::time::Duration;

use brine_messages::v1::{self, reply, request};
use brine_messages::{duration, limits, output};

use super::{Client, ClientError};

/// Sends a request, and unwraps the one kind of reply that it calls for.
macro_rules! send {
    ($client:expr, $request:ident $body:expr => $reply:ident) => {
        match $client.request(request::Body::$request($body)).await? {
            reply::Body::$reply(reply) => reply,
            _ => return Err(ClientError::BadReply("it is of the wrong kind".into())),
        }
    };
}

impl Client {
    /// Returns once the job is stored.
    pub async fn submit(&mut self, submit: v1::Submit) -> Result<v1::Job, ClientError> {
        Ok(send!(self, Submit submit => Job))
    }

    /// The minions on which a retry of a job would run. Takes a jid or a request id, and starts
    /// nothing.
    pub async fn plan_retry(&mut self, job: &str) -> Result<v1::RetryPlan, ClientError> {
        Ok(send!(self, PlanRetry v1::PlanRetry { job: job.into() } => RetryPlan))
    }

    /// Waits a while for runs that have changed since `cursor`, which is zero at first. With
    /// `open_runs`, a start or new output counts as a change too.
    pub async fn follow(
        &mut self,
        jid: &str,
        cursor: u64,
        open_runs: bool,
    ) -> Result<v1::Progress, ClientError> {
        let wait_ms = duration::millis(limits::heartbeat(self.outage_timeout));
        self.progress(v1::Follow {
            jid: jid.into(),
            cursor,
            wait_ms,
            open_runs,
            ..Default::default()
        })
        .await
    }

    /// Like [`follow`](Self::follow), with every field of the request.
    pub async fn progress(&mut self, follow: v1::Follow) -> Result<v1::Progress, ClientError> {
        Ok(send!(self, Follow follow => Progress))
    }

    /// The minions that a target matches now.
    pub async fn preview(&mut self, target: &v1::Target) -> Result<v1::Preview, ClientError> {
        let mut minions: Vec<String> = Vec::new();
        loop {
            let after = minions.last().cloned().unwrap_or_default();
            let request = v1::PreviewTarget { target: Some(target.clone()), after };
            let page = self.preview_page(request).await?;
            minions.extend(page.minions);
            if !page.more {
                return Ok(v1::Preview { minions, ..page });
            }
        }
    }

    pub async fn preview_page(
        &mut self,
        page: v1::PreviewTarget,
    ) -> Result<v1::Preview, ClientError> {
        Ok(send!(self, PreviewTarget page => Preview))
    }

    /// Waits until every run has ended, and returns them by minion id.
    pub async fn wait(&mut self, jid: &str) -> Result<Vec<v1::Run>, ClientError> {
        let mut runs = BTreeMap::new();
        let mut cursor = 0;
        loop {
            let progress = self.follow(jid, cursor, false).await?;
            runs.extend(progress.runs.into_iter().map(|run| (run.minion.clone(), run)));
            cursor = progress.cursor;
            if progress.done {
                return Ok(runs.into_values().collect());
            }
        }
    }

    /// Looks a job up by its jid or its request id.
    pub async fn job(&mut self, job: &str) -> Result<v1::Job, ClientError> {
        Ok(send!(self, GetJob v1::GetJob { job: job.into() } => Job))
    }

    /// The newest jobs, newest first.
    pub async fn jobs(&mut self, most: usize) -> Result<Vec<v1::Job>, ClientError> {
        self.find_jobs(&v1::JobFilter::default(), "", most).await
    }

    /// The newest jobs that pass the filter, newest first. `before` is empty, or a jid.
    pub async fn find_jobs(
        &mut self,
        filter: &v1::JobFilter,
        before: &str,
        most: usize,
    ) -> Result<Vec<v1::Job>, ClientError> {
        let mut jobs = Vec::new();
        let mut before = before.to_owned();
        while jobs.len() < most {
            let limit = u32::try_from(most - jobs.len()).unwrap_or(u32::MAX);
            let page = self
                .list_jobs(v1::ListJobs { before, limit, filter: Some(filter.clone()) })
                .await?;
            jobs.extend(page.jobs);
            before = page.next;
            if !page.more {
                break;
            }
        }
        Ok(jobs)
    }

    /// One page of jobs.
    pub async fn list_jobs(&mut self, list: v1::ListJobs) -> Result<v1::Jobs, ClientError> {
        Ok(send!(self, ListJobs list => Jobs))
    }

    /// All of a job's runs as they stand, by minion id.
    pub async fn all_runs(&mut self, jid: &str) -> Result<Vec<v1::Run>, ClientError> {
        let mut runs: Vec<v1::Run> = Vec::new();
        loop {
            let page = self.runs(jid, runs.last().map_or("", |run| &run.minion)).await?;
            runs.extend(page.runs);
            if !page.more {
                return Ok(runs);
            }
        }
    }

    /// One page of a job's runs, from the minion after `after`.
    pub async fn runs(&mut self, jid: &str, after: &str) -> Result<v1::Runs, ClientError> {
        self.list_runs(v1::ListRuns { jid: jid.into(), after: after.into(), ..Default::default() })
            .await
    }

    pub async fn list_runs(&mut self, list: v1::ListRuns) -> Result<v1::Runs, ClientError> {
        Ok(send!(self, ListRuns list => Runs))
    }

    pub async fn run(&mut self, jid: &str, minion: &str) -> Result<v1::Run, ClientError> {
        let list = v1::ListRuns { jid: jid.into(), minion: minion.into(), ..Default::default() };
        let run = self.list_runs(list).await?.runs.into_iter().find(|run| run.minion == minion);
        run.ok_or_else(|| ClientError::BadReply("it lacks the run that was asked for".into()))
    }

    /// One page of a run's output. `position` is zero, or the `next` of the page before.
    pub async fn output(
        &mut self,
        jid: &str,
        minion: &str,
        position: u64,
    ) -> Result<v1::OutputPage, ClientError> {
        let request = v1::ReadOutput { jid: jid.into(), minion: minion.into(), position };
        Ok(send!(self, ReadOutput request => Output))
    }

    /// Replaces the placeholders for output in a run's return value. The master leaves them in when
    /// the output is too large to come with the run.
    pub async fn fill_output(&mut self, run: &mut v1::Run) -> Result<(), ClientError> {
        let outcome = run.late.as_mut().or(run.outcome.as_mut());
        let value = outcome.and_then(|outcome| outcome.value.as_mut());
        let Some(value) = value.filter(|value| value.output_references() > 0) else {
            return Ok(());
        };
        let mut chunks = Vec::new();
        let mut position = 0;
        loop {
            let page = self.output(&run.jid, &run.minion, position).await?;
            chunks.extend(page.chunks);
            position = page.next;
            if !page.more {
                break;
            }
        }
        value.fill_output(&|stream| output::value(&chunks, stream));
        Ok(())
    }

    /// Returns once the cancellation is stored. Follow the job to see its runs end.
    pub async fn cancel(&mut self, jid: &str) -> Result<v1::Job, ClientError> {
        Ok(send!(self, CancelJob v1::CancelJob { jid: jid.into() } => Job))
    }

    /// Deletes a job that has ended, by its jid or its request id. Returns its jid.
    pub async fn delete_job(&mut self, job: &str) -> Result<String, ClientError> {
        Ok(send!(self, DeleteJob v1::DeleteJob { job: job.into() } => JobDeleted).jid)
    }

    /// Every minion with a key in any state, by id.
    pub async fn minions(&mut self) -> Result<Vec<v1::Minion>, ClientError> {
        let mut minions: Vec<v1::Minion> = Vec::new();
        loop {
            let after = minions.last().map(|minion| minion.id.clone()).unwrap_or_default();
            let page = self.list_minions(v1::ListMinions { after, ..Default::default() }).await?;
            minions.extend(page.minions);
            if !page.more {
                return Ok(minions);
            }
        }
    }

    /// One page of minions.
    pub async fn list_minions(
        &mut self,
        list: v1::ListMinions,
    ) -> Result<v1::Minions, ClientError> {
        Ok(send!(self, ListMinions list => Minions))
    }

    pub async fn minion(&mut self, id: &str) -> Result<v1::MinionDetails, ClientError> {
        Ok(send!(self, GetMinion v1::GetMinion { id: id.into() } => Minion))
    }

    /// Returns the changes that were made.
    pub async fn change_keys(
        &mut self,
        changes: &[v1::KeyChange],
    ) -> Result<Vec<v1::KeyChange>, ClientError> {
        let unconditional = changes.iter().map(|change| (change.clone(), None));
        self.change_keys_from(&Vec::from_iter(unconditional)).await
    }

    /// Like [`change_keys`](Self::change_keys). A change that comes with a state is made only if
    /// its key is still in that state.
    pub async fn change_keys_from(
        &mut self,
        changes: &[(v1::KeyChange, Option<v1::KeyState>)],
    ) -> Result<Vec<v1::KeyChange>, ClientError> {
        let mut made = Vec::new();
        for part in changes.chunks(1000) {
            let numbered = |(change, state): &(v1::KeyChange, Option<v1::KeyState>)| {
                (change.clone(), i32::from(state.unwrap_or(v1::KeyState::Absent)))
            };
            let (changes, expected_states) = part.iter().map(numbered).unzip();
            let request = v1::ChangeKeys { changes, expected_states };
            made.extend(send!(self, ChangeKeys request => KeysChanged).changes);
        }
        Ok(made)
    }

    /// Makes a join token, with which up to `uses` minions are accepted.
    pub async fn create_token(
        &mut self,
        uses: u32,
        lifetime: Duration,
    ) -> Result<v1::Token, ClientError> {
        let request = v1::CreateToken { uses, lifetime_ms: duration::millis(lifetime) };
        Ok(send!(self, CreateToken request => Token))
    }

    pub async fn revoke_token(&mut self, token: &str) -> Result<(), ClientError> {
        send!(self, RevokeToken v1::RevokeToken { token: token.into() } => TokenRevoked);
        Ok(())
    }

    pub async fn create_api_token(
        &mut self,
        create: v1::CreateApiToken,
    ) -> Result<v1::ApiToken, ClientError> {
        Ok(send!(self, CreateApiToken create => ApiToken))
    }

    pub async fn api_tokens(&mut self) -> Result<Vec<v1::ApiToken>, ClientError> {
        Ok(send!(self, ListApiTokens v1::ListApiTokens {} => ApiTokens).tokens)
    }

    pub async fn revoke_api_token(&mut self, name: &str) -> Result<v1::ApiToken, ClientError> {
        Ok(send!(self, RevokeApiToken v1::RevokeApiToken { name: name.into() } => ApiToken))
    }

    /// One page of a backup. The first cursor is zero.
    pub async fn backup(&mut self, cursor: u64) -> Result<v1::BackupPage, ClientError> {
        Ok(send!(self, ReadBackup v1::ReadBackup { cursor } => Backup))
    }

    /// One page of stored events. [`Events`](super::Events) joins them to live ones.
    pub async fn read_events(
        &mut self,
        read: v1::ReadEvents,
    ) -> Result<v1::EventPage, ClientError> {
        Ok(send!(self, ReadEvents read => Events))
    }

    /// Creates, writes, reads or deletes a parcel. Returns the bytes that were read, if any.
    pub async fn use_parcel(
        &mut self,
        request: v1::UseParcel,
    ) -> Result<bytes::Bytes, ClientError> {
        Ok(send!(self, UseParcel request => Parcel).data)
    }

    pub async fn info(&mut self) -> Result<v1::Info, ClientError> {
        Ok(send!(self, GetInfo v1::GetInfo {} => Info))
    }
}
