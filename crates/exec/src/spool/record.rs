//! The records of a spool, and their bytes.

use std::io;

use brine_messages::limits::RETURN_VALUE;
use brine_messages::v1::{Chunk, Outcome};
use brine_sys::Process;
use bytes::{Buf, Bytes};
use prost::Message;

use crate::spec::{Deadline, Returns};

pub const FORMAT: u32 = 1;

const HEADER: usize = 8;
const LARGEST: usize = 2 * RETURN_VALUE;

/// In the order in which they are written.
#[derive(Clone, PartialEq, prost::Oneof)]
pub enum Record {
    /// By the minion, before there is a supervisor.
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

#[derive(Clone, PartialEq, Message)]
pub struct Opened {
    #[prost(uint32, tag = "1")]
    pub format: u32,
    /// Pids and times in this spool mean nothing under another boot id.
    #[prost(string, tag = "2")]
    pub boot_id: String,
    /// `JID:MINION`.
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
    /// The inodes of the output pipes.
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

pub fn encode(record: &Record) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(HEADER + record.encoded_len());
    bytes.resize(HEADER, 0);
    record.encode(&mut bytes);
    let (header, body) = bytes.split_at_mut(HEADER);
    header[..4].copy_from_slice(&(body.len() as u32).to_le_bytes());
    header[4..].copy_from_slice(&crc32fast::hash(body).to_le_bytes());
    bytes
}

/// The record at `offset`, and where the next one starts. `None` where the spool ends, is cut
/// short or is damaged: while a supervisor writes, those cannot be told apart.
pub fn read(
    read_exact_at: impl Fn(&mut [u8], u64) -> io::Result<()>,
    offset: u64,
) -> Option<(Record, u64)> {
    let mut header = [0; HEADER];
    read_exact_at(&mut header, offset).ok()?;
    let mut fields = &header[..];
    let (length, checksum) = (fields.get_u32_le() as usize, fields.get_u32_le());
    if length > LARGEST {
        return None;
    }
    let mut body = vec![0; length];
    read_exact_at(&mut body, offset + HEADER as u64).ok()?;
    if crc32fast::hash(&body) != checksum {
        return None;
    }
    let record = Envelope::decode(Bytes::from(body)).ok()?.record?;
    Some((record, offset + (HEADER + length) as u64))
}
