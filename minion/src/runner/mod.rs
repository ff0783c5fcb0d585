//! The small process that supervises one run. It has one thread and no async runtime.
//!
//! The minion execs its own binary under the name [`NAME`], with the [`Order`] on stdin and the
//! locked spool as stdout. The runner needs nothing more from the minion, which may die at once.
//!
//! A worker starts each of its commands under a runner too, with a pipe in place of the spool.

mod aftermath;
mod command;
mod pipes;
mod sink;
mod supervisor;
mod verdict;

use std::fs::File;
use std::io::{self, Read};
use std::process::ExitCode;

use brine_process::cgroup::Cgroup;
use brine_process::{Isolation, Launch, Process, Signal, descriptors, signals, tree};
use brine_proto::v1::Outcome;
use nix::sys::prctl;
use prost::Message;

use crate::plan::Order;
use crate::spool::{Record, Writer};
pub(crate) use command::PATH;
use supervisor::Supervisor;
pub(crate) use verdict::Stop;

/// The first argument by which the binary knows that it is to be a runner.
pub const NAME: &str = "brine-runner";
/// Tells a runner to cancel its run. It ignores SIGTERM, so that stopping Brine stops no run.
pub const CANCEL: Signal = Signal::SIGUSR1;

/// Starts a runner. Afterwards only the runner holds the spool's lock.
pub(crate) fn launch(order: &Order, spool: File, isolation: Isolation) -> io::Result<Process> {
    let mut launch = Launch::of_self(NAME, isolation);
    launch.args.push(order.run.clone().into());
    launch.env.insert(tree::RUN_VARIABLE.into(), order.run.clone().into());
    launch.stdin = Some(descriptors::memory_file("brine-order", &order.encode_to_vec())?.into());
    launch.stdout = Some(spool.into());
    launch.spawn()
}

/// The runner's `main`. If it fails, the minion finds the spool unlocked and without an outcome.
pub fn main() -> ExitCode {
    run().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run() -> io::Result<()> {
    let signals = signals::take_over(&[Signal::SIGCHLD, Signal::SIGTERM, CANCEL, tree::RELEASE])?;
    prctl::set_name(c"brine-runner")?;
    tree::adopt_orphans(true)?;
    let (mut order_file, spool) = descriptors::take_stdio()?;
    let mut bytes = Vec::new();
    order_file.read_to_end(&mut bytes)?;
    let order = Order::decode(bytes.as_slice())?;
    drop((bytes, order_file));

    let mut spool = Writer::resume(spool)?;
    let me = Process::current().ok_or_else(|| io::Error::other("/proc is not mounted"))?;
    spool.append(&Record::Runner(me.into()))?;

    match command::start(&order) {
        Ok(command) => Supervisor::new(&order, command, spool, signals).run(),
        Err(reason) => {
            order.cgroup().iter().for_each(Cgroup::dissolve);
            spool.append(&Record::Ended(Outcome::rejected(reason)))?
        }
    }
    Ok(())
}
