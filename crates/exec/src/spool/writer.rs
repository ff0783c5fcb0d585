//! Appends to a spool. It reserves disk space ahead, so that the outcome still fits on a full disk.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};

use brine_messages::limits::KIB;
use nix::fcntl::{FallocateFlags, fallocate};

use super::{Record, encode};

/// Enough for every record that is not output.
const OUTCOME_ROOM: u64 = 16 * KIB as u64;
/// The disk space that is reserved for a new spool.
const FIRST_ROOM: u64 = 2 * OUTCOME_ROOM;

pub struct Writer {
    file: File,
    end: u64,
    /// The file's size up to which disk space is reserved.
    reserved: u64,
    is_pipe: bool,
}

impl Writer {
    /// Takes an empty file. Fails if the disk has no room for an outcome.
    pub fn begin(file: File) -> io::Result<Self> {
        let mut writer = Self { file, end: 0, reserved: 0, is_pipe: false };
        writer.reserve_to(FIRST_ROOM)?;
        Ok(writer)
    }

    /// Takes a file that [`begin`](Self::begin) has prepared, or a pipe to a worker.
    pub fn resume(file: File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        let is_pipe = metadata.file_type().is_fifo();
        let reserved = if is_pipe { u64::MAX } else { FIRST_ROOM };
        Ok(Self { end: metadata.len(), file, reserved, is_pipe })
    }

    pub fn into_file(self) -> File {
        self.file
    }

    /// After an error, the next record overwrites whatever part of this one was written.
    pub fn append(&mut self, record: &Record) -> io::Result<()> {
        let bytes = encode(record);
        match self.is_pipe {
            true => self.file.write_all(&bytes)?,
            false => self.file.write_all_at(&bytes, self.end)?,
        }
        self.end += bytes.len() as u64;
        Ok(())
    }

    /// Whether `bytes` more fit, besides the outcome. Once a spool outgrows its first reservation,
    /// `spare` more bytes must fit too. So a run with little output works on a nearly full disk.
    pub fn make_room(&mut self, bytes: usize, spare: usize) -> bool {
        let needed = self.end + bytes as u64 + OUTCOME_ROOM;
        needed <= FIRST_ROOM || self.reserve_to(needed + spare as u64).is_ok()
    }

    fn reserve_to(&mut self, size: u64) -> io::Result<()> {
        if size > self.reserved {
            let start = self.reserved as i64;
            let length = (size - self.reserved) as i64;
            match fallocate(&self.file, FallocateFlags::FALLOC_FL_KEEP_SIZE, start, length) {
                Ok(()) | Err(nix::Error::EOPNOTSUPP | nix::Error::ENOSYS) => self.reserved = size,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// `None` for a pipe.
    pub fn file_size(&self) -> Option<u64> {
        (!self.is_pipe).then_some(self.end)
    }

    /// The minion deletes a spool once the master has stored its outcome.
    pub fn is_deleted(&self) -> bool {
        self.file.metadata().is_ok_and(|metadata| metadata.nlink() == 0)
    }

    /// Errors are ignored: a sync only serves to report a run properly after a reboot, and no
    /// guarantee rests on it.
    pub fn sync(&self) {
        let _ = self.file.sync_data();
    }
}
