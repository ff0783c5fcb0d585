//! Takes a queued run through Offer, Ready and Start, and has the ways in which the master itself
//! ends a run: a cancel, a timeout, or the removal of a key.

use brine_messages::Jid;
use brine_messages::duration::{self, millis};
use brine_messages::limits::{KILL_WAIT, PACKAGE_GRACE, SUPERVISOR_STOP};
use brine_messages::v1::from_master::Body;
use brine_messages::v1::{self, Outcome, Status};

use super::minion::MinionCtx;
use super::{lost, undelivered};
use crate::records::{RunRecord, SlotState};

/// The most runs that one minion may have open, including queued ones.
const MAX_OPEN_RUNS: usize = 10_000;

impl MinionCtx<'_> {
    pub fn queue(&mut self, jid: Jid, record: RunRecord) {
        self.load_run(jid, record, false);
        if self.minion.runs.len() > MAX_OPEN_RUNS {
            let reason = format!(
                "The minion has {MAX_OPEN_RUNS} open runs already: wait, or cancel some jobs."
            );
            return self.end(jid, undelivered(reason));
        }
        self.offer(jid);
    }

    pub fn offer(&mut self, jid: Jid) {
        if self.run(jid).record.awaits_release {
            return self.await_release(jid);
        }
        self.schedule(jid);
        self.send_offer(jid);
    }

    /// Sends the Offer, unless the job is held back after a restart (rule 17). `end_hold` sends it
    /// in that case.
    pub fn send_offer(&mut self, jid: Jid) {
        if self.shared.history.held_until(jid).is_none() {
            self.send_shared(self.shared.job(jid).offer.clone());
        }
    }

    pub fn is_offered(&self, jid: Jid) -> bool {
        let record = self.minion.runs.get(&jid).map(|run| &run.record);
        record.is_some_and(|record| record.status() == Status::Queued && !record.awaits_release)
    }

    /// Handles Ready: starts the run if the minion has a free slot, and otherwise withdraws the
    /// Offer. Slots are counted from Ready and not from the Offer, so that a minion with no free
    /// slot still answers `test.ping`.
    pub fn ready(&mut self, jid: Jid, extra_grace_ms: u64) {
        if self.is_offered(jid) {
            self.run(jid).record.extra_grace_ms = extra_grace_ms.min(millis(PACKAGE_GRACE));
            if self.minion.slots.contains(&jid)
                || self.minion.slots.len() < self.shared.settings.max_runs
            {
                return self.start(jid);
            }
            self.minion.slot_queue.insert(jid);
            self.change(jid).set_slot_state(SlotState::Waiting);
            self.schedule(jid);
        }
        self.send(Body::Withdraw(v1::Withdraw { jid: jid.to_string() }));
    }

    fn start(&mut self, jid: Jid) {
        self.mark_starting(jid);
        let job = self.shared.job(jid);
        let start = v1::Start {
            jid: jid.to_string(),
            deadline_ms: job.deadline_ms,
            max_output: job.max_output,
        };
        self.send_receipt();
        self.send(Body::Start(start));
    }

    pub fn mark_starting(&mut self, jid: Jid) {
        let epoch =
            self.minion.link.as_ref().and_then(|link| link.epoch.clone()).unwrap_or_default();
        let now = self.shared.clock;
        let wall = self.shared.wall_ms();
        let give_up =
            self.shared.job(jid).deadline_ms.map(|deadline| self.give_up_after(jid, deadline));
        let record = self.change(jid);
        record.wait_left_ms = record.due_ms.unwrap_or(now).saturating_sub(now);
        record.due_ms = give_up;
        record.epoch = epoch;
        record.started_at_ms = Some(wall);
        record.awaits_release = false;
        record.slot_state = SlotState::Unassigned.into();
        self.run(jid).spooled = true;
        self.minion.slot_queue.remove(&jid);
        self.minion.slots.insert(jid);
        self.set_status(jid, Status::Starting);
    }

    /// The ledger time at which a run that must begin to stop in `delay_ms` becomes `lost`, even if
    /// its minion still answers (rule 9).
    fn give_up_after(&self, jid: Jid, delay_ms: u64) -> u64 {
        self.shared.clock
            + delay_ms
            + self.minion.runs[&jid].record.extra_grace_ms
            + millis(SUPERVISOR_STOP + KILL_WAIT)
            + self.shared.settings.lost_after_ms
    }

    /// Queues a run again, because its Start never reached the minion (rule 3).
    pub fn requeue(&mut self, jid: Jid) {
        if self.cancelled_by(jid).is_some() {
            return self.cancel_unstarted(jid);
        }
        let offered_at = self.shared.clock.max(self.shared.history.held_until(jid).unwrap_or(0));
        let record = self.change(jid);
        record.due_ms = Some(offered_at + record.wait_left_ms);
        record.started_at_ms = None;
        record.set_slot_state(SlotState::Reserved);
        self.set_status(jid, Status::Queued);
        self.offer(jid);
    }

    /// Frees the run's slot, and reserves it for the oldest run in the slot queue, which gets a
    /// whole new delivery wait (rule 12).
    pub fn free_slot(&mut self, jid: Jid) {
        self.minion.slot_queue.remove(&jid);
        self.minion.slots.remove(&jid);
        while self.minion.slots.len() < self.shared.settings.max_runs
            && let Some(next) = self.minion.slot_queue.pop_first()
        {
            self.minion.slots.insert(next);
            let due = self.shared.clock + self.shared.job(next).delivery_wait_ms;
            // Keep a later deadline that an outage of the master has given the run (rule 10).
            let record = self.change(next);
            record.due_ms = record.due_ms.max(Some(due));
            record.slot_state = SlotState::Reserved.into();
            self.offer(next);
        }
    }

    /// Ends a queued run, or tells the minion to stop a started one. The cancellation is in the
    /// same commit, so it is stored before Cancel is sent (rule 6).
    pub fn cancel(&mut self, jid: Jid) {
        match self.status(jid) {
            Some(Status::Queued) => return self.cancel_unstarted(jid),
            Some(Status::Starting | Status::Running) => {
                let give_up = self.give_up_after(jid, 0);
                let record = self.change(jid);
                record.due_ms = Some(record.due_ms.map_or(give_up, |due| due.min(give_up)));
                self.schedule(jid);
            }
            _ => {}
        }
        self.send_cancel(jid);
    }

    pub fn send_cancel(&mut self, jid: Jid) {
        if matches!(self.status(jid), Some(Status::Starting | Status::Running | Status::Lost)) {
            self.send(Body::Cancel(v1::Cancel { jid: jid.to_string() }));
        }
    }

    fn cancel_unstarted(&mut self, jid: Jid) {
        let user = self.cancelled_by(jid).unwrap_or_default().to_owned();
        self.end(
            jid,
            Outcome::new(
                Status::Cancelled,
                Some(false),
                format!("Cancelled by {user} before it started."),
            ),
        );
    }

    /// Ends a run whose timer is due: `undelivered` if it is queued, and otherwise `lost`.
    pub fn expire(&mut self, jid: Jid) {
        let status = self.run(jid).record.status();
        let outcome = if status == Status::Queued {
            let wait = duration::show(self.shared.job(jid).delivery_wait_ms);
            let state =
                if self.minion.is_up() { "did not answer within" } else { "was not linked during" };
            let cause = format!("The minion {state} the delivery wait of {wait}, so nothing ran");
            self.with_last_seen(&cause, undelivered)
        } else if self.lost_for_silence_at().is_some_and(|at| at <= self.shared.clock) {
            let silence = duration::show(self.shared.settings.lost_after_ms);
            let cause =
                format!("The minion has been silent for {silence}, so the run may still be going");
            self.with_last_seen(&cause, |reason| lost(status, reason))
        } else {
            lost(
                status,
                "The run was due to be stopped and the minion has not reported its end: look at the host.",
            )
        };
        self.end(jid, outcome);
    }

    /// Makes an outcome whose reason is `cause`, followed by when the minion was last seen.
    fn with_last_seen(&self, cause: &str, outcome: impl FnOnce(String) -> Outcome) -> Outcome {
        let Some(time) = self.minion.last_seen_at_ms else {
            return outcome(format!("{cause}; it has never been seen."));
        };
        let reason = format!("{cause}; it was last seen at {}.", duration::show_time(time));
        Outcome { common_reason: format!("{cause}."), ..outcome(reason) }
    }

    /// Adds `more_ms` to each of the minion's deadlines, and moves any that is still earlier than
    /// `least` to `least` (rule 10).
    pub fn extend_waits(&mut self, more_ms: u64, least: u64) {
        for jid in self.jids() {
            let old = self.run(jid).record.due_ms;
            let due = old.map(|due| least.max(due + more_ms));
            if due != old {
                self.change(jid).due_ms = due;
            }
            self.schedule(jid);
        }
    }

    /// Closes the link, ends queued runs `undelivered`, and ends started runs `lost` (rule 13).
    pub fn key_removed(&mut self) {
        self.unlink("its key was removed");
        self.minion.last_seen_at_ms = None;
        self.mark_link_changed();
        for jid in self.jids() {
            match self.run(jid).record.status() {
                Status::Queued => self.end(
                    jid,
                    undelivered("The minion's key was removed before the run started.".into()),
                ),
                status if status.is_open() => {
                    self.end(
                        jid,
                        lost(
                            status,
                            "The minion's key was removed, so the run may still be going.",
                        ),
                    );
                }
                _ => {}
            }
        }
    }
}
