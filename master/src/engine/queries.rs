//! The requests that only read. Each answer is one bounded page.

use std::collections::BTreeSet;
use std::str::FromStr;
use std::time::{Duration, Instant};

use brine_ledger::records::{JobSpec, JobState, Pacing, RunRecord};
use brine_messages::limits::{INLINE_OUTPUT, MIB};
use brine_messages::v1::error::Kind;
use brine_messages::v1::request::Body;
use brine_messages::v1::{self, reply};
use brine_messages::{IdError, Jid, MinionId, output};
use brine_sls::secrets::calls::without_secrets;
use brine_store::StoreError;
use prost::Message;
use tokio::sync::oneshot;

use super::cycle::Core;
use super::{RequestError, error_reply, invalid, no_job, not_allowed};
use crate::access::Caller;

const PAGE_ITEMS: usize = 1000;
const STRAGGLERS: usize = 8;
const LONGEST_FOLLOW: Duration = Duration::from_secs(60);

/// A Follow request that is waiting for its job to change.
pub struct Follower {
    caller: Caller,
    jid: Jid,
    cursor: u64,
    open_runs: bool,
    overview: bool,
    most_runs: usize,
    pub until: Instant,
    reply: oneshot::Sender<reply::Body>,
}

/// Takes up to `most` items, or fewer once they pass 1 MiB. Also returns whether more are left.
pub(super) fn page<M: Message>(
    items: impl Iterator<Item = brine_store::Result<M>>,
    most: usize,
) -> brine_store::Result<(Vec<M>, bool)> {
    let mut taken = Vec::new();
    let mut bytes = 0;
    for item in items {
        if taken.len() == most || bytes > MIB {
            return Ok((taken, true));
        }
        let item = item?;
        bytes += item.encoded_len();
        taken.push(item);
    }
    Ok((taken, false))
}

/// The size of a page, from the `limit` of its request.
pub(super) fn page_size(limit: u32) -> usize {
    if limit == 0 { PAGE_ITEMS } else { PAGE_ITEMS.min(limit as usize) }
}

pub(super) fn optional<T: FromStr<Err = IdError>>(text: &str) -> Result<Option<T>, RequestError> {
    (!text.is_empty()).then(|| text.parse()).transpose().map_err(invalid)
}

fn send(reply: oneshot::Sender<reply::Body>, answer: Result<reply::Body, RequestError>) {
    let _ = reply.send(answer.unwrap_or_else(|failure| match failure {
        RequestError::Refused(kind, message) => error_reply(kind, message),
        RequestError::Store(error @ StoreError::Unavailable { .. }) => {
            error_reply(Kind::InDoubt, error.to_string())
        }
        RequestError::Store(error) => error_reply(Kind::Unavailable, error.to_string()),
    }));
}

pub(super) fn job_view(jid: Jid, spec: JobSpec, state: JobState) -> v1::Job {
    v1::Job {
        jid: jid.to_string(),
        request_id: spec.request_id,
        call: Some(without_secrets(&spec.call)),
        target: Some(spec.target),
        user: spec.user,
        submitted_at_ms: spec.submitted_at_ms,
        delivery_wait_ms: spec.delivery_wait_ms,
        deadline_ms: spec.deadline_ms,
        cancelled_by: state.cancelled_by.unwrap_or_default(),
        counts: state.counts,
        late_counts: state.late_counts,
        minion_counts: Vec::new(),
        retry_of: spec.retry_of,
        retries: state.retries,
        batch: spec.pacing.map(|Pacing { size, wait_ms, max_failures }| v1::Batch {
            size: Some(v1::batch::Size::Runs(size)),
            wait_ms,
            max_failures,
        }),
    }
}

impl Core {
    pub(super) fn job_for(
        &self,
        caller: &Caller,
        jid: Jid,
    ) -> Result<(JobSpec, JobState), RequestError> {
        match self.store.job(jid)?.ok_or_else(|| no_job(jid))? {
            (spec, state) if caller.may_read_jobs_of(&spec.user) => Ok((spec, state)),
            _ => Err(not_allowed(format!(
                "job {jid} is another user's, and {} does not give {} '@jobs'",
                caller.limits(),
                caller.name
            ))),
        }
    }

