//! sled and the numbered files, which change together: all of a [`Draft`], or none.
//!
//! A file counts only as far as a record in sled says. So files are synced before the batch that
//! points at them, and deleted only after the batch that lets go of them. What a lost batch has
//! left in a file is overwritten later, as the next number is in that batch too.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use brine_proto::Jid;
use brine_proto::files::{self, At};
use prost::Message;

use super::sled_dir::SledDir;
use super::tables::{Table, Tables, parse, put};
use super::{Meta, Result, StoreError};

/// The one record that every commit changes.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Root {
    #[prost(message, required, tag = "1")]
    pub meta: Meta,
    /// The sum of all jobs' bytes.
    #[prost(uint64, tag = "2")]
    pub job_bytes: u64,
    #[prost(uint64, tag = "3")]
    pub event_bytes: u64,
    #[prost(uint64, tag = "4")]
    last_file: u64,
}

pub struct Disk {
    pub tables: Tables,
    pub dir: SledDir,
    pub root: Root,
}

#[derive(Clone)]
pub struct Numbered {
    pub number: u64,
    pub path: PathBuf,
    pub file: Arc<File>,
}

pub struct Draft {
    pub batch: sled::Batch,
    pub root: Root,
    written: BTreeMap<u64, Numbered>,
    has_rubbish: bool,
}

impl Disk {
    pub fn open(dir: &Path) -> Result<Self> {
        let (dir, db) = SledDir::open(dir)?;
        let tables = Tables(db);
        let root = tables.get(&Table::Root.key(&[]))?.unwrap_or_default();
        let disk = Self { tables, dir, root };
        disk.delete_rubbish()?;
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
    pub fn apply(
        &mut self,
        Draft { mut batch, root, written, has_rubbish }: Draft,
    ) -> Result<bool> {
        for Numbered { file, path, .. } in written.values() {
            file.sync_data().at("sync", path)?;
        }
        if root.last_file > self.root.last_file {
            files::sync_parent(&self.dir.numbered(root.last_file))?;
        }
        if root != self.root {
            put(&mut batch, Table::Root.key(&[]), &root);
        }
        self.tables.0.apply_batch(batch)?;
        self.root = root;
        if has_rubbish {
            // A job must not come back after a crash without its files.
            self.dir.sync(&self.tables.0)?;
            self.delete_rubbish()?;
        }
        Ok(has_rubbish)
    }

    fn delete_rubbish(&self) -> Result<()> {
        for table in [Table::OldOutput, Table::OldFiles] {
            for row in self.tables.scan::<()>(table.key(&[]), None, None) {
                let (name, ()) = row?;
                let deleted = match table {
                    Table::OldOutput => self.dir.delete_output(parse(&name)?),
                    _ => self.dir.delete_numbered(parse(&name)?),
                };
                match deleted {
                    Ok(()) => drop(self.tables.0.remove(table.key(&[&name]))?),
                    Err(error) => tracing::warn!("{error}; the master will try again"),
                }
            }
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
