//! The file to which a supervisor appends its run's events.
//!
//! A spool is a row of records, each `length (u32 LE), CRC-32 (u32 LE), protobuf`. That framing
//! never changes, so any version can read the format number in the first record. A live supervisor
//! holds the file's `flock`.

mod folders;
mod record;
mod writer;

pub use folders::{Folders, SpoolError, Spools};
pub use record::{FORMAT, Opened, Pid, Record, Started, encode, read};
pub use writer::Writer;
