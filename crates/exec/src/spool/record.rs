//! The records of a spool, and their bytes.

use std::io;

use brine_messages::limits::RETURN_VALUE;
use brine_messages::v1::{Chunk, Outcome};
use brine_sys::Process;
use brine_transport::framing::{Framing, Header};
use prost::Message;

use crate::spec::{Deadline, Returns};

/// The version of the records that this build writes, and the newest that it reads.
pub const FORMAT: u32 = 1;

const FRAMING: Framing = Framing { header: Header::Checksummed, limit: 2 * RETURN_VALUE };

/// The kinds of record, in the order in which they are written.
#[derive(Clone, PartialEq, prost::Oneof)]
pub enum Record {
    /// Written by the minion, before it starts the supervisor. The supervisor writes all others.
    #[prost(message, tag = "1")]
    Opened(Opened),
    /// The supervisor is ready for signals, and has not started the command yet.
    #[prost(message, tag = "2")]
    Supervisor(Pid),
    #[prost(message, tag = "3")]
    Started(Started),
    #[prost(message, tag = "4")]
    Output(Chunk),
    /// From here on the supervisor keeps output in memory, so it is lost if the supervisor dies.
    #[prost(message, tag = "6")]
    Overflow(()),
    #[prost(message, tag = "5")]
    Ended(Outcome),
}

/// What a minion needs to take a run over after a restart, copied from the run spec.
#[derive(Clone, PartialEq, Message)]
pub struct Opened {
    #[prost(uint32, tag = "1")]
    pub format: u32,
    /// Pids and times in this spool mean nothing under another boot id.
    #[prost(string, tag = "2")]
    pub boot_id: String,
    /// The run's name: `JID:MINION`.
    #[prost(string, tag = "3")]
    pub run: String,
    #[prost(message, optional, tag = "4")]
    pub deadline: Option<Deadline>,
    #[prost(enumeration = "Returns", tag = "5")]
    pub returns: i32,
    #[prost(uint64, tag = "6")]
    pub extra_grace_ms: u64,
    /// The folder in which the command's cgroup is.
    #[prost(string, optional, tag = "7")]
    pub cgroups: Option<String>,
}

/// A [`Process`], as it is stored.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Pid {
    #[prost(int32, tag = "1")]
    pub pid: i32,
    #[prost(uint64, tag = "2")]
    pub start_time: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Started {
    #[prost(message, required, tag = "1")]
    pub command: Pid,
    /// The inodes of the output pipes. If the supervisor dies, they identify the run's processes.
    #[prost(uint64, repeated, tag = "2")]
    pub pipes: Vec<u64>,
}

impl From<Process> for Pid {
    fn from(Process { pid, start_time }: Process) -> Self {
        Self { pid, start_time }
    }
}

impl From<Pid> for Process {
    fn from(Pid { pid, start_time }: Pid) -> Self {
        Self { pid, start_time }
    }
}

#[derive(Message)]
struct Envelope {
    #[prost(oneof = "Record", tags = "1, 2, 3, 4, 5, 6")]
    record: Option<Record>,
}

/// The bytes of a record in a spool, with its frame's header.
pub fn encode(record: &Record) -> Vec<u8> {
    let mut frame = Vec::new();
    FRAMING.append_with(&mut frame, record.encoded_len(), |body| record.encode(body));
    frame
}

/// The record at `offset`, and where the next one starts. `None` where the spool ends, is cut
/// short or is damaged: while a supervisor writes, those cannot be told apart.
pub fn read(
    read_exact_at: impl Fn(&mut [u8], u64) -> io::Result<()>,
    offset: u64,
) -> Option<(Record, u64)> {
    let mut next = offset;
    let body = FRAMING.read_with(|buffer| {
        read_exact_at(buffer, next)?;
        next += buffer.len() as u64;
        Ok(())
    });
    let record = Envelope::decode(body.ok()?).ok()?.record?;
    Some((record, next))
}
