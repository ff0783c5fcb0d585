//! Deletes the oldest ended jobs, by age and by the store's size. An open job is never deleted.
//! Old events go too, and parcels that no client came back for.

use std::time::{Duration, Instant};

use brine_config::MasterConfig;
use brine_ledger::Ledger;
use brine_ledger::records::{EventPage, JobSpec};
use brine_messages::Jid;
use brine_messages::duration::millis;
use brine_messages::limits::MIB;
use brine_messages::v1::error::Kind;
use brine_store::{CheckpointReason, Result, Store, StoreReader, unless_damaged};
use prost::Message;

use crate::backup::Backups;
use crate::host::platform::Platform;
use crate::parcels::Parcels;
use crate::request_error::RequestError;

/// About how many runs are deleted in one cycle, so that other work does not wait long.
const RUNS_PER_CYCLE: u32 = 500;

const EVENT_PAGES_PER_CYCLE: usize = 200;
/// Events may take `keep_jobs_bytes` divided by this, in addition to what jobs take.
const EVENT_SHARE: u64 = 10;
/// How long a parcel is kept after its job has ended, or if its job was never submitted.
const PARCEL_KEPT: Duration = Duration::from_secs(3600);

pub struct Retention {
    /// The config's settings of the same names.
    keep_jobs_for: Option<Duration>,
    keep_jobs_bytes: u64,
    lost_after: Duration,

    due: Instant,
    every: Duration,
    has_parcels_to_do: bool,
    needs_commit: bool,
}

/// No job may be deleted while a backup is being read from any master.
fn is_backing_up(backups: &Backups, ledger: &Ledger) -> bool {
    backups.in_progress() || ledger.others().any(|(_, lease)| lease.is_backing_up)
}

impl Retention {
    pub fn new(config: &MasterConfig, now: Instant) -> Self {
        let every =
            config.keep_jobs_for.map_or(config.lost_after, |keep| keep.min(config.lost_after)) / 6;
        Self {
            keep_jobs_for: config.keep_jobs_for,
            keep_jobs_bytes: config.keep_jobs_bytes,
            lost_after: config.lost_after,
            due: now,
            every: every.max(Duration::from_millis(100)),
            has_parcels_to_do: false,
            needs_commit: false,
        }
    }

    /// When [`prune`](Self::prune) next has work to do.
    pub fn due(&self) -> Instant {
        self.due
    }

    /// Whether an operator has deleted a job since the last call. The cycle must then commit, so
    /// that the deletion is synced before the reply.
    pub fn take_needs_commit(&mut self) -> bool {
        std::mem::take(&mut self.needs_commit)
    }

    /// Jobs and events from this time or earlier are too old to keep.
    fn expired_before(&self, now_ms: u64) -> u64 {
        self.keep_jobs_for.map_or(0, |keep| now_ms.saturating_sub(millis(keep)))
    }

    /// Deletes a few expired jobs and events, if that is due. On a shared store the caller must
    /// hold the write lock.
    pub fn prune(
        &mut self,
        store: &mut dyn Store,
        ledger: &Ledger,
        backups: &Backups,
        platform: &dyn Platform,
        now_ms: u64,
    ) -> Result<()> {
        if platform.now() < self.due {
            return Ok(());
        }
        let (expired, more) = if is_backing_up(backups, ledger) {
            Default::default()
        } else {
            self.expired_jobs(store, ledger, now_ms)?
        };
        store.delete_jobs(&expired)?;
        let old_events = self.expired_events(store, now_ms)?;
        store.delete_events(&old_events)?;
        let more = more || old_events.len() > 1;
        self.due = platform.now() + if more { Duration::from_millis(5) } else { self.every };
        self.has_parcels_to_do = true;
        Ok(())
    }

    /// Deletes one ended job, for `brine jobs delete`. Returns false if there is no such job.
    pub fn delete_job(
        &mut self,
        jid: Jid,
        store: &mut dyn Store,
        ledger: &Ledger,
        backups: &Backups,
    ) -> Result<bool, RequestError> {
        if ledger.is_loaded(jid) {
            let advice =
                format!("first run `brine jobs cancel {jid}`, and wait for its runs to end");
            return Err(RequestError::Refused(
                Kind::Conflict,
                format!("job {jid} has not ended: {advice}"),
            ));
        }
        if is_backing_up(backups, ledger) {
            let cause = "a backup is being made: delete the job when that is done";
            return Err(RequestError::Refused(Kind::Unavailable, cause.into()));
        }
        match store.job(jid) {
            Ok(None) => return Ok(false),
            Err(error) if !error.is_damage() => return Err(error.into()),
            _ => store.delete_jobs(&[jid])?,
        }
        store.checkpoint(CheckpointReason::Deletion)?;
        self.needs_commit = true;
        Ok(true)
    }

    fn expired_events(&self, store: &dyn Store, now_ms: u64) -> Result<Vec<EventPage>> {
        let old = self.expired_before(now_ms);
        let mut excess = store.event_bytes().saturating_sub(self.keep_jobs_bytes / EVENT_SHARE);
        let mut expired = Vec::new();
        let mut bytes = 0;
        for page in store.events_after(0).take(EVENT_PAGES_PER_CYCLE) {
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

    /// Deletes abandoned parcels, once after each `prune`. It does not need the write lock.
    pub fn prune_parcels(
        &mut self,
        parcels: &Parcels,
        store: &dyn StoreReader,
        now_ms: u64,
    ) -> Result<()> {
        if !std::mem::take(&mut self.has_parcels_to_do) {
            return Ok(());
        }
        for parcel in parcels.idle(PARCEL_KEPT) {
            let job =
                store.jid_of(&parcel).and_then(|jid| jid.map_or(Ok(None), |jid| store.job(jid)));
            let job = unless_damaged(job)?;
            if job.is_none_or(|(_, state)| {
                !state.is_open() && state.changed_at_ms + millis(PARCEL_KEPT) < now_ms
            }) {
                let _ = parcels.delete(parcel.as_str());
            }
        }
        Ok(())
    }

    /// The next jobs to delete, and whether more are waiting.
    fn expired_jobs(
        &self,
        store: &dyn Store,
        ledger: &Ledger,
        now_ms: u64,
    ) -> Result<(Vec<Jid>, bool)> {
        let old = self.expired_before(now_ms);

        // A client that follows a job gets `lost_after` to read its end, however full the store is.
        let readable_since = now_ms.saturating_sub(millis(self.lost_after));

        let mut excess = store.bytes().saturating_sub(self.keep_jobs_bytes);
        let mut expired = Vec::new();
        let mut runs = 0;
        for row in store.jobs_after(None) {
            let (jid, state) = row?;
            // Stop at the first young job. Go by its submission time, since after a step of the
            // clock its jid may lie in the future.
            let is_young =
                |(spec, _): (JobSpec, _)| (old + 1..=now_ms).contains(&spec.submitted_at_ms);
            if excess == 0
                && state.changed_at_ms > old
                && unless_damaged(store.job(jid))?.is_some_and(is_young)
            {
                break;
            }
            if runs >= RUNS_PER_CYCLE {
                return Ok((expired, true));
            }
            let is_due = state.changed_at_ms <= old
                || (excess > 0 && !(readable_since..=now_ms).contains(&state.changed_at_ms));
            if is_due && !state.is_open() && !ledger.is_loaded(jid) {
                excess = excess.saturating_sub(state.bytes);
                runs += state.count(|_| true);
                expired.push(jid);
            }
        }
        Ok((expired, false))
    }
}
