//! Tables of protobuf records in one sled tree, so that one batch can change them all.
//!
//! sled puts large pages in files that it never syncs. So a value is cut into pieces, and no entry
//! reaches 4 KB. A key's own entry holds the number of further pieces (u16 BE) and then the first
//! piece. The further pieces are in the table [`Table::Pieces`].

use std::collections::BTreeMap;
use std::ops::Bound;

use brine_ledger::records::{DataKind, Meta};
use prost::Message;

use crate::{Result, StoreError};

const PIECE: usize = 3000;

/// The first byte of a sled key. Each variant's comment says what the rest of the key is.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Table {
    /// Nothing: the table has one record.
    Root = b'R',
    /// Nothing: the table has one record.
    Timeline = b'L',
    /// The fingerprint or the hash.
    Revocations = b'V',
    /// The minion id.
    Keys = b'k',
    /// The minion id.
    Grains = b'g',
    /// The minion id.
    Mine = b'n',
    /// The page's `last` (u64 BE).
    Events = b'e',
    /// The hash of the secret.
    Tokens = b't',
    /// The name.
    ApiTokens = b'T',
    /// The jid.
    Jobs = b'J',
    /// The request id of a job that is not in a segment. The value is the jid.
    Requests = b'q',
    /// The jid of a job with open runs.
    Open = b'a',
    /// The byte of the table that the segment belongs to, the segment's last key, and 0xff.
    Segments = b'S',
    /// The same as for `Segments`. The value is that segment's Bloom filter.
    Filters = b'F',
    /// The jid of a deleted job whose output files are not all gone.
    OldOutput = b'z',
    /// The number, in digits, of a file that is yet to be deleted.
    OldFiles = b'Z',
    /// The whole key of the value that is continued, a zero, and the piece's number (u16 BE).
    Pieces = b'x',
}

impl Table {
    pub fn of(kind: DataKind) -> Self {
        match kind {
            DataKind::Grains => Self::Grains,
            DataKind::Mine => Self::Mine,
        }
    }

    pub fn key(self, parts: &[&dyn AsRef<[u8]>]) -> Vec<u8> {
        let mut key = vec![self as u8];
        parts.iter().for_each(|part| key.extend_from_slice(part.as_ref()));
        key
    }
}

fn piece_key(key: &[u8], number: u16) -> Vec<u8> {
    Table::Pieces.key(&[&key, &[0], &number.to_be_bytes()])
}

fn damaged(key: &[u8]) -> StoreError {
    StoreError::Damaged(format!("the entry {} cannot be read", key.escape_ascii()))
}

fn further_pieces(key: &[u8], first: &[u8]) -> Result<u16> {
    first.first_chunk().map(|count| u16::from_be_bytes(*count)).ok_or_else(|| damaged(key))
}

/// The one record that every batch changes.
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
    pub last_file: u64,
    /// A [`Digest`]. A store of format 2 has none until its first commit.
    #[prost(fixed64, optional, tag = "5")]
    digest: Option<u64>,
    /// How many batches have been applied. It shows whether sled or its checkpoint is newer.
    #[prost(uint64, tag = "6")]
    pub batches: u64,
    /// See [`brine_ledger::records::Snapshot::may_have_gone_back`].
    #[prost(bool, tag = "7")]
    pub may_have_gone_back: bool,
}

impl Root {
    pub fn with_digest(self, digest: Digest) -> Self {
        Self { digest: Some(digest.0), ..self }
    }
}

/// The sum of the checksums of all entries except the [`Root`], which stores it. A mismatch shows
/// that the entries are not those of one commit.
#[derive(Clone, Copy, Default)]
pub struct Digest(u64);

impl Digest {
    fn checksum(key: &[u8], value: &[u8]) -> u64 {
        let mut sum = crc32fast::Hasher::new();
        sum.update(key);
        sum.update(value);
        if key == [Table::Root as u8] { 0 } else { sum.finalize().into() }
    }

    pub fn add(&mut self, key: &[u8], value: &[u8]) {
        self.0 = self.0.wrapping_add(Self::checksum(key, value));
    }

    fn remove(&mut self, key: &[u8], value: &[u8]) {
        self.0 = self.0.wrapping_sub(Self::checksum(key, value));
    }

