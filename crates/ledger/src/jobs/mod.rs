//! The master's record of jobs and runs, and the rules that advance them, as a pure state machine.
//!
//! Messages and the time go in, and a [`Batch`] comes out. The caller commits its changes, and
//! only then carries out its effects (rule 11). If the commit fails, the caller drops every link
//! and this ledger, and loads a new one. Rule numbers refer to `docs/protocol.md`.

mod book;
mod delivery;
mod desk;
mod leases;
mod news;
mod output;
mod receipt;
mod reports;
mod rollback;
mod rollout;
mod vetting;

use std::collections::BTreeMap;
use std::sync::Arc;

use brine_messages::v1::{self, FromMaster, Outcome, Status, from_minion};
use brine_messages::{Jid, MinionId, RequestId};

use crate::records::{Archive, Changes, JobSpec, JobState, Meta, OpenJob, RunRecord, Snapshot};
use book::Book;
use desk::{Desk, Minion};
pub use leases::{Holder, Terms};
pub use vetting::is_fit_value;

/// While runs are open, ledger time is stored at least this often.
const CLOCK_STORED_EVERY_MS: u64 = 5000;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub lost_after_ms: u64,
    /// Runs at once on one minion.
    pub max_runs: usize,
    /// Output is dropped while the jobs that may still change take more than this.
    pub max_held_bytes: u64,
    /// Signs receipts. All masters of a fleet have the same.
    pub receipt_key: [u8; 32],
    /// Random for each ledger: the id of the term that it begins, if it begins one (rule 17).
    pub term_id: u64,
}

/// Names one connection. Never reused by one master process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkId(pub u64);

pub struct Batch {
    pub changes: Changes,
    pub effects: Vec<Effect>,
}

pub enum Effect {
    /// If that link is gone, drop the message. It must never go out on another (rule 1).
    Send(LinkId, Arc<FromMaster>),
    Close(LinkId),
    Announce(Notice),
}

pub enum Notice {
    NewJob(Jid),
    Started(Jid, MinionId),
    Output(v1::RunOutput),
    /// The rest of the run's output will be dropped.
    OutputCut(Jid, MinionId),
    Ended(Jid, MinionId, Status),
    Late(Jid, MinionId, Status),
    /// A minion reported the end of a run that the master doesn't know.
    Stray(Jid, MinionId),
    Up(MinionId),
    Down(MinionId, String),
    /// This master has ended the lease of the one with this name.
    Deposed(String),
    /// A receipt has shown that the store has gone back: that of a minion, or the master's own.
    WentBack {
        witness: Option<MinionId>,
        lost_runs: usize,
    },
}

pub struct Ledger {
    book: Book,
    minions: BTreeMap<MinionId, Minion>,
}

impl Ledger {
    /// For a store that is this master's alone.
    /// It takes its part out of the snapshot.
    pub fn new(settings: Settings, snapshot: &mut Snapshot, wall_micros: u64) -> Self {
        let book = Book::new(settings, snapshot, wall_micros);
        let mut ledger = Self::with_jobs(book, std::mem::take(&mut snapshot.open_jobs));
        ledger.book.begin_term_with_hold();
        ledger.resume();
        ledger
    }

    fn with_jobs(book: Book, open_jobs: Vec<OpenJob>) -> Self {
        let mut ledger = Self { book, minions: BTreeMap::new() };
        for OpenJob { jid, spec, state, runs } in open_jobs {
            ledger.book.hold_job(jid, &spec, state);
            for (minion, record) in runs {
                ledger.desk(&minion).hold(jid, record, true);
            }
        }
        ledger
    }

    fn at_each_desk(&mut self, mut work: impl FnMut(&mut Desk)) {
        for (id, minion) in &mut self.minions {
            work(&mut Desk { book: &mut self.book, id, minion });
        }
    }

