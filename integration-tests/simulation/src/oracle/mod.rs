//! The oracle: it knows what really happened to each run, and checks what the master stores and
//! sends against that.
//!
//! The numbers in its messages are those of the promises in `docs/guarantees.md`.

mod batches;
mod leases;
mod offers;
mod rollbacks;
mod waits;

use std::collections::BTreeMap;

use brine_ledger::LinkId;
use brine_ledger::records::{Changes, EventKind, MasterId, RunRecord};
use brine_messages::MinionId;
use brine_messages::v1::{Chunk, Outcome, Status, from_master};

use crate::{LOST_AFTER, Tally};
use batches::Batches;
use brine_ledger::in_memory::MemoryStore;
use brine_ledger::in_memory::RunId;
pub use leases::link_owner;
use leases::{Leases, TOLERANCE};
use offers::Offers;
use rollbacks::{Past, Rollbacks};
use waits::Waits;

#[derive(Default)]
pub struct Truth {
    /// The run's supervisor has been launched, and will start the command whatever the master says
    /// next.
    launched: bool,
    started: bool,
    /// The run's command is running.
    pub alive: bool,
    pub output: Vec<Chunk>,
    /// The run's deadline, in true time.
    deadline: Option<u64>,
    /// The outcome that the supervisor wrote in the spool.
    pub recorded_end: Option<Status>,
    /// A reboot or a wipe has lost some of the run's spool.
    pub spool_harmed: bool,

    /// An outcome with `ran: false` has been stored, perhaps in a store that is gone.
    said_not_to_run: bool,
    /// The master has given the run up for its minion's silence, so no Start that is under way may
    /// be obeyed.
    given_up: bool,
    /// The run's report reached a store that a backup has since replaced.
    report_discarded: bool,
    /// The run started in commits that the store has lost. Until a receipt shows that, the master
    /// may believe that it never ran.
    start_forgotten: bool,
}

/// What the oracle knew when the store was copied.
#[derive(Clone)]
pub struct OracleState {
    waits: Waits,
    batches: Batches,
    past: Past,
}

#[derive(Default)]
pub struct Oracle {
    runs: BTreeMap<RunId, Truth>,
    /// The current epoch of each host that has rebooted or been wiped.
    pub new_epochs: BTreeMap<MinionId, Vec<u8>>,
    pub waits: Waits,
    pub batches: Batches,
    pub offers: Offers,
    pub rollbacks: Rollbacks,
    leases: Leases,
}

impl Truth {
    fn is_denied_unknowingly(&self, record: &RunRecord) -> bool {
        self.start_forgotten && record.outcome.as_ref().is_some_and(|it| it.ran == Some(false))
    }
}

fn is_report(outcome: &Outcome) -> bool {
    !matches!(outcome.status(), Status::Lost | Status::Undelivered | Status::Skipped)
}

fn report(record: &RunRecord) -> Option<&Outcome> {
    record.late.as_ref().or(record.outcome.as_ref().filter(|outcome| is_report(outcome)))
}

impl Oracle {
    pub fn new(max_runs: usize) -> Self {
        Self { waits: Waits::new(max_runs), ..Self::default() }
    }

    pub fn truth(&mut self, run: &RunId) -> &mut Truth {
        self.runs.entry(run.clone()).or_default()
    }

    pub fn launching(&mut self, run: &RunId, deadline: Option<u64>) {
        self.truth(run).deadline = deadline;
        self.truth(run).launched = true;
        assert!(!self.truth(run).given_up, "promise 1: {run:?} is launched after it was given up");
    }

    pub fn starting(&mut self, run: &RunId) {
        let truth = self.truth(run);
        assert!(!truth.started, "promise 2: {run:?} starts twice");
        assert!(!truth.said_not_to_run, "promise 3: {run:?} starts after `ran: false`");
        truth.started = true;
        truth.alive = true;
    }

