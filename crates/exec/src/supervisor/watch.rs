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

use super::command::Command;
use super::pipes::wait;
use super::sink::Sink;
use super::{CANCEL, Stop, post_exit, verdict};
use crate::spec::{Returns, RunSpec};
use crate::spool::{Record, Started, Writer};
use crate::worker::ReplyFile;

/// A run that ends sooner is synced only if the master is slow to store its outcome.
const FIRST_SYNC_MS: u64 = 20;
/// After a read this small the supervisor pauses, so that a trickle makes few records.
const TRICKLE: usize = 512;
const TRICKLE_PAUSE_MS: u64 = 2;
/// The same for states that have nothing to do, as each record costs the master a commit.
const STATES_PAUSE_MS: u64 = 10;

pub struct Supervisor<'a> {
    spec: &'a RunSpec,
    command: Command,
    sink: Sink,
    signals: SignalFd,
    exit: Option<Exit>,
    has_children: bool,
    cancelled: bool,
    /// The supervisor itself has had a SIGTERM.
    terminated: bool,
}

impl<'a> Supervisor<'a> {
    pub fn new(spec: &'a RunSpec, command: Command, spool: Writer, signals: SignalFd) -> Self {
        let sink = Sink::new(spool, spec.max_output);
        Self {
            spec,
            command,
            sink,
            signals,
            exit: None,
            has_children: true,
            cancelled: false,
            terminated: false,
        }
    }

    /// A record that cannot be written is skipped: the command still needs its deadline.
    pub fn run(mut self) {
        let started =
            Started { command: self.command.process.into(), pipes: self.command.pipes.inodes() };
        let _ = self.sink.spool.append(&Record::Started(started));

        let mut outcome = self.watch();
        self.command.pipes.read_what_is_there(|stream, data| self.sink.push(stream, data));
        outcome.duration_ms = Some(uptime_ms() - self.command.started_ms);
        outcome.truncated_bytes = self.sink.finish();
        let status = outcome.status();

        // Whoever reads the outcome may go on at once, so what is left must be safe by then.
        self.spec.cgroup().iter().for_each(Cgroup::dissolve);
        let was_stopped = matches!(status, Status::TimedOut | Status::Cancelled);
        let keeper = (self.spec.is_step && !was_stopped).then(tree::become_keeper);
        let _ = nix::sys::prctl::set_pdeathsig(None);
        let _ = self.sink.spool.append(&Record::Ended(outcome));

        if status == Status::Succeeded && !self.spec.command.afterwards.is_empty() {
            post_exit::follow_up(self.spec, &self.sink.spool);
        } else {
            post_exit::secure(&self.sink.spool);
        }
        drop(self.sink);
        if self.command.reply_file.is_some() && self.has_children {
            let _ = tree::adopt_orphans(false);
            Tree::below_self(&self.spec.run).release_keepers();
        }
        post_exit::drain(self.command.pipes, &self.signals, keeper.is_some());
    }