    fn forget_if_blank(&mut self, minion: &MinionId) {
        if self.minions.get(minion).is_some_and(Minion::is_blank) {
            self.minions.remove(minion);
        }
    }

    fn desk<'a>(&'a mut self, id: &'a MinionId) -> Desk<'a> {
        Desk { book: &mut self.book, id, minion: self.minions.entry(id.clone()).or_default() }
    }

    /// `worked_ms` leaves out any time in which the master was stalled or could not store.
    pub fn advance(&mut self, worked_ms: u64, wall_micros: u64) {
        self.book.clock += worked_ms;
        self.book.wall_micros = wall_micros;
    }

    /// The master was down, stalled or unable to store. Every wait gets at least `lost_after`,
    /// since minions need time to come back (rule 10).
    pub fn resume(&mut self) {
        let least = self.book.clock + self.book.settings.lost_after_ms;
        self.book.allow_until(least);
        self.at_each_desk(|desk| desk.extend_waits(0, least));
    }

    /// Ends the runs whose time is up, and gives those their turn whose turn has come.
    pub fn expire(&mut self) {
        self.end_hold();
        let clock = self.book.clock;
        self.book
            .unpaced
            .extend(self.book.rests.extract_if(.., |(due, _)| *due <= clock).map(|(_, jid)| jid));
        loop {
            if let Some((_, minion, jid)) =
                self.book.timers.first().filter(|(due, ..)| *due <= clock).cloned()
            {
                self.desk(&minion).expire(jid);
            } else if let Some(jid) = self.book.unpaced.pop_first() {
                self.pace(jid);
            } else {
                return;
            }
        }
    }

    /// The working time until [`expire`](Self::expire) has something to do.
    pub fn next_due_in(&self) -> Option<u64> {
        let (timer, rest) = (self.book.timers.first(), self.book.rests.first());
        let due = [timer.map(|(due, ..)| *due), rest.map(|(due, _)| *due), self.book.renewal_due()];
        due.into_iter()
            .chain([self.book.hold_due()])
            .flatten()
            .min()
            .map(|due| due.saturating_sub(self.book.clock))
    }

    /// How many runs have a status, which must be an open one.
    pub fn count(&self, status: Status) -> u32 {
        self.book.jobs.values().map(|job| job.state.count(|other| other == status)).sum()
    }

    /// The job that this request made, if it has been here before.
    pub fn jid_of<A: Archive>(
        &self,
        request: &RequestId,
        archive: &A,
    ) -> Result<Option<Jid>, A::Error> {
        match self.book.new_jobs.iter().find(|(_, spec)| spec.request_id == request.as_str()) {
            Some((jid, _)) => Ok(Some(*jid)),
            None => archive.jid_of(request),
        }
    }

    /// `unknown` holds the ids that the target names and that have no accepted key.
    pub fn submit(&mut self, spec: JobSpec, minions: &[MinionId], unknown: &[MinionId]) -> Jid {
        let (wait, awaits_turn) = (spec.delivery_wait_ms, spec.pacing.is_some());
        let jid = self.book.add_job(spec);
        self.book.announce(Notice::NewJob(jid));
        let record = RunRecord {
            status: Status::Queued.into(),
            due_ms: (!awaits_turn).then_some(self.book.clock + wait),
            awaits_turn,
            ..Default::default()
        };
        for minion in minions {
            self.desk(minion).queue(jid, record.clone());
        }
        for minion in unknown {
            let mut desk = self.desk(minion);
            desk.hold(jid, record.clone(), false);
            desk.end(jid, undelivered("No accepted key has this id: see `brine key -L`.".into()));
        }
        jid
    }

    /// Records in an earlier job that `retry` repeats it.
    pub fn note_retry<A: Archive>(
        &mut self,
        earlier: Jid,
        retry: Jid,
        archive: &A,
    ) -> Result<(), A::Error> {
        if self.book.fetch_job(earlier, archive)? {
            self.book.change_job(earlier).retries.push(retry.to_string());
        }
        Ok(())
    }