    /// At least one master has worked for `worked` milliseconds.
    pub fn worked(&mut self, worked: u64, store: &MemoryStore) {
        self.waits.worked(worked, store, &self.leases);
        self.batches.worked(worked);
        self.leases.worked(worked);
        self.rollbacks.worked(worked);
    }

    /// A master has started. It has an id if the store is shared.
    pub fn master_started(&mut self, id: Option<MasterId>, store: &MemoryStore) {
        if id.is_none() {
            self.waits.resumed(store);
            self.batches.restarted();
            self.rollbacks.term_begins(store);
        }
    }

    pub fn master_left(&mut self, id: MasterId) {
        self.leases.left(id);
        self.waits.widen(TOLERANCE);
        self.batches.widen(TOLERANCE);
        self.rollbacks.master_left();
    }

    /// A master that shares the store is about to commit. The last commit was `age` ago.
    pub fn shared_cycle(&mut self, id: MasterId, age: u64, changes: &Changes, store: &MemoryStore) {
        self.waits.absence_ends(self.leases.regained(id, changes, store));
        let is_joining = self.leases.begin_cycle(id);
        for minion in self.leases.before_commit(changes, store) {
            self.waits.lease_expired(&minion, store);
        }
        let stays = |other: &MasterId| !changes.leases.contains(&(*other, None));
        let is_first = is_joining && !store.leases.keys().any(stays);
        if is_first {
            self.rollbacks.term_begins(store);
        }
        if age >= LOST_AFTER / 4 || is_first {
            self.waits.resumed(store);
        }
        for (minion, _) in &changes.link_records {
            if link_owner(minion, store).is_some_and(|link_owner| link_owner != id) {
                self.waits.moved(minion);
            }
        }
    }

    /// `banned` holds the minions whose keys this commit rejects.
    pub fn before_commit(
        &mut self,
        changes: &Changes,
        banned: &[MinionId],
        store: &MemoryStore,
        tally: &mut Tally,
    ) {
        self.rollbacks.cycle_ends(false);
        for write in &changes.runs {
            let run = (write.jid, write.minion.clone());
            let new = &write.record;
            let blank = RunRecord::default();
            let old = store.runs.get(&run).unwrap_or(&blank);
            for (old, new) in [(&old.outcome, &new.outcome), (&old.late, &new.late)] {
                assert!(old.is_none() || old == new, "promise 3: the outcome of {run:?} changes");
            }
            let status = new.outcome.as_ref().map(Outcome::status);
            let fits = status.map_or(new.status().is_open(), |status| status == new.status());
            assert!(fits, "promise 1: the status of {run:?} is not that of its outcome");

            let truth = self.runs.entry(run.clone()).or_default();
            if (old.status(), new.status()) == (Status::Starting, Status::Queued) {
                tally.add("queued again", 1);
                assert!(!store.is_cancelled(&run), "the cancelled {run:?} is queued again");
                if self.rollbacks.may_be_held(run.0) {
                    self.waits.held(&run);
                }
            }
            if let (None, Some(status)) = (&old.outcome, status) {
                tally.add(status.name(), 1);
                let may_forget =
                    self.new_epochs.get(&run.1).is_some_and(|epoch| old.epoch != *epoch);
                let is_rolled_back =
                    new.outcome.as_ref().is_some_and(|it| it.reason.contains("has gone back"));
                tally.add("lost, as the store has gone back", is_rolled_back.into());
                let has_cause = banned.contains(&run.1)
                    || (write.from.is_none() && !store.is_accepted(&run.1))
                    || (status == Status::Lost && may_forget)
                    || (is_rolled_back && self.rollbacks.has_evidence());
                if !has_cause && matches!(status, Status::Lost | Status::Undelivered) {
                    self.waits.check_spent(&run, status);
                    truth.given_up = true;
                }
            }
            if old.late.is_none() && new.late.is_some() {
                tally.add("late", 1);
            }
        }
    }

