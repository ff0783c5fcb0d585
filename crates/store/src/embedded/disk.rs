//! sled and the numbered files, which change together: all of a [`Draft`], or none.
//!
//! A file counts only as far as a record in sled says. So files are synced before the batch that
//! points at them, and deleted only after the next checkpoint, as the last one may point at them.
//! What a lost batch has left in a file is overwritten later, as the next number is in that batch
//! too.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use brine_messages::Jid;
use brine_sys::files::{self, At};

use super::dir::SledDir;
use super::tables::{Batch, Root, Table, Tables, parse, put};
use crate::{Occasion, Result, StoreError};

/// The pause after a checkpoint is this many times as long as that took, which bounds their cost.
const CHECKPOINT_PAUSE_FACTOR: u32 = 1000;
const SHORTEST_CHECKPOINT_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_CHECKPOINT_PAUSE: Duration = Duration::from_secs(300);

pub struct Disk {
    pub tables: Tables,
    pub dir: SledDir,
    pub root: Root,
    /// As it was at the last checkpoint since the store was opened.
    checkpointed: Option<Root>,
    checkpoint_due: Instant,
}

#[derive(Clone)]
pub struct Numbered {
    pub number: u64,
    pub path: PathBuf,
    pub file: Arc<File>,
}

pub struct Draft {
    pub batch: Batch,
    pub root: Root,
    written: BTreeMap<u64, Numbered>,
    has_rubbish: bool,
}

impl Disk {
    pub fn open(dir: &Path) -> Result<Self> {
        let (dir, tables, root) = SledDir::open(dir)?;
        let mut disk =
            Self { tables, dir, root, checkpointed: None, checkpoint_due: Instant::now() };
        disk.delete_rubbish(Table::OldOutput)?;
        Ok(disk)
    }

    pub fn draft(&self) -> Draft {
        let (batch, written) = Default::default();
        Draft { batch, root: self.root, written, has_rubbish: false }
    }

    pub fn open_file(&self, number: u64) -> Result<Numbered> {
        let path = self.dir.numbered(number);
        let file = File::options().read(true).write(true).open(&path).at("open", &path)?.into();
        Ok(Numbered { number, path, file })
    }

    pub fn create_file(&self, draft: &mut Draft) -> Result<Numbered> {
        draft.root.last_file += 1;
        let (number, path) = (draft.root.last_file, self.dir.numbered(draft.root.last_file));
        let file = files::private().read(true).truncate(true).open(&path).at("create", &path)?;
        Ok(Numbered { number, path, file: file.into() })
    }

    /// Returns once the draft would survive a power cut.
    pub fn commit(&mut self, draft: Draft) -> Result<()> {
        if self.apply(draft)? { Ok(()) } else { self.dir.sync(&self.tables.0) }
    }

    /// For a draft that a crash may undo. Returns whether it has been synced all the same.
    pub fn apply(&mut self, Draft { batch, root, written, has_rubbish }: Draft) -> Result<bool> {
        for Numbered { file, path, .. } in written.values() {
            file.sync_data().at("sync", path)?;
        }
        if root.last_file > self.root.last_file {
            files::sync_parent(&self.dir.numbered(root.last_file))?;
        }
        self.root = self.tables.apply(batch, root)?;
        if has_rubbish {
            // A job must not come back after a crash without its files.
            self.dir.sync(&self.tables.0)?;
            self.delete_rubbish(Table::OldOutput)?;
        }
        Ok(has_rubbish)
    }

    pub fn checkpoint(&mut self, occasion: Occasion) -> Result<()> {
        let began = Instant::now();
        let is_due = self.checkpointed != Some(self.root) && began >= self.checkpoint_due;
        if occasion == Occasion::Routine && !is_due {
            return Ok(());
        }
        let written =
            self.dir.write_checkpoint(&self.tables, &self.root, occasion == Occasion::Stop);
        let pause = began.elapsed() * CHECKPOINT_PAUSE_FACTOR;
        self.checkpoint_due =
            began + pause.clamp(SHORTEST_CHECKPOINT_PAUSE, LONGEST_CHECKPOINT_PAUSE);
        match written {
            Err(error @ (StoreError::Damaged(_) | StoreError::Sled(_))) => return Err(error),
            Err(ref error) => tracing::warn!("cannot write a checkpoint of the store: {error}"),
            Ok(()) => {}
        }
        // Even without a checkpoint, which may have failed for want of the room that they take.
        self.delete_rubbish(Table::OldFiles)?;
        self.checkpointed = written.is_ok().then_some(self.root);
        Ok(())
    }

    /// Deletes what `Table::OldOutput` or `Table::OldFiles` lists.
    pub fn delete_rubbish(&mut self, table: Table) -> Result<()> {
        let mut gone = Batch::default();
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

impl Draft {
    pub fn write(&mut self, to: &Numbered, bytes: &[u8], at: u64) -> Result<()> {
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
        self.has_rubbish = true;
    }
}

impl Numbered {
    pub fn read(&self, at: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.file.read_exact_at(&mut bytes, at).at("read", &self.path)?;
        Ok(bytes)
    }

    pub fn damaged(&self) -> StoreError {
        StoreError::Damaged(format!("{} does not hold what was written", self.path.display()))
    }
}
