//! The master's record of jobs and runs, and the rules that advance them, as a pure state machine.
//!
//! Messages and the time go in, and a [`PendingCommit`] comes out. The caller commits its
//! changes, and only then carries out its effects (rule 11). Rule numbers refer to
//! `docs/protocol.md`.

mod delivery;
mod leases;
mod minion;
mod output;
mod receipt;
mod replication;
mod reports;
mod rollback;
mod rollout;
mod shared;
mod validation;

use std::collections::BTreeMap;
use std::sync::Arc;

use brine_messages::v1::{self, FromMaster, Outcome, Status, from_minion};
use brine_messages::{Jid, MinionId, RequestId};

use crate::records::{Archive, Changes, JobSpec, JobState, Meta, OpenJob, RunRecord, Snapshot};
pub use leases::{LeaseTiming, LinkOwner};
use minion::{Minion, MinionCtx};
use shared::SharedState;
pub use validation::is_valid_value;

/// While runs are open, ledger time is stored at least this often.
const CLOCK_STORED_EVERY_MS: u64 = 5000;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub lost_after_ms: u64,
    /// The most runs that one minion may have started at once.
    pub max_runs: usize,
    /// Output is dropped while the jobs that may still change take more than this in the store.
    pub max_loaded_bytes: u64,
    /// Signs receipts. All masters of a fleet have the same key.
    pub receipt_key: [u8; 32],
    /// Random for each ledger: the id of the term that it begins, if it begins one (rule 17).
    pub term_id: u64,
}

/// Identifies one connection of a minion. A master process never reuses an id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkId(pub u64);

/// The writes of one commit, and what may be done once they are durable.
pub struct PendingCommit {
    pub changes: Changes,
    pub effects: Vec<Effect>,
}

/// Something that the caller must do after the commit.
pub enum Effect {
    /// If the link is gone, drop the message. It must never go out on another link (rule 1).
    Send(LinkId, Arc<FromMaster>),
    Close(LinkId),
    Announce(Notice),
}

/// Something that has happened, for the log, the metrics and the events.
pub enum Notice {
    NewJob(Jid),
    Started(Jid, MinionId),
    Output(v1::RunOutput),
    /// The rest of the run's output will be dropped.
    OutputCut(Jid, MinionId),
    Ended(Jid, MinionId, Status),
    Late(Jid, MinionId, Status),
    /// A minion reported the end of a run that the master doesn't know.
    UnknownRunEnded(Jid, MinionId),
    Up(MinionId),
    Down(MinionId, String),
    /// This master has ended the lease of the master with this name.
    LeaseExpired(String),
    /// A receipt has shown that the store has gone back. `witness` is the minion that showed it, or
    /// `None` for the master's own receipt.
    WentBack {
        witness: Option<MinionId>,
        lost_runs: usize,
    },
}

/// The jobs that may still change, and the minions' links. Ended jobs are only in the store.
pub struct Ledger {
    shared: SharedState,
    minions: BTreeMap<MinionId, Minion>,
}

impl Ledger {
    /// Makes the ledger for a store that this master has to itself. It moves the timeline and the
    /// open jobs out of `snapshot`.
    pub fn new(settings: Settings, snapshot: &mut Snapshot, wall_micros: u64) -> Self {
        let shared = SharedState::new(settings, snapshot, wall_micros);
        let mut ledger = Self::with_jobs(shared, std::mem::take(&mut snapshot.open_jobs));
        ledger.shared.begin_term_with_hold();
        ledger.resume();
        ledger
    }

    fn with_jobs(shared: SharedState, open_jobs: Vec<OpenJob>) -> Self {
        let mut ledger = Self { shared, minions: BTreeMap::new() };
        for OpenJob { jid, spec, state, runs } in open_jobs {
            ledger.shared.load_job(jid, &spec, state);
            for (minion, record) in runs {
                ledger.minion_ctx(&minion).load_run(jid, record, true);
            }
        }
        ledger
    }

