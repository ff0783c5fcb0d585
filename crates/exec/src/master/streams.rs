//! Bytes from and to the master, in pieces. After a lost link they go on where they were.

use std::io::{self, Read, Write};

use brine_messages::limits::PIECE;
use brine_messages::v1::use_parcel::Action;
use brine_messages::v1::{UseParcel, worker_request, worker_response};
use bytes::{Buf, Bytes};

use super::client::{MasterClient, unexpected};

/// Pieces on their way at once.
const WINDOW: usize = 8;

pub struct Download<'a, F> {
    line: MasterClient<'a>,
    /// Makes the ask for the piece at an offset.
    ask: F,
    offsets: std::iter::StepBy<std::ops::Range<u64>>,
    piece: Bytes,
}

impl<'a, F: Fn(u64) -> worker_request::Body> Download<'a, F> {
    pub fn new(line: MasterClient<'a>, size: u64, ask: F) -> Self {
        Self { line, ask, offsets: (0..size).step_by(PIECE), piece: Bytes::new() }
    }
}

impl<F: Fn(u64) -> worker_request::Body> Read for Download<'_, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.piece.is_empty() {
            for offset in self.offsets.by_ref().take(WINDOW - self.line.unanswered()) {
                self.line.send((self.ask)(offset));
            }
            if self.line.unanswered() > 0 {
                let worker_response::Body::Data(piece) =
                    self.line.receive().map_err(io::Error::other)?
                else {
                    return Err(io::Error::other(unexpected()));
                };
                self.piece = piece;
            }
        }
        (&mut self.piece).reader().read(buffer)
    }
}

/// This minion's stream of a parcel. Give it whole pieces. Only `flush` shows that all has arrived.
pub struct Upload<'a> {
    line: MasterClient<'a>,
    parcel: String,
    offset: u64,
}

impl<'a> Upload<'a> {
    pub fn new(line: MasterClient<'a>, parcel: String) -> Self {
        Self { line, parcel, offset: 0 }
    }

    fn put(&mut self, data: &[u8], window: usize) -> io::Result<()> {
        let (parcel, offset, data) =
            (self.parcel.clone(), self.offset, Bytes::copy_from_slice(data));
        self.offset += data.len() as u64;
        self.line.send(worker_request::Body::UseParcel(UseParcel {
            parcel,
            action: Action::Write.into(),
            offset,
            data,
            ..Default::default()
        }));
        while self.line.unanswered() > window {
            self.line.receive().map_err(io::Error::other)?;
        }
        Ok(())
    }
}

impl Write for Upload<'_> {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        let piece = &data[..data.len().min(PIECE)];
        self.put(piece, WINDOW - 1).map(|()| piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.put(&[], 0)
    }
}
