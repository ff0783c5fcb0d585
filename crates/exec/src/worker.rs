//! The process in which a function other than `cmd.*` works, as the command of a supervisor.
//!
//! Its stdin is a file in memory that holds the [`RunSpec`], and then its reply. Its stdout and
//! stderr are the run's output. [`supervisor::CANCEL`] makes it stop its command and exit.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::process::ExitCode;

use brine_messages::v1::{Call, Module, Outcome};
use brine_sys::{Isolation, Launch, descriptors, signals};
use prost::Message;

use crate::context::MasterAccess;
use crate::spec::RunSpec;
use crate::spool::{self, Record};
use crate::{Executor, secrets, supervisor};

/// The first argument by which the binary knows that it is to be a worker.
pub const NAME: &str = "brine-worker";

/// The supervisor's end of a worker's stdin.
pub struct ReplyFile {
    file: File,
    reply_at: u64,
}

impl ReplyFile {
    /// `None` if the reply is missing or cut off.
    pub fn reply(&self) -> Option<Outcome> {
        match spool::read(|buffer, at| self.file.read_exact_at(buffer, at), self.reply_at)? {
            (Record::Ended(outcome), _) => Some(outcome),
            _ => None,
        }
    }
}

pub fn prepare(spec: &RunSpec) -> io::Result<(Launch, ReplyFile)> {
    let bytes = spec.encode_to_vec();
    let file = descriptors::memory_file("brine-mailbox", &bytes)?;
    let mut launch = Launch::of_self(NAME, Isolation::Group);
    launch.args.push(spec.run.clone().into());
    launch.stdin = Some(file.try_clone()?.into());
    Ok((launch, ReplyFile { file, reply_at: bytes.len() as u64 }))
}

/// What a function does in a worker.
pub type Work = Box<dyn FnOnce(&Executor) -> Outcome>;

/// The worker's `main`. `find_work` binds the call again, as the minion did when it accepted it.
pub fn main(find_work: impl FnOnce(&Call, Option<Module>) -> Option<Work>) -> ExitCode {
    run(find_work).map_or_else(
        |error| {
            eprintln!("{error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn run(find_work: impl FnOnce(&Call, Option<Module>) -> Option<Work>) -> io::Result<()> {
    nix::sys::prctl::set_name(c"brine-worker")?;
    signals::ignore_all_but(supervisor::CANCEL, crate::stop)?;
    let mut reply_file = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut bytes = Vec::new();
    reply_file.read_to_end(&mut bytes)?;
    let mut spec = RunSpec::decode(bytes.as_slice())?;
    let call = spec.command.call.take().unwrap_or_default();
    let Some(work) = find_work(&call, spec.command.module.take()) else {
        return Err(io::Error::other("this call needs no worker"));
    };
    // As with `cmd.run`, the output of a job's own script is returned as it was printed.
    if call.function != "cmd.script" {
        secrets::learn_call(&call, spec.minion.master_access() != MasterAccess::Local);
    }
    let executor = Executor::of_run(spec);
    let reply = spool::encode(&Record::Ended(secrets::protect(&executor, work(&executor))));
    reply_file.write_all_at(&reply, bytes.len() as u64)
}
