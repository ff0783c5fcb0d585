//! How an executor starts a command and waits for it.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;

use brine_messages::v1::{Chunk, Outcome};
use brine_sys::{Isolation, Reaped, reap};

use super::stopping;
use crate::spec::RunSpec;
use crate::spool::{self, Record};
use crate::supervisor;

/// Every command of a function or a state goes through this trait, so a test can answer in its
/// place.
pub trait Launcher: Send + Sync {
    /// Runs the command of `spec` to its end, and gives its output to `on_output` as it comes.
    ///
    /// A command that cannot start is an outcome too, with the status `rejected`. `None` means that
    /// the launcher has lost track of the command, which ends the worker.
    fn run(&self, spec: &RunSpec, on_output: &mut dyn FnMut(Chunk)) -> io::Result<Option<Outcome>>;
}

/// Executes this binary again as the command's supervisor, which sends its records over a pipe.
pub(super) struct Supervised;

impl Launcher for Supervised {
    fn run(&self, spec: &RunSpec, on_output: &mut dyn FnMut(Chunk)) -> io::Result<Option<Outcome>> {
        let (reader, writer) = io::pipe()?;
        let records = File::from(OwnedFd::from(reader));
        // If this process dies, so does this command's supervisor, and the run's own supervisor
        // adopts the command.
        stopping::start_supervisor(|| {
            supervisor::launch(spec, OwnedFd::from(writer).into(), Isolation::Dependent)
        })?;
        let outcome = loop {
            match spool::read(|buffer, _| (&records).read_exact(buffer), 0) {
                Some((Record::Output(chunk), _)) => on_output(chunk),
                Some((Record::Ended(outcome), _)) => break Some(outcome),
                Some(_) => {}
                None => break None,
            }
        };
        // A supervisor may outlive its outcome, so these are mostly the supervisors of earlier
        // commands.
        while let Reaped::Child { .. } = reap() {}
        Ok(outcome)
    }
}
