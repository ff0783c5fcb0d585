//! A run's stored output: a row of `kind (u8), length (u32 LE), data`.

use brine_proto::v1::{Chunk, Stream};
use bytes::{Buf, BufMut, Bytes};

const HEADER: usize = 5;
const STDOUT: u8 = 0xb1;
const STDERR: u8 = 0xb2;
/// Its data is the number of missing bytes (u64 LE).
const GAP: u8 = 0xb3;
const STATES: u8 = 0xb4;

/// By how much a chunk makes the log longer.
pub fn stored_size(chunk: &Chunk) -> u64 {
    (HEADER + if chunk.gap > 0 { 8 } else { chunk.data.len() }) as u64
}

pub fn encode(chunks: &[Chunk], log: &mut Vec<u8>) {
    for chunk in chunks {
        let gap = chunk.gap.to_le_bytes();
        let (kind, data) = match chunk.stream() {
            _ if chunk.gap > 0 => (GAP, &gap[..]),
            Stream::Stdout => (STDOUT, &chunk.data[..]),
            Stream::Stderr => (STDERR, &chunk.data[..]),
            Stream::States => (STATES, &chunk.data[..]),
        };
        log.put_u8(kind);
        log.put_u32_le(data.len() as u32);
        log.put_slice(data);
    }
}

/// The whole chunks at the start of `log`.
pub fn decode(mut log: Bytes) -> Vec<Chunk> {
    std::iter::from_fn(|| {
        let (kind, length) = (log.try_get_u8().ok()?, log.try_get_u32_le().ok()? as usize);
        let mut data = (length <= log.len()).then(|| log.split_to(length))?;
        match (kind, length) {
            (STDOUT, _) => Some(Chunk::of(Stream::Stdout, data)),
            (STDERR, _) => Some(Chunk::of(Stream::Stderr, data)),
            (STATES, _) => Some(Chunk::of(Stream::States, data)),
            (GAP, 8) => Some(Chunk::missing(data.get_u64_le())),
            _ => None,
        }
    })
    .collect()
}
