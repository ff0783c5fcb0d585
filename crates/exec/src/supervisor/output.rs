//! Writes a command's output to the spool, within `max_output`.
//!
//! The head of the output is written as it comes. Past `max_output`, or on a full disk, only the
//! latest output (the tail) is kept in memory, and is written when the command has ended.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use brine_messages::limits::{CHUNK, OUTPUT_TAIL};
use brine_messages::v1::{Chunk, Stream};

use crate::spool::{Record, Writer};

/// An upper bound on the bytes that a spool record adds to its chunk's data.
const OVERHEAD: usize = 32;
/// The most chunks in the tail. Two streams that alternate byte by byte would make a million.
const TAIL_CHUNKS: usize = 4096;
/// The disk space that a whole tail takes.
const TAIL_ROOM: usize = OUTPUT_TAIL + (TAIL_CHUNKS + 1) * OVERHEAD;

/// How many bytes of the end of stderr are kept, to explain a worker's death.
const STDERR_END: usize = 600;
/// For this long after a worker has asked for a sync, it is expected to ask for another.
const SYNC_STREAK: Duration = Duration::from_millis(200);

pub struct OutputWriter {
    pub spool: Writer,
    /// How many more bytes may be written as they come. Zero once anything has gone to the tail.
    head_left: u64,
    tail: VecDeque<(Stream, Vec<u8>)>,
    tail_bytes: usize,
    /// Bytes that were lost between the head and the tail.
    dropped: u64,
    stderr_end: Vec<u8>,
    /// The start of a line of the stream `states`, whose end has not come yet.
    partial_line: Vec<u8>,
    /// No line of the stream `states` has been written since the last sync.
    is_synced: bool,
    synced_at: Option<Instant>,
}

impl OutputWriter {
    pub fn new(spool: Writer, max_output: u64) -> Self {
        Self {
            spool,
            head_left: max_output,
            tail: VecDeque::new(),
            tail_bytes: 0,
            dropped: 0,
            stderr_end: Vec::new(),
            partial_line: Vec::new(),
            is_synced: false,
            synced_at: None,
        }
    }

    /// Whether the worker has recently asked for a sync, and so is likely to wait for another.
    pub fn expects_sync(&self) -> bool {
        self.synced_at.is_some_and(|at| at.elapsed() < SYNC_STREAK)
    }

    /// The end of stderr.
    pub fn stderr_end(&self) -> String {
        String::from_utf8_lossy(&self.stderr_end).into()
    }

    pub fn push(&mut self, stream: Stream, data: &[u8]) {
        if stream == Stream::States { self.push_lines(data) } else { self.push_chunk(stream, data) }
    }

    /// Writes the stream `states` in whole lines, so that the master can parse each chunk alone.
    /// Only a line that is longer than a chunk is split. An empty line is the worker's request for
    /// a sync.
    fn push_lines(&mut self, data: &[u8]) {
        let mut unwritten = std::mem::take(&mut self.partial_line);
        unwritten.extend(data);
        let wants_sync = unwritten == b"\n" || unwritten.ends_with(b"\n\n");
        loop {
            let first = &unwritten[..unwritten.len().min(CHUNK)];
            let end = match first.iter().rposition(|byte| *byte == b'\n') {
                Some(last) => last + 1,
                None if first.len() == CHUNK => CHUNK,
                None => break,
            };
            let is_needless_request = wants_sync && self.is_synced && unwritten == b"\n";
            if !is_needless_request {
                self.push_chunk(Stream::States, &unwritten[..end]);
                self.is_synced = false;
            }
            unwritten.drain(..end);
        }
        self.partial_line = unwritten;
        if wants_sync && !self.is_synced {
            self.is_synced = true;
            self.spool.sync();
            self.synced_at = Some(Instant::now());
        }
    }

    fn push_chunk(&mut self, stream: Stream, data: &[u8]) {
        if stream == Stream::Stderr {
            self.stderr_end.extend(&data[data.len().saturating_sub(STDERR_END)..]);
            self.stderr_end.drain(..self.stderr_end.len().saturating_sub(STDERR_END));
        }
        let (head, mut rest) = data.split_at(self.head_left.min(data.len() as u64) as usize);
        if !head.is_empty() {
            if self.spool.make_room(head.len() + OVERHEAD, TAIL_ROOM)
                && self.write(Chunk::of(stream, head.to_vec()))
            {
                self.head_left -= head.len() as u64;
            } else {
                self.head_left = 0;
                rest = data;
            }
        }
        if !rest.is_empty() {
            self.push_to_tail(stream, rest);
        }
    }

    fn push_to_tail(&mut self, stream: Stream, data: &[u8]) {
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
        if self.tail.len() > TAIL_CHUNKS {
            self.drop_oldest(CHUNK);
        }
    }

    /// Drops up to `most` bytes of the tail's oldest chunk.
    fn drop_oldest(&mut self, most: usize) {
        let Some((_, piece)) = self.tail.front_mut() else { return };
        let count = piece.drain(..most.min(piece.len())).len();
        if piece.is_empty() {
            self.tail.pop_front();
        }
        self.tail_bytes -= count;
        self.dropped += count as u64;
    }

    /// Writes a marker for the dropped bytes, and then as much of the tail as the disk takes.
    /// Returns how many bytes were dropped in all.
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
