//! What the journal knows of one run, and how it ends a run whose supervisor has died or hangs.
//!
//! The minion then *sweeps* the run: it kills the supervisor and every process that it can trace to
//! the run.

use brine_exec::spool::{Opened, Pid, Record, Spools, Started};
use brine_exec::supervisor::Stop;
use brine_messages::Jid;
use brine_messages::duration::millis;
use brine_messages::limits::SUPERVISOR_STOP;
use brine_messages::v1::{Outcome, Status};
use brine_sys::cgroup::Cgroup;
use brine_sys::tree::Traces;

use super::Action;

/// How many records are read from one spool before the minion does other work.
const SCAN_BUDGET: usize = 32;
/// For this long after a supervisor was seen alive, a session with its pid must be its own. No
/// other process could get that pid, found a session and exit so quickly.
const JUST_SEEN_MS: u64 = 2000;

#[derive(Default)]
enum Phase {
    #[default]
    Watching,
    /// A sweep is under way. It holds why the run was to stop, or `None` if the supervisor has
    /// died.
    Sweeping(Option<Stop>),
    /// The sweep is over, and has named the processes that survive. The spool is read once more, as
    /// the supervisor may have written an outcome after all.
    Swept(Option<Stop>, Vec<String>),
    Ended(Outcome),
}

#[derive(Default)]
pub struct Run {
    phase: Phase,
    /// Where the unread part of the spool begins.
    scanned: u64,
    opened: Option<Opened>,
    supervisor: Option<Pid>,
    started: Option<Started>,
    /// Where the last record of output ends.
    pub output_end: u64,
    /// The supervisor holds output in memory, which is lost if it dies.
    overflowed: bool,
    /// When the supervisor last held the spool's lock.
    seen_alive_at: Option<u64>,
    cancel_wanted: bool,
    cancel_sent: bool,
    /// Why the supervisor should be stopping the run, and by when it must have (rule 9).
    stopping: Option<(Stop, u64)>,
}

impl Run {
    pub fn launched(now: u64) -> Self {
        Self { seen_alive_at: Some(now), ..Self::default() }
    }

    pub fn has_started(&self) -> bool {
        self.started.is_some()
    }

    pub fn outcome(&self) -> Option<&Outcome> {
        match &self.phase {
            Phase::Ended(outcome) => Some(outcome),
            _ => None,
        }
    }

    pub fn cancel(&mut self) {
        self.cancel_wanted = true;
    }

    pub fn reject(&mut self, outcome: Outcome) {
        self.phase = Phase::Ended(outcome);
    }

    pub fn swept(&mut self, survivors: Vec<String>) {
        if let Phase::Sweeping(cause) = self.phase {
            self.phase = Phase::Swept(cause, survivors);
        }
    }

    /// Reads what is new in the spool, and acts on the supervisor's state. Returns true if there is
    /// more to read.
    pub fn poll(
        &mut self,
        jid: Jid,
        now: u64,
        boot_id: &str,
        spools: &mut impl Spools,
        actions: &mut Vec<Action>,
    ) -> bool {
        if matches!(self.phase, Phase::Sweeping(_) | Phase::Ended(_)) {
            return false;
        }
        // Rule 4: try the lock, and only then read. The other way round, a supervisor could write
        // its outcome and exit in between, and would seem to have died without one.
        let alive = spools.is_locked(jid);
        let more = self.scan(jid, spools);
        if more {
            return true;
        }
        let same_boot = self.opened.as_ref().is_some_and(|opened| opened.boot_id == boot_id);
        let supervisor = self.supervisor.filter(|_| same_boot);
        match (&self.phase, supervisor) {
            (Phase::Swept(cause, survivors), _) => {
                self.end_with(self.after_sweep(*cause, survivors))
            }
            (Phase::Watching, Some(supervisor)) if alive => {
                self.seen_alive_at = Some(now);
                self.enforce_stop(jid, now, supervisor, actions);
            }
            (Phase::Watching, Some(supervisor)) => self.sweep(jid, now, supervisor, None, actions),
            (Phase::Watching, None) if !alive => {
                let reason = match (&self.opened, same_boot) {
                    (None, _) => "The run's spool is empty or damaged, so its outcome is unknown.",
                    (_, false) => "The host rebooted during the run.",
                    (_, true) => {
                        "The run's supervisor died, or never came up, before it reported a start."
                    }
                };
                self.end_with(self.interrupted(reason.into()));
            }
            _ => {}
        }
        false
    }