    pub fn after_commit(
        &mut self,
        changes: &Changes,
        banned: &[MinionId],
        store: &MemoryStore,
        now: u64,
    ) {
        for write in &changes.runs {
            self.check_run(&(write.jid, write.minion.clone()), store, now);
        }
        for (run, _) in store.runs.iter().filter(|(_, record)| record.status().is_open()) {
            // One commit can reject a key, accept it again, and then make a job.
            let is_new = changes.new_jobs.iter().any(|(jid, _)| *jid == run.0);
            let has_key = store.is_accepted(&run.1) && (is_new || !banned.contains(&run.1));
            assert!(has_key, "promise 1: {run:?} outlasts its key");
            let is_in_doubt = self.rollbacks.is_in_doubt(run.0);
            assert!(!is_in_doubt, "rule 17: {run:?} is open, and the store has gone back");
        }
        self.waits.check(store, &self.leases);
        self.leases.after_commit(store);
    }

    fn check_run(&mut self, run: &RunId, store: &MemoryStore, now: u64) {
        let record = &store.runs[run];
        let truth = self.truth(run);
        let output = store.output.get(run).map_or(&[][..], Vec::as_slice);
        assert!(truth.output.starts_with(output), "promise 6: {run:?} has the wrong output");
        // `test.ping` has no supervisor, so the oracle knows nothing of how it ran.
        if store.jobs[&run.0].0.call.function == "test.ping" {
            return;
        }
        for outcome in record.outcome.iter().chain(&record.late) {
            let status = outcome.status();
            assert!(status.allows(outcome.ran), "promise 3: {run:?} has {outcome:?}");
            assert!(
                outcome.ran.is_none_or(|ran| ran == truth.started || truth.start_forgotten),
                "promise 3: `ran` of {run:?}"
            );
            assert_eq!(outcome.reason.is_empty(), status == Status::Succeeded);
            // For a forgotten start, it makes no difference how far the supervisor has got.
            let is_beyond_knowing = truth.start_forgotten && truth.launched;
            truth.said_not_to_run |= outcome.ran == Some(false) && !is_beyond_knowing;
        }
        if truth.is_denied_unknowingly(record) {
            return;
        }
        let Some(status) = report(record).map(Outcome::status) else { return };
        assert!(!truth.alive, "promise 3: {run:?} is reported as {status:?}, and is running");
        let is_true = match (status, truth.recorded_end) {
            (status, Some(recorded)) if status == recorded => true,
            (Status::Interrupted, recorded) => recorded.is_none() || truth.spool_harmed,
            // The minion or the master gives the next three outcomes without a supervisor's record.
            (Status::Cancelled, None) => {
                !truth.started || store.is_cancelled(run) || truth.report_discarded
            }
            (Status::TimedOut, None) => truth.deadline.is_some_and(|deadline| deadline <= now),
            (Status::Rejected, None) => true,
            // It never started, and its spool is gone.
            (Status::Cancelled, Some(Status::Rejected)) => truth.spool_harmed,
            _ => false,
        };
        assert!(is_true, "promise 3: {run:?} is {status:?}, and ended {:?}", truth.recorded_end);
        if !truth.spool_harmed {
            assert_eq!(output, truth.output, "promise 6: {run:?} has ended without all its output");
        }
    }

    /// A master has carried out all effects of its cycle. `link_of` gives its links that are up.
    pub fn after_effects(
        &mut self,
        store: &MemoryStore,
        link_of: impl Fn(&MinionId) -> Option<LinkId>,
    ) {
        self.offers.check(store, &link_of, |jid| self.rollbacks.may_be_held(jid));
        self.rollbacks.cycle_ends(store.runs.keys().any(|(_, minion)| link_of(minion).is_some()));
    }

    /// The master sends a message.
    pub fn sent(&mut self, minion: &MinionId, message: &from_master::Body, store: &MemoryStore) {
        let stored = |jid: &str| store.runs.get(&(jid.parse().unwrap(), minion.clone()));
        if let from_master::Body::Ack(ack) = message {
            let is_safe = stored(&ack.jid).is_none_or(|record| !record.awaits_report());
            assert!(is_safe, "promise 6: {} is acked before its report is stored", ack.jid);
            // A store that lacks the job drops the report, and one that has it may be put back.
            if stored(&ack.jid).is_none() {
                self.truth(&(ack.jid.parse().unwrap(), minion.clone())).report_discarded = true;
            }
        }
    }

