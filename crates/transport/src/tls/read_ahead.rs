//! A read buffer below TLS. rustls reads 4 KiB at a time, and for bulk data those system calls cost
//! more than decrypting it.

use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use brine_messages::limits::CHUNK;
use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};

/// Reads 64 KiB at a time for as long as data keeps coming. Otherwise it holds no buffer, as a
/// master has many thousands of idle links.
pub struct ReadAhead<S> {
    stream: S,
    held: BytesMut,
    /// How many reads in a row have filled the caller's buffer.
    full_reads: u8,
}

/// This many full reads in a row mean bulk data. A handshake and grains take fewer.
const BULK: u8 = 4;

impl<S> ReadAhead<S> {
    pub fn new(stream: S) -> Self {
        Self { stream, held: BytesMut::new(), full_reads: 0 }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for ReadAhead<S> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { stream, held, full_reads } = self.get_mut();
        if held.is_empty() {
            if *full_reads < BULK {
                ready!(Pin::new(stream).poll_read(cx, into))?;
                *full_reads = if into.remaining() == 0 { *full_reads + 1 } else { 0 };
                return Poll::Ready(Ok(()));
            }
            let mut chunk = BytesMut::with_capacity(CHUNK);
            if ready!(pin!(stream.read_buf(&mut chunk)).poll(cx))? < into.remaining() {
                *full_reads = 0;
            }
            *held = chunk;
        }
        let count = held.len().min(into.remaining());
        into.put_slice(&held[..count]);
        held.advance(count);
        if held.is_empty() {
            *held = BytesMut::new();
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for ReadAhead<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn it_reads_ahead_only_in_bulk_data_and_then_lets_its_buffer_go() {
        let sent: Vec<u8> = (0..3 * CHUNK + 7).map(|index| (index % 251) as u8).collect();
        let mut reader = ReadAhead::new(&sent[..]);
        let mut got = Vec::<u8>::new();
        let mut held = Vec::new();
        let mut space = [0; 4096];
        while let count @ 1.. = reader.read(&mut space).await.unwrap() {
            got.extend(&space[..count]);
            held.push(reader.held.capacity());
        }
        assert!(got == sent);
        assert_eq!(held[..5], [0, 0, 0, 0, CHUNK - 4096]);
        assert_eq!(held.last(), Some(&0));
    }
}
