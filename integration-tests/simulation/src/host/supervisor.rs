//! A model of a supervisor and its command. It advances in steps, and a fault may strike between
//! any two.

use brine_exec::spec::Deadline;
use brine_exec::spool::{Pid, Record, Started};
use brine_messages::v1::{Chunk, Outcome, Status, Stream};

use super::machine::Spool;
use crate::scene::Scene;
use brine_ledger::in_memory::RunId;

/// What the supervisor does in its next step.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Next {
    Announce,
    StartCommand,
    RecordStart,
    Watch,
    RecordEnd(Status),
    Sync,
    Exit,
    /// The supervisor is dead.
    Nothing,
}

/// Why the command ends.
enum Ending {
    Exits,
    /// The supervisor stops it, and the run gets this status.
    Stopped(Status),
}

pub struct Supervisor {
    pub run: RunId,
    pub pid: i32,
    next: Next,
    deadline: Option<Deadline>,
    cancelled: bool,
    command_lives: bool,
    /// How many more lines the command prints before it can exit.
    lines_left: u32,
    /// When the command exits, if nothing stops it.
    pub exits_at: u64,
    /// Stopped as by SIGSTOP, until the minion sends SIGCONT.
    pub stopped: bool,
    /// Until this time the supervisor hangs, and only SIGKILL has any effect.
    pub hung_until: u64,
}

impl Supervisor {
    pub fn new(run: RunId, pid: i32, deadline: Option<Deadline>, scene: &mut Scene) -> Self {
        let length = scene.pick(&[0, 0, 0, 300, 4_000, 25_000, 150_000, u64::MAX]);
        Self {
            run,
            pid,
            next: Next::Announce,
            deadline,
            cancelled: false,
            command_lives: false,
            lines_left: scene.pick(&[0, 1, 2, 3, 8]),
            exits_at: scene.now.saturating_add(length),
            stopped: false,
            hung_until: 0,
        }
    }

    pub fn is_alive(&self) -> bool {
        self.next != Next::Nothing
    }

    pub fn is_watching(&self) -> bool {
        self.next == Next::Watch
    }

    pub fn has_processes(&self) -> bool {
        self.is_alive() || self.command_lives
    }

    /// Kills the supervisor alone. Its command lives on.
    pub fn kill(&mut self) {
        self.next = Next::Nothing;
    }

    pub fn wake(&mut self, cancel: bool) {
        self.stopped = false;
        self.cancelled |= cancel;
    }

    /// `None` while the command is to go on.
    fn ending(&self, uptime: u64, now: u64) -> Option<Ending> {
        if now >= self.exits_at && self.lines_left == 0 {
            Some(Ending::Exits)
        } else if self.cancelled {
            Some(Ending::Stopped(Status::Cancelled))
        } else if self.deadline.is_some_and(|deadline| uptime >= deadline.at_ms) {
            Some(Ending::Stopped(Status::TimedOut))
        } else {
            None
        }
    }

    pub fn can_step(&self, uptime: u64, now: u64) -> bool {
        !self.stopped
            && now >= self.hung_until
            && match self.next {
                Next::Watch => self.lines_left > 0 || self.ending(uptime, now).is_some(),
                next => next != Next::Nothing,
            }
    }

    pub fn step(&mut self, spool: &mut Spool, uptime: u64, scene: &mut Scene) {
        trace!(scene, "the supervisor of {:?}: {:?}", self.run, self.next);
        let pid = Pid { pid: self.pid, start_time: 0 };
        self.next = match self.next {
            Next::Announce => {
                spool.records.push(Record::Supervisor(pid));
                Next::StartCommand
            }
            Next::StartCommand if scene.one_in(20) => Next::RecordEnd(Status::Rejected),
            Next::StartCommand => {
                scene.oracle.starting(&self.run);
                self.command_lives = true;
                Next::RecordStart
            }
            Next::RecordStart => {
                spool.records.push(Record::Started(Started { command: pid, pipes: Vec::new() }));
                Next::Watch
            }
            Next::Watch => self.watch(spool, uptime, scene),
            Next::RecordEnd(status) => {
                let outcome = Outcome::new(status, Some(status != Status::Rejected), "So it went.");
                spool.records.push(Record::Ended(outcome));
                scene.oracle.truth(&self.run).recorded_end = Some(status);
                Next::Sync
            }
            Next::Sync => {
                spool.synced = spool.records.len();
                Next::Exit
            }
            Next::Exit | Next::Nothing => Next::Nothing,
        };
    }

    fn watch(&mut self, spool: &mut Spool, uptime: u64, scene: &mut Scene) -> Next {
        if scene.one_in(3) {
            // The early sync, which covers the records Opened, Supervisor and Started.
            spool.synced = spool.synced.max(3).min(spool.records.len());
        }
        let exit_status =
            scene.pick(&[Status::Succeeded, Status::Succeeded, Status::Failed, Status::Killed]);
        let ending = self.ending(uptime, scene.now);
        let truth = scene.oracle.truth(&self.run);
        if let Some(ending) = ending {
            self.command_lives = false;
            truth.alive = false;
            return Next::RecordEnd(match ending {
                Ending::Exits => exit_status,
                Ending::Stopped(status) => status,
            });
        }
        self.lines_left -= 1;
        let chunk = Chunk::of(Stream::Stdout, vec![self.lines_left as u8]);
        truth.output.push(chunk.clone());
        spool.records.push(Record::Output(chunk));
        Next::Watch
    }
}
