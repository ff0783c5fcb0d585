//! Tables of protobuf records in one sled tree, so that one batch can change them all.
//!
//! sled puts large pages in files that it never syncs. So a value is cut into pieces, and no
//! entry reaches 4 KB: the first piece follows the number of further pieces (u16 BE), and those
//! are in the table [`Table::Pieces`].

use std::ops::Bound;

use prost::Message;

use super::{Result, StoreError};

const PIECE: usize = 3000;

/// The first byte of a key. What follows it is given for each. Format 1 has used `bcfjmors` too.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Table {
    /// Nothing.
    Root = b'R',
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
    /// The request id of a job that is not on a shelf. Holds the jid.
    Requests = b'q',
    /// The jid of a job with open runs.
    Open = b'a',
    /// The shelf's own table, its last key, and 0xff.
    Shelves = b'S',
    /// The same.
    Filters = b'F',
    /// The jid of a deleted job whose output files are not all gone.
    OldOutput = b'z',
    /// The number, in digits, of a file that is yet to be deleted.
    OldFiles = b'Z',
    /// A whole other key, a zero, and the piece's number (u16 BE).
    Pieces = b'x',
}

impl Table {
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

pub struct Tables(pub sled::Db);

impl Tables {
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

    /// Returns whether there is such an entry.
    pub fn delete(&self, batch: &mut sled::Batch, key: &[u8]) -> Result<bool> {
        let Some(first) = self.0.get(key)? else { return Ok(false) };
        (0..further_pieces(key, &first)?).for_each(|number| batch.remove(piece_key(key, number)));
        batch.remove(key);
        Ok(true)
    }

    pub fn delete_all(&self, batch: &mut sled::Batch, prefix: &[u8]) -> Result<()> {
        self.0.scan_prefix(prefix).keys().try_for_each(|key| self.delete(batch, &key?).map(drop))
    }
}

/// If the record may have shrunk by a piece, delete it first.
pub fn put(batch: &mut sled::Batch, key: Vec<u8>, value: &impl Message) {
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
