//! The read ends of the pipes that carry a command's output.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;

use brine_messages::limits::CHUNK;
use brine_messages::v1::Stream;
use brine_sys::descriptors;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signalfd::SignalFd;

/// A pipe is dropped once every writer has closed it.
#[derive(Default)]
pub struct Pipes {
    open: Vec<(Stream, File)>,
    buffer: Vec<u8>,
}

impl Pipes {
    pub fn add(&mut self, stream: Stream, reader: File) {
        self.open.push((stream, reader));
        self.buffer.resize(CHUNK, 0);
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.open.iter().map(|(_, file)| file.as_fd())
    }

    pub fn inodes(&self) -> Vec<u64> {
        self.open.iter().filter_map(|(_, file)| Some(file.metadata().ok()?.ino())).collect()
    }

    /// Reads once from each pipe, without waiting. Returns how many bytes came.
    pub fn read(&mut self, mut on_output: impl FnMut(Stream, &[u8])) -> usize {
        let mut total = 0;
        self.open.retain_mut(|(stream, file)| match file.read(&mut self.buffer) {
            Ok(0) => false,
            Ok(count) => {
                total += count;
                on_output(*stream, &self.buffer[..count]);
                true
            }
            Err(error) => matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted),
        });
        total
    }

    /// Reads what the pipes hold at this moment, and no more. A daemon that the command has left
    /// behind may keep a pipe open, and write to it for ever.
    pub fn read_buffered(&mut self, mut on_output: impl FnMut(Stream, &[u8])) {
        for (stream, file) in &mut self.open {
            let waiting = descriptors::bytes_waiting(file);
            let mut held = file.take(waiting as u64);
            while let Ok(count @ 1..) = held.read(&mut self.buffer) {
                on_output(*stream, &self.buffer[..count]);
            }
        }
    }
}

/// Waits for a signal or for output. Returns within a minute in any case, as `poll` doesn't count
/// time spent suspended.
pub fn wait(signals: &SignalFd, pipes: Option<&Pipes>, wait_ms: u64) {
    let descriptors = pipes.into_iter().flat_map(Pipes::descriptors).chain([signals.as_fd()]);
    let mut watched: Vec<PollFd> =
        descriptors.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
    let _ = poll(&mut watched, wait_ms.min(60_000) as u16);
}
