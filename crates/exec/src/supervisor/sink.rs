//! Puts output in the spool: the head as it comes, and then only the tail, at the end.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use brine_messages::limits::{CHUNK, OUTPUT_TAIL};
use brine_messages::v1::{Chunk, Stream};

use crate::spool::{Record, Writer};

/// More than the bytes that a record adds to its chunk.
const OVERHEAD: usize = 32;
/// Bounds a tail whose two streams take turns byte by byte.
const TAIL_PIECES: usize = 4096;
const TAIL_ROOM: usize = OUTPUT_TAIL + (TAIL_PIECES + 1) * OVERHEAD;

const LAST_ERRORS: usize = 600;
const LATELY: Duration = Duration::from_millis(200);

pub struct Sink {
    pub spool: Writer,
    /// Zero once anything has gone to the tail.
    head_left: u64,
    tail: VecDeque<(Stream, Vec<u8>)>,
    tail_bytes: usize,
    dropped: u64,
    last_errors: Vec<u8>,
    /// The start of a line of the stream `states`.
    half_line: Vec<u8>,
    is_synced: bool,
    synced_at: Option<Instant>,
}

impl Sink {
    pub fn new(spool: Writer, max_output: u64) -> Self {
        let (tail, last_errors, half_line, is_synced, synced_at) = Default::default();
        Self {
            spool,
            head_left: max_output,
            tail,
            tail_bytes: 0,
            dropped: 0,
            last_errors,
            half_line,
            is_synced,
            synced_at,
        }
    }

    /// The worker has lately asked for a sync, so it is likely to wait for another.
    pub fn is_awaited(&self) -> bool {
        self.synced_at.is_some_and(|at| at.elapsed() < LATELY)
    }

    /// The end of stderr.
    pub fn last_errors(&self) -> String {
        String::from_utf8_lossy(&self.last_errors).into()
    }

    pub fn push(&mut self, stream: Stream, data: &[u8]) {
        if stream == Stream::States { self.push_lines(data) } else { self.push_chunk(stream, data) }
    }

    /// A line that can fit in a chunk is never split. An empty one asks for a sync.
    fn push_lines(&mut self, data: &[u8]) {
        let mut held = std::mem::take(&mut self.half_line);
        held.extend(data);
        let wants_sync = held == b"\n" || held.ends_with(b"\n\n");
        loop {
            let first = &held[..held.len().min(CHUNK)];
            let end = match first.iter().rposition(|byte| *byte == b'\n') {
                Some(last) => last + 1,
                None if first.len() == CHUNK => CHUNK,
                None => break,
            };
            if !wants_sync || !self.is_synced || held != b"\n" {
                self.push_chunk(Stream::States, &held[..end]);
                self.is_synced = false;
            }
            held.drain(..end);
        }
        self.half_line = held;
        if wants_sync && !std::mem::replace(&mut self.is_synced, true) {
            self.spool.sync();
            self.synced_at = Some(Instant::now());
        }
    }

    fn push_chunk(&mut self, stream: Stream, data: &[u8]) {
        if stream == Stream::Stderr {
            self.last_errors.extend(&data[data.len().saturating_sub(LAST_ERRORS)..]);
            self.last_errors.drain(..self.last_errors.len().saturating_sub(LAST_ERRORS));
        }
        let (head, mut rest) = data.split_at(self.head_left.min(data.len() as u64) as usize);
        if !head.is_empty() {
            if self.spool.make_room(head.len() + OVERHEAD, TAIL_ROOM)
                && self.write(Chunk::of(stream, head.to_vec()))
            {
                self.head_left -= head.len() as u64;
            } else {
                (self.head_left, rest) = (0, data);
            }
        }
        if !rest.is_empty() {
            self.keep(stream, rest);
        }
    }

    fn keep(&mut self, stream: Stream, data: &[u8]) {
        if self.tail.is_empty() {
            let _ = self.spool.append(&Record::Overflow(()));
        }
        match self.tail.back_mut() {
            Some((last, piece)) if *last == stream && piece.len() + data.len() <= CHUNK => {
                piece.extend(data)
            }
            _ => self.tail.push_back((stream, data.into())),
        }
        self.tail_bytes += data.len();
        while self.tail_bytes > OUTPUT_TAIL {
            self.drop_oldest(self.tail_bytes - OUTPUT_TAIL);
        }
        if self.tail.len() > TAIL_PIECES {
            self.drop_oldest(CHUNK);
        }
    }

    /// Drops up to `most` bytes of the tail's first piece.
    fn drop_oldest(&mut self, most: usize) {
        let Some((_, piece)) = self.tail.front_mut() else { return };
        let count = piece.drain(..most.min(piece.len())).len();
        if piece.is_empty() {
            self.tail.pop_front();
        }
        self.tail_bytes -= count;
        self.dropped += count as u64;
    }

    /// Writes the gap and as much of the tail as the disk takes. Returns the bytes dropped.
    pub fn finish(&mut self) -> u64 {
        while !self.tail.is_empty()
            && !self.spool.make_room(self.tail_bytes + self.tail.len() * OVERHEAD, 0)
        {
            self.drop_oldest(8 * 1024);
        }
        if self.dropped > 0 {
            self.write(Chunk::missing(self.dropped));
        }
        while let Some((stream, piece)) = self.tail.pop_front() {
            let size = piece.len();
            if !self.write(Chunk::of(stream, piece)) {
                self.write(Chunk::missing(self.tail_bytes as u64));
                return self.dropped + self.tail_bytes as u64;
            }
            self.tail_bytes -= size;
        }
        self.dropped
    }

    fn write(&mut self, chunk: Chunk) -> bool {
        self.spool.append(&Record::Output(chunk)).is_ok()
    }
}
