//! Sparse files in the pax format, which bsdtar writes by default. The `tar` crate expands only
//! those of the older GNU format, and would return the map of holes and the stored pieces as the
//! file's contents.

use std::collections::VecDeque;
use std::io::{self, Read};

const BLOCK: usize = 512;

/// The pax records of one entry, in their order.
pub struct Records(Vec<(String, Vec<u8>)>);

impl Records {
    pub fn of(member: &mut tar::Entry<impl Read>) -> io::Result<Self> {
        // The crate cannot parse a record that has a line break, as a binary attribute may.
        let records = member.pax_extensions()?.into_iter().flatten().flatten();
        let owned = |record: tar::PaxExtension| {
            (String::from_utf8_lossy(record.key_bytes()).into(), record.value_bytes().into())
        };
        Ok(Self(records.map(owned).collect()))
    }

    pub fn bytes(&self, key: &str) -> Option<&[u8]> {
        self.0.iter().rfind(|(own, _)| own == key).map(|(_, value)| value.as_slice())
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        str::from_utf8(self.bytes(key)?).ok()
    }
}

/// Which parts of a sparse file are stored in the archive.
pub struct Map {
    pub size: u64,
    /// Where each stored piece starts and ends, in order. The gaps between them are zeros.
    pieces: VecDeque<(u64, u64)>,
}

fn damaged() -> io::Error {
    io::Error::other("has a damaged map of its holes")
}

fn number(text: &[u8]) -> io::Result<u64> {
    str::from_utf8(text).ok().and_then(|text| text.parse().ok()).ok_or_else(damaged)
}

/// Reads the map of version 1.0, which is at the start of the entry's data and padded to whole
/// blocks. It has one number on each line: a count of pieces, and then each piece's offset and
/// length.
fn numbers_in_data(data: &mut dyn Read) -> io::Result<Vec<u64>> {
    let mut numbers = Vec::new();
    let mut line = Vec::new();
    let mut block = [0; BLOCK];
    loop {
        data.read_exact(&mut block).map_err(|_| damaged())?;
        for byte in block {
            match byte {
                b'\n' => numbers.push(number(&std::mem::take(&mut line))?),
                byte => line.push(byte),
            }
            if numbers.split_first().is_some_and(|(count, rest)| rest.len() as u64 / 2 == *count) {
                return Ok(numbers.split_off(1));
            }
        }
    }
}

impl Map {
    /// `None` for a file that is not sparse.
    pub fn read(records: &Records, data: &mut dyn Read) -> io::Result<Option<Self>> {
        let size = records.bytes("GNU.sparse.realsize").or(records.bytes("GNU.sparse.size"));
        let Some(size) = size.map(number).transpose()? else { return Ok(None) };
        let numbers: Vec<u64> = match records.bytes("GNU.sparse.map") {
            _ if records.text("GNU.sparse.major") == Some("1") => numbers_in_data(data)?,
            Some(map) => map.split(|byte| *byte == b',').map(number).collect::<io::Result<_>>()?,
            None => (records.0.iter())
                .filter(|(key, _)| key == "GNU.sparse.offset" || key == "GNU.sparse.numbytes")
                .map(|(_, value)| number(value))
                .collect::<io::Result<_>>()?,
        };
        let mut pieces = VecDeque::new();
        for pair in numbers.chunks(2) {
            let earliest = pieces.back().map_or(0, |(_, end)| *end);
            match *pair {
                [start, length] if start >= earliest && start.saturating_add(length) <= size => {
                    pieces.push_back((start, start.saturating_add(length)));
                }
                _ => return Err(damaged()),
            }
        }
        Ok(Some(Self { size, pieces }))
    }

    /// The file's contents, from its stored pieces.
    pub fn expand(self, stored: &mut dyn Read) -> impl Read {
        Expanded { map: self, stored, position: 0 }
    }
}

struct Expanded<'a> {
    map: Map,
    stored: &'a mut dyn Read,
    position: u64,
}

impl Read for Expanded<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.map.pieces.front().is_some_and(|(_, end)| *end <= self.position) {
            self.map.pieces.pop_front();
        }
        let size = self.map.size;
        let (start, end) = self.map.pieces.front().copied().unwrap_or((size, size));
        let count = match start.checked_sub(self.position).filter(|hole| *hole > 0) {
            Some(hole) => io::repeat(0).take(hole).read(buffer)?,
            None => (&mut self.stored).take(end - self.position).read(buffer)?,
        };
        if count == 0 && !buffer.is_empty() && self.position < size {
            return Err(io::Error::other("a sparse file has less data than its map says"));
        }
        self.position += count as u64;
        Ok(count)
    }
}
