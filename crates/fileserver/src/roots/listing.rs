//! Lists the paths that start with a prefix. A listing is either complete or an error, because
//! `clean: true` deletes the files that a listing lacks, and a glob in a top file matches only the
//! files that are listed.
//!
//! So a folder that cannot be read fails the listing. Any other entry that cannot be served, such
//! as a FIFO or a dangling link, is listed as a file, so that only the states that fetch it fail.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use brine_messages::v1::FileEntry;

use super::Roots;
use super::links::{LEADS_OUT, RealPath, Resolved, is_version_control, normalize};

const MAX_LISTED: usize = 200_000;
/// Bounds the work of one walk, as links can give a small tree very many paths. Ignored entries
/// count too.
const MAX_VISITED: usize = 2_000_000;
const MAX_DEPTH: usize = 256;

/// One listing in progress, across all roots of an environment.
struct Walk<'a> {
    roots: &'a Roots,
    prefix: &'a str,
    /// The root that is being walked, as the config has it.
    root: &'a Path,
    found: BTreeMap<String, FileEntry>,
    /// Paths that cannot be served. They join `found` last, as a later root may have a servable
    /// file at the same path.
    unservable: Vec<String>,
    visited: usize,
    /// The real paths of the folders that are being read, outermost first.
    open_folders: Vec<PathBuf>,
}

impl Roots {
    /// The entries whose paths start with `prefix`, by path. A prefix that ends with a slash also
    /// lists that folder itself.
    pub fn list(&self, saltenv: &str, prefix: &str) -> io::Result<BTreeMap<String, FileEntry>> {
        let roots = self.roots(saltenv)?;
        let start = prefix.rsplit_once('/').map_or("", |(folder, _)| folder);
        // No listed path has `..` or a doubled slash, so such a prefix matches nothing.
        if !normalize(start).is_ok_and(|normal| normal == start) {
            return Ok(BTreeMap::new());
        }
        let mut walk = Walk {
            roots: self,
            prefix,
            root: Path::new(""),
            found: BTreeMap::new(),
            unservable: Vec::new(),
            visited: 0,
            open_folders: Vec::new(),
        };
        for (configured, root) in roots {
            walk.root = configured;
            walk.start(root, start)?;
        }
        for path in walk.unservable {
            walk.found.entry(path.clone()).or_insert(FileEntry { path, ..FileEntry::default() });
        }
        Ok(walk.found)
    }
}

impl Walk<'_> {
    /// Starts at the folder that the prefix names, so that an unreadable folder elsewhere cannot
    /// fail the listing.
    fn start(&mut self, root: RealPath, path: &str) -> io::Result<()> {
        match self.roots.resolve(root, path) {
            Ok(Resolved::Inside(folder)) if folder.metadata.is_dir() => {
                if self.prefix.strip_suffix('/') == Some(path) && !path.is_empty() {
                    self.add(path, Some(&folder))?;
                }
                self.folder(&folder, path)
            }
            Ok(Resolved::Outside { is_folder: true }) => self.unlistable(path, LEADS_OUT),
            Ok(_) => Ok(()),
            Err(error) => self.unlistable(path, error),
        }
    }

    fn folder(&mut self, folder: &RealPath, path: &str) -> io::Result<()> {
        if path.matches('/').count() >= MAX_DEPTH {
            return self.unlistable(path, format!("it is over {MAX_DEPTH} folders deep"));
        }
        let entries = match fs::read_dir(&folder.path) {
            Ok(entries) => entries,
            Err(error) => return self.unlistable(path, error),
        };
        self.open_folders.push(folder.path.clone());
        for entry in entries {
            let name = match entry {
                Ok(entry) => entry.file_name(),
                Err(error) => return Err(self.error_at(path, error)),
            };
            let slash = if path.is_empty() { "" } else { "/" };
            let path = format!("{path}{slash}{}", name.to_string_lossy());
            if path.starts_with(self.prefix) && !is_version_control(&name) {
                self.entry(folder, &name, &path)?;
            }
        }
        self.open_folders.pop();
        Ok(())
    }

    fn entry(&mut self, folder: &RealPath, name: &OsStr, path: &str) -> io::Result<()> {
        self.visited += 1;
        if self.visited > MAX_VISITED || self.found.len() + self.unservable.len() > MAX_LISTED {
            return Err(io::Error::other(format!(
                "there are over {MAX_LISTED} paths, or {MAX_VISITED} with those that are ignored, so name a folder that has fewer"
            )));
        }
        let real = match self.roots.child(folder, name) {
            Ok(Resolved::Inside(real)) => real,
            Ok(Resolved::Outside { is_folder: true }) => return self.unlistable(path, LEADS_OUT),
            Ok(_) => return self.add(path, None),
            Err(error) => return self.unlistable(path, error),
        };
        let has_valid_name = name.to_str().is_some();
        if !real.metadata.is_dir() {
            return self.add(path, (real.metadata.is_file() && has_valid_name).then_some(&*real));
        }
        if !has_valid_name {
            return self.unlistable(path, "its name is not UTF-8, so rename it");
        }
        let is_loop = self.open_folders.iter().any(|open| open.starts_with(&real.path));
        if is_loop {
            return self.add(path, None);
        }
        self.add(path, Some(&real))?;
        // As in Salt, a pattern that matches a folder does not hide what is in it.
        self.folder(&real, path)
    }

    /// `real` is `None` for an entry that cannot be served.
    fn add(&mut self, path: &str, real: Option<&RealPath>) -> io::Result<()> {
        match real {
            _ if self.roots.is_ignored(self.root, path)? => {}
            None => self.unservable.push(path.into()),
            Some(RealPath { metadata, .. }) => {
                self.found.entry(path.into()).or_insert_with(|| FileEntry {
                    path: path.into(),
                    is_folder: metadata.is_dir(),
                    is_executable: metadata.mode() & 0o111 != 0,
                });
            }
        }
        Ok(())
    }

    /// Fails the listing for a folder that cannot be read, unless the config ignores that folder or
    /// its contents.
    fn unlistable(&self, path: &str, cause: impl ToString) -> io::Result<()> {
        let is_ignored = |path: &str| self.roots.is_ignored(self.root, path);
        if !path.is_empty() && (is_ignored(path)? || is_ignored(&format!("{path}/"))?) {
            return Ok(());
        }
        Err(self.error_at(path, cause))
    }

    fn error_at(&self, path: &str, cause: impl ToString) -> io::Error {
        let path = self.root.join(path).display().to_string();
        io::Error::other(format!("{path:.1000}: {}", cause.to_string()))
    }
}
