//! From a queued run to its Start, and every way in which the master itself ends a run.

use brine_messages::Jid;
use brine_messages::duration::{self, millis};
use brine_messages::limits::{KILL_WAIT, PACKAGE_GRACE, SUPERVISOR_STOP};
use brine_messages::v1::from_master::Body;
use brine_messages::v1::{self, Outcome, Status};

use super::desk::Desk;
use super::{lost, undelivered};
use crate::records::{Place, RunRecord};

/// Open runs on one minion, queued ones too.
const MAX_OPEN_RUNS: usize = 10_000;

impl Desk<'_> {
    pub fn queue(&mut self, jid: Jid, record: RunRecord) {
        self.hold(jid, record, false);
        if self.minion.runs.len() > MAX_OPEN_RUNS {
            let reason = format!(
                "The minion has {MAX_OPEN_RUNS} open runs already: wait, or cancel some jobs."
            );
            return self.end(jid, undelivered(reason));
        }
        self.offer(jid);
    }

    pub fn offer(&mut self, jid: Jid) {
        if self.run(jid).record.awaits_turn {
            return self.await_turn(jid);
        }
        self.schedule(jid);
        self.send_offer(jid);
    }

    /// One that is held back is sent at the end of the hold (rule 17).
    pub fn send_offer(&mut self, jid: Jid) {
        if self.book.commits.held_until(jid).is_none() {
            self.send_shared(self.book.job(jid).offer.clone());
        }
    }

    pub fn is_offered(&self, jid: Jid) -> bool {
        let record = self.minion.runs.get(&jid).map(|run| &run.record);
        record.is_some_and(|record| record.status() == Status::Queued && !record.awaits_turn)
    }

    /// Slots are counted from here and not from the Offer, so that a full minion still answers
    /// `test.ping`.
    pub fn ready(&mut self, jid: Jid, extra_grace_ms: u64) {
        if self.is_offered(jid) {
            self.run(jid).record.extra_grace_ms = extra_grace_ms.min(millis(PACKAGE_GRACE));
            if self.minion.slots.contains(&jid)
                || self.minion.slots.len() < self.book.settings.max_runs
            {
                return self.start(jid);
            }
            self.minion.line.insert(jid);
            self.change(jid).set_place(Place::InLine);
            self.schedule(jid);
        }
        self.send(Body::Withdraw(v1::Withdraw { jid: jid.to_string() }));
    }

    fn start(&mut self, jid: Jid) {
        self.mark_starting(jid);
        let job = self.book.job(jid);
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
        let (now, wall) = (self.book.clock, self.book.wall_ms());
        let give_up =
            self.book.job(jid).deadline_ms.map(|deadline| self.give_up_after(jid, deadline));
        let record = self.change(jid);
        record.wait_left_ms = record.due_ms.unwrap_or(now).saturating_sub(now);
        (record.due_ms, record.epoch, record.started_at_ms) = (give_up, epoch, Some(wall));
        (record.awaits_turn, record.place) = (false, Place::Open.into());
        self.run(jid).spooled = true;
        self.minion.line.remove(&jid);
        self.minion.slots.insert(jid);
        self.set_status(jid, Status::Starting);
    }

    /// When a run that must begin to stop in `delay_ms` is lost, whatever its minion says (rule 9).
    fn give_up_after(&self, jid: Jid, delay_ms: u64) -> u64 {
        self.book.clock
            + delay_ms
            + self.minion.runs[&jid].record.extra_grace_ms
            + millis(SUPERVISOR_STOP + KILL_WAIT)
            + self.book.settings.lost_after_ms
    }

    /// The Start never reached the minion (rule 3).
    pub fn requeue(&mut self, jid: Jid) {
        if self.cancelled_by(jid).is_some() {
            return self.cancel_unstarted(jid);
        }
        let offered_at = self.book.clock.max(self.book.commits.held_until(jid).unwrap_or(0));
        let record = self.change(jid);
        (record.due_ms, record.started_at_ms) = (Some(offered_at + record.wait_left_ms), None);
        record.set_place(Place::Slot);
        self.set_status(jid, Status::Queued);
        self.offer(jid);
    }

    /// The next run in line gets its turn, and with it a whole delivery wait (rule 12).
    pub fn free_slot(&mut self, jid: Jid) {
        self.minion.line.remove(&jid);
        self.minion.slots.remove(&jid);
        while self.minion.slots.len() < self.book.settings.max_runs
            && let Some(next) = self.minion.line.pop_first()
        {
            self.minion.slots.insert(next);
            let due = self.book.clock + self.book.job(next).delivery_wait_ms;
            // An outage of the master may have given it longer (rule 10).
            let record = self.change(next);
            (record.due_ms, record.place) = (record.due_ms.max(Some(due)), Place::Slot.into());
            self.offer(next);
        }
    }

    /// The job's cancellation is in the same batch, so it is stored before this is sent (rule 6).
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

    pub fn expire(&mut self, jid: Jid) {
        let seen = match self.minion.last_seen_at_ms {
            Some(time) => format!("it was last seen at {}", duration::show_time(time)),
            None => "it has never been seen".into(),
        };
        let status = self.run(jid).record.status();
        let outcome = if status == Status::Queued {
            let wait = duration::show(self.book.job(jid).delivery_wait_ms);
            let state =
                if self.minion.is_up() { "did not answer within" } else { "was not linked during" };
            undelivered(format!(
                "The minion {state} the delivery wait of {wait}, so nothing ran; {seen}."
            ))
        } else if self.lost_for_silence_at().is_some_and(|at| at <= self.book.clock) {
            let silence = duration::show(self.book.settings.lost_after_ms);
            lost(
                status,
                format!(
                    "The minion has been silent for {silence}, so the run may still be going; {seen}."
                ),
            )
        } else {
            lost(
                status,
                "The run was due to be stopped and the minion has not reported its end: look at the host.",
            )
        };
        self.end(jid, outcome);
    }

    /// Rule 10: each wait gets `more_ms`, and then lasts at least until `least`.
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

    /// Rule 13.
    pub fn dismiss(&mut self) {
        self.unlink("its key was removed");
        self.minion.last_seen_at_ms = None;
        self.change_seat();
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
