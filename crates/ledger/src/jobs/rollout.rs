//! Rolling jobs, which users start with `--batch-size` (rule 14).
//!
//! Each run waits until the rollout *releases* it, and is only then offered. When a run ends, the
//! next is released after a *cooldown* of the batch's wait. Too many failures skip the rest.

use std::collections::BTreeSet;

use brine_messages::v1::{Outcome, Status};
use brine_messages::{Jid, MinionId};

use super::Ledger;
use super::minion::MinionCtx;
use super::shared::SharedState;
use crate::records::{Pacing, RunRecord};

/// The minions whose runs are not released yet. Each is in exactly one of the three sets.
pub struct Rollout {
    pacing: Pacing,
    present: BTreeSet<MinionId>,
    absent: BTreeSet<MinionId>,
    /// Minions that are down, and whose delivery wait has begun.
    expected: BTreeSet<MinionId>,
    /// No delivery wait ends before this, as the master was away while the job was open (rule 10).
    pub earliest_due: u64,
}

impl Rollout {
    pub fn new(pacing: Pacing) -> Self {
        Self {
            pacing,
            present: Default::default(),
            absent: Default::default(),
            expected: Default::default(),
            earliest_due: 0,
        }
    }

    fn sets(&self) -> [&BTreeSet<MinionId>; 3] {
        [&self.present, &self.absent, &self.expected]
    }

    fn waiting(&self) -> usize {
        self.sets().map(BTreeSet::len).iter().sum()
    }
}

impl SharedState {
    /// Moves the minion to the set that matches its run and its link, or out of all sets once its
    /// run is released.
    pub fn track_in_rollout(
        &mut self,
        jid: Jid,
        minion: &MinionId,
        record: &RunRecord,
        is_up: bool,
    ) {
        let Some(rollout) = self.jobs.get_mut(&jid).and_then(|job| job.rollout.as_mut()) else {
            return;
        };
        let Rollout { present, absent, expected, .. } = rollout;
        let member_of = record.awaits_release.then_some(if is_up {
            0
        } else {
            1 + usize::from(record.due_ms.is_some())
        });
        for (index, set) in [present, absent, expected].into_iter().enumerate() {
            if member_of == Some(index) {
                set.insert(minion.clone())
            } else {
                set.remove(minion)
            };
        }
        self.rollouts_due.insert(jid);
    }

    /// Call it when a run has ended. Its successor is released only after the batch's wait.
    pub fn begin_cooldown(&mut self, jid: Jid) {
        let rollout = self.job(jid).rollout.as_ref().filter(|rollout| rollout.waiting() > 0);
        if let Some(wait @ 1..) = rollout.map(|rollout| rollout.pacing.wait_ms) {
            let due = self.clock + wait;
            self.change_job(jid).cooldowns.push(due);
        }
    }
}

impl MinionCtx<'_> {
    /// Leaves the run unreleased. If its minion has come up, the delivery wait that it got while it
    /// was down is dropped.
    pub fn await_release(&mut self, jid: Jid) {
        if self.minion.is_up() && self.run(jid).record.due_ms.is_some() {
            self.change(jid).due_ms = None;
        }
        self.schedule(jid);
    }

    fn begin_delivery_wait(&mut self, jid: Jid, is_released: bool) {
        let job = self.shared.job(jid);
        let earliest = job.rollout.as_ref().map_or(0, |rollout| rollout.earliest_due);
        let due = earliest.max(self.minion.grace).max(self.shared.clock + job.delivery_wait_ms);
        let record = self.change(jid);
        record.due_ms = Some(due);
        record.awaits_release = !is_released;
        self.offer(jid);
    }
}

impl Ledger {
    /// Releases as many of the job's runs as it has room for, or skips them all after too many
    /// failures.
    pub(super) fn advance_rollout(&mut self, jid: Jid) {
        let clock = self.shared.clock;
        let Some(job) = self.shared.jobs.get(&jid) else { return };
        let Some(rollout) = job.rollout.as_ref().filter(|rollout| rollout.waiting() > 0) else {
            self.shared.cooldowns.retain(|(_, other)| *other != jid);
            return;
        };
        let pacing = rollout.pacing;
        let failures = job.state.count(Status::is_failure);
        if pacing.max_failures > 0 && failures >= pacing.max_failures {
            let runs = if failures == 1 { "a run".into() } else { format!("{failures} runs") };
            let reason =
                format!("The batch stopped before this minion's turn, as {runs} had failed.");
            for minion in rollout.sets().into_iter().flatten().cloned().collect::<Vec<_>>() {
                self.minion_ctx(&minion)
                    .end(jid, Outcome::new(Status::Skipped, Some(false), &reason));
            }
            return;
        }

        let finished = job.state.cooldowns.partition_point(|due| *due <= clock);
        let taken = job.state.count(Status::is_open) as usize - rollout.waiting()
            + job.state.cooldowns.len()
            - finished;
        let free = (pacing.size as usize).saturating_sub(taken);
        let next: Vec<MinionId> = rollout.present.iter().take(free).cloned().collect();
        // Absent minions go last, and share one delivery wait.
        let absent = if next.len() < free { rollout.absent.clone() } else { BTreeSet::new() };

        self.shared.cooldowns.extend(job.state.cooldowns.get(finished).map(|due| (*due, jid)));
        if finished > 0 {
            self.shared.change_job(jid).cooldowns.drain(..finished);
        }
        next.iter().for_each(|minion| self.minion_ctx(minion).begin_delivery_wait(jid, true));
        absent.iter().for_each(|minion| self.minion_ctx(minion).begin_delivery_wait(jid, false));
    }
}
