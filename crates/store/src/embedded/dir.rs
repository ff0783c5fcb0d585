//! The store's folder, and the guards that sled needs to be durable in it.
//!
//! ```text
//! format             the format version
//! sled/              what is current, and what makes the other files count
//! checkpoint         a recent copy of all in sled, in case that is damaged
//! records/NUMBER     the logs of large jobs, and segments of older jobs and events
//! output/JID/MINION  output logs that are too large for their job's log
//! ballast            shrunk to let sled open on a full disk
//! ```

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use brine_messages::limits::MIB;
use brine_messages::{Jid, MinionId};
use brine_sys::files::{self, At};

use super::checkpoint::Checkpoint;
use super::open;
use super::tables::{Root, Tables};
use crate::{Result, StoreError, free_space};

const FORMAT: u32 = 3;
/// Format 2 differs only by what it lacks: checksums of output, the timeline, revocations and the
/// digest.
const OLDEST_FORMAT: u32 = 2;
const BALLAST: usize = 4 * MIB;
/// Commits are refused below this much free space, so that sled itself seldom meets a full disk.
const LEAST_FREE: u64 = 4 * MIB as u64;

pub struct SledDir {
    dir: PathBuf,
    db_file: File,
}

impl SledDir {
    /// The caller must hold the lock of the data folder.
    pub fn open(dir: &Path) -> Result<(Self, Tables, Root)> {
        files::create_private_dir(dir)?;
        files::create_private_dir(&dir.join("output"))?;
        check_format(dir)?;
        files::create_private_dir(&dir.join("records"))?;

        if free_space(dir)? < LEAST_FREE / 4 {
            // Give up only half of the ballast, since whatever has filled the disk will also take
            // the space that is freed.
            let halve = |file: File| file.set_len(file.metadata()?.len() / 2);
            let _ = File::options().write(true).open(dir.join("ballast")).and_then(halve);
        }
        let (tables, root) = open::open(dir)?;

        let sled_dir = dir.join("sled");
        let db_path = dir.join("sled/db");
        let db_file = File::open(&db_path).at("open", &db_path)?;
        // A killed master may have left writes that are not synced. Sync them before anyone can
        // read them.
        db_file.sync_data().at("sync", &db_path)?;
        [&db_path, &sled_dir, dir].into_iter().try_for_each(files::sync_parent)?;
        Ok((Self { dir: dir.into(), db_file }, tables, root))
    }

    /// Writes a checkpoint, unless that would take the space that commits need.
    pub fn write_checkpoint(&self, tables: &Tables, root: &Root, is_final: bool) -> Result<()> {
        let checkpoint = Checkpoint::of(&self.dir);
        let last_size = fs::metadata(&checkpoint.path).map_or(0, |file| file.len());
        self.require_space(2 * last_size as usize)?;
        // Sync first, or a power cut could leave sled behind its checkpoint, which would look like
        // damage.
        self.sync(&tables.0)?;
        checkpoint.write(tables, root, is_final)
    }

    /// sled's own flush uses `sync_file_range`, which promises nothing at a power cut.
    pub fn sync(&self, db: &sled::Db) -> Result<()> {
        db.flush()?;
        Ok(self.db_file.sync_data().at("sync", &self.dir)?)
    }

    pub fn require_space(&self, bytes: usize) -> Result<()> {
        let fits = free_space(&self.dir)? >= LEAST_FREE + bytes as u64;
        if fits { Ok(()) } else { Err(StoreError::Full(self.dir.clone())) }
    }

    pub fn restore_ballast(&self) -> Result<()> {
        let path = self.dir.join("ballast");
        if fs::metadata(&path).is_ok_and(|file| file.len() == BALLAST as u64) {
            return Ok(());
        }
        self.require_space(BALLAST)?;
        let file = files::private().open(&path).at("create", &path)?;
        Ok(nix::fcntl::posix_fallocate(&file, 0, BALLAST as i64).at("write", &path)?)
    }

