//! The spool: the file to which a supervisor appends its run's start, output and outcome. The
//! minion reads it and reports to the master, so a run survives a restart of the minion.
//!
//! A spool is a sequence of records, each `length (u32 LE), CRC-32 (u32 LE), protobuf`. That
//! framing never changes, so any version can read the format number in the first record. A live
//! supervisor holds the file's `flock`.

mod files;
mod record;
mod writer;

pub use files::{SpoolError, SpoolFiles, Spools};
pub use record::{FORMAT, Opened, Pid, Record, Started, encode, read};
pub use writer::Writer;
