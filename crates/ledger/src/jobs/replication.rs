//! Replays other masters' commits. Masters that share a store each have a copy of one ledger, and
//! bring it up to date before they decide anything (rule 15).

use brine_messages::v1::Status;
use brine_messages::{Jid, MinionId};

use super::leases::{LeaseTiming, Leases};
use super::minion::MinionCtx;
use super::shared::SharedState;
use super::{Ledger, Settings};
use crate::records::{ChangeFeed, Changes, JobState, MasterId, Meta, RunRecord, Snapshot};

impl Ledger {
    /// Makes the ledger for a store that masters share. It moves the timeline, the open jobs, the
    /// leases and the link records out of `snapshot`, and writes nothing before its first
    /// [`catch_up`](Self::catch_up).
    pub fn join(
        settings: Settings,
        snapshot: &mut Snapshot,
        (me, name): (MasterId, String),
        wall_micros: u64,
    ) -> Self {
        let mut shared = SharedState::new(settings, snapshot, wall_micros);
        shared.leases = Some(Leases::new(me, name, std::mem::take(&mut snapshot.leases)));
        let mut ledger = Self::with_jobs(shared, std::mem::take(&mut snapshot.open_jobs));
        ledger.shared.allow_until(snapshot.meta.earliest_loss_ms);
        for (minion, link_record) in snapshot.link_records.drain(..) {
            ledger.minion_ctx(&minion).apply_link_record(link_record);
        }
        ledger.for_each_minion(|ctx| ctx.schedule_all());
        ledger
    }

    /// Applies the other masters' commits and maintains the leases. Call it at the start of each
    /// cycle, after [`advance`](Self::advance).
    pub fn catch_up(&mut self, feed: &ChangeFeed) {
        // The timeline comes first, so that no run is offered which a later commit holds back.
        feed.commits.iter().for_each(|changes| self.shared.history.apply_remote(changes));
        feed.commits.iter().for_each(|changes| self.apply_remote(changes));
        if self.shared.leases.is_some() {
            // A working master commits at least once for each renewal of its lease, so any longer
            // gap since the last commit was an outage, and does not count.
            let counted =
                feed.age_ms.min(LeaseTiming::of(self.shared.settings.lost_after_ms).renewal_ms);
            self.shared.clock = self.shared.clock.max(self.shared.clock_stored + counted);
            self.maintain_leases(feed);
        }
    }

    fn apply_remote(&mut self, changes: &Changes) {
        if let Some(meta) = changes.meta {
            self.apply_remote_meta(meta);
        }
        if let Some(Leases { all, .. }) = &mut self.shared.leases {
            for (master, lease) in &changes.leases {
                all.remove(master);
                all.extend(lease.clone().map(|lease| (*master, lease)));
            }
        }
        for (minion, link_record) in &changes.link_records {
            self.minion_ctx(minion).apply_link_record(link_record.unwrap_or_default());
            self.forget_if_blank(minion);
        }
        for (jid, spec) in &changes.new_jobs {
            self.shared.load_job(*jid, spec, JobState::default());
        }
        for write in changes.runs.iter() {
            if self.is_loaded(write.jid) {
                self.minion_ctx(&write.minion).apply_remote_run(write.jid, &write.record);
                self.forget_if_blank(&write.minion);
            }
        }
        for (jid, state) in &changes.job_states {
            self.apply_remote_state(*jid, state);
        }
        // Only lost runs of a deleted job can still be in memory. Drop them, as their late outcomes
        // can no longer be stored.
        for jid in changes.peer_messages.deleted_jobs.iter().filter_map(|jid| jid.parse().ok()) {
            for minion in self.minions_of(jid) {
                let mut ctx = self.minion_ctx(&minion);
                ctx.run(jid).spooled = false;
                ctx.flush_run(jid);
            }
        }
    }

    fn minions_of(&self, jid: Jid) -> Vec<MinionId> {
        self.shared.jobs.get(&jid).into_iter().flat_map(|job| &job.minions).cloned().collect()
    }

    fn apply_remote_meta(&mut self, meta: Meta) {
        let shared = &mut self.shared;
        shared.clock_stored = meta.clock_ms;
        shared.last_jid_micros = meta.last_jid_micros;
        if meta.earliest_loss_ms != shared.earliest_loss {
            shared.allow_until(meta.earliest_loss_ms);
            self.for_each_minion(|ctx| ctx.schedule_all());
        }
    }

    fn apply_remote_state(&mut self, jid: Jid, state: &JobState) {
        let Some(job) = self.shared.jobs.get_mut(&jid) else { return };
        let old = std::mem::replace(&mut job.state, state.clone());
        self.shared.rollouts_due.extend(job.rollout.as_ref().map(|_| jid));
        self.shared.loaded_bytes = self.shared.loaded_bytes + state.bytes - old.bytes;
        if old.cancelled_by != state.cancelled_by {
            self.minions_of(jid).iter().for_each(|minion| self.minion_ctx(minion).send_cancel(jid));
        }
    }
}

impl MinionCtx<'_> {
    /// Applies another master's change to a run. If the minion is linked to this master, it gets
    /// the Offer or Cancel that the other master could not send.
    fn apply_remote_run(&mut self, jid: Jid, record: &RunRecord) {
        let needs_offer = |ctx: &Self| ctx.is_offered(jid) && !ctx.minion.slot_queue.contains(&jid);
        let old = self.minion.runs.get(&jid).map(|run| &run.record);
        let is_cancelled = old.is_some_and(|old| old.cancelled_by != record.cancelled_by);
        let needed_offer = needs_offer(self);
        self.load_run(jid, record.clone(), true);
        self.schedule(jid);
        if needs_offer(self) && !needed_offer {
            self.send_offer(jid);
        } else if is_cancelled {
            self.send_cancel(jid);
        }
        if !Status::is_open(record.status()) {
            self.flush_run(jid);
        }
    }
}
