//! Caches the SHA-256 of served files, so that a file which many minions fetch is hashed once.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use brine_messages::limits::PIECE;
use brine_messages::v1::FileFacts;
use brine_sys::paths::{Checksum, copy_with_checksum};

const MAX_ENTRIES: usize = 10_000;
/// A file that has changed more recently is not cached: it could change again and keep its
/// timestamp.
const MIN_AGE_SECONDS: i64 = 2;

/// Identifies the contents of a file without reading them.
#[derive(PartialEq, Eq, Hash)]
struct FileVersion {
    device: u64,
    inode: u64,
    size: u64,
    ctime: i64,
    ctime_nanos: i64,
}

/// Each entry has its own lock, which is held while the file is hashed. Other requests for that
/// file wait for the result, and requests for other files do not wait.
type Entry = Arc<Mutex<Option<Checksum>>>;

#[derive(Default)]
pub struct ChecksumCache(Mutex<HashMap<FileVersion, Entry>>);

impl ChecksumCache {
    /// The size, checksum and mode of a file. A prefetch gets `None` for a large file whose
    /// checksum is not cached, as hashing it would delay the file that is needed now.
    pub fn facts(&self, file: File, is_prefetch: bool) -> io::Result<Option<FileFacts>> {
        let metadata = file.metadata()?;
        let size = metadata.size();
        let entry = self.entry(&metadata);
        let is_cached = || entry.try_lock().is_ok_and(|checksum| checksum.is_some());
        if is_prefetch && size > PIECE as u64 && !is_cached() {
            return Ok(None);
        }
        let mut cached = entry.lock().unwrap_or_else(PoisonError::into_inner);
        let checksum = match *cached {
            Some(checksum) => checksum,
            None => *cached.insert(copy_with_checksum(file.take(size), io::sink())?.1),
        };
        Ok(Some(FileFacts {
            size,
            sha256: checksum.to_vec().into(),
            mode: Some(metadata.mode() & 0o777),
        }))
    }

    fn entry(&self, metadata: &Metadata) -> Entry {
        let now =
            SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_secs() as i64);
        if (now - metadata.ctime()).abs() < MIN_AGE_SECONDS {
            return Entry::default();
        }
        let version = FileVersion {
            device: metadata.dev(),
            inode: metadata.ino(),
            size: metadata.size(),
            ctime: metadata.ctime(),
            ctime_nanos: metadata.ctime_nsec(),
        };
        let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if entries.len() == MAX_ENTRIES {
            entries.clear();
        }
        entries.entry(version).or_default().clone()
    }
}
