//! The folder that has the host's source and the bundles.
//!
//! Each of those is in a folder that is named by its digest, and never changes. So runs share them
//! with no lock, and a run keeps its modules while the tree changes.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, SystemTime};

use brine_exec::Result;
use brine_sys::files::{self, At};
use nix::unistd::{AccessFlags, access};
use tempfile::TempDir;

const HOST: &str = include_str!(concat!(env!("OUT_DIR"), "/host"));
/// A folder that no run has used for this long is deleted.
const MAX_UNUSED: Duration = Duration::from_secs(7 * 86_400);
/// Where modules and Salt's library keep their own files. It is never deleted.
const OF_MODULES: &str = "salt";

pub struct Cache {
    wanted: PathBuf,
    path: OnceLock<PathBuf>,
    /// In place of `wanted`, for a user who may not write there.
    temporary: Mutex<Option<TempDir>>,
}

impl Cache {
    /// Nothing is created until it is needed.
    pub fn at(wanted: PathBuf) -> Self {
        Self { wanted, path: OnceLock::new(), temporary: Mutex::default() }
    }

    pub(crate) fn path(&self) -> Result<&Path> {
        if let Some(path) = self.path.get() {
            return Ok(path);
        }
        let is_usable = self
            .wanted
            .parent()
            .into_iter()
            .chain([&*self.wanted])
            .all(|it| files::create_private_dir(it).is_ok())
            && access(&self.wanted, AccessFlags::W_OK).is_ok();
        if is_usable {
            return Ok(self.path.get_or_init(|| self.wanted.clone()));
        }
        let folder = TempDir::with_prefix("brine-python-").at("create", &std::env::temp_dir())?;
        let mut temporary = self.temporary.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(self.path.get_or_init(|| temporary.insert(folder).path().into()))
    }

    /// The host's `__opts__['cachedir']`.
    pub(crate) fn of_modules(&self) -> Result<PathBuf> {
        Ok(self.path()?.join(OF_MODULES))
    }

    /// The folder of this name, if there is one. This marks it as used.
    pub(crate) fn find(&self, name: &str) -> Result<Option<PathBuf>> {
        let path = self.path()?.join(name);
        let Ok(folder) = File::open(&path) else { return Ok(None) };
        let _ = folder.set_modified(SystemTime::now());
        Ok(Some(path))
    }

    /// Has `fill` write a new folder and return its name. Others see it whole or not at all, also
    /// after a crash.
    pub(crate) fn add(&self, fill: impl FnOnce(&Path) -> Result<String>) -> Result<PathBuf> {
        let parent = self.path()?;
        let new = TempDir::with_prefix_in("new-", parent).at("write in", parent)?;
        let path = parent.join(fill(new.path())?);
        sync_all(new.path()).at("sync", new.path())?;
        // Another run may have been quicker.
        fs::rename(new.path(), &path)
            .or_else(|error| if path.is_dir() { Ok(()) } else { Err(error) })
            .at("create", &path)?;
        delete_unused(parent);
        Ok(path)
    }

    /// The host's program.
    pub(crate) fn host(&self) -> Result<PathBuf> {
        const NAME: &str = concat!("host-", env!("HOST_DIGEST"));
        let unpack = |folder: &Path| {
            let parts: Vec<&str> = HOST.split('\0').collect();
            for pair in parts.chunks_exact(2) {
                write(&folder.join(pair[0]), pair[1].as_bytes())?;
            }
            Ok(NAME.into())
        };
        Ok(self.find(NAME)?.map_or_else(|| self.add(unpack), Ok)?.join("main.py"))
    }
}

/// Writes a file of a new folder, and creates the folders above it.
pub(crate) fn write(path: &Path, contents: &[u8]) -> Result<()> {
    files::create_private_dir(path.parent().unwrap_or(path))?;
    Ok(fs::write(path, contents).at("write", path)?)
}

fn sync_all(path: &Path) -> std::io::Result<()> {
    if path.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| sync_all(&entry?.path()))?;
    }
    File::open(path)?.sync_all()
}

fn delete_unused(parent: &Path) {
    let entries = fs::read_dir(parent).into_iter().flatten().flatten();
    for entry in entries.filter(|entry| entry.file_name() != OF_MODULES) {
        let last_used = entry.metadata().and_then(|metadata| metadata.modified());
        if last_used.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > MAX_UNUSED)) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_goes_once_it_has_been_unused_for_a_week() {
        let folder = TempDir::new().unwrap();
        let cache = Cache::at(folder.path().into());
        let add = |name: &str| cache.add(|_| Ok(name.into())).unwrap();
        let [old, used, of_modules] = ["old", "used", OF_MODULES].map(add);
        for path in [&old, &used, &of_modules] {
            File::open(path).unwrap().set_modified(SystemTime::now() - 2 * MAX_UNUSED).unwrap();
        }
        cache.find("used").unwrap();
        add("new");
        assert_eq!([old, used, of_modules].map(|path| path.exists()), [false, true, true]);
    }

    #[test]
    fn a_folder_that_could_not_be_filled_leaves_nothing() {
        let folder = TempDir::new().unwrap();
        let failing = |new: &Path| write(&new.join("a/b"), b"").and(Err("no".into()));
        assert!(Cache::at(folder.path().into()).add(failing).is_err());
        assert_eq!(files::file_names(folder.path()).count(), 0);
    }
}