    /// Whether a retry of this job awaits the next commit, so that the store does not have it yet.
    pub fn has_new_retry(&self, jid: Jid) -> bool {
        self.book.new_jobs.iter().any(|(_, spec)| spec.retry_of == jid.as_str())
    }

    /// Adds a run that is `rejected` from the start, to a job that has just been submitted.
    pub fn reject(&mut self, jid: Jid, minion: &MinionId, reason: String) {
        let mut desk = self.desk(minion);
        desk.hold(jid, RunRecord { status: Status::Queued.into(), ..Default::default() }, false);
        desk.end(jid, Outcome::new(Status::Rejected, Some(false), reason));
    }

    /// Returns false if there is no such job.
    pub fn cancel<A: Archive>(
        &mut self,
        jid: Jid,
        user: &str,
        archive: &A,
    ) -> Result<bool, A::Error> {
        if !self.book.fetch_job(jid, archive)? {
            return Ok(false);
        }
        let state = &self.book.job(jid).state;
        if state.cancelled_by.is_none() && state.has_latest(Status::may_be_running) {
            self.book.change_job(jid).cancelled_by = Some(user.into());
            for minion in self.book.job(jid).minions.clone() {
                self.desk(&minion).cancel(jid);
            }
        }
        Ok(true)
    }

    /// Cancels one run, and leaves the job's others. Returns false if it is not going on.
    pub fn cancel_run(&mut self, jid: Jid, minion: &MinionId, user: &str) -> bool {
        let mut desk = self.desk(minion);
        if !desk.minion.runs.get(&jid).is_some_and(|run| run.record.awaits_report()) {
            return false;
        }
        if desk.cancelled_by(jid).is_none() {
            desk.change(jid).cancelled_by = Some(user.into());
            desk.cancel(jid);
        }
        true
    }

    /// The jobs that have been started on the minion, and have not reported their end.
    pub fn started_on(&self, minion: &MinionId) -> impl Iterator<Item = Jid> {
        let runs = self.minions.get(minion).into_iter().flat_map(|minion| &minion.runs);
        let started = runs
            .filter(|(_, run)| run.record.awaits_report() && run.record.status() != Status::Queued);
        started.map(|(jid, _)| *jid)
    }

    pub fn open_on(&self, minion: &MinionId) -> impl Iterator<Item = Jid> {
        let runs = self.minions.get(minion).into_iter().flat_map(|minion| &minion.runs);
        runs.filter(|(_, run)| run.record.status().is_open()).map(|(jid, _)| *jid)
    }

    /// The minions on which the job is open, each with its current state. Those that await their
    /// turn come last.
    pub fn stragglers(&self, jid: Jid) -> impl Iterator<Item = (&MinionId, &str)> {
        [false, true].into_iter().flat_map(move |awaits_turn| {
            let minions = self.book.jobs.get(&jid).into_iter().flat_map(|job| &job.minions);
            minions.filter_map(move |minion| {
                let record = &self.minions[minion].runs[&jid].record;
                let is_due = record.status().is_open() && record.awaits_turn == awaits_turn;
                is_due.then_some((minion, &*record.current_state))
            })
        })
    }

    /// The minion's key is good. Its Hello must be asked for only after this call, so that it
    /// comes after all that happened on the link before (rule 2).
    pub fn admit(&mut self, minion: &MinionId, link: LinkId, instance: u64) {
        self.desk(minion).admit(link, instance);
    }

    pub fn receive<A: Archive>(
        &mut self,
        minion: &MinionId,
        link: LinkId,
        message: from_minion::Body,
        archive: &A,
    ) -> Result<(), A::Error> {
        if self.link_of(minion) != Some(link) {
            return Ok(());
        }
        // First, as the Hello can start runs.
        if let from_minion::Body::Hello(hello) = &message {
            self.check_receipt(&hello.receipt, Some(minion));
        }
        self.desk(minion).receive(message, archive)
    }

