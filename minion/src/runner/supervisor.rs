//! Watches a command until it exits or must be stopped, and then drains what it left behind.

use std::collections::BTreeSet;
use std::os::fd::AsFd;

use brine_process::host::uptime_ms;
use brine_process::tree::{self, Tree};
use brine_process::{Exit, Reaped, Signal, host, reap};
use brine_proto::duration::millis;
use brine_proto::limits::{GRACE, KILL_WAIT};
use brine_proto::v1::Outcome;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signalfd::SignalFd;

use super::command::Command;
use super::pipes::Pipes;
use super::sink::Sink;
use super::{CANCEL, Stop, verdict};
use crate::plan::Order;
use crate::spool::{Record, Started, Writer};

/// A run that ends sooner is synced only once, at its end.
const FIRST_SYNC_MS: u64 = 20;
/// After a read this small the runner pauses, so that a trickle makes few records.
const TRICKLE: usize = 512;
const TRICKLE_PAUSE_MS: u64 = 2;

pub struct Supervisor<'a> {
    order: &'a Order,
    command: Command,
    sink: Sink,
    signals: SignalFd,
    exit: Option<Exit>,
    has_children: bool,
    cancelled: bool,
}

impl<'a> Supervisor<'a> {
    pub fn new(order: &'a Order, command: Command, spool: Writer, signals: SignalFd) -> Self {
        let sink = Sink::new(spool, order.max_output);
        Self { order, command, sink, signals, exit: None, has_children: true, cancelled: false }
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
        let _ = self.sink.spool.append(&Record::Ended(outcome));
        self.sink.spool.sync();

        drop(self.sink);
        drain(self.command.pipes, &self.signals);
    }

    fn watch(&mut self) -> Outcome {
        let (plan, pid) = (&self.order.plan, self.command.process.pid);
        if plan.background {
            return verdict::left_running(plan, pid);
        }
        let mut sync_at = Some(uptime_ms() + FIRST_SYNC_MS);
        let stop = loop {
            // An exit is looked at first, so it wins a race with a cancel or the deadline.
            if let Some(exit) = self.exit {
                let oom = || host::oom_kills() > self.command.oom_kills_before;
                return verdict::exited(plan, pid, exit, oom);
            }
            if self.cancelled {
                break Stop::Cancel;
            }
            let now = uptime_ms();
            if let Some(deadline) = self.order.deadline.filter(|deadline| now >= deadline.at_ms) {
                self.attend(0);
                if self.exit.is_none() {
                    break Stop::Deadline(deadline.length_ms);
                }
            }
            if sync_at.take_if(|at| now >= *at).is_some() {
                self.sink.spool.sync();
            }
            let alarm =
                sync_at.into_iter().chain(self.order.deadline.map(|deadline| deadline.at_ms)).min();
            self.attend(alarm.map_or(u64::MAX, |at| at.saturating_sub(now)));
        };
        let survivors = self.stop_tree();
        let mut outcome = stop.outcome(&survivors);
        outcome.value = plan.returns().value(pid, None);
        if let Some(Exit::Signal(signal)) = self.exit {
            outcome.signal = brine_process::signals::name(signal);
        }
        outcome
    }

    /// TERM, a grace period, then KILL. Returns the names of any processes that survive.
    fn stop_tree(&mut self) -> Vec<String> {
        let kill_at = uptime_ms() + millis(GRACE);
        let mut warned = BTreeSet::new();
        let mut empty_looks = 0;
        while self.has_children {
            let (tree, now) = (Tree::below_self(&self.order.run), uptime_ms());
            // With a minion among the children, there is no ECHILD to wait for.
            empty_looks =
                if tree.members.is_empty() && tree.has_outsiders { empty_looks + 1 } else { 0 };
            if empty_looks == 2 || now >= kill_at + millis(KILL_WAIT) {
                return tree.describe();
            }
            if now >= kill_at {
                tree.signal(Signal::SIGKILL);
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
        if (1..TRICKLE).contains(&count) {
            wait(&self.signals, None, wait_ms.min(TRICKLE_PAUSE_MS));
        }
        while let Ok(Some(signal)) = self.signals.read_signal() {
            self.cancelled |= signal.ssi_signo == CANCEL as u32;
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
}

/// Discards what daemons go on writing, so that they neither block nor die of SIGPIPE.
fn drain(mut pipes: Pipes, signals: &SignalFd) {
    let _ = tree::adopt_orphans(false);
    let _ = nix::sys::prctl::set_name(c"brine-drainer");
    while !pipes.is_empty() {
        wait(signals, Some(&pipes), u64::MAX);
        pipes.read(|_, _| {});
        while let Ok(Some(_)) = signals.read_signal() {}
        while let Reaped::Child { .. } = reap() {}
    }
}

/// Returns within a minute in any case, as `poll` doesn't count time spent suspended.
fn wait(signals: &SignalFd, pipes: Option<&Pipes>, wait_ms: u64) {
    let descriptors = pipes.into_iter().flat_map(Pipes::descriptors).chain([signals.as_fd()]);
    let mut watched: Vec<PollFd> =
        descriptors.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
    let _ = poll(&mut watched, wait_ms.min(60_000) as u16);
}
