//! A tree in folders of this host.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::PathBuf;

use brine_messages::v1::{FileEntry, FileName};

use crate::Roots;

/// Of one file. It is more than a template may be, so that a larger one is refused and not cut.
pub const MOST_READ: u64 = 17 << 20;

pub struct Folders(pub Roots);

pub fn files_of(entries: Vec<FileEntry>) -> Vec<String> {
    entries.into_iter().filter(|entry| !entry.is_folder).map(|entry| entry.path).collect()
}

impl Folders {
    pub fn new(roots: BTreeMap<String, Vec<PathBuf>>) -> Self {
        Self(Roots::new(roots))
    }

    pub fn entries(&self, saltenv: &str) -> Result<Vec<FileEntry>, String> {
        self.entries_from(saltenv, "")
    }

    /// Those whose paths start with `prefix`.
    pub fn entries_from(&self, saltenv: &str, prefix: &str) -> Result<Vec<FileEntry>, String> {
        let entries = self
            .0
            .list(saltenv, prefix)
            .map_err(|error| format!("the tree cannot be listed: {error}"))?;
        Ok(entries.into_values().collect())
    }

    pub fn read(&self, saltenv: &str, path: &str) -> Result<Option<Vec<u8>>, String> {
        let mut bytes = Vec::new();
        let file = self.0.open(&FileName { saltenv: saltenv.into(), path: path.into() });
        let read = file.and_then(|file| {
            file.map(|file| file.take(MOST_READ).read_to_end(&mut bytes)).transpose()
        });
        read.map(|read| read.map(|_| bytes))
            .map_err(|error| format!("{path:.200} cannot be read: {error}"))
    }
}