    /// Reads new records. Returns true if it stopped at its budget.
    fn scan(&mut self, jid: Jid, spools: &mut impl Spools) -> bool {
        for _ in 0..SCAN_BUDGET {
            let Some((record, next)) = spools.read(jid, self.scanned) else { return false };
            self.scanned = next;
            match record {
                Record::Opened(opened) => self.opened = Some(opened),
                Record::Supervisor(supervisor) => self.supervisor = Some(supervisor),
                Record::Started(started) => self.started = Some(started),
                Record::Output(_) => self.output_end = next,
                Record::Overflow(()) => self.overflowed = true,
                Record::Ended(outcome) => {
                    self.phase = Phase::Ended(outcome);
                    return false;
                }
            }
        }
        true
    }

    /// A supervisor enforces the deadline and a cancel by itself. The minion passes a cancel on,
    /// and sweeps the run only if the supervisor has not ended it in time.
    fn enforce_stop(&mut self, jid: Jid, now: u64, supervisor: Pid, actions: &mut Vec<Action>) {
        let passed_deadline = self
            .opened
            .as_ref()
            .and_then(|opened| opened.deadline)
            .filter(|deadline| now >= deadline.at_ms);
        let extra_grace = self.opened.as_ref().map_or(0, |opened| opened.extra_grace_ms);
        let kill_at = (now + millis(SUPERVISOR_STOP)).saturating_add(extra_grace);
        if self.cancel_wanted && !self.cancel_sent {
            self.cancel_sent = true;
            self.stopping.get_or_insert((Stop::Cancel, kill_at));
            actions.push(Action::Wake { supervisor: supervisor.into(), cancel: true });
        }
        match (self.stopping, passed_deadline) {
            (None, Some(deadline)) => {
                self.stopping = Some((Stop::Deadline(deadline.length_ms), kill_at));
                actions.push(Action::Wake { supervisor: supervisor.into(), cancel: false });
            }
            (Some((cause, at)), _) if now >= at => {
                self.sweep(jid, now, supervisor, Some(cause), actions)
            }
            _ => {}
        }
    }

    fn sweep(
        &mut self,
        jid: Jid,
        now: u64,
        supervisor: Pid,
        cause: Option<Stop>,
        actions: &mut Vec<Action>,
    ) {
        let traces = Traces {
            run: self.opened.as_ref().map(|opened| opened.run.clone()).unwrap_or_default(),
            supervisor: supervisor.into(),
            command: self.started.as_ref().map(|started| started.command.into()),
            pipes: self.started.iter().flat_map(|started| started.pipes.clone()).collect(),
            cgroup: (self.opened.as_ref())
                .and_then(|opened| Some(Cgroup::of_run(opened.cgroups.as_ref()?, &opened.run))),
            supervisor_just_seen: self.seen_alive_at.is_some_and(|at| now - at <= JUST_SEEN_MS),
        };
        self.phase = Phase::Sweeping(cause);
        actions.push(Action::Sweep { jid, traces });
    }

    fn after_sweep(&self, cause: Option<Stop>, survivors: &[String]) -> Outcome {
        let summary = Stop::describe_survivors(survivors);
        match cause {
            Some(stop) if self.has_started() => stop.outcome(survivors),
            Some(_) => self.interrupted(format!(
                "The run's supervisor hung while it started the command, {summary}."
            )),
            None => self.interrupted(format!(
                "The run's supervisor died without leaving a readable outcome, {summary}."
            )),
        }
    }

    fn interrupted(&self, reason: String) -> Outcome {
        Outcome::new(Status::Interrupted, self.has_started().then_some(true), reason)
    }

    /// Ends the run on its supervisor's behalf, with the output so far as its value.
    fn end_with(&mut self, mut outcome: Outcome) {
        if let (Some(opened), Some(started)) = (&self.opened, &self.started) {
            outcome.value = opened.returns().value(started.command.pid, None);
        }
        if self.overflowed {
            outcome.reason += " Its output past max_output, or past a full disk, is lost.";
        }
        self.phase = Phase::Ended(outcome);
    }
}