    pub fn check(self, root: &Root) -> Result<()> {
        match root.digest {
            Some(stored) if stored != self.0 => {
                Err(StoreError::Damaged("it has lost a part of its commits".into()))
            }
            _ => Ok(()),
        }
    }
}

/// Each key's new value, or `None` to delete it.
#[derive(Default)]
pub struct WriteBatch(BTreeMap<Vec<u8>, Option<Vec<u8>>>);

impl WriteBatch {
    fn insert(&mut self, key: Vec<u8>, value: impl Into<Vec<u8>>) {
        self.0.insert(key, Some(value.into()));
    }

    pub fn remove(&mut self, key: impl Into<Vec<u8>>) {
        self.0.insert(key.into(), None);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

pub struct Tables(pub sled::Db);

impl Tables {
    /// Writes the batch and the root atomically, and returns the root with its new digest.
    pub fn apply(&self, mut batch: WriteBatch, root: Root) -> Result<Root> {
        let mut digest = Digest(root.digest());
        for (key, value) in &batch.0 {
            self.0.get(key)?.inspect(|old| digest.remove(key, old));
            value.iter().for_each(|value| digest.add(key, value));
        }
        let root = Root { batches: root.batches + 1, ..root.with_digest(digest) };
        put(&mut batch, Table::Root.key(&[]), &root);
        let mut changes = sled::Batch::default();
        for (key, value) in batch.0 {
            match value {
                Some(value) => changes.insert(key, value),
                None => changes.remove(key),
            }
        }
        self.0.apply_batch(changes)?;
        Ok(root)
    }

    pub fn get<M: Message + Default>(&self, key: &[u8]) -> Result<Option<M>> {
        self.0.get(key)?.map(|first| self.assemble(key, &first)).transpose()
    }

    fn assemble<M: Message + Default>(&self, key: &[u8], first: &[u8]) -> Result<M> {
        let count = further_pieces(key, first)?;
        let mut bytes = first[2..].to_vec();
        for number in 0..count {
            bytes.extend_from_slice(
                &self.0.get(piece_key(key, number))?.ok_or_else(|| damaged(key))?,
            );
        }
        M::decode(bytes.as_slice()).map_err(|_| damaged(key))
    }

    /// The entries under `prefix`, strictly between two suffixes, each with its key's suffix.
    pub fn scan<M: Message + Default>(
        &self,
        prefix: Vec<u8>,
        after: Option<&[u8]>,
        before: Option<&[u8]>,
    ) -> impl DoubleEndedIterator<Item = Result<(Vec<u8>, M)>> + use<'_, M> {
        let lower = [&prefix, after.unwrap_or_default()].concat();
        let upper = [&prefix, before.unwrap_or(&[0xff; 9])].concat();
        self.0.range((Bound::Excluded(lower), Bound::Excluded(upper))).map(move |entry| {
            let (key, first) = entry?;
            Ok((key[prefix.len()..].to_vec(), self.assemble(&key, &first)?))
        })
    }

    /// Deletes a value with all its pieces. Returns whether the key existed.
    pub fn delete(&self, batch: &mut WriteBatch, key: &[u8]) -> Result<bool> {
        let Some(first) = self.0.get(key)? else { return Ok(false) };
        (0..further_pieces(key, &first)?).for_each(|number| batch.remove(piece_key(key, number)));
        batch.remove(key);
        Ok(true)
    }
}

/// Writes a value in pieces. If the old value may have had more pieces, [delete](Tables::delete) it
/// first.
pub fn put(batch: &mut WriteBatch, key: Vec<u8>, value: &impl Message) {
    let bytes = value.encode_to_vec();
    let (first, rest) = bytes.split_at(bytes.len().min(PIECE));
    let mut count = 0_u16;
    for piece in rest.chunks(PIECE) {
        batch.insert(piece_key(&key, count), piece);
        count += 1;
    }
    batch.insert(key, [&count.to_be_bytes(), first].concat());
}

/// Reads an id back from a key or a value.
pub fn parse<T: std::str::FromStr>(bytes: &[u8]) -> Result<T> {
    str::from_utf8(bytes).ok().and_then(|text| text.parse().ok()).ok_or_else(|| damaged(bytes))
}
