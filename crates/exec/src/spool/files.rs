//! The spools on disk: in the data folder, or in the run folder when the data folder's disk is
//! full.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use brine_messages::limits::MIB;
use brine_messages::{Jid, random};
use brine_sys::files::{self, At, FileError};
use brine_transport::tls::Fingerprint;

use super::{FORMAT, Opened, Record, Writer, record};

const EPOCH_LENGTH: usize = 24;

#[derive(Debug, thiserror::Error)]
pub enum SpoolError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(
        "{} has format {format}, and this Brine reads up to {FORMAT}: run the newer Brine until its runs have ended",
        path.display()
    )]
    Newer { path: PathBuf, format: u32 },
}

/// The minion's open spools.
pub struct SpoolFiles {
    /// The `spool` folder in the data folder, and the fallback in the run folder.
    dirs: [PathBuf; 2],
    boot_id: String,
    open: BTreeMap<Jid, (PathBuf, File)>,
    /// Empty, or random bytes if a spool could not be opened. The master restarts a run whose spool
    /// is not listed under an unchanged epoch, so these bytes are hashed into the epoch.
    epoch_salt: Vec<u8>,
}

impl SpoolFiles {
    /// Opens every spool that an earlier minion left.
    pub fn open(data_dir: &Path, run_dir: &Path, boot_id: String) -> Result<Self, SpoolError> {
        let dirs = [data_dir.join("spool"), run_dir.join("spool")];
        let mut open = BTreeMap::new();
        let mut epoch_salt = Vec::new();
        for dir in &dirs {
            let entries = match fs::read_dir(dir) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                entries => entries.at("list", dir)?,
            };
            for entry in entries {
                let entry = entry.at("list", dir)?;
                let Ok(jid) = entry.file_name().to_string_lossy().parse() else { continue };
                let path = entry.path();
                let file = match File::open(&path).at("open", &path) {
                    Ok(file) => file,
                    Err(error) => {
                        tracing::error!(%jid, "{error}; its run will be reported as lost");
                        epoch_salt = random::bytes::<16>().into();
                        continue;
                    }
                };
                if let Some((Record::Opened(Opened { format, .. }), _)) = read_file(&file, 0)
                    && format > FORMAT
                {
                    return Err(SpoolError::Newer { path, format });
                }
                open.insert(jid, (path, file));
            }
        }
        Ok(Self { dirs, boot_id, open, epoch_salt })
    }

    pub fn dirs(&self) -> &[PathBuf] {
        &self.dirs
    }

    /// Makes a spool, and returns it locked. The lock passes to whoever inherits the file.
    pub fn create(&mut self, jid: Jid, opened: Opened) -> Result<File, FileError> {
        let first = Record::Opened(opened);
        let [preferred, fallback] = &self.dirs;
        let created = create_in(preferred, jid, &first)
            .or_else(|error| create_in(fallback, jid, &first).map_err(|_| error))?;
        self.open.insert(jid, (created.path, created.reader));
        Ok(created.locked)
    }

    /// How much of `max_output` this spool may take. A spool in the run folder gets at most 1 MiB,
    /// since that folder is in memory on most hosts.
    pub fn output_room(&self, jid: Jid, max_output: u64) -> u64 {
        let is_in_run =
            self.open.get(&jid).is_some_and(|(path, _)| path.starts_with(&self.dirs[1]));
        if is_in_run { max_output.min(MIB as u64) } else { max_output }
    }

    pub fn delete(&mut self, jid: Jid) -> Result<(), FileError> {
        let Some((path, _)) = self.open.remove(&jid) else { return Ok(()) };
        match fs::remove_file(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            result => result.at("delete", &path),
        }
    }
}

struct NewSpool {
    path: PathBuf,
    /// For the supervisor.
    locked: File,
    /// For the minion. It is opened separately, so that it does not share the lock.
    reader: File,
}

fn create_in(dir: &Path, jid: Jid, first: &Record) -> Result<NewSpool, FileError> {
    files::create_private_dir(dir)?;
    let path = dir.join(jid.as_str());
    let file = files::private().create_new(true).open(&path).at("create", &path)?;
    let prepare = || -> io::Result<NewSpool> {
        file.try_lock()?;
        let mut writer = Writer::begin(file)?;
        writer.append(first)?;
        Ok(NewSpool { path: path.clone(), locked: writer.into_file(), reader: File::open(&path)? })
    };
    prepare().inspect_err(|_| drop(fs::remove_file(&path))).at("write", &path)
}

/// A read-only view of the spools, through which the journal sees them. The simulation has its own.
pub trait Spools {
    fn list(&mut self) -> Vec<Jid>;
    /// A value that changes whenever a spool may have vanished without the minion deleting it, as
    /// in a reboot. It never returns to an earlier value.
    fn epoch(&mut self) -> Vec<u8>;
    /// Whether the run's supervisor is alive.
    fn is_locked(&mut self, jid: Jid) -> bool;
    /// The record at `offset` if it is complete, and where the next one starts.
    fn read(&mut self, jid: Jid, offset: u64) -> Option<(Record, u64)>;
}

impl Spools for SpoolFiles {
    fn list(&mut self) -> Vec<Jid> {
        self.open.keys().copied().collect()
    }

    fn epoch(&mut self) -> Vec<u8> {
        // A folder without an id may have lost a spool, so it never has the same epoch twice.
        let ids = self
            .dirs
            .iter()
            .flat_map(|dir| folder_id(dir).unwrap_or_else(|_| random::bytes::<16>().into()));
        let whole = Vec::from_iter(self.boot_id.bytes().chain(ids).chain(self.epoch_salt.clone()));
        // The master stores the epoch with each run that it starts, so keep it short.
        Fingerprint::of(&whole).hex()[..EPOCH_LENGTH].into()
    }

    fn is_locked(&mut self, jid: Jid) -> bool {
        self.open.get(&jid).is_some_and(|(_, file)| file.try_lock_shared().is_err())
    }

    fn read(&mut self, jid: Jid, offset: u64) -> Option<(Record, u64)> {
        read_file(&self.open.get(&jid)?.1, offset)
    }
}

fn read_file(file: &File, offset: u64) -> Option<(Record, u64)> {
    record::read(|buffer, at| file.read_exact_at(buffer, at), offset)
}

/// The folder's random id, with the inode that holds it, so that a copy of the folder differs.
fn folder_id(dir: &Path) -> Result<Vec<u8>, FileError> {
    let path = dir.join("epoch");
    if !path.exists() {
        files::create_private_dir(dir)?;
        files::write_private(&path, &random::bytes::<16>())?;
    }
    let mut id = fs::read(&path).at("read", &path)?;
    id.truncate(16);
    let metadata = fs::metadata(&path).at("read", &path)?;
    id.extend([metadata.dev(), metadata.ino()].into_iter().flat_map(u64::to_le_bytes));
    Ok(id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_epoch_stays_until_a_spool_may_be_missing() {
        let root = tempfile::tempdir().unwrap();
        let data = root.path().join("data");
        let run = root.path().join("run");
        let epoch = |boot: &str| SpoolFiles::open(&data, &run, boot.into()).unwrap().epoch();
        let first = epoch("a");
        assert_eq!(epoch("a"), first);
        assert_ne!(epoch("b"), first);

        let spool = data.join("spool").join(Jid::from_unix_micros(1).as_str());
        std::os::unix::fs::symlink(&spool, &spool).unwrap();
        assert_ne!(epoch("a"), first);
        fs::remove_file(spool).unwrap();
        fs::remove_dir_all(&run).unwrap();
        assert_ne!(epoch("a"), first);
    }
}
