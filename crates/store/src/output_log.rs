//! A run's stored output: a sequence of chunks, each
//!
//! ```text
//! kind (u8), length (u32 LE), CRC-32 of the data (u32 LE), CRC-32 of the header (u32 LE), data
//! ```
//!
//! The header's checksum also covers its position in the log. So a reader that meets damage can
//! find the next chunk, and the damage costs only the chunks that it touches.
//!
//! Logs of sled store 2 and PostgreSQL store 1 have chunks of other kinds, with no checksums.

use brine_ledger::records::{CHUNK_HEADER, stored_size};
use brine_messages::limits::{CHUNK, MIB};
use brine_messages::v1::{Chunk, Stream};
use bytes::{Buf, BufMut, Bytes};

const HEADER: usize = CHUNK_HEADER;
const STDOUT: u8 = 0x8d;
const STDERR: u8 = 0x8e;
/// A gap's data is the number of missing bytes (u64 LE).
const GAP: u8 = 0x8f;
const STATES: u8 = 0x88;

const UNCHECKED_HEADER: usize = 5;
/// XOR of a kind with this gives the older kind, which has no checksums. It has several bits set,
/// so one flipped bit cannot turn the checks off.
const UNCHECKED: u8 = 0x3c;

/// How much of a log [`read`] wants to see: a page, and enough to find a chunk after a damaged one.
pub const WINDOW: usize = MIB + 2 * (HEADER + CHUNK);

fn header_sum(position: u64, fields: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&position.to_le_bytes());
    hasher.update(fields);
    hasher.finalize()
}

/// `position` is where the first chunk will be in the whole log.
pub fn encode(chunks: &[Chunk], mut position: u64, log: &mut Vec<u8>) {
    for chunk in chunks {
        let gap = chunk.gap.to_le_bytes();
        let (kind, data) = match chunk.stream() {
            _ if chunk.gap > 0 => (GAP, &gap[..]),
            Stream::Stdout => (STDOUT, &chunk.data[..]),
            Stream::Stderr => (STDERR, &chunk.data[..]),
            Stream::States => (STATES, &chunk.data[..]),
        };
        let start = log.len();
        log.put_u8(kind);
        log.put_u32_le(data.len() as u32);
        log.put_u32_le(crc32fast::hash(data));
        log.put_u32_le(header_sum(position, &log[start..]));
        log.put_slice(data);
        position += stored_size(chunk);
    }
}

struct Header {
    kind: u8,
    size: usize,
    data_length: usize,
    data_sum: Option<u32>,
}

impl Header {
    fn checked(bytes: &[u8], position: u64) -> Option<Self> {
        let (mut fields, sum) = bytes.get(..HEADER)?.split_at(HEADER - 4);
        let is_whole = is_kind(fields[0]) && sum == header_sum(position, fields).to_le_bytes();
        is_whole.then(|| Self {
            kind: fields.get_u8(),
            size: HEADER,
            data_length: fields.get_u32_le() as usize,
            data_sum: Some(fields.get_u32_le()),
        })
    }

    fn unchecked(mut bytes: &[u8]) -> Option<Self> {
        let kind = bytes.try_get_u8().ok()? ^ UNCHECKED;
        let data_length = bytes.try_get_u32_le().ok()? as usize;
        let header = Self { kind, size: UNCHECKED_HEADER, data_length, data_sum: None };
        (is_kind(kind) && data_length <= CHUNK).then_some(header)
    }

    fn chunk(&self, mut data: Bytes) -> Chunk {
        if self.data_sum.is_some_and(|sum| sum != crc32fast::hash(&data)) {
            return damaged(data.len() as u64);
        }
        match self.kind {
            STDOUT => Chunk::of(Stream::Stdout, data),
            STDERR => Chunk::of(Stream::Stderr, data),
            STATES => Chunk::of(Stream::States, data),
            _ => Chunk::missing(data.try_get_u64_le().unwrap_or(1)),
        }
    }
}

fn is_kind(byte: u8) -> bool {
    [STDOUT, STDERR, GAP, STATES].contains(&byte)
}

fn damaged(length: u64) -> Chunk {
    tracing::error!(bytes = length, "stored output is damaged, and reads as a gap");
    Chunk::missing(length.max(1))
}

