//! Stops a worker whose run is cancelled or past its deadline.
//!
//! A stop comes on another thread and ends the whole process, so what it must know is kept for the
//! process, and not in an executor. Until [`stop`] is called, nothing that is recorded here affects
//! a command.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use brine_messages::limits::{GRACE, PACKAGE_GRACE};
use brine_sys::Process;

use crate::supervisor;

/// The time that a run which changes packages gets to stop, in addition to the usual `GRACE`. The
/// last `GRACE` of that time is for stopping a package manager that has not finished.
pub const TRANSACTION_GRACE: Duration = PACKAGE_GRACE.saturating_sub(GRACE);

struct StopState {
    /// The supervisor of the command that is running.
    supervisor: Option<Process>,
    /// The running command has begun to change packages.
    is_in_transaction: bool,
    /// Holds on packages are lifted, and must be put back.
    has_lifted_holds: bool,
    /// The run is to stop, but may first finish its work on packages and report the result.
    is_winding_up: bool,
    /// The process exits as soon as the running command has ended.
    is_stopping: bool,
    /// Files to delete if the process must exit in the middle of its work.
    temp_files: Vec<PathBuf>,
}

impl StopState {
    fn exit(&self) -> ! {
        for path in &self.temp_files {
            let _ = std::fs::remove_file(path);
        }
        std::process::exit(1)
    }
}

fn state() -> MutexGuard<'static, StopState> {
    static STATE: Mutex<StopState> = Mutex::new(StopState {
        supervisor: None,
        is_in_transaction: false,
        has_lifted_holds: false,
        is_winding_up: false,
        is_stopping: false,
        temp_files: Vec::new(),
    });
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Ends this process: at once, or when the command that is running has been stopped. Even SIGTERM
/// leaves dpkg's packages half installed, so a package manager in a transaction first gets time to
/// finish.
pub fn stop() {
    let mut guard = state();
    if guard.is_in_transaction || guard.has_lifted_holds {
        guard.is_winding_up = true;
        drop(guard);
        let _ = writeln!(
            io::stderr(),
            "The run is to stop. Its package manager is at work, and gets up to 10 minutes to finish."
        );
        std::thread::sleep(TRANSACTION_GRACE - GRACE);
        guard = state();
    }
    guard.is_stopping = true;
    match guard.supervisor {
        Some(supervisor) => supervisor.signal(supervisor::CANCEL),
        None => guard.exit(),
    }
}

/// Holds the lock while `launch` runs, so that a stop cannot miss the new supervisor.
pub(super) fn start_supervisor(launch: impl FnOnce() -> io::Result<Process>) -> io::Result<()> {
    let mut state = state();
    state.supervisor = Some(launch()?);
    Ok(())
}

pub(super) fn transaction_began() {
    state().is_in_transaction = true;
}

/// Ends the process if a stop has been waiting for this command.
pub(super) fn command_ended() {
    let mut state = state();
    state.supervisor = None;
    state.is_in_transaction = false;
    if state.is_stopping {
        state.exit();
    }
}

pub(super) fn set_holds_lifted(are_lifted: bool) {
    state().has_lifted_holds = are_lifted;
}

pub(super) fn add_temp_file(path: &Path) {
    state().temp_files.push(path.into());
}

pub(super) fn is_winding_up() -> bool {
    state().is_winding_up
}

pub(super) fn exit_if_winding_up() {
    if is_winding_up() {
        exit();
    }
}

/// Deletes the temp files, and exits with status 1.
pub(super) fn exit() -> ! {
    state().exit()
}
