//! sled and the numbered files, which change together: all of a [`PendingWrite`], or none.
//!
//! A file is valid only up to the length that a record in sled gives. So files are synced before
//! the sled batch that points at them. They are deleted only after the next checkpoint, as the last
//! checkpoint may still point at them. If a batch is lost, what it left in a file is overwritten
//! later, since the counter of file numbers was in that batch too.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use brine_messages::Jid;
use brine_sys::files::{self, At};

use super::dir::SledDir;
use super::tables::{Root, Table, Tables, WriteBatch, parse, put};
use crate::{CheckpointReason, Result, StoreError};

/// The pause after a checkpoint is this many times as long as writing it took, which bounds the
/// cost of checkpoints.
const CHECKPOINT_PAUSE_FACTOR: u32 = 1000;
const SHORTEST_CHECKPOINT_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_CHECKPOINT_PAUSE: Duration = Duration::from_secs(300);

pub struct Disk {
    pub tables: Tables,
    pub dir: SledDir,
    pub root: Root,
    /// The root at the last checkpoint since the store was opened.
    checkpointed: Option<Root>,
    checkpoint_due: Instant,
}

/// An open file in `records/`: a job's log, or a segment.
#[derive(Clone)]
pub struct NumberedFile {
    pub number: u64,
    pub path: PathBuf,
    pub file: Arc<File>,
}

/// A write in the making: a batch for sled, and the files that must be synced before it.
pub struct PendingWrite {
    pub batch: WriteBatch,
    pub root: Root,
    written: BTreeMap<u64, NumberedFile>,
    has_garbage: bool,
}

impl Disk {
    pub fn open(dir: &Path) -> Result<Self> {
        let (dir, tables, root) = SledDir::open(dir)?;
        let mut disk =
            Self { tables, dir, root, checkpointed: None, checkpoint_due: Instant::now() };
        disk.delete_garbage(Table::OldOutput)?;
        Ok(disk)
    }

    pub fn begin_write(&self) -> PendingWrite {
        PendingWrite {
            batch: Default::default(),
            root: self.root,
            written: Default::default(),
            has_garbage: false,
        }
    }

    pub fn open_file(&self, number: u64) -> Result<NumberedFile> {
        let path = self.dir.numbered(number);
        let file = File::options().read(true).write(true).open(&path).at("open", &path)?.into();
        Ok(NumberedFile { number, path, file })
    }

    pub fn create_file(&self, pending: &mut PendingWrite) -> Result<NumberedFile> {
        pending.root.last_file += 1;
        let number = pending.root.last_file;
        let path = self.dir.numbered(pending.root.last_file);
        let file = files::private().read(true).truncate(true).open(&path).at("create", &path)?;
        Ok(NumberedFile { number, path, file: file.into() })
    }

    /// Returns once the write would survive a power cut.
    pub fn commit(&mut self, pending: PendingWrite) -> Result<()> {
        if self.apply(pending)? { Ok(()) } else { self.dir.sync(&self.tables.0) }
    }

    /// Like [`commit`](Self::commit), for a write that a crash may undo. Returns whether it had to
    /// be synced anyway.
    pub fn apply(
        &mut self,
        PendingWrite { batch, root, written, has_garbage }: PendingWrite,
    ) -> Result<bool> {
        for NumberedFile { file, path, .. } in written.values() {
            file.sync_data().at("sync", path)?;
        }
        if root.last_file > self.root.last_file {
            files::sync_parent(&self.dir.numbered(root.last_file))?;
        }
        self.root = self.tables.apply(batch, root)?;
        if has_garbage {
            // Sync before deleting files, or a crash could bring a job back without them.
            self.dir.sync(&self.tables.0)?;
            self.delete_garbage(Table::OldOutput)?;
        }
        Ok(has_garbage)
    }

    pub fn checkpoint(&mut self, reason: CheckpointReason) -> Result<()> {
        let began = Instant::now();
        let is_due = self.checkpointed != Some(self.root) && began >= self.checkpoint_due;
        if reason == CheckpointReason::Routine && !is_due {
            return Ok(());
        }
        let written =
            self.dir.write_checkpoint(&self.tables, &self.root, reason == CheckpointReason::Stop);
        let pause = began.elapsed() * CHECKPOINT_PAUSE_FACTOR;
        self.checkpoint_due =
            began + pause.clamp(SHORTEST_CHECKPOINT_PAUSE, LONGEST_CHECKPOINT_PAUSE);
        match written {
            Err(error @ (StoreError::Damaged(_) | StoreError::Sled(_))) => return Err(error),
            Err(ref error) => tracing::warn!("cannot write a checkpoint of the store: {error}"),
            Ok(()) => {}
        }
        // Delete old files even if the checkpoint failed, as it may have lacked the very space that
        // they take.
        self.delete_garbage(Table::OldFiles)?;
        self.checkpointed = written.is_ok().then_some(self.root);
        Ok(())
    }

    /// Deletes what `Table::OldOutput` or `Table::OldFiles` lists.
    pub fn delete_garbage(&mut self, table: Table) -> Result<()> {
        let mut gone = WriteBatch::default();
        for row in self.tables.scan::<()>(table.key(&[]), None, None) {
            let (name, ()) = row?;
            let deleted = match table {
                Table::OldOutput => self.dir.delete_output(parse(&name)?),
                _ => self.dir.delete_numbered(parse(&name)?),
            };
            match deleted {
                Ok(()) => gone.remove(table.key(&[&name])),
                Err(error) => tracing::warn!("{error}; the master will try again"),
            }
        }
        if !gone.is_empty() {
            self.root = self.tables.apply(gone, self.root)?;
        }
        Ok(())
    }
}

impl PendingWrite {
    pub fn write(&mut self, to: &NumberedFile, bytes: &[u8], at: u64) -> Result<()> {
        self.written.entry(to.number).or_insert_with(|| to.clone());
        Ok(to.file.write_all_at(bytes, at).at("write", &to.path)?)
    }

    pub fn discard_file(&mut self, number: u64) {
        self.written.remove(&number);
        self.discard(Table::OldFiles.key(&[&number.to_string()]))
    }

    pub fn discard_output(&mut self, jid: Jid) {
        self.discard(Table::OldOutput.key(&[&jid.as_str()]))
    }

    fn discard(&mut self, key: Vec<u8>) {
        put(&mut self.batch, key, &());
        self.has_garbage = true;
    }
}

impl NumberedFile {
    pub fn read(&self, at: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.file.read_exact_at(&mut bytes, at).at("read", &self.path)?;
        Ok(bytes)
    }

    pub fn damaged(&self) -> StoreError {
        StoreError::Damaged(format!("{} does not hold what was written", self.path.display()))
    }
}
