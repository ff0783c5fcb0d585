//! How a supervisor starts a worker, and how the worker hands back its outcome.
//!
//! The worker's stdin is a file in memory that holds the encoded [`RunSpec`]. The worker appends
//! its reply to that file, as a spool's `Ended` record. Unlike a pipe, the file blocks neither
//! side, and the record's checksum shows whether the worker died while it wrote.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;

use brine_messages::v1::Outcome;
use brine_sys::{Isolation, Launch, descriptors};
use prost::Message;

use crate::spec::RunSpec;
use crate::spool::{self, Record};

/// The first argument by which the binary knows that it is to be a worker.
pub const NAME: &str = "brine-worker";

/// A worker's stdin, as the worker and its supervisor both hold it.
pub struct ReplyFile {
    file: File,
    /// Where the run spec ends and the reply begins.
    reply_at: u64,
}

impl ReplyFile {
    /// For the supervisor, once the worker has ended. `None` if the reply is missing or cut off.
    pub fn read(&self) -> Option<Outcome> {
        match spool::read(|buffer, at| self.file.read_exact_at(buffer, at), self.reply_at)? {
            (Record::Ended(outcome), _) => Some(outcome),
            _ => None,
        }
    }

    /// For the worker, as its last act.
    pub fn write(&self, outcome: Outcome) -> io::Result<()> {
        self.file.write_all_at(&spool::encode(&Record::Ended(outcome)), self.reply_at)
    }
}

/// For the supervisor: how to launch the worker for `spec`, and where its reply will be.
pub fn prepare_launch(spec: &RunSpec) -> io::Result<(Launch, ReplyFile)> {
    let bytes = spec.encode_to_vec();
    let file = descriptors::memory_file("brine-worker-io", &bytes)?;
    let mut launch = Launch::of_self(NAME, Isolation::Group);
    launch.args.push(spec.run.clone().into());
    launch.stdin = Some(file.try_clone()?.into());
    Ok((launch, ReplyFile { file, reply_at: bytes.len() as u64 }))
}

/// For the worker: the run spec on its stdin, and where to write its reply.
pub fn receive_spec() -> io::Result<(RunSpec, ReplyFile)> {
    let mut file = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    let spec = RunSpec::decode(bytes.as_slice())?;
    Ok((spec, ReplyFile { file, reply_at: bytes.len() as u64 }))
}
