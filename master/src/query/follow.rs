//! Reads the runs of a job that have changed since a cursor, for Follow.

use brine_ledger::Ledger;
use brine_messages::{Jid, v1};

use super::jobs::JobReader;
use super::paging::{page, page_size};
use crate::auth::access::Caller;
use crate::parcels::Parcels;
use crate::request_error::RequestError;

const STRAGGLERS: usize = 8;

/// The first few minions on which the job is open, and the state that each is applying.
pub fn stragglers(ledger: &Ledger, jid: Jid) -> (Vec<String>, Vec<String>) {
    let first = ledger.stragglers(jid).take(STRAGGLERS);
    first.map(|(minion, state)| (minion.to_string(), state.into())).unzip()
}

impl JobReader<'_> {
    /// The overview lacks the [`stragglers`], which only the ledger has at hand.
    pub fn progress(
        &self,
        caller: &Caller,
        jid: Jid,
        follow: &v1::Follow,
        parcels: &Parcels,
    ) -> Result<v1::Progress, RequestError> {
        // A commit may come between these reads. The state is read first, so that a job is done
        // only if it had ended before its runs were read.
        let (spec, state) = self.job_for(caller, jid)?;
        let mut changes = Vec::new();
        let wanted = self.store.changed_runs(jid, follow.cursor).filter(|row| {
            follow.open_runs || !row.as_ref().is_ok_and(|(_, run)| run.status().is_open())
        });
        let views = wanted.map(|row| {
            let (minion, record) = row?;
            changes.push(record.change);
            Ok(self.run_view(Some(caller), jid, &spec, &minion, record))
        });
        let (runs, more) = page(views, page_size(follow.limit))?;
        let last_sent = changes[..runs.len()].last().copied().unwrap_or(0);
        let cursor = if more { last_sent } else { last_sent.max(state.last_change) };
        let done = !more && !state.is_open();
        let overview = follow.overview.then(|| v1::Overview {
            counts: state.counts,
            parcel_bytes: parcels.moved(&spec.request_id),
            ..Default::default()
        });
        Ok(v1::Progress { runs, cursor, done, overview })
    }
}
