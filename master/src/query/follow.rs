//! Follow: a long poll for the runs of a job that have changed since a cursor.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use brine_messages::Jid;
use brine_messages::v1::{self, reply};
use tokio::sync::oneshot;

use super::paging::{page, page_size};
use super::{ReadView, send_reply};
use crate::auth::access::Caller;
use crate::request_error::{RequestError, invalid};

const STRAGGLERS: usize = 8;

const LONGEST_FOLLOW: Duration = Duration::from_secs(60);

/// A Follow request that is waiting for its job to change.
struct Follower {
    caller: Caller,
    jid: Jid,
    cursor: u64,
    open_runs: bool,
    overview: bool,
    most_runs: usize,
    until: Instant,
    reply: oneshot::Sender<reply::Body>,
}

/// The Follow requests that have no changes to report yet.
#[derive(Default)]
pub struct Followers(Vec<Follower>);

impl Followers {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// When the first of them times out.
    pub fn next_timeout(&self) -> Option<Instant> {
        self.0.iter().map(|follower| follower.until).min()
    }

    /// Answers a new request at once if its job has changed or ended, and otherwise keeps it.
    pub fn add(
        &mut self,
        view: &ReadView,
        caller: Caller,
        follow: v1::Follow,
        reply: oneshot::Sender<reply::Body>,
    ) {
        let jid = match follow.jid.parse() {
            Ok(jid) => jid,
            Err(error) => return send_reply(reply, Err(invalid(error))),
        };
        let follower = Follower {
            caller,
            jid,
            cursor: follow.cursor,
            open_runs: follow.open_runs,
            overview: follow.overview,
            most_runs: page_size(follow.limit),
            until: Instant::now() + Duration::from_millis(follow.wait_ms).min(LONGEST_FOLLOW),
            reply,
        };
        self.answer_or_keep(view, follower);
    }

    /// Serves the followers whose job has changed, whose time is up, or whose client has gone.
    pub fn serve(&mut self, view: &ReadView, changed_jobs: &BTreeSet<Jid>) {
        let now = Instant::now();
        let is_due = |follower: &mut Follower| {
            changed_jobs.contains(&follower.jid)
                || follower.until <= now
                || follower.reply.is_closed()
        };
        for follower in self.0.extract_if(.., is_due).collect::<Vec<_>>() {
            self.answer_or_keep(view, follower);
        }
    }

    fn answer_or_keep(&mut self, view: &ReadView, follower: Follower) {
        match view.progress(&follower) {
            _ if follower.reply.is_closed() => {}
            Ok(progress)
                if progress.runs.is_empty()
                    && !progress.done
                    && Instant::now() < follower.until =>
            {
                self.0.push(Follower { cursor: progress.cursor, ..follower });
            }
            answer => send_reply(follower.reply, answer.map(reply::Body::Progress)),
        }
    }
}

impl ReadView<'_> {
    fn progress(
        &self,
        &Follower { ref caller, jid, cursor, open_runs, overview, most_runs, .. }: &Follower,
    ) -> Result<v1::Progress, RequestError> {
        let (spec, state) = self.jobs.job_for(caller, jid)?;
        let mut changes = Vec::new();
        let wanted =
            self.jobs.store.changed_runs(jid, cursor).filter(|row| {
                open_runs || !row.as_ref().is_ok_and(|(_, run)| run.status().is_open())
            });
        let views = wanted.map(|row| {
            let (minion, record) = row?;
            changes.push(record.change);
            Ok(self.jobs.run_view(Some(caller), jid, &spec, &minion, record))
        });
        let (runs, more) = page(views, most_runs)?;
        let cursor = if more { changes[runs.len() - 1] } else { state.last_change };
        let done = !more && !state.is_open();
        let overview = overview.then(|| {
            let stragglers = self.minions.ledger.stragglers(jid).take(STRAGGLERS);
            let (stragglers, current_states) =
                stragglers.map(|(minion, state)| (minion.to_string(), state.into())).unzip();
            let parcel_bytes = self.parcels.moved(&spec.request_id);
            v1::Overview { counts: state.counts, stragglers, parcel_bytes, current_states }
        });
        Ok(v1::Progress { runs, cursor, done, overview })
    }
}