    pub(super) fn query(
        &mut self,
        caller: &Caller,
        query: Body,
        reply: oneshot::Sender<reply::Body>,
    ) {
        let answer = match query {
            Body::Follow(follow) => match follow.jid.parse() {
                Ok(jid) => {
                    let until =
                        Instant::now() + Duration::from_millis(follow.wait_ms).min(LONGEST_FOLLOW);
                    return self.follow(Follower {
                        jid,
                        cursor: follow.cursor,
                        open_runs: follow.open_runs,
                        overview: follow.overview,
                        most_runs: page_size(follow.limit),
                        caller: caller.clone(),
                        until,
                        reply,
                    });
                }
                Err(error) => Err(invalid(error)),
            },
            Body::GetJob(get) => self.get_job(caller, &get.job).map(reply::Body::Job),
            Body::PlanRetry(plan) => self.plan_retry(caller, &plan.job).map(reply::Body::RetryPlan),
            Body::ListJobs(list) => self.list_jobs(caller, &list).map(reply::Body::Jobs),
            Body::ListRuns(list) => self.list_runs(caller, &list).map(reply::Body::Runs),
            Body::ReadOutput(read) => self.read_output(caller, &read).map(reply::Body::Output),
            Body::ListMinions(list) => self.list_minions(caller, &list).map(reply::Body::Minions),
            Body::ReadBackup(read) => {
                self.backups.page(read.cursor, &*self.store).map(reply::Body::Backup)
            }
            Body::ReadEvents(read) => {
                self.read_events(caller, &read).map(reply::Body::Events).map_err(RequestError::from)
            }
            Body::GetMinion(get) => self.get_minion(caller, &get.id).map(reply::Body::Minion),
            Body::ListApiTokens(_) => {
                Ok(reply::Body::ApiTokens(v1::ApiTokens { tokens: self.api_tokens.list() }))
            }
            Body::GetInfo(_) => Ok(reply::Body::Info(self.context.info.clone())),
            Body::Submit(_)
            | Body::CancelJob(_)
            | Body::DeleteJob(_)
            | Body::ChangeKeys(_)
            | Body::CreateToken(_)
            | Body::CreateApiToken(_)
            | Body::RevokeApiToken(_)
            | Body::PreviewTarget(_)
            | Body::UseParcel(_)
            | Body::RevokeToken(_) => Err(invalid("this is not a query")),
        };
        send(reply, answer);
    }

    pub(super) fn serve_followers(&mut self, changed_jobs: &BTreeSet<Jid>) {
        let now = Instant::now();
        let is_due = |follower: &mut Follower| {
            changed_jobs.contains(&follower.jid)
                || follower.until <= now
                || follower.reply.is_closed()
        };
        for follower in self.followers.extract_if(.., is_due).collect::<Vec<_>>() {
            self.follow(follower);
        }
    }

    fn follow(&mut self, follower: Follower) {
        match self.progress(&follower) {
            _ if follower.reply.is_closed() => {}
            Ok(progress)
                if progress.runs.is_empty()
                    && !progress.done
                    && Instant::now() < follower.until =>
            {
                self.followers.push(Follower { cursor: progress.cursor, ..follower });
            }
            answer => send(follower.reply, answer.map(reply::Body::Progress)),
        }
    }

    fn progress(
        &self,
        &Follower { ref caller, jid, cursor, open_runs, overview, most_runs, .. }: &Follower,
    ) -> Result<v1::Progress, RequestError> {
        let (spec, state) = self.job_for(caller, jid)?;
        let mut changes = Vec::new();
        let wanted = self
            .store
            .changed_runs(jid, cursor)
            .filter(|row| open_runs || !row.as_ref().is_ok_and(|(_, run)| run.status().is_open()));
        let views = wanted.map(|row| {
            let (minion, record) = row?;
            changes.push(record.change);
            Ok(self.run_view(Some(caller), jid, &spec, &minion, record))
        });
        let (runs, more) = page(views, most_runs)?;
        let cursor = if more { changes[runs.len() - 1] } else { state.last_change };
        let done = !more && !state.is_open();
        let overview = overview.then(|| {
            let stragglers = self.ledger.stragglers(jid).take(STRAGGLERS);
            let (stragglers, current_states) =
                stragglers.map(|(minion, state)| (minion.to_string(), state.into())).unzip();
            let parcel_bytes = self.context.parcels.moved(&spec.request_id);
            v1::Overview { counts: state.counts, stragglers, parcel_bytes, current_states }
        });
        Ok(v1::Progress { runs, cursor, done, overview })
    }