    /// Writes and deletes a test file. Free space alone does not show a quota, a lack of inodes, or
    /// a disk that has turned read-only.
    pub fn probe(&self) -> Result<()> {
        files::create_private_dir(&self.dir.join("output"))?;
        let path = self.dir.join("output/probe");
        files::write_private(&path, b"probe")?;
        Ok(fs::remove_file(&path).at("delete", &path)?)
    }

    pub fn numbered(&self, number: u64) -> PathBuf {
        self.dir.join("records").join(number.to_string())
    }

    pub fn delete_numbered(&self, number: u64) -> Result<()> {
        let path = self.numbered(number);
        deleted(fs::remove_file(&path), &path)
    }

    fn job_dir(&self, jid: Jid) -> PathBuf {
        self.dir.join("output").join(jid.as_str())
    }

    /// Each write is a run, a position and the bytes for it. All are written before any is
    /// synced, so that the file system can group them.
    pub fn write_output(&self, writes: &[(Jid, &MinionId, u64, Vec<u8>)]) -> Result<()> {
        let mut written = Vec::new();
        let mut changed_dirs = BTreeSet::new();
        for (jid, minion, position, log) in writes {
            let dir = self.job_dir(*jid);
            let path = dir.join(minion.as_str());
            if *position == 0 || !path.exists() {
                files::create_private_dir(&dir)?;
                changed_dirs.extend([dir, self.dir.join("output")]);
            }
            let file = files::private().open(&path).at("create", &path)?;
            file.write_all_at(log, *position).at("write", &path)?;
            written.push(path);
        }
        for path in written.iter().chain(&changed_dirs) {
            File::open(path).and_then(|file| file.sync_all()).at("sync", path)?;
        }
        Ok(())
    }

    /// `None` if someone has removed these bytes, as an operator with a full disk may.
    pub fn read_output(
        &self,
        jid: Jid,
        minion: &MinionId,
        position: u64,
        length: usize,
    ) -> Result<Option<Vec<u8>>> {
        let path = self.job_dir(jid).join(minion.as_str());
        let mut log = vec![0; length];
        match File::open(&path).and_then(|file| file.read_exact_at(&mut log, position)) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::UnexpectedEof) =>
            {
                Ok(None)
            }
            // If the file was deleted and the run wrote on, the new file has a hole of zeros here.
            Ok(()) if log.iter().take(5).all(|byte| *byte == 0) => Ok(None),
            result => Ok(result.map(|()| Some(log)).at("read", &path)?),
        }
    }

    pub fn has_output(&self, jid: Jid) -> bool {
        self.job_dir(jid).exists()
    }

    pub fn delete_output(&self, jid: Jid) -> Result<()> {
        let dir = self.job_dir(jid);
        deleted(fs::remove_dir_all(&dir), &dir)
    }
}

pub fn deleted(result: std::io::Result<()>, path: &Path) -> Result<()> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => Ok(result.at("delete", path)?),
    }
}

/// Checks the store's format. An older store gets the new number before any of its records changes.
fn check_format(dir: &Path) -> Result<()> {
    let path = dir.join("format");
    let text = files::read_optional(&path)?;
    match text.as_ref().map(|text| text.trim().parse()) {
        Some(Ok(FORMAT)) => Ok(()),
        None | Some(Ok(OLDEST_FORMAT..FORMAT)) => {
            Ok(files::write_private(&path, format!("{FORMAT}\n").as_bytes())?)
        }
        Some(Err(_)) => Err(StoreError::Damaged(format!(
            "{} must hold the number of the store's format, which for this Brine is {FORMAT}",
            path.display()
        ))),
        Some(Ok(_)) => {
            let found = text.unwrap_or_default().trim().into();
            Err(StoreError::Format { location: dir.display().to_string(), found, reads: FORMAT })
        }
    }
}
