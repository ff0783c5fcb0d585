//! Deletes the oldest ended jobs, by age and by the store's size. An open job is never deleted.
//! Old events go too, and parcels that no client came back for.

use std::time::{Duration, Instant};

use brine_config::MasterConfig;
use brine_ledger::records::{EventPage, JobSpec};
use brine_messages::Jid;
use brine_messages::duration::millis;
use brine_messages::limits::MIB;
use brine_messages::v1::error::Kind;
use brine_store::{CheckpointReason, Result, unless_damaged};
use prost::Message;

use super::cycle::Core;
use super::{RequestError, no_job};
use crate::access::Caller;

/// About how many runs are deleted in one cycle, so that other work does not wait long.
const RUNS_PER_CYCLE: u32 = 500;

const EVENT_PAGES_PER_CYCLE: usize = 200;
/// Events may take `keep_jobs_bytes` divided by this, in addition to what jobs take.
const EVENT_SHARE: u64 = 10;
/// How long a parcel is kept after its job has ended, or if its job was never submitted.
const PARCEL_KEPT: Duration = Duration::from_secs(3600);

pub struct Retention {
    pub due: Instant,
    every: Duration,
    has_parcels_to_do: bool,
    /// An operator has deleted a job, so the cycle must commit and sync before it replies.
    pub needs_commit: bool,
}

impl Retention {
    pub fn new(config: &MasterConfig) -> Self {
        let every =
            config.keep_jobs_for.map_or(config.lost_after, |keep| keep.min(config.lost_after)) / 6;
        Self {
            due: Instant::now(),
            every: every.max(Duration::from_millis(100)),
            has_parcels_to_do: false,
            needs_commit: false,
        }
    }
}

impl Core {
    /// Deletes a few expired jobs and events, if that is due. On a shared store the caller must
    /// hold the write lock.
    pub(super) fn prune(&mut self) -> Result<()> {
        if Instant::now() < self.retention.due {
            return Ok(());
        }
        let (expired, more) =
            if self.is_backing_up() { Default::default() } else { self.expired_jobs()? };
        self.store.delete_jobs(&expired)?;
        let old_events = self.expired_events()?;
        self.store.delete_events(&old_events)?;
        let more = more || old_events.len() > 1;
        self.retention.due =
            Instant::now() + if more { Duration::from_millis(5) } else { self.retention.every };
        self.retention.has_parcels_to_do = true;
        Ok(())
    }

    fn is_backing_up(&mut self) -> bool {
        self.backups.in_progress() || self.ledger.others().any(|(_, lease)| lease.is_backing_up)
    }

    /// Deletes one ended job, for `brine jobs delete`.
    pub(super) fn delete_job(&mut self, caller: &Caller, name: &str) -> Result<Jid, RequestError> {
        let jid = self.jid_named(name)?;
        self.require_store()?;
        if self.ledger.is_loaded(jid) {
            let advice =
                format!("first run `brine jobs cancel {jid}`, and wait for its runs to end");
            return Err(RequestError::Refused(
                Kind::Conflict,
                format!("job {jid} has not ended: {advice}"),
            ));
        }
        if self.is_backing_up() {
            let cause = "a backup is being made: delete the job when that is done";
            return Err(RequestError::Refused(Kind::Unavailable, cause.into()));
        }
        match self.store.job(jid) {
            Ok(None) => return Err(no_job(name)),
            Err(error) if !error.is_damage() => return Err(error.into()),
            _ => self.store.delete_jobs(&[jid])?,
        }
        self.store.checkpoint(CheckpointReason::Deletion)?;
        self.retention.needs_commit = true;
        tracing::info!(%jid, user = &*caller.name, "deleted a job");
        Ok(jid)
    }

    fn expired_events(&self) -> Result<Vec<EventPage>> {
        let config = &self.context.config;
        let old = config.keep_jobs_for.map_or(0, |keep| self.now_ms.saturating_sub(millis(keep)));
        let mut excess =
            self.store.event_bytes().saturating_sub(config.keep_jobs_bytes / EVENT_SHARE);
        let mut expired = Vec::new();
        let mut bytes = 0;
        for page in self.store.events_after(0).take(EVENT_PAGES_PER_CYCLE) {
            let page = page?;
            if (excess == 0 && page.at_ms > old) || bytes > 16 * MIB {
                break;
            }
            bytes += page.encoded_len();
            excess = excess.saturating_sub(page.encoded_len() as u64);
            expired.push(page);
        }
        Ok(expired)
    }

    pub(super) fn prune_parcels(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.retention.has_parcels_to_do) {
            return Ok(());
        }
        let parcels = &self.context.parcels;
        for parcel in parcels.idle(PARCEL_KEPT) {
            let job = self
                .store
                .jid_of(&parcel)
                .and_then(|jid| jid.map_or(Ok(None), |jid| self.store.job(jid)));
            let job = unless_damaged(job)?;
            if job.is_none_or(|(_, state)| {
                !state.is_open() && state.changed_at_ms + millis(PARCEL_KEPT) < self.now_ms
            }) {
                let _ = parcels.delete(parcel.as_str());
            }
        }
        Ok(())
    }

    fn expired_jobs(&self) -> Result<(Vec<Jid>, bool)> {
        let config = &self.context.config;
        let old = config.keep_jobs_for.map_or(0, |keep| self.now_ms.saturating_sub(millis(keep)));

        // A client that follows a job gets `lost_after` to read its end, however full the store is.
        let settled = self.now_ms.saturating_sub(millis(config.lost_after));

        let mut excess = self.store.bytes().saturating_sub(config.keep_jobs_bytes);
        let mut expired = Vec::new();
        let mut runs = 0;
        for row in self.store.jobs_after(None) {
            let (jid, state) = row?;
            // Stop at the first young job. Go by its submission time, since after a step of the
            // clock its jid may lie in the future.
            let is_young =
                |(spec, _): (JobSpec, _)| (old + 1..=self.now_ms).contains(&spec.submitted_at_ms);
            if excess == 0
                && state.changed_at_ms > old
                && unless_damaged(self.store.job(jid))?.is_some_and(is_young)
            {
                break;
            }
            if runs >= RUNS_PER_CYCLE {
                return Ok((expired, true));
            }
            let is_due = state.changed_at_ms <= old
                || (excess > 0 && !(settled..=self.now_ms).contains(&state.changed_at_ms));
            if is_due && !state.is_open() && !self.ledger.is_loaded(jid) {
                excess = excess.saturating_sub(state.bytes);
                runs += state.count(|_| true);
                expired.push(jid);
            }
        }
        Ok((expired, false))
    }
}
