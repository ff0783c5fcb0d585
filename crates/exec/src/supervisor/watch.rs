//! Watches a command until it exits or must be stopped.

use std::collections::BTreeSet;

use brine_messages::duration::millis;
use brine_messages::limits::{CHUNK, GRACE, KILL_WAIT};
use brine_messages::v1::{Outcome, Status};
use brine_sys::cgroup::Cgroup;
use brine_sys::host::{self, uptime_ms};
use brine_sys::tree::{self, Tree};
use brine_sys::{Exit, Reaped, Signal, reap};
use nix::sys::signalfd::SignalFd;

use super::command::RunningCommand;
use super::output::OutputWriter;
use super::pipes::wait;
use super::{BEGUN, CANCEL, Stop, outcomes, post_exit};
use crate::spec::{Returns, RunSpec};
use crate::spool::{Record, Started, Writer};
use crate::worker_protocol::ReplyFile;

/// When the spool is first synced, so that a reboot can be reported as `interrupted`. A run that
/// ends sooner is synced only if the master is slow to store its outcome.
const FIRST_SYNC_MS: u64 = 20;
/// After a read this small the supervisor pauses, so that a trickle makes few records.
const TRICKLE: usize = 512;
const TRICKLE_PAUSE_MS: u64 = 2;
/// The pause after a small read from a run of states. States with nothing to do report in quick
/// succession, and each record costs the master a commit.
const STATES_PAUSE_MS: u64 = 10;

pub struct Supervisor<'a> {
    spec: &'a RunSpec,
    command: RunningCommand,
    output: OutputWriter,
    signals: SignalFd,
    /// How the command has ended, once it has.
    exit: Option<Exit>,
    has_children: bool,
    has_recorded_start: bool,
    cancelled: bool,
    /// The supervisor itself has had a SIGTERM.
    terminated: bool,
}

impl<'a> Supervisor<'a> {
    pub fn new(
        spec: &'a RunSpec,
        command: RunningCommand,
        spool: Writer,
        signals: SignalFd,
    ) -> Self {
        let output = OutputWriter::new(spool, spec.max_output);
        Self {
            spec,
            command,
            output,
            signals,
            exit: None,
            has_children: true,
            has_recorded_start: false,
            cancelled: false,
            terminated: false,
        }
    }

    /// Supervises the command to its end, and records its outcome. A record that cannot be written
    /// is skipped, since the command's deadline must still be enforced.
    pub fn run(mut self) {
        if !self.spec.command.may_reject {
            self.record_start();
        }
        let mut outcome = self.watch();
        if outcome.ran != Some(false) {
            self.record_start();
        }
        self.command.pipes.read_buffered(|stream, data| self.output.push(stream, data));
        outcome.duration_ms = Some(uptime_ms() - self.command.started_ms);
        outcome.truncated_bytes = self.output.finish();
        let status = outcome.status();

        // A worker that reads the outcome may start its next command at once. By then, whatever
        // this command has left running must be out of the run's cgroup, and below a keeper.
        self.spec.cgroup().iter().for_each(Cgroup::dissolve);
        let was_stopped = matches!(status, Status::TimedOut | Status::Cancelled);
        let keeper = (self.spec.is_worker_command && !was_stopped).then(tree::become_keeper);
        // From here on, outlive the worker that has started this supervisor.
        let _ = nix::sys::prctl::set_pdeathsig(None);
        let _ = self.output.spool.append(&Record::Ended(outcome));

        if status == Status::Succeeded && !self.spec.command.afterwards.is_empty() {
            post_exit::start_afterwards(self.spec, &self.output.spool);
        } else {
            post_exit::make_durable(&self.output.spool);
        }
        drop(self.output);
        // The command was a worker, so the run is over and the keepers of its commands may go.
        if self.command.reply_file.is_some() && self.has_children {
            let _ = tree::adopt_orphans(false);
            Tree::below_self(&self.spec.run).release_keepers();
        }
        post_exit::drain(self.command.pipes, &self.signals, keeper.is_some());
    }

    fn record_start(&mut self) {
        if !std::mem::replace(&mut self.has_recorded_start, true) {
            let pipes = self.command.pipes.inodes();
            let started = Started { command: self.command.process.into(), pipes };
            let _ = self.output.spool.append(&Record::Started(started));
        }
    }

    fn watch(&mut self) -> Outcome {
        let command = &self.spec.command;
        let pid = self.command.process.pid;
        if command.background {
            return outcomes::left_running(command, pid);
        }
        let mut sync_at = Some(uptime_ms() + FIRST_SYNC_MS);
        let stop = loop {
            // An exit is looked at first, so it wins a race with a cancel or the deadline.
            if let Some(exit) = self.exit {
                return self.outcome_of_exit(exit);
            }
            if self.cancelled {
                break Stop::Cancel;
            }
            let now = uptime_ms();
            if let Some(deadline) = self.spec.deadline.filter(|deadline| now >= deadline.at_ms) {
                self.poll(0);
                if self.exit.is_none() {
                    break Stop::out_of_time(command, deadline.length_ms);
                }
            }
            if sync_at.take_if(|at| now >= *at).is_some() {
                self.output.spool.sync();
            }
            let wake_at =
                sync_at.into_iter().chain(self.spec.deadline.map(|deadline| deadline.at_ms)).min();
            self.poll(wake_at.map_or(u64::MAX, |at| at.saturating_sub(now)));
        };
        let survivors = self.stop_tree();
        let mut outcome = stop.outcome(&survivors);
        outcome.value = command.returns().value(pid, None);
        // A worker replies despite a stop if it had to let a package manager finish.
        if let Some(reply) = self.command.reply_file.as_ref().and_then(ReplyFile::read) {
            let how = if reply.status() == Status::Succeeded {
                "succeeded.".into()
            } else {
                format!("failed: {}", reply.reason)
            };
            outcome.reason += &format!(" Its work in hand was left to finish, and {how}");
            outcome.value = reply.value;
        }
        if let Some(Exit::Signal(signal)) = self.exit {
            outcome.signal = brine_sys::signals::name(signal);
        }
        outcome
    }

