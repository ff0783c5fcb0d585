//! Reads a tree straight from this host's folders, for pillar, lint and `brine call --local`.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::PathBuf;

use brine_messages::v1::{FileEntry, FileName};

use crate::Roots;

/// The most bytes that are read of one file. It is above the limit for a template, so that an
/// oversized template is refused and not silently cut short.
pub const MAX_READ: u64 = 17 << 20;

/// A file server that is called in process. Its errors are messages for the user.
pub struct LocalTree(pub Roots);

/// The paths of the entries that are not folders.
pub fn files_of(entries: Vec<FileEntry>) -> Vec<String> {
    entries.into_iter().filter(|entry| !entry.is_folder).map(|entry| entry.path).collect()
}

impl LocalTree {
    pub fn new(roots: BTreeMap<String, Vec<PathBuf>>) -> Self {
        Self(Roots::new(roots))
    }

    pub fn entries(&self, saltenv: &str) -> Result<Vec<FileEntry>, String> {
        self.entries_from(saltenv, "")
    }

    /// The files and folders whose paths start with `prefix`.
    pub fn entries_from(&self, saltenv: &str, prefix: &str) -> Result<Vec<FileEntry>, String> {
        let entries = self
            .0
            .list(saltenv, prefix)
            .map_err(|error| format!("the tree cannot be listed: {error}"))?;
        Ok(entries.into_values().collect())
    }

    /// The file's first [`MAX_READ`] bytes, or `None` if no root serves that path.
    pub fn read(&self, saltenv: &str, path: &str) -> Result<Option<Vec<u8>>, String> {
        let unreadable = |error| format!("{path:.200} cannot be read: {error}");
        let name = FileName { saltenv: saltenv.into(), path: path.into() };
        let Some(file) = self.0.open(&name).map_err(unreadable)? else { return Ok(None) };
        let mut bytes = Vec::new();
        file.take(MAX_READ).read_to_end(&mut bytes).map_err(unreadable)?;
        Ok(Some(bytes))
    }
}
