//! Turns the way that a command ended into an outcome.

use brine_messages::duration;
use brine_messages::v1::{Outcome, Status};
use brine_sys::{Exit, Signal, signals};

use crate::spec::CommandSpec;

/// Why a run is stopped.
#[derive(Clone, Copy, Debug)]
pub enum Stop {
    /// The deadline's length in milliseconds.
    Deadline(u64),
    Cancel,
}

impl Stop {
    pub fn outcome(self, survivors: &[String]) -> Outcome {
        let fate = Self::fate(survivors);
        let (status, reason) = match self {
            Self::Deadline(length) => (
                Status::TimedOut,
                format!("The run passed its deadline of {}, {fate}.", duration::show(length)),
            ),
            // The master knows who cancelled, and puts that first.
            Self::Cancel => (Status::Cancelled, format!("the command was stopped, {fate}.")),
        };
        Outcome::new(status, Some(true), reason)
    }

    pub fn fate(survivors: &[String]) -> String {
        match survivors {
            [] => "and its processes are gone".into(),
            _ => format!("but SIGKILL has not ended {}: check for stuck I/O", survivors.join(", ")),
        }
    }
}

/// `oom_killer_struck` tells whether the OOM killer has killed anything since the start.
pub fn exited(
    plan: &CommandSpec,
    pid: i32,
    exit: Exit,
    oom_killer_struck: impl Fn() -> bool,
) -> Outcome {
    match exit {
        Exit::Code(code) => {
            let code = if plan.success_retcodes.contains(&code) { 0 } else { code };
            let outcome = if code == 0 || plan.ignore_retcode {
                Outcome::new(Status::Succeeded, Some(true), "")
            } else {
                Outcome::new(
                    Status::Failed,
                    Some(true),
                    format!("The command exited with status {code}."),
                )
            };
            Outcome { retcode: Some(code), value: plan.returns().value(pid, Some(code)), ..outcome }
        }
        Exit::Signal(number) => {
            let signal = signals::name(number);
            let cause = cause_of(number, oom_killer_struck);
            let outcome = Outcome::new(
                Status::Killed,
                Some(true),
                format!("The command was killed with {signal}{cause}."),
            );
            Outcome { signal, value: plan.returns().value(pid, Some(-number)), ..outcome }
        }
    }
}

fn cause_of(signal: i32, oom_killer_struck: impl Fn() -> bool) -> &'static str {
    match signal == Signal::SIGKILL as i32 && oom_killer_struck() {
        true => ", probably by the OOM killer, which struck on this host during the run",
        false => "",
    }
}

/// A worker has ended without a whole reply.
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
    outcome.reason = format!("The function's worker {how}, {}.", Stop::fate(survivors));
    if !stderr.trim().is_empty() {
        outcome.reason += &format!(" Its stderr ends: {}", stderr.trim());
    }
    outcome
}

pub fn shut_down(plan: &CommandSpec, pid: i32) -> Outcome {
    let reason = "The host rebooted or shut down during the run.";
    Outcome {
        value: plan.returns().value(pid, None),
        ..Outcome::new(Status::Interrupted, Some(true), reason)
    }
}

/// For `bg=True`.
pub fn left_running(plan: &CommandSpec, pid: i32) -> Outcome {
    let value = plan.returns().value(pid, None).unwrap_or_default();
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