    fn for_each_minion(&mut self, mut work: impl FnMut(&mut MinionCtx)) {
        for (id, minion) in &mut self.minions {
            work(&mut MinionCtx { shared: &mut self.shared, id, minion });
        }
    }

    fn forget_if_blank(&mut self, minion: &MinionId) {
        if self.minions.get(minion).is_some_and(Minion::is_blank) {
            self.minions.remove(minion);
        }
    }

    fn minion_ctx<'a>(&'a mut self, id: &'a MinionId) -> MinionCtx<'a> {
        MinionCtx {
            shared: &mut self.shared,
            id,
            minion: self.minions.entry(id.clone()).or_default(),
        }
    }

    /// Moves the clocks on. `worked_ms` leaves out any time in which the master was stalled or
    /// could not store.
    pub fn advance(&mut self, worked_ms: u64, wall_micros: u64) {
        self.shared.clock += worked_ms;
        self.shared.wall_micros = wall_micros;
    }

    /// Call it when the master has been down, stalled or unable to store. Every wait then lasts at
    /// least `lost_after`, since minions need time to reconnect (rule 10).
    pub fn resume(&mut self) {
        let least = self.shared.clock + self.shared.settings.lost_after_ms;
        self.shared.allow_until(least);
        self.for_each_minion(|ctx| ctx.extend_waits(0, least));
    }

    /// Ends the runs whose time is up, and releases the runs of rolling jobs that have room.
    pub fn expire(&mut self) {
        self.end_hold();
        let clock = self.shared.clock;
        self.shared.rollouts_due.extend(
            self.shared.cooldowns.extract_if(.., |(due, _)| *due <= clock).map(|(_, jid)| jid),
        );
        loop {
            if let Some((_, minion, jid)) =
                self.shared.timers.first().filter(|(due, ..)| *due <= clock).cloned()
            {
                self.minion_ctx(&minion).expire(jid);
            } else if let Some(jid) = self.shared.rollouts_due.pop_first() {
                self.advance_rollout(jid);
            } else {
                return;
            }
        }
    }

    /// The ledger time, in milliseconds, until a timer, a cooldown, a hold or the lease is due.
    pub fn next_due_in(&self) -> Option<u64> {
        let timer = self.shared.timers.first();
        let cooldown = self.shared.cooldowns.first();
        let due =
            [timer.map(|(due, ..)| *due), cooldown.map(|(due, _)| *due), self.shared.renewal_due()];
        due.into_iter()
            .chain([self.shared.hold_due()])
            .flatten()
            .min()
            .map(|due| due.saturating_sub(self.shared.clock))
    }

    /// How many runs have this status. It must be an open status, as ended jobs are not in memory.
    pub fn count(&self, status: Status) -> u32 {
        self.shared.jobs.values().map(|job| job.state.count(|other| other == status)).sum()
    }

    /// The job that an earlier Submit with this request id has made, committed or not.
    pub fn jid_of<A: Archive>(
        &self,
        request: &RequestId,
        archive: &A,
    ) -> Result<Option<Jid>, A::Error> {
        match self.shared.new_jobs.iter().find(|(_, spec)| spec.request_id == request.as_str()) {
            Some((jid, _)) => Ok(Some(*jid)),
            None => archive.jid_of(request),
        }
    }

