//! Downloads from the master and uploads to it, a piece at a time. Each request names its offset,
//! so a transfer resumes where it was after a lost link.

use std::io::{self, Read, Write};

use brine_messages::limits::PIECE;
use brine_messages::v1::use_parcel::Action;
use brine_messages::v1::{UseParcel, worker_request, worker_response};
use bytes::{Buf, Bytes};

use super::client::{MasterClient, unexpected};

/// How many pieces are in flight at once.
const WINDOW: usize = 8;

/// Reads a file or a parcel of a known size from the master.
pub struct Download<'a, F> {
    client: MasterClient<'a>,
    /// Makes the request for the piece at an offset.
    request_at: F,
    /// The offsets of the pieces that are not requested yet.
    offsets: std::iter::StepBy<std::ops::Range<u64>>,
    /// The unread rest of the latest piece.
    piece: Bytes,
}

impl<'a, F: Fn(u64) -> worker_request::Body> Download<'a, F> {
    pub fn new(client: MasterClient<'a>, size: u64, request_at: F) -> Self {
        Self { client, request_at, offsets: (0..size).step_by(PIECE), piece: Bytes::new() }
    }
}

impl<F: Fn(u64) -> worker_request::Body> Read for Download<'_, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.piece.is_empty() {
            for offset in self.offsets.by_ref().take(WINDOW - self.client.pending()) {
                self.client.send((self.request_at)(offset));
            }
            if self.client.pending() > 0 {
                let worker_response::Body::Data(piece) =
                    self.client.receive().map_err(io::Error::other)?
                else {
                    return Err(io::Error::other(unexpected()));
                };
                self.piece = piece;
            }
        }
        (&mut self.piece).reader().read(buffer)
    }
}

/// Writes this minion's stream of a parcel. Each `write` is one request, so write whole pieces.
/// Only a successful `flush` shows that everything has arrived.
pub struct Upload<'a> {
    client: MasterClient<'a>,
    parcel: String,
    offset: u64,
}

impl<'a> Upload<'a> {
    pub fn new(client: MasterClient<'a>, parcel: String) -> Self {
        Self { client, parcel, offset: 0 }
    }

    /// Sends `data`, and waits until at most `window` requests are pending. Empty `data` syncs.
    fn put(&mut self, data: &[u8], window: usize) -> io::Result<()> {
        self.client.send(worker_request::Body::UseParcel(UseParcel {
            parcel: self.parcel.clone(),
            action: Action::Write.into(),
            offset: self.offset,
            data: Bytes::copy_from_slice(data),
            ..Default::default()
        }));
        self.offset += data.len() as u64;
        while self.client.pending() > window {
            self.client.receive().map_err(io::Error::other)?;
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
