//! Turns the way that a command ended into an outcome.

use brine_messages::duration;
use brine_messages::v1::{Outcome, Status};
use brine_sys::{Exit, Signal, signals};

use crate::spec::CommandSpec;

/// Why a run is stopped.
#[derive(Clone, Copy, Debug)]
pub enum Stop {
    /// The run has passed its deadline, which was this many milliseconds long.
    Deadline(u64),
    /// A state's command has passed its `timeout`, which was this many milliseconds long.
    StateTimeout(u64),
    Cancel,
}

impl Stop {
    /// For a command whose time is up after `length_ms`.
    pub(super) fn out_of_time(command: &CommandSpec, length_ms: u64) -> Self {
        if command.is_of_state { Self::StateTimeout(length_ms) } else { Self::Deadline(length_ms) }
    }

    /// The outcome of a stopped run. `survivors` names the processes that SIGKILL has not ended.
    pub fn outcome(self, survivors: &[String]) -> Outcome {
        let survivors = Self::describe_survivors(survivors);
        let (status, reason) = match self {
            Self::Deadline(length) => (
                Status::TimedOut,
                format!("The run passed its deadline of {}, {survivors}.", duration::show(length)),
            ),
            Self::StateTimeout(length) => (
                Status::TimedOut,
                format!("It passed its timeout of {}, {survivors}.", duration::show(length)),
            ),
            // The master knows who cancelled the run, and puts that in front of this reason.
            Self::Cancel => (Status::Cancelled, format!("the command was stopped, {survivors}.")),
        };
        Outcome::new(status, Some(true), reason)
    }

    /// The end of a reason's sentence, which says whether any of the run's processes survive.
    pub fn describe_survivors(survivors: &[String]) -> String {
        match survivors {
            [] => "and its processes are gone".into(),
            _ => format!("but SIGKILL has not ended {}: check for stuck I/O", survivors.join(", ")),
        }
    }
}

/// The outcome of a command that has ended by itself. `oom_killer_struck` tells whether the OOM
/// killer has killed anything since the command started.
pub fn exited(
    command: &CommandSpec,
    pid: i32,
    exit: Exit,
    oom_killer_struck: impl Fn() -> bool,
) -> Outcome {
    match exit {
        Exit::Code(code) => {
            let code = if command.success_retcodes.contains(&code) { 0 } else { code };
            let outcome = if code == 0 || command.ignore_retcode {
                Outcome::new(Status::Succeeded, Some(true), "")
            } else {
                Outcome::new(
                    Status::Failed,
                    Some(true),
                    format!("The command exited with status {code}."),
                )
            };
            Outcome {
                retcode: Some(code),
                value: command.returns().value(pid, Some(code)),
                ..outcome
            }
        }
        Exit::Signal(number) => {
            let signal = signals::name(number);
            let cause = cause_of(number, oom_killer_struck);
            let outcome = Outcome::new(
                Status::Killed,
                Some(true),
                format!("The command was killed with {signal}{cause}."),
            );
            Outcome { signal, value: command.returns().value(pid, Some(-number)), ..outcome }
        }
    }
}

fn cause_of(signal: i32, oom_killer_struck: impl Fn() -> bool) -> &'static str {
    match signal == Signal::SIGKILL as i32 && oom_killer_struck() {
        true => ", probably by the OOM killer, which struck on this host during the run",
        false => "",
    }
}

/// The outcome of a worker that has ended without a whole reply.
pub fn worker_died(
    exit: Exit,
    oom_killer_struck: bool,
    stderr: &str,
    survivors: &[String],
) -> Outcome {
    let mut outcome = Outcome::new(Status::Failed, Some(true), "");
    let how = match exit {
        Exit::Code(code) => {
            outcome.retcode = Some(code);
            format!("exited with status {code} and no reply")
        }
        Exit::Signal(number) => {
            outcome.set_status(Status::Killed);
            outcome.signal = signals::name(number);
            format!("was killed with {}{}", outcome.signal, cause_of(number, || oom_killer_struck))
        }
    };
    outcome.reason =
        format!("The function's worker {how}, {}.", Stop::describe_survivors(survivors));
    if !stderr.trim().is_empty() {
        outcome.reason += &format!(" Its stderr ends: {}", stderr.trim());
    }
    outcome
}

/// The outcome of a command that the host's shutdown has ended.
pub fn shut_down(command: &CommandSpec, pid: i32) -> Outcome {
    let reason = "The host rebooted or shut down during the run.";
    Outcome {
        value: command.returns().value(pid, None),
        ..Outcome::new(Status::Interrupted, Some(true), reason)
    }
}

/// The outcome of a command that is started with `bg=True`.
pub fn left_running(command: &CommandSpec, pid: i32) -> Outcome {
    let value = command.returns().value(pid, None).unwrap_or_default();
    Outcome { value: Some(value), ..Outcome::new(Status::Succeeded, Some(true), "") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oom_killer_is_blamed_only_for_sigkill() {
        let reason = |signal: Signal, struck| {
            exited(&CommandSpec::default(), 1, Exit::Signal(signal as i32), || struck).reason
        };
        assert!(reason(Signal::SIGKILL, true).contains("OOM"));
        assert!(!reason(Signal::SIGKILL, false).contains("OOM"));
        assert!(!reason(Signal::SIGSEGV, true).contains("OOM"));
    }

    #[test]
    fn a_worker_that_exits_without_a_reply_has_failed_even_with_status_zero() {
        let outcome = worker_died(Exit::Code(0), false, "it broke\n", &[]);
        assert_eq!((outcome.status(), outcome.retcode), (Status::Failed, Some(0)));
        assert!(outcome.reason.ends_with("Its stderr ends: it broke"));
    }

    #[test]
    fn a_process_that_survives_sigkill_is_named() {
        assert!(Stop::Deadline(1000).outcome(&["41 (rsync)".into()]).reason.contains("41 (rsync)"));
    }
}
