//! Follow: a long poll for the runs of a job that have changed since a cursor. It holds a reader
//! thread only while it reads.

use std::time::Duration;

use brine_messages::{Jid, v1};
use tokio::time::{Instant, sleep_until};

use super::Backend;
use super::readers::Cost;
use crate::auth::access::Caller;
use crate::query::follow::stragglers;
use crate::query::jobs::JobReader;
use crate::request_error::{RequestError, invalid, unanswered};

const LONGEST_FOLLOW: Duration = Duration::from_secs(60);

impl Backend {
    pub(super) async fn follow(
        &self,
        caller: &Caller,
        follow: v1::Follow,
    ) -> Result<v1::Progress, RequestError> {
        let jid = follow.jid.parse().map_err(invalid)?;
        let mut progress = self.wait_for_progress(caller, jid, follow).await?;
        if let Some(overview) = &mut progress.overview
            && overview.counts.iter().any(|count| count.status().is_open())
        {
            (overview.stragglers, overview.current_states) =
                self.inspect(move |memory| stragglers(memory.ledger, jid)).await?;
        }
        Ok(progress)
    }

    /// Reads the job until it has changes to report, or has ended, or the request's time is up.
    async fn wait_for_progress(
        &self,
        caller: &Caller,
        jid: Jid,
        mut follow: v1::Follow,
    ) -> Result<v1::Progress, RequestError> {
        let until = Instant::now() + Duration::from_millis(follow.wait_ms).min(LONGEST_FOLLOW);
        // Listen before the first read, so that no commit falls between a read and the wait.
        let mut follower = self.followers.follow(jid);
        let mut store = self.readers.watch_store();
        loop {
            let progress = self.read_progress(caller, jid, &follow).await?;
            if !progress.runs.is_empty() || progress.done || Instant::now() >= until {
                return Ok(progress);
            }
            follow.cursor = progress.cursor;
            tokio::select! {
                () = follower.changed() => {}
                () = sleep_until(until) => {}
                // An engine that loads its store again signals none of the commits that it has
                // missed. If it has no store, the client is told to ask again.
                changed = store.changed() => {
                    if changed.is_err() || self.readers.require_store().is_err() {
                        return Err(unanswered());
                    }
                }
            }
        }
    }

    async fn read_progress(
        &self,
        caller: &Caller,
        jid: Jid,
        follow: &v1::Follow,
    ) -> Result<v1::Progress, RequestError> {
        let follow = follow.clone();
        let parcels = self.parcels.clone();
        let query = move |jobs: JobReader, by: &Caller| jobs.progress(by, jid, &follow, &parcels);
        match self.readers.read_if_at_hand(jid, |jobs| query(jobs, caller)) {
            Some(progress) => progress,
            None => self.readers.read(caller, Cost::LookUp, query).await,
        }
    }
}