    /// Makes a job with a queued run on each of `minions`. `unknown` has the ids that the target
    /// names and that have no accepted key: their runs end `undelivered` at once.
    pub fn submit(&mut self, spec: JobSpec, minions: &[MinionId], unknown: &[MinionId]) -> Jid {
        let wait = spec.delivery_wait_ms;
        let awaits_release = spec.pacing.is_some();
        let jid = self.shared.add_job(spec);
        self.shared.announce(Notice::NewJob(jid));
        let record = RunRecord {
            status: Status::Queued.into(),
            due_ms: (!awaits_release).then_some(self.shared.clock + wait),
            awaits_release,
            ..Default::default()
        };
        for minion in minions {
            self.minion_ctx(minion).queue(jid, record.clone());
        }
        for minion in unknown {
            let mut ctx = self.minion_ctx(minion);
            ctx.load_run(jid, record.clone(), false);
            ctx.end(jid, undelivered("No accepted key has this id: see `brine key -L`.".into()));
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
        if self.shared.fetch_job(earlier, archive)? {
            self.shared.change_job(earlier).retries.push(retry.to_string());
        }
        Ok(())
    }

    /// Whether a retry of this job awaits the next commit, so that the store does not have it yet.
    pub fn has_new_retry(&self, jid: Jid) -> bool {
        self.shared.new_jobs.iter().any(|(_, spec)| spec.retry_of == jid.as_str())
    }

    /// Adds a `rejected` run to a job that has just been submitted, for a minion that could not be
    /// matched against the target. A retry leaves it out, as the job may never have been meant for
    /// it.
    pub fn reject_undecided(&mut self, jid: Jid, minion: &MinionId, cause: &str) {
        let reason = format!(
            "The master cannot tell whether the target matches this minion, so it got nothing, and a \
             retry leaves it out. {cause:.1500}"
        );
        let mut ctx = self.minion_ctx(minion);
        ctx.load_run(jid, RunRecord { status: Status::Queued.into(), ..Default::default() }, false);
        ctx.end(jid, Outcome { target_undecided: true, ..Outcome::rejected(reason) });
    }

    /// Cancels all runs of a job. Returns false if there is no such job.
    pub fn cancel<A: Archive>(
        &mut self,
        jid: Jid,
        user: &str,
        archive: &A,
    ) -> Result<bool, A::Error> {
        if !self.shared.fetch_job(jid, archive)? {
            return Ok(false);
        }
        let state = &self.shared.job(jid).state;
        if state.cancelled_by.is_none() && state.has_latest(Status::may_be_running) {
            self.shared.change_job(jid).cancelled_by = Some(user.into());
            for minion in self.shared.job(jid).minions.clone() {
                self.minion_ctx(&minion).cancel(jid);
            }
        }
        Ok(true)
    }

    /// Cancels one run, and leaves the job's other runs alone. Returns false if the run has already
    /// reported its end, or is unknown.
    pub fn cancel_run(&mut self, jid: Jid, minion: &MinionId, user: &str) -> bool {
        let mut ctx = self.minion_ctx(minion);
        if !ctx.minion.runs.get(&jid).is_some_and(|run| run.record.awaits_report()) {
            return false;
        }
        if ctx.cancelled_by(jid).is_none() {
            ctx.change(jid).cancelled_by = Some(user.into());
            ctx.cancel(jid);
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

    /// The minions on which the job is open, each with the state that it is applying. Minions that
    /// a rolling job has not released yet come last.
    pub fn stragglers(&self, jid: Jid) -> impl Iterator<Item = (&MinionId, &str)> {
        [false, true].into_iter().flat_map(move |awaits_release| {
            let minions = self.shared.jobs.get(&jid).into_iter().flat_map(|job| &job.minions);
            minions.filter_map(move |minion| {
                let record = &self.minions[minion].runs[&jid].record;
                let is_due = record.status().is_open() && record.awaits_release == awaits_release;
                is_due.then_some((minion, &*record.current_state))
            })
        })
    }

    /// Gives the link to a minion whose key is accepted, and closes any earlier link. Send Welcome
    /// only after this call, so that the Hello comes after all that happened on the earlier link
    /// (rule 2).
    pub fn admit(&mut self, minion: &MinionId, link: LinkId, instance: u64) {
        self.minion_ctx(minion).admit(link, instance);
    }

    /// Handles a minion's message. One from a link that has been replaced is ignored.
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
        // Check the receipt before handling the Hello, which can start runs.
        if let from_minion::Body::Hello(hello) = &message {
            self.check_receipt(&hello.receipt, Some(minion));
        }
        self.minion_ctx(minion).receive(message, archive)
    }

    pub fn closed(&mut self, minion: &MinionId, link: LinkId, reason: &str) {
        if self.link_of(minion) == Some(link) {
            self.minion_ctx(minion).unlink(reason);
        }
    }

    /// The minion's key was deleted, rejected or replaced (rule 13).
    pub fn key_removed(&mut self, minion: &MinionId) {
        self.minion_ctx(minion).key_removed();
    }

    pub fn link_of(&self, minion: &MinionId) -> Option<LinkId> {
        self.minions.get(minion)?.link.as_ref().map(|link| link.id)
    }

    pub fn is_up(&self, minion: &MinionId) -> bool {
        self.minions.get(minion).is_some_and(Minion::is_up)
    }

    pub fn last_seen(&self, minion: &MinionId) -> Option<u64> {
        let minion = self.minions.get(minion)?;
        minion.last_seen_at_ms.max(self.shared.last_confirmed_at(minion.remote_link))
    }

    /// Tells the ledger when the minion was last seen, according to its stored key record.
    pub fn remember(&mut self, minion: &MinionId, last_seen_at_ms: Option<u64>) {
        let known = &mut self.minion_ctx(minion).minion.last_seen_at_ms;
        *known = last_seen_at_ms.max(*known);
    }

    /// Whether the job is in memory. Such a job may still change, so it must not be deleted.
    pub fn is_loaded(&self, jid: Jid) -> bool {
        self.shared.jobs.contains_key(&jid)
    }

    pub fn meta(&self) -> Meta {
        Meta {
            clock_ms: self.shared.clock,
            written_at_ms: self.shared.wall_ms(),
            last_jid_micros: self.shared.last_jid_micros,
            earliest_loss_ms: self.shared.earliest_loss,
            commit: self.shared.history.latest(),
            ..Meta::default()
        }
    }

    /// Takes all writes and effects since the last call. Commit them before calling anything else:
    /// ended runs leave memory here, and are looked up in the store from then on.
    pub fn take_commit(&mut self) -> PendingCommit {
        let mut changes = Changes::default();
        for (minion, jid) in std::mem::take(&mut self.shared.touched_runs) {
            changes.runs.extend(self.minion_ctx(&minion).flush_run(jid));
            self.forget_if_blank(&minion);
        }
        self.shared.flush_jobs(&mut changes);
        self.shared.flush_timeline(&mut changes);
        self.flush_leases(&mut changes);
        let clock_is_stale = self.shared.clock >= self.shared.clock_stored + CLOCK_STORED_EVERY_MS;
        if !changes.is_empty() || (clock_is_stale && self.next_due_in().is_some()) {
            self.shared.clock_stored = self.shared.clock;
            changes.meta = Some(self.meta());
        }
        PendingCommit { changes, effects: std::mem::take(&mut self.shared.effects) }
    }
}

/// Adjusts a run from a backup before it is stored. A run that was open in the backup may have run
/// since, so it becomes `lost` (rule 8).
pub fn restore_run(record: &mut RunRecord, job: &mut JobState, wall_micros: u64) {
    job.last_change = job.last_change.max(record.change);
    let status = record.status();
    if status.is_open() {
        let reason = "The master was restored from a backup that was made while the run was open, so it may have run.";
        // Jump above any cursor that a follower got from the master that wrote the backup.
        job.last_change = wall_micros.max(job.last_change + 1);
        job.changed_at_ms = wall_micros / 1000;
        job.recount(Some(status), Status::Lost);
        record.set_status(Status::Lost);
        record.outcome = Some(lost(status, reason));
        record.due_ms = None;
        record.change = job.last_change;
        record.awaits_release = false;
    }
}

fn undelivered(reason: String) -> Outcome {
    Outcome::new(Status::Undelivered, Some(false), reason)
}

/// The outcome of a run that nobody can account for any more. `status` is its last known one.
fn lost(status: Status, reason: impl Into<String>) -> Outcome {
    Outcome::new(Status::Lost, (status == Status::Running).then_some(true), reason)
}