    /// Checks that a commit has one event for each outcome that it adds to `store`, and no other
    /// such event. Returns those outcomes' statuses, and the number of late outcomes.
    pub fn announced(&mut self, changes: &Changes, store: &MemoryStore) -> (Vec<Status>, u64) {
        let mut ended = Vec::new();
        let mut expected = Vec::new();
        for write in &changes.runs {
            let old = store.runs.get(&(write.jid, write.minion.clone()));
            let event = |kind| (kind as i32, write.jid.to_string(), write.minion.to_string());
            if write.record.outcome.is_some() && old.is_none_or(|old| old.outcome.is_none()) {
                ended.push(write.record.status());
                expected.push(event(EventKind::Ended));
            }
            if write.record.late.is_some() && old.is_none_or(|old| old.late.is_none()) {
                expected.push(event(EventKind::Late));
            }
        }
        let events = changes.events.iter().flat_map(|page| &page.events);
        let events =
            events.filter(|event| matches!(event.kind(), EventKind::Ended | EventKind::Late));
        let mut events =
            Vec::from_iter(events.map(|it| (it.kind, it.jid.clone(), it.minion.clone())));
        events.sort();
        expected.sort();
        assert_eq!(events, expected, "promise 3: what is announced is not what is stored");
        let late = (expected.len() - ended.len()) as u64;
        (ended, late)
    }

    /// `backup` replaces the `old` store. `as_saved` is the backup before the restore changed it.
    pub fn restored(&mut self, old: &MemoryStore, as_saved: &MemoryStore, backup: &MemoryStore) {
        for (run, record) in &old.runs {
            self.truth(run).report_discarded |= !record.awaits_report() || old.is_cancelled(run);
        }
        for (run, record) in &backup.runs {
            let before = &as_saved.runs[run].outcome;
            assert!(before.is_none() || *before == record.outcome, "a restore changes {run:?}");
        }
        self.waits.restored(backup);
        self.batches = Batches::default();
        self.rollbacks.past = Past::default();
    }

    pub fn oracle_state(&self) -> OracleState {
        let waits = self.waits.clone();
        let batches = self.batches.clone();
        OracleState { waits, batches, past: self.rollbacks.past.clone() }
    }

    /// `copy`, which was made when the oracle had `oracle_state`, replaces the `old` store. Promise
    /// 2 must hold whatever follows. The old store's other statements bind the master only once a
    /// receipt has shown it the loss, and `after_commit` checks that it then ends the runs.
    pub fn gone_back(&mut self, old: &MemoryStore, copy: &MemoryStore, oracle_state: OracleState) {
        for (run, record) in &old.runs {
            self.truth(run).report_discarded |= !record.awaits_report() || old.is_cancelled(run);
        }
        for (run, record) in copy.runs.iter().filter(|(_, record)| record.status().is_open()) {
            let has_moved_on = old.runs.get(run) != Some(record);
            let truth = self.truth(run);
            truth.said_not_to_run = false;
            truth.given_up = false;
            truth.start_forgotten |= has_moved_on && record.status() == Status::Queued;
        }
        self.waits = oracle_state.waits;
        self.batches = oracle_state.batches;
        self.waits.widen(TOLERANCE);
        self.batches.widen(TOLERANCE);
        self.rollbacks.past = oracle_state.past;
    }

    /// The final check. All is quiet, so every report that can arrive has arrived.
    pub fn check_at_rest(&mut self, store: &MemoryStore) {
        for (run, record) in &store.runs {
            let truth = self.truth(run);
            let is_owed = truth.started && !truth.spool_harmed && !truth.report_discarded;
            let is_owed = is_owed && !truth.is_denied_unknowingly(record);
            assert!(!is_owed || report(record).is_some(), "promise 6: {run:?} is never reported");
        }
    }
}
