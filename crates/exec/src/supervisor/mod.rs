//! The small process that supervises one run. It has one thread and no async runtime.
//!
//! The minion execs its own binary under the name [`NAME`], with the [`RunSpec`] on stdin and the
//! locked spool as stdout. The supervisor needs nothing more from the minion, which may die at
//! once.
//!
//! A worker starts each of its commands under a supervisor too, with a pipe in place of the spool.

pub mod unsupervised;

mod command;
mod outcomes;
mod output;
mod pipes;
mod post_exit;
mod watch;

use std::fs::File;
use std::io::{self, Read};
use std::process::ExitCode;

use brine_messages::v1::Outcome;
use brine_sys::cgroup::Cgroup;
use brine_sys::{Isolation, Launch, Process, Signal, descriptors, signals, tree};
use nix::sys::prctl;
use prost::Message;

use crate::spec::RunSpec;
use crate::spool::{Record, Writer};
pub use command::PATH;
pub use outcomes::Stop;
use watch::Supervisor;

/// The first argument by which the binary knows that it is to be a supervisor.
pub const NAME: &str = "brine-supervise";
/// Tells a supervisor to cancel its run. A supervisor ignores SIGTERM, so that stopping the
/// minion's service stops no run.
pub const CANCEL: Signal = Signal::SIGUSR1;
/// Tells a supervisor that its worker, which [may reject](crate::spec::CommandSpec::may_reject)
/// the run, has accepted it. Only a keeper takes this signal for [`tree::RELEASE`].
pub const BEGUN: Signal = tree::RELEASE;

/// Starts a supervisor. Afterwards only the supervisor holds the spool's lock.
pub fn launch(spec: &RunSpec, spool: File, isolation: Isolation) -> io::Result<Process> {
    prepare_launch(spec, spool, isolation)?.spawn()
}

pub(crate) fn prepare_launch(
    spec: &RunSpec,
    spool: File,
    isolation: Isolation,
) -> io::Result<Launch> {
    let mut launch = Launch::of_self(NAME, isolation);
    launch.args.push(spec.run.clone().into());
    launch.env.insert(tree::RUN_VARIABLE.into(), spec.run.clone().into());
    launch.stdin = Some(descriptors::memory_file("brine-run-spec", &spec.encode_to_vec())?.into());
    launch.stdout = Some(spool.into());
    Ok(launch)
}

/// The supervisor's `main`. If it fails, the minion finds the spool unlocked and without an
/// outcome.
pub fn main() -> ExitCode {
    run().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run() -> io::Result<()> {
    let signals = signals::take_over(&[Signal::SIGCHLD, Signal::SIGTERM, CANCEL, tree::RELEASE])?;
    prctl::set_name(c"brine-supervise")?;
    tree::adopt_orphans(true)?;
    let (mut spec_file, spool) = descriptors::take_stdio()?;
    let mut bytes = Vec::new();
    spec_file.read_to_end(&mut bytes)?;
    let spec = RunSpec::decode(bytes.as_slice())?;
    drop((bytes, spec_file));

    let mut spool = Writer::resume(spool)?;
    let process = Process::current().ok_or_else(|| io::Error::other("/proc is not mounted"))?;
    spool.append(&Record::Supervisor(process.into()))?;

    let socket = spec.is_companion.then(descriptors::take_stderr).transpose()?;
    if spec.is_companion {
        // A pillar renderer has no supervisor above it, which would stop what it leaves behind.
        prctl::set_pdeathsig(CANCEL)?;
    }
    match command::start(&spec, socket) {
        Ok(command) => Supervisor::new(&spec, command, spool, signals).run(),
        Err(reason) => {
            spec.cgroup().iter().for_each(Cgroup::dissolve);
            spool.append(&Record::Ended(Outcome::rejected(reason)))?
        }
    }
    Ok(())
}
