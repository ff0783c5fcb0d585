//! Rolling jobs: whose turn it is, and when to stop (rule 14).

use std::collections::BTreeSet;

use brine_messages::v1::{Outcome, Status};
use brine_messages::{Jid, MinionId};

use super::Ledger;
use super::book::Book;
use super::desk::Desk;
use crate::records::{Pacing, RunRecord};

/// The minions whose runs await their turn. Each is in one of the sets.
pub struct Rollout {
    pacing: Pacing,
    present: BTreeSet<MinionId>,
    absent: BTreeSet<MinionId>,
    /// Absent, with their delivery wait begun.
    expected: BTreeSet<MinionId>,
    /// No delivery wait ends before this, as the master was away while the job was open (rule 10).
    pub earliest_due: u64,
}

impl Rollout {
    pub fn new(pacing: Pacing) -> Self {
        let (present, absent, expected) = Default::default();
        Self { pacing, present, absent, expected, earliest_due: 0 }
    }

    fn sets(&self) -> [&BTreeSet<MinionId>; 3] {
        [&self.present, &self.absent, &self.expected]
    }

    fn waiting(&self) -> usize {
        self.sets().map(BTreeSet::len).iter().sum()
    }
}

impl Book {
    /// Puts the minion in the set that its run's state calls for.
    pub fn line_up(&mut self, jid: Jid, minion: &MinionId, record: &RunRecord, is_up: bool) {
        let Some(rollout) = self.jobs.get_mut(&jid).and_then(|job| job.rollout.as_mut()) else {
            return;
        };
        let Rollout { present, absent, expected, .. } = rollout;
        let place = record.awaits_turn.then_some(if is_up {
            0
        } else {
            1 + usize::from(record.due_ms.is_some())
        });
        for (index, set) in [present, absent, expected].into_iter().enumerate() {
            if place == Some(index) {
                set.insert(minion.clone())
            } else {
                set.remove(minion)
            };
        }
        self.unpaced.insert(jid);
    }

    /// A run has ended, and its place stays empty for the batch's wait.
    pub fn begin_rest(&mut self, jid: Jid) {
        let rollout = self.job(jid).rollout.as_ref().filter(|rollout| rollout.waiting() > 0);
        if let Some(wait @ 1..) = rollout.map(|rollout| rollout.pacing.wait_ms) {
            let due = self.clock + wait;
            self.change_job(jid).rests.push(due);
        }
    }
}

impl Desk<'_> {
    /// A minion that has turned up has no more need of its delivery wait.
    pub fn await_turn(&mut self, jid: Jid) {
        if self.minion.is_up() && self.run(jid).record.due_ms.is_some() {
            self.change(jid).due_ms = None;
        }
        self.schedule(jid);
    }

    fn begin_delivery_wait(&mut self, jid: Jid, has_turn: bool) {
        let job = self.book.job(jid);
        let earliest = job.rollout.as_ref().map_or(0, |rollout| rollout.earliest_due);
        let due = earliest.max(self.minion.grace).max(self.book.clock + job.delivery_wait_ms);
        let record = self.change(jid);
        (record.due_ms, record.awaits_turn) = (Some(due), !has_turn);
        self.offer(jid);
    }
}

impl Ledger {
    pub(super) fn pace(&mut self, jid: Jid) {
        let clock = self.book.clock;
        let Some(job) = self.book.jobs.get(&jid) else { return };
        let Some(rollout) = job.rollout.as_ref().filter(|rollout| rollout.waiting() > 0) else {
            self.book.rests.retain(|(_, other)| *other != jid);
            return;
        };
        let (pacing, failures) = (rollout.pacing, job.state.count(Status::is_failure));
        if pacing.max_failures > 0 && failures >= pacing.max_failures {
            let runs = if failures == 1 { "a run".into() } else { format!("{failures} runs") };
            let reason =
                format!("The batch stopped before this minion's turn, as {runs} had failed.");
            for minion in rollout.sets().into_iter().flatten().cloned().collect::<Vec<_>>() {
                self.desk(&minion).end(jid, Outcome::new(Status::Skipped, Some(false), &reason));
            }
            return;
        }

        let rested = job.state.rests.partition_point(|due| *due <= clock);
        let taken = job.state.count(Status::is_open) as usize - rollout.waiting()
            + job.state.rests.len()
            - rested;
        let free = (pacing.size as usize).saturating_sub(taken);
        let next: Vec<MinionId> = rollout.present.iter().take(free).cloned().collect();
        // Absent minions go last, and share one delivery wait.
        let absent = if next.len() < free { rollout.absent.clone() } else { BTreeSet::new() };

        self.book.rests.extend(job.state.rests.get(rested).map(|due| (*due, jid)));
        if rested > 0 {
            self.book.change_job(jid).rests.drain(..rested);
        }
        next.iter().for_each(|minion| self.desk(minion).begin_delivery_wait(jid, true));
        absent.iter().for_each(|minion| self.desk(minion).begin_delivery_wait(jid, false));
    }
}
