//! Brine's own files and folders, such as keys and data, and I/O errors that name their path. For a
//! path that a user has named, see [`paths`](crate::paths).

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// An I/O error, with the operation and the path. [`At::at`] makes one.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {}: {source}{}", path.display(), hint(source))]
pub struct FileError {
    pub action: &'static str,
    pub path: PathBuf,
    pub source: io::Error,
}

fn hint(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::PermissionDenied => "; run as root, or set root_dir to a folder of your own",
        _ => "",
    }
}

/// Names the operation and the path in an I/O error.
pub trait At<T> {
    fn at(self, action: &'static str, path: &Path) -> Result<T, FileError>;
}

impl<T, E: Into<io::Error>> At<T> for Result<T, E> {
    fn at(self, action: &'static str, path: &Path) -> Result<T, FileError> {
        self.map_err(|source| FileError { action, path: path.into(), source: source.into() })
    }
}

/// Makes a folder with mode 0700, and any missing parents with the usual mode.
pub fn create_private_dir(path: &Path) -> Result<(), FileError> {
    if let Some(parent) = path.parent() {
        fs::create_dir_all(parent).at("create", parent)?;
    }
    DirBuilder::new().recursive(true).mode(0o700).create(path).at("create", path)
}

/// Options that create a file with mode 0600.
pub fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true).create(true).mode(0o600);
    options
}

/// Replaces a file, whole or not at all, and syncs it. Its mode is 0600.
pub fn write_private(path: &Path, contents: &[u8]) -> Result<(), FileError> {
    let temp_path = path.with_extension("new");
    let _ = fs::remove_file(&temp_path);
    let mut file = private().create_new(true).open(&temp_path).at("create", &temp_path)?;
    file.write_all(contents).and_then(|()| file.sync_all()).at("write", &temp_path)?;
    fs::rename(&temp_path, path).at("create", path)?;
    sync_parent(path)
}

/// Writes over a small file in place, which needs no new room on a full disk. It is not synced.
pub fn overwrite(path: &Path, contents: &[u8]) -> Result<(), FileError> {
    let mut file = private().open(path).at("create", path)?;
    file.write_all(contents).and_then(|()| file.set_len(contents.len() as u64)).at("write", path)
}

/// Makes a new or renamed file's name durable.
pub fn sync_parent(path: &Path) -> Result<(), FileError> {
    let parent = path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."));
    File::open(parent).and_then(|folder| folder.sync_all()).at("sync", parent)
}

/// Reads a text file that need not exist.
pub fn read_optional(path: &Path) -> Result<Option<String>, FileError> {
    unless_absent(fs::read_to_string(path), path)
}

/// Reads a file that need not exist.
pub fn read_optional_bytes(path: &Path) -> Result<Option<Vec<u8>>, FileError> {
    unless_absent(fs::read(path), path)
}

fn unless_absent<T>(read: io::Result<T>, path: &Path) -> Result<Option<T>, FileError> {
    match read {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some).at("read", path),
    }
}

/// Locks a data folder until the returned file is dropped. `None` if another process has the lock.
pub fn lock_dir(dir: &Path) -> Result<Option<File>, FileError> {
    create_private_dir(dir)?;
    let path = dir.join("lock");
    let file = private().open(&path).at("open", &path)?;
    // A process that was killed a moment ago may still hold its lock, and a service manager
    // restarts at once. So wait for up to a second.
    for _ in 0..50 {
        match file.try_lock() {
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::WouldBlock) => {
                std::thread::sleep(std::time::Duration::from_millis(20))
            }
            Err(TryLockError::Error(error)) => return Err(error).at("lock", &path),
        }
    }
    Ok(None)
}

/// The names in a folder that are UTF-8. A folder that cannot be read has none.
pub fn file_names(folder: impl AsRef<Path>) -> impl Iterator<Item = String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}
