//! A copy of all that sled holds, in one plain file, from which a damaged sled is built anew.
//!
//! The file has the root's count of batches (u64 BE), a byte that is 1 if the master wrote it as it
//! stopped, each entry as a length-delimited [`Entry`], and a CRC-32 of all that (u32 BE).

use std::fs::{self, File};
use std::io::{BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use brine_sys::files::{self, At};
use bytes::Bytes;
use prost::Message;

use super::tables::{Digest, Root, Tables};
use crate::{Result, StoreError};

#[derive(Message)]
pub struct Entry {
    #[prost(bytes = "bytes", tag = "1")]
    pub key: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    pub value: Bytes,
}

pub struct Contents {
    /// The master wrote the checkpoint as it stopped, so it lacks no commit.
    pub is_final: bool,
    pub entries: Vec<Entry>,
}

pub struct Checkpoint {
    pub path: PathBuf,
}

impl Checkpoint {
    pub fn of(store_dir: &Path) -> Self {
        Self { path: store_dir.join("checkpoint") }
    }

    /// The count of batches in the file's header, without verifying the checksum. `None` if there
    /// is no checkpoint.
    pub fn batches(&self) -> Option<u64> {
        let mut number = [0; 8];
        File::open(&self.path).and_then(|mut file| file.read_exact(&mut number)).ok()?;
        Some(u64::from_be_bytes(number))
    }

    pub fn read(&self) -> Result<Contents> {
        let damaged = || StoreError::Damaged(format!("{} fails its checksum", self.path.display()));
        let bytes = fs::read(&self.path).at("read", &self.path)?;
        let (checked, sum) = bytes.split_last_chunk().ok_or_else(damaged)?;
        let is_whole = crc32fast::hash(checked) == u32::from_be_bytes(*sum);
        let mut rest = checked.get(9..).filter(|_| is_whole).ok_or_else(damaged)?;
        let mut entries = Vec::new();
        while !rest.is_empty() {
            entries.push(Entry::decode_length_delimited(&mut rest).map_err(|_| damaged())?);
        }
        Ok(Contents { is_final: checked[8] == 1, entries })
    }

    /// Replaces the file, unless sled turns out to be damaged.
    pub fn write(&self, tables: &Tables, root: &Root, is_final: bool) -> Result<()> {
        let temp = self.path.with_extension("new");
        if let Err(error) = write_to(&temp, tables, root, is_final) {
            let _ = fs::remove_file(&temp);
            return Err(error);
        }
        fs::rename(&temp, &self.path).at("create", &self.path)?;
        Ok(files::sync_parent(&self.path)?)
    }
}

fn write_to(path: &Path, tables: &Tables, root: &Root, is_final: bool) -> Result<()> {
    let file = files::private().truncate(true).open(path).at("create", path)?;
    let mut writer = BufWriter::new(&file);
    let mut sum = crc32fast::Hasher::new();
    let mut add = |bytes: &[u8]| {
        sum.update(bytes);
        writer.write_all(bytes).at("write", path)
    };
    add(&root.batches.to_be_bytes())?;
    add(&[is_final.into()])?;
    let mut digest = Digest::default();
    for entry in tables.0.iter() {
        let (key, value) = entry?;
        digest.add(&key, &value);
        let entry = Entry { key: Bytes::from_owner(key), value: Bytes::from_owner(value) };
        add(&entry.encode_length_delimited_to_vec())?;
    }
    digest.check(root)?;
    writer.write_all(&sum.finalize().to_be_bytes()).at("write", path)?;
    Ok(writer.flush().and_then(|()| file.sync_all()).at("write", path)?)
}
