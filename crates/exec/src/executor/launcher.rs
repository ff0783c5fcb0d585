//! How an executor starts a command and waits for it.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;

use brine_messages::v1::{Chunk, Outcome};
use brine_sys::{Isolation, Launch, Reaped, reap};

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

    /// Starts a command that runs beside the others, with `socket` as its stdin.
    fn start_companion(&self, spec: &RunSpec, socket: OwnedFd) -> io::Result<Launched>;
}

type Wait = Box<dyn FnOnce(&mut dyn FnMut(Chunk)) -> Option<Outcome> + Send>;

/// A companion that has been started.
pub struct Launched {
    pub cancel: Box<dyn Fn() + Send + Sync>,
    /// Does the rest of what [`Launcher::run`] does.
    pub wait: Wait,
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
        let outcome = read_records(&records, on_output);
        // A supervisor may outlive its outcome, so these are mostly the supervisors of earlier
        // commands.
        while let Reaped::Child { .. } = reap() {}
        Ok(outcome)
    }

    fn start_companion(&self, spec: &RunSpec, socket: OwnedFd) -> io::Result<Launched> {
        let (reader, writer) = io::pipe()?;
        let records = File::from(OwnedFd::from(reader));
        let launch =
            supervisor::prepare_launch(spec, OwnedFd::from(writer).into(), Isolation::Session)?;
        let process = Launch { stderr: Some(socket), ..launch }.spawn()?;
        Ok(Launched {
            cancel: Box::new(move || process.signal(supervisor::CANCEL)),
            wait: Box::new(move |on_output| read_records(&records, on_output)),
        })
    }
}

/// Reads a supervisor's pipe up to the outcome. `None` if the supervisor has died before that.
fn read_records(records: &File, on_output: &mut dyn FnMut(Chunk)) -> Option<Outcome> {
    loop {
        match spool::read(|buffer, _| (&*records).read_exact(buffer), 0)? {
            (Record::Output(chunk), _) => on_output(chunk),
            (Record::Ended(outcome), _) => return Some(outcome),
            _ => {}
        }
    }
}