    /// The outcome of a command or a worker that has ended by itself.
    fn outcome_of_exit(&mut self, exit: Exit) -> Outcome {
        let command = &self.spec.command;
        let pid = self.command.process.pid;
        let oom_kills_before = self.command.oom_kills_before;
        let oom = || host::oom_kills() > oom_kills_before;
        let outcome = match self.command.reply_file.as_ref().map(ReplyFile::read) {
            None => outcomes::exited(command, pid, exit, oom),
            Some(Some(reply)) => reply,
            Some(None) => {
                // The worker has died without a reply, and may have left a command running.
                let survivors = self.stop_tree();
                self.command.pipes.read_buffered(|stream, data| self.output.push(stream, data));
                let outcome =
                    outcomes::worker_died(exit, oom(), &self.output.stderr_end(), &survivors);
                Outcome { value: command.returns().value(pid, None), ..outcome }
            }
        };
        // A shutdown sends SIGTERM to every process.
        if self.terminated && outcome.status() != Status::Succeeded && host::is_going_down() {
            return outcomes::shut_down(command, pid);
        }
        outcome
    }

    /// Stops the run's processes: SIGTERM, a grace period, then SIGKILL. Returns the names of any
    /// that survive.
    fn stop_tree(&mut self) -> Vec<String> {
        let kill_at = uptime_ms() + millis(GRACE) + self.spec.command.extra_grace_ms;
        let mut signalled = BTreeSet::new();
        let mut empty_scans = 0;
        while self.has_children {
            let tree = Tree::below_self(&self.spec.run);
            let now = uptime_ms();
            // A child that is no part of the run, such as a minion that the run has restarted,
            // keeps `has_children` true for ever. Then two scans in a row that find no member must
            // do.
            if tree.members.is_empty() && tree.has_outsiders {
                empty_scans += 1;
            } else {
                empty_scans = 0;
            }
            if empty_scans == 2 || now >= kill_at + millis(KILL_WAIT) {
                return tree.describe();
            }
            if now >= kill_at {
                self.spec.cgroup().iter().for_each(Cgroup::kill);
                tree.signal(Signal::SIGKILL);
            } else if self.command.reply_file.is_some() && self.exit.is_none() {
                // Let the worker stop its own command, as it knows when that is safe.
                self.command.process.signal(CANCEL);
                tree.signal(Signal::SIGCONT);
            } else if signalled.is_empty() || self.exit.is_some() {
                // Each process gets SIGTERM once. While the command lives, new processes may be
                // doing its clean-up, so they get none until it has ended.
                for process in tree.members.into_iter().filter(|process| signalled.insert(*process))
                {
                    process.signal(Signal::SIGTERM);
                    process.signal(Signal::SIGCONT);
                }
            }
            let next_scan = if now >= kill_at { now + 5 } else { kill_at.min(now + 100) };
            while self.has_children && uptime_ms() < next_scan {
                self.poll(next_scan.saturating_sub(uptime_ms()));
            }
        }
        Vec::new()
    }

    /// Waits up to `wait_ms` for output or a signal. Then spools the output, notes the signals, and
    /// reaps the children that have ended.
    fn poll(&mut self, wait_ms: u64) {
        wait(&self.signals, Some(&self.command.pipes), wait_ms);
        let count = self.command.pipes.read(|stream, data| self.output.push(stream, data));
        let pause_ms = match self.spec.command.returns() {
            Returns::States if self.output.expects_sync() || !(1..CHUNK / 2).contains(&count) => 0,
            Returns::States => STATES_PAUSE_MS,
            _ if (1..TRICKLE).contains(&count) => TRICKLE_PAUSE_MS,
            _ => 0,
        };
        if pause_ms > 0 {
            wait(&self.signals, None, wait_ms.min(pause_ms));
        }
        while let Ok(Some(signal)) = self.signals.read_signal() {
            self.note_signal(signal.ssi_signo);
        }
        loop {
            match reap() {
                Reaped::Child { pid, exit } if pid == self.command.process.pid => {
                    self.exit.get_or_insert(exit);
                }
                Reaped::Child { .. } => {}
                end => {
                    self.has_children = end == Reaped::Nothing;
                    break;
                }
            }
        }
    }

    fn note_signal(&mut self, signal: u32) {
        self.cancelled |= signal == CANCEL as u32;
        self.terminated |= signal == Signal::SIGTERM as u32;
        if signal == BEGUN as u32 {
            self.record_start();
        }
    }
}
