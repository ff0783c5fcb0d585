//! The file server: the trees of `file_roots`, by environment. Where two roots have the same path,
//! the earlier root's file is served.

mod checksums;
mod links;
mod listing;
mod pages;
mod python;
mod requests;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use brine_messages::v1::FileName;
use cap_std::ambient_authority;
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};

use checksums::ChecksumCache;
pub use links::is_version_control;
use links::{LEADS_OUT, RealPath, Resolved};
use pages::ListingCache;
pub use requests::read_piece;

/// Tells whether the config hides a path. It fails if a pattern takes too long to match.
type Ignore = Box<dyn Fn(&str) -> Result<bool, String> + Send + Sync>;

/// Lists and opens the files of each environment.
pub struct Roots {
    environments: BTreeMap<String, Vec<PathBuf>>,
    ignore: Option<Ignore>,
    listing_cache: ListingCache,
    /// The roots that have existed since the start. If one of them vanishes, that is an error:
    /// taking it for an empty folder would make `clean: true` delete files.
    seen_roots: Mutex<BTreeSet<PathBuf>>,
    checksums: ChecksumCache,
    scans: python::ScanCache,
}

impl Roots {
    pub fn new(environments: BTreeMap<String, Vec<PathBuf>>) -> Self {
        Self {
            environments,
            ignore: None,
            listing_cache: ListingCache::default(),
            seen_roots: Mutex::default(),
            checksums: ChecksumCache::default(),
            scans: Default::default(),
        }
    }

    /// Hides each path for which `matches` is true: it is neither listed nor served.
    pub fn ignoring(
        self,
        matches: impl Fn(&str) -> Result<bool, String> + Send + Sync + 'static,
    ) -> Self {
        Self { ignore: Some(Box::new(matches)), ..self }
    }

    pub fn environments(&self) -> Vec<String> {
        self.environments.keys().cloned().collect()
    }

    /// The roots of an environment that exist, each with its path as the config spells it.
    fn roots(&self, saltenv: &str) -> io::Result<Vec<(&Path, RealPath)>> {
        let paths = (self.environments.get(saltenv)).ok_or_else(|| {
            io::Error::other(format!("file_roots has no environment {saltenv:.80}"))
        })?;
        let mut roots = Vec::new();
        for path in paths {
            let real = RealPath::of_root(path)?;
            let mut seen_roots = self.seen_roots.lock().unwrap_or_else(PoisonError::into_inner);
            let has_existed = seen_roots.contains(path);
            match real {
                Some(real) => {
                    if !has_existed {
                        seen_roots.insert(path.clone());
                    }
                    roots.push((path.as_path(), real));
                }
                None if has_existed => {
                    return Err(io::Error::other(format!(
                        "the root {} is gone: bring it back, or if that is meant, make it an empty folder",
                        path.display()
                    )));
                }
                None => {}
            }
        }
        Ok(roots)
    }

    /// Salt matches the relative path when it lists, and the absolute path when it serves. Here a
    /// match of either path hides the file in both cases, so that exactly the listed files are
    /// served.
    fn is_ignored(&self, root: &Path, path: &str) -> io::Result<bool> {
        let Some(matches) = &self.ignore else { return Ok(false) };
        let matches = |path: &str| matches(path).map_err(io::Error::other);
        Ok(matches(path)? || matches(&root.join(path).to_string_lossy())?)
    }

    /// Opens a file for reading. `None` if no root has a regular file at that path that may be
    /// served.
    pub fn open(&self, FileName { saltenv, path }: &FileName) -> io::Result<Option<File>> {
        let path = links::normalize(path)?;
        for (configured, root) in self.roots(saltenv)? {
            if self.is_ignored(configured, &path)? {
                continue;
            }
            match self.resolve(root, &path)? {
                Resolved::Inside(real) if real.metadata.is_file() => return open_file(&real),
                Resolved::Outside { .. } => return Err(io::Error::other(LEADS_OUT)),
                _ => {}
            }
        }
        Ok(None)
    }
}

/// Opens the file confined to its root, in case a link has replaced a folder since the path was
/// resolved.
fn open_file(RealPath { root, path, .. }: &RealPath) -> io::Result<Option<File>> {
    // Opening a FIFO would otherwise wait for a writer.
    let mut options = OpenOptions::new();
    options.read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY);
    let relative = path.strip_prefix(root).map_err(io::Error::other)?;
    let file = Dir::open_ambient_dir(root, ambient_authority())?.open_with(relative, &options)?;
    Ok(file.metadata()?.is_file().then(|| file.into_std()))
}
