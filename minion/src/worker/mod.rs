//! The process in which a function other than `cmd.*` works, as the command of a runner.
//!
//! Its stdin is a file in memory that holds the [`Order`], and then its reply. Its stdout and
//! stderr are the run's output. [`runner::CANCEL`] makes it stop its command and exit.

pub mod fetch;
pub mod line;
mod shell;
pub mod streams;

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::process::ExitCode;

use brine_process::{Isolation, Launch, descriptors, signals};
use brine_proto::files::FileError;
use brine_proto::limits::{MIB, RETURN_VALUE};
use brine_proto::v1::{Outcome, Status, Value};
use prost::Message;
use serde_json::Value as Json;

use crate::functions::{self, Prepared};
use crate::home::Reach;
use crate::plan::Order;
use crate::spool::{self, Record};
use crate::{runner, secrets};
pub use shell::{Command, Done, Manner, Shell, find_program};
pub(crate) use shell::{TRANSACTION_GRACE, stop};

/// The first argument by which the binary knows that it is to be a worker.
pub const NAME: &str = "brine-worker";

/// Why a function did not succeed.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub struct Failure {
    pub reason: String,
    /// What it has to show all the same.
    pub value: Option<Json>,
    pub retcode: i32,
}

impl From<String> for Failure {
    fn from(reason: String) -> Self {
        Self { reason, value: None, retcode: 1 }
    }
}

impl From<&str> for Failure {
    fn from(reason: &str) -> Self {
        String::from(reason).into()
    }
}

impl From<FileError> for Failure {
    fn from(FileError { action, path, source }: FileError) -> Self {
        format!("The minion cannot {action} {}: {source}.", path.display()).into()
    }
}

pub type Result<T> = std::result::Result<T, Failure>;

/// The runner's end of a worker's stdin.
pub(crate) struct Mailbox {
    file: File,
    reply_at: u64,
}

impl Mailbox {
    /// `None` if the reply is missing or cut off.
    pub fn reply(&self) -> Option<Outcome> {
        match spool::read(|buffer, at| self.file.read_exact_at(buffer, at), self.reply_at)? {
            (Record::Ended(outcome), _) => Some(outcome),
            _ => None,
        }
    }
}

pub(crate) fn prepare(order: &Order) -> io::Result<(Launch, Mailbox)> {
    let bytes = order.encode_to_vec();
    let file = descriptors::memory_file("brine-mailbox", &bytes)?;
    let mut launch = Launch::of_self(NAME, Isolation::Group);
    launch.args.push(order.run.clone().into());
    launch.stdin = Some(file.try_clone()?.into());
    Ok((launch, Mailbox { file, reply_at: bytes.len() as u64 }))
}

/// The worker's `main`.
pub fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("{error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn run() -> io::Result<()> {
    nix::sys::prctl::set_name(c"brine-worker")?;
    signals::ignore_all_but(runner::CANCEL, shell::stop)?;
    let mut mailbox = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut bytes = Vec::new();
    mailbox.read_to_end(&mut bytes)?;
    let mut order = Order::decode(bytes.as_slice())?;
    let call = order.plan.call.take().unwrap_or_default();
    let Prepared::Work(_, work) = functions::prepare(&call, order.plan.module.take()) else {
        return Err(io::Error::other("this call needs no worker"));
    };
    // As with `cmd.run`, the output of a job's own script is returned as it was printed.
    if call.function != "cmd.script" {
        secrets::learn_call(&call, order.home.reach() != Reach::Local);
    }
    let shell = Shell::of_run(order);
    let reply = spool::encode(&Record::Ended(secrets::protect(&shell, work(&shell))));
    mailbox.write_all_at(&reply, bytes.len() as u64)
}

pub(crate) fn outcome(result: Result<Json>) -> Outcome {
    let (status, reason, value, retcode) = match result {
        Ok(value) => (Status::Succeeded, String::new(), Some(value), 0),
        Err(Failure { reason, value, retcode }) => (Status::Failed, reason, value, retcode),
    };
    let value = value.map(Value::from);
    if value.as_ref().is_some_and(|value| value.encoded_len() > RETURN_VALUE) {
        return outcome(
            Err(format!("The return value is over {} MiB.", RETURN_VALUE / MIB).into()),
        );
    }
    Outcome { value, retcode: Some(retcode), ..Outcome::new(status, Some(true), reason) }
}