/// About 1 MiB of whole chunks, and the next position. `window` is the log from `position` on, up
/// to [`WINDOW`] bytes or its `end`. `None` if no chunk starts at `position`.
pub fn read(window: Bytes, position: u64, end: u64) -> Option<(Vec<Chunk>, u64)> {
    let window = window.slice(..window.len().min((end - position) as usize));
    let checked_at = |at: usize| Header::checked(&window[at..], position + at as u64);
    let mut chunks = Vec::new();
    let mut at = 0;
    while at < window.len() {
        let header = checked_at(at).or_else(|| Header::unchecked(&window[at..]));
        let chunk_end = |header: &Header| at + header.size + header.data_length;
        match header {
            // A page ends only at a good header, so that the next page can begin.
            Some(header) if at > 0 && chunk_end(&header) > MIB => break,
            Some(header) if chunk_end(&header) <= window.len() => {
                chunks.push(header.chunk(window.slice(at + header.size..chunk_end(&header))));
                at = chunk_end(&header);
            }
            _ if at == 0 && position > 0 => return None,
            _ => {
                let Some(next) = (at + 1..window.len()).find(|at| checked_at(*at).is_some()) else {
                    let rest = end - position - at as u64;
                    chunks.push(damaged(rest.saturating_sub(HEADER as u64)));
                    return Some((chunks, end));
                };
                chunks.push(damaged((next - at).saturating_sub(HEADER) as u64));
                at = next;
            }
        }
    }
    (at > 0).then_some((chunks, position + at as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_all(log: &[u8]) -> Vec<Chunk> {
        let mut all = Vec::new();
        let mut position = 0;
        while position < log.len() {
            let window = Bytes::copy_from_slice(&log[position..log.len().min(position + WINDOW)]);
            let (chunks, next) = read(window, position as u64, log.len() as u64).unwrap();
            all.extend(chunks);
            position = next as usize;
        }
        all
    }

    /// Flips each of the chosen bits, one at a time, and expects just that chunk to become a gap.
    fn check_flips(chunks: &[Chunk], bits: impl Fn(usize) -> Vec<usize>) {
        let mut log = Vec::new();
        encode(chunks, 0, &mut log);
        assert!(read_all(&log) == chunks);
        let mut start = 0;
        for (index, chunk) in chunks.iter().enumerate() {
            let mut expected = chunks.to_vec();
            expected[index] = Chunk::missing(chunk.data.len() as u64);
            let size = stored_size(chunk) as usize;
            for bit in bits(8 * size) {
                log[start + bit / 8] ^= 1 << (bit % 8);
                assert!(read_all(&log) == expected, "chunk {index}, bit {bit}");
                log[start + bit / 8] ^= 1 << (bit % 8);
            }
            start += size;
        }
    }

    #[test]
    fn any_flipped_bit_makes_a_gap_of_its_own_chunk_and_of_no_other() {
        let streams = [Stream::Stdout, Stream::Stderr, Stream::States];
        check_flips(&streams.map(|stream| Chunk::of(stream, "some text")), |all| {
            (0..all).collect()
        });
    }

    #[test]
    fn a_flipped_bit_at_the_end_of_a_page_makes_one_gap() {
        let chunks = vec![Chunk::of(Stream::Stdout, vec![b'x'; CHUNK]); MIB / CHUNK + 3];
        check_flips(&chunks, |all| vec![0, 30, all - 1]);
    }

    #[test]
    fn a_log_without_checksums_is_read_and_can_be_continued() {
        let mut log =
            b"\xb1\x01\0\0\0a\xb2\x01\0\0\0b\xb3\x08\0\0\0\x07\0\0\0\0\0\0\0\xb4\x01\0\0\0c"
                .to_vec();
        let new = Chunk::of(Stream::Stdout, "d");
        encode(std::slice::from_ref(&new), log.len() as u64, &mut log);
        let [a, b, c] = [(Stream::Stdout, "a"), (Stream::Stderr, "b"), (Stream::States, "c")]
            .map(|(stream, text)| Chunk::of(stream, text));
        assert_eq!(read_all(&log), [a, b, Chunk::missing(7), c, new]);
    }
}
