//! Several masters keep one ledger: each takes in what the others have committed before it decides
//! anything (rule 15).

use brine_messages::v1::Status;
use brine_messages::{Jid, MinionId};

use super::book::Book;
use super::desk::Desk;
use super::leases::{Leases, Terms};
use super::{Ledger, Settings};
use crate::records::{Changes, JobState, MasterId, Meta, News, RunRecord, Snapshot};

impl Ledger {
    /// For a store that masters share. It takes its part out of the snapshot, and changes nothing
    /// before its first [`catch_up`](Self::catch_up).
    pub fn join(
        settings: Settings,
        snapshot: &mut Snapshot,
        (me, name): (MasterId, String),
        wall_micros: u64,
    ) -> Self {
        let mut book = Book::new(settings, snapshot, wall_micros);
        book.leases = Some(Leases::new(me, name, std::mem::take(&mut snapshot.leases)));
        let mut ledger = Self::with_jobs(book, std::mem::take(&mut snapshot.open_jobs));
        ledger.book.allow_until(snapshot.meta.earliest_loss_ms);
        for (minion, seat) in snapshot.seats.drain(..) {
            ledger.desk(&minion).adopt_seat(seat);
        }
        ledger.at_each_desk(|desk| desk.schedule_all());
        ledger
    }

    /// Call it first in each turn, after [`advance`](Self::advance).
    pub fn catch_up(&mut self, news: &News) {
        // The timeline comes first, so that no run is offered which a later commit holds back.
        news.commits.iter().for_each(|changes| self.book.commits.adopt(changes));
        news.commits.iter().for_each(|changes| self.adopt(changes));
        if self.book.leases.is_some() {
            // A master that works commits at least once for each renewal.
            let counted = news.age_ms.min(Terms::of(self.book.settings.lost_after_ms).renewal_ms);
            self.book.clock = self.book.clock.max(self.book.clock_stored + counted);
            self.tend_leases(news);
        }
    }

    fn adopt(&mut self, changes: &Changes) {
        if let Some(meta) = changes.meta {
            self.adopt_meta(meta);
        }
        if let Some(Leases { all, .. }) = &mut self.book.leases {
            for (master, lease) in &changes.leases {
                all.remove(master);
                all.extend(lease.clone().map(|lease| (*master, lease)));
            }
        }
        for (minion, seat) in &changes.seats {
            self.desk(minion).adopt_seat(seat.unwrap_or_default());
            self.forget_if_blank(minion);
        }
        for (jid, spec) in &changes.new_jobs {
            self.book.hold_job(*jid, spec, JobState::default());
        }
        for write in changes.runs.iter() {
            if self.holds(write.jid) {
                self.desk(&write.minion).adopt_run(write.jid, &write.record);
                self.forget_if_blank(&write.minion);
            }
        }
        for (jid, state) in &changes.job_states {
            self.adopt_state(*jid, state);
        }
        // All that is left of such a job here are lost runs, whose late outcomes now go nowhere.
        for jid in changes.memo.deleted_jobs.iter().filter_map(|jid| jid.parse().ok()) {
            for minion in self.minions_of(jid) {
                let mut desk = self.desk(&minion);
                desk.run(jid).spooled = false;
                desk.settle(jid);
            }
        }
    }

    fn minions_of(&self, jid: Jid) -> Vec<MinionId> {
        self.book.jobs.get(&jid).into_iter().flat_map(|job| &job.minions).cloned().collect()
    }

    fn adopt_meta(&mut self, meta: Meta) {
        let book = &mut self.book;
        (book.clock_stored, book.last_jid_micros) = (meta.clock_ms, meta.last_jid_micros);
        if meta.earliest_loss_ms != book.earliest_loss {
            book.allow_until(meta.earliest_loss_ms);
            self.at_each_desk(|desk| desk.schedule_all());
        }
    }

    fn adopt_state(&mut self, jid: Jid, state: &JobState) {
        let Some(job) = self.book.jobs.get_mut(&jid) else { return };
        let old = std::mem::replace(&mut job.state, state.clone());
        self.book.unpaced.extend(job.rollout.as_ref().map(|_| jid));
        self.book.held_bytes = self.book.held_bytes + state.bytes - old.bytes;
        if old.cancelled_by != state.cancelled_by {
            self.minions_of(jid).iter().for_each(|minion| self.desk(minion).send_cancel(jid));
        }
    }
}

impl Desk<'_> {
    /// If the link is here, it gets what the other master would have sent.
    fn adopt_run(&mut self, jid: Jid, record: &RunRecord) {
        let is_asked = |desk: &Self| desk.is_offered(jid) && !desk.minion.line.contains(&jid);
        let old = self.minion.runs.get(&jid).map(|run| &run.record);
        let is_cancelled = old.is_some_and(|old| old.cancelled_by != record.cancelled_by);
        let was_asked = is_asked(self);
        self.hold(jid, record.clone(), true);
        self.schedule(jid);
        if is_asked(self) && !was_asked {
            self.send_offer(jid);
        } else if is_cancelled {
            self.send_cancel(jid);
        }
        if !Status::is_open(record.status()) {
            self.settle(jid);
        }
    }
}
