//! Runs a command as a plain child of this process, for tests that cannot start a supervisor.
//!
//! The command is started and judged as under a supervisor. It has none of a supervisor's
//! guarantees: a deadline kills only its process group, and nothing can cancel it.

use std::os::fd::OwnedFd;
use std::time::Duration;

use brine_messages::v1::{Chunk, Outcome, Stream};
use brine_sys::host::uptime_ms;
use brine_sys::{Reaped, Signal};
use nix::sys::signal::killpg;
use nix::unistd::Pid;

use super::command::{self, RunningCommand};
use super::{Stop, outcomes};
use crate::Launched;
use crate::spec::RunSpec;

const POLL_INTERVAL: Duration = Duration::from_millis(1);

/// Runs the command to its end. `on_started` is called once the program has been executed.
pub fn run(spec: &RunSpec, on_started: impl FnOnce(), on_output: &mut dyn FnMut(Chunk)) -> Outcome {
    let child = match command::start(spec, None) {
        Ok(child) => child,
        Err(reason) => return Outcome::rejected(reason),
    };
    on_started();
    finish(spec, child, on_output)
}

pub fn start_companion(spec: &RunSpec, socket: OwnedFd) -> std::io::Result<Launched> {
    let child = command::start(spec, Some(socket)).map_err(std::io::Error::other)?;
    let process = child.process;
    let spec = spec.clone();
    Ok(Launched {
        cancel: Box::new(move || process.signal(Signal::SIGKILL)),
        wait: Box::new(move |on_output| Some(finish(&spec, child, on_output))),
    })
}

fn finish(spec: &RunSpec, mut child: RunningCommand, on_output: &mut dyn FnMut(Chunk)) -> Outcome {
    let pid = child.process.pid;
    if spec.command.background {
        return outcomes::left_running(&spec.command, pid);
    }
    // Other threads have children too, so only this pid may be reaped.
    let waiter = std::thread::spawn(move || brine_sys::wait_for(pid));
    let mut forward = |stream: Stream, data: &[u8]| on_output(Chunk::of(stream, data.to_vec()));
    let mut stop = None;
    while !waiter.is_finished() {
        let passed = spec.deadline.filter(|deadline| uptime_ms() >= deadline.at_ms);
        if let (Some(deadline), None) = (passed, stop) {
            let _ = killpg(Pid::from_raw(pid), Signal::SIGKILL);
            stop = Some(Stop::out_of_time(&spec.command, deadline.length_ms));
        }
        if child.pipes.read(&mut forward) == 0 {
            std::thread::sleep(POLL_INTERVAL);
        }
    }
    while child.pipes.read(&mut forward) > 0 {}
    match (stop, waiter.join()) {
        (Some(stop), _) => {
            Outcome { value: spec.command.returns().value(pid, None), ..stop.outcome(&[]) }
        }
        (None, Ok(Reaped::Child { exit, .. })) => {
            outcomes::exited(&spec.command, pid, exit, || false)
        }
        (None, _) => crate::outcome(Err("Another thread has reaped the command.".into())),
    }
}

/// The outcome that the command would have if it exited with this code.
pub fn exited_with(spec: &RunSpec, code: i32) -> Outcome {
    outcomes::exited(&spec.command, 0, brine_sys::Exit::Code(code), || false)
}