    pub fn closed(&mut self, minion: &MinionId, link: LinkId, reason: &str) {
        if self.link_of(minion) == Some(link) {
            self.desk(minion).unlink(reason);
        }
    }

    /// The minion's key was deleted, rejected or replaced (rule 13).
    pub fn key_removed(&mut self, minion: &MinionId) {
        self.desk(minion).dismiss();
    }

    pub fn link_of(&self, minion: &MinionId) -> Option<LinkId> {
        self.minions.get(minion)?.link.as_ref().map(|link| link.id)
    }

    pub fn is_up(&self, minion: &MinionId) -> bool {
        self.minions.get(minion).is_some_and(Minion::is_up)
    }

    pub fn last_seen(&self, minion: &MinionId) -> Option<u64> {
        let minion = self.minions.get(minion)?;
        minion.last_seen_at_ms.max(self.book.vouched_at(minion.abroad))
    }

    /// Gives the ledger what was stored about a minion's past.
    pub fn remember(&mut self, minion: &MinionId, last_seen_at_ms: Option<u64>) {
        let known = &mut self.desk(minion).minion.last_seen_at_ms;
        *known = last_seen_at_ms.max(*known);
    }

    /// Whether the job may still change, and so must not be deleted.
    pub fn holds(&self, jid: Jid) -> bool {
        self.book.jobs.contains_key(&jid)
    }

    pub fn meta(&self) -> Meta {
        Meta {
            clock_ms: self.book.clock,
            written_at_ms: self.book.wall_ms(),
            last_jid_micros: self.book.last_jid_micros,
            earliest_loss_ms: self.book.earliest_loss,
            commit: self.book.commits.latest(),
            ..Meta::default()
        }
    }

    /// Commit the changes before calling anything else: what has ended leaves memory here.
    pub fn take_batch(&mut self) -> Batch {
        let mut changes = Changes::default();
        for (minion, jid) in std::mem::take(&mut self.book.touched_runs) {
            changes.runs.extend(self.desk(&minion).settle(jid));
            self.forget_if_blank(&minion);
        }
        self.book.settle_jobs(&mut changes);
        self.book.settle_timeline(&mut changes);
        self.settle_leases(&mut changes);
        let clock_is_stale = self.book.clock >= self.book.clock_stored + CLOCK_STORED_EVERY_MS;
        if !changes.is_empty() || (clock_is_stale && self.next_due_in().is_some()) {
            self.book.clock_stored = self.book.clock;
            changes.meta = Some(self.meta());
        }
        Batch { changes, effects: std::mem::take(&mut self.book.effects) }
    }
}

/// Makes a run from a backup fit to be stored. One that was open may have run since, so it is
/// lost (rule 8).
pub fn restore_run(record: &mut RunRecord, job: &mut JobState, wall_micros: u64) {
    job.last_change = job.last_change.max(record.change);
    let status = record.status();
    if status.is_open() {
        let reason = "The master was restored from a backup that was made while the run was open, so it may have run.";
        // Above any cursor that a follower got from the master that wrote the backup.
        job.last_change = wall_micros.max(job.last_change + 1);
        job.changed_at_ms = wall_micros / 1000;
        job.recount(Some(status), Status::Lost);
        record.set_status(Status::Lost);
        (record.outcome, record.due_ms, record.change) =
            (Some(lost(status, reason)), None, job.last_change);
        record.awaits_turn = false;
    }
}

fn undelivered(reason: String) -> Outcome {
    Outcome::new(Status::Undelivered, Some(false), reason)
}

/// The outcome of a run that nobody can account for any more. `status` is its last known one.
fn lost(status: Status, reason: impl Into<String>) -> Outcome {
    Outcome::new(Status::Lost, (status == Status::Running).then_some(true), reason)
}