    pub(super) fn run_view(
        &self,
        reader: Option<&Caller>,
        jid: Jid,
        spec: &JobSpec,
        minion: &MinionId,
        record: RunRecord,
    ) -> v1::Run {
        let mut run = v1::Run {
            jid: jid.to_string(),
            minion: minion.to_string(),
            function: spec.call.function.clone(),
            status: record.status,
            started_at_ms: record.started_at_ms,
            outcome: record.outcome,
            late: record.late,
            output_end: record.output_end,
            current_state: record.current_state,
        };
        for outcome in run.outcome.iter_mut().chain(&mut run.late) {
            self.show_value(reader, spec, (jid, minion), outcome);
        }
        let value =
            run.late.as_mut().or(run.outcome.as_mut()).and_then(|outcome| outcome.value.as_mut());
        if let Some(value) = value.filter(|value| record.output_bytes <= INLINE_OUTPUT as u64 && value.output_references() > 0)
            // If the output cannot be read the outcome still goes out, and ReadOutput says why.
            && let Ok(Some((chunks, _))) = self.store.output(jid, minion, 0, record.output_end)
        {
            value.fill_output(&|stream| output::value(&chunks, stream));
        }
        run
    }

    /// Resolves `name`, which is a jid or a request id.
    pub(super) fn jid_named(&self, name: &str) -> Result<Jid, RequestError> {
        Ok(match name.parse() {
            Ok(jid) => jid,
            Err(error) => self
                .store
                .jid_of(&name.parse().map_err(|_| invalid(error))?)?
                .ok_or_else(|| no_job(name))?,
        })
    }

    pub(super) fn get_job(&self, caller: &Caller, name: &str) -> Result<v1::Job, RequestError> {
        let jid = self.jid_named(name)?;
        let (spec, state) = self.job_for(caller, jid)?;
        Ok(job_view(jid, spec, state))
    }

    fn list_runs(&self, caller: &Caller, list: &v1::ListRuns) -> Result<v1::Runs, RequestError> {
        let jid = list.jid.parse().map_err(invalid)?;
        let (spec, _) = self.job_for(caller, jid)?;
        if let Some(minion) = optional(&list.minion)? {
            let run = self.run_view(Some(caller), jid, &spec, &minion, self.run_of(jid, &minion)?);
            return Ok(v1::Runs { runs: vec![run], more: false });
        }
        let rows = self.store.runs(jid, optional(&list.after)?.as_ref());
        let (runs, more) = page(
            rows.map(|row| {
                row.map(|(minion, record)| self.run_view(Some(caller), jid, &spec, &minion, record))
            }),
            page_size(list.limit),
        )?;
        Ok(v1::Runs { runs, more })
    }

    fn read_output(
        &self,
        caller: &Caller,
        read: &v1::ReadOutput,
    ) -> Result<v1::OutputPage, RequestError> {
        let jid = read.jid.parse().map_err(invalid)?;
        let minion = read.minion.parse().map_err(invalid)?;
        self.job_for(caller, jid)?;
        let record = self.run_of(jid, &minion)?;
        let page = self.store.output(jid, &minion, read.position, record.output_end)?;
        let (chunks, next) = page.ok_or_else(|| {
            invalid(format!(
                "no output starts at position {}: if that is 0 or the `next` of a page, store/output/{jid}/{minion} is damaged",
                read.position
            ))
        })?;
        Ok(v1::OutputPage { chunks, next, more: next < record.output_end })
    }

    fn run_of(&self, jid: Jid, minion: &MinionId) -> Result<RunRecord, RequestError> {
        self.store.run(jid, minion)?.ok_or_else(|| {
            RequestError::Refused(
                Kind::NotFound,
                format!("job {jid} has no run on {minion}: `brine jobs show {jid}` lists its runs"),
            )
        })
    }
}
