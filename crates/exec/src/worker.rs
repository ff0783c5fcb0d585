//! The worker: the process that runs a function which is more than one plain command, such as
//! `state.apply`. To its supervisor it is the run's command, so it can be killed like any other.
//!
//! Its stdout and stderr are the run's output. [`supervisor::CANCEL`] makes it stop the command
//! that it is running, and exit.

use std::io;
use std::process::ExitCode;

use brine_messages::v1::{Call, Module, Outcome};
use brine_sls::secrets::calls::CallSecrets;
use brine_sys::signals;

use crate::context::MasterAccess;
pub use crate::worker_protocol::NAME;
use crate::{Executor, secrets, supervisor, worker_protocol};

/// What a function does in a worker.
pub type Work = Box<dyn FnOnce(&Executor) -> Outcome>;

/// The work that a job's call stands for.
pub struct Assignment {
    pub work: Work,
    /// The secrets among the call's arguments, which the worker blanks in all that it reports.
    pub secrets: CallSecrets,
}

/// The worker's `main`. A closure cannot pass between processes, so `find_work` binds the call's
/// arguments again, as the minion did when it accepted the call.
pub fn main(find_work: impl FnOnce(&Call, Option<Module>) -> Option<Assignment>) -> ExitCode {
    match run(find_work) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn run(find_work: impl FnOnce(&Call, Option<Module>) -> Option<Assignment>) -> io::Result<()> {
    nix::sys::prctl::set_name(c"brine-worker")?;
    signals::ignore_all_but(supervisor::CANCEL, crate::stop)?;
    let (mut spec, reply_file) = worker_protocol::receive_spec()?;
    let call = spec.command.call.take().unwrap_or_default();
    let Some(assignment) = find_work(&call, spec.command.module.take()) else {
        return Err(io::Error::other("this call needs no worker"));
    };
    let is_stored = spec.minion.master_access() != MasterAccess::Local;
    secrets::learn_call(&assignment.secrets, is_stored);
    let executor = Executor::of_run(spec);
    let mut outcome = (assignment.work)(&executor);
    outcome.salt_library = executor.library_use().version;
    reply_file.write(secrets::protect(executor.minion(), executor.jid(), outcome))
}