    fn watch(&mut self) -> Outcome {
        let (plan, pid) = (&self.spec.command, self.command.process.pid);
        if plan.background {
            return verdict::left_running(plan, pid);
        }
        let mut sync_at = Some(uptime_ms() + FIRST_SYNC_MS);
        let stop = loop {
            // An exit is looked at first, so it wins a race with a cancel or the deadline.
            if let Some(exit) = self.exit {
                return self.judge(exit);
            }
            if self.cancelled {
                break Stop::Cancel;
            }
            let now = uptime_ms();
            if let Some(deadline) = self.spec.deadline.filter(|deadline| now >= deadline.at_ms) {
                self.attend(0);
                if self.exit.is_none() {
                    break Stop::Deadline(deadline.length_ms);
                }
            }
            if sync_at.take_if(|at| now >= *at).is_some() {
                self.sink.spool.sync();
            }
            let alarm =
                sync_at.into_iter().chain(self.spec.deadline.map(|deadline| deadline.at_ms)).min();
            self.attend(alarm.map_or(u64::MAX, |at| at.saturating_sub(now)));
        };
        let survivors = self.stop_tree();
        let mut outcome = stop.outcome(&survivors);
        outcome.value = plan.returns().value(pid, None);
        if let Some(reply) = self.command.reply_file.as_ref().and_then(ReplyFile::reply) {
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

    fn judge(&mut self, exit: Exit) -> Outcome {
        let (plan, pid, before) =
            (&self.spec.command, self.command.process.pid, self.command.oom_kills_before);
        let oom = || host::oom_kills() > before;
        let outcome = match self.command.reply_file.as_ref().map(ReplyFile::reply) {
            None => verdict::exited(plan, pid, exit, oom),
            Some(Some(reply)) => reply,
            Some(None) => {
                // It may have had a command running.
                let survivors = self.stop_tree();
                self.command.pipes.read_what_is_there(|stream, data| self.sink.push(stream, data));
                let outcome =
                    verdict::worker_died(exit, oom(), &self.sink.last_errors(), &survivors);
                Outcome { value: plan.returns().value(pid, None), ..outcome }
            }
        };
        // A shutdown sends SIGTERM to every process.
        if self.terminated && outcome.status() != Status::Succeeded && host::is_going_down() {
            return verdict::shut_down(plan, pid);
        }
        outcome
    }

    /// TERM, a grace period, then KILL. Returns the names of any processes that survive.
    fn stop_tree(&mut self) -> Vec<String> {
        let kill_at = uptime_ms() + millis(GRACE) + self.spec.command.extra_grace_ms;
        let mut warned = BTreeSet::new();
        let mut empty_looks = 0;
        while self.has_children {
            let (tree, now) = (Tree::below_self(&self.spec.run), uptime_ms());
            // With a minion among the children, there is no ECHILD to wait for.
            empty_looks =
                if tree.members.is_empty() && tree.has_outsiders { empty_looks + 1 } else { 0 };
            if empty_looks == 2 || now >= kill_at + millis(KILL_WAIT) {
                return tree.describe();
            }
            if now >= kill_at {
                self.spec.cgroup().iter().for_each(Cgroup::kill);
                tree.signal(Signal::SIGKILL);
            } else if self.command.reply_file.is_some() && self.exit.is_none() {
                // A worker has its command stopped, at the moment that suits that command.
                self.command.process.signal(CANCEL);
                tree.signal(Signal::SIGCONT);
            } else if warned.is_empty() || self.exit.is_some() {
                // While the command lives, new processes may be its clean-up, and are spared.
                for process in tree.members.into_iter().filter(|process| warned.insert(*process)) {
                    process.signal(Signal::SIGTERM);
                    process.signal(Signal::SIGCONT);
                }
            }
            let next_look = if now >= kill_at { now + 5 } else { kill_at.min(now + 100) };
            while self.has_children && uptime_ms() < next_look {
                self.attend(next_look.saturating_sub(uptime_ms()));
            }
        }
        Vec::new()
    }

    /// Waits for output or a signal, and takes in whatever there is.
    fn attend(&mut self, wait_ms: u64) {
        wait(&self.signals, Some(&self.command.pipes), wait_ms);
        let count = self.command.pipes.read(|stream, data| self.sink.push(stream, data));
        let pause_ms = match self.spec.command.returns() {
            Returns::States if self.sink.is_awaited() || !(1..CHUNK / 2).contains(&count) => 0,
            Returns::States => STATES_PAUSE_MS,
            _ if (1..TRICKLE).contains(&count) => TRICKLE_PAUSE_MS,
            _ => 0,
        };
        if pause_ms > 0 {
            wait(&self.signals, None, wait_ms.min(pause_ms));
        }
        while let Ok(Some(signal)) = self.signals.read_signal() {
            self.note(signal.ssi_signo);
        }
        loop {
            match reap() {
                Reaped::Child { pid, exit } if pid == self.command.process.pid => {
                    self.exit.get_or_insert(exit);
                }
                Reaped::Child { .. } => {}
                end => break self.has_children = end == Reaped::Nothing,
            }
        }
    }

    fn note(&mut self, signal: u32) {
        self.cancelled |= signal == CANCEL as u32;
        self.terminated |= signal == Signal::SIGTERM as u32;
    }
}
