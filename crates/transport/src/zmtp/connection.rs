//! A ZMTP connection to one peer, over any byte stream.

use std::future::poll_fn;
use std::io::ErrorKind;
use std::mem::MaybeUninit;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use brine_messages::limits::KIB;
use bytes::{Buf, Bytes, BytesMut};
use prost::Message;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};

use super::codec::{self, Decoder, Item, SocketType, ZmtpError};

/// What has happened on a connection.
#[derive(Debug)]
pub enum Step {
    /// The frames of a message. There is at least one.
    Message(Vec<Bytes>),
    Subscribe(Bytes),
    Unsubscribe(Bytes),
    /// Everything that was queued has been written.
    Drained,
}

/// Reads and writes at once from a single task. An idle connection holds no buffer.
///
/// Callers bound what they queue by watching [`backlog`](Self::backlog).
pub struct Connection<S> {
    stream: S,
    own_type: SocketType,
    decoder: Decoder,
    input: BytesMut,
    output: BytesMut,
    /// Messages that were queued before the peer's greeting, and so must wait for our READY.
    held: Option<BytesMut>,
    /// Bytes have been written to `stream`, which may still buffer them, as TLS does.
    unflushed: bool,
    received: u64,
}

impl<S: AsyncRead + AsyncWrite + Unpin> Connection<S> {
    /// Queues the greeting. The handshake goes on inside [`step`](Self::step).
    pub fn new(stream: S, own_type: SocketType, limit: usize) -> Self {
        let mut output = BytesMut::new();
        codec::put_greeting(&mut output);
        Self {
            stream,
            own_type,
            decoder: Decoder::new(own_type, limit),
            input: BytesMut::new(),
            output,
            held: Some(BytesMut::new()),
            unflushed: false,
            received: 0,
        }
    }

    /// Sets the most bytes that one incoming message may hold.
    pub fn set_limit(&mut self, limit: usize) {
        self.decoder.limit = limit;
    }

    /// Bytes that are queued and not yet written.
    pub fn backlog(&self) -> usize {
        self.output.len() + self.held.as_ref().map_or(0, BytesMut::len)
    }

    /// Bytes that have been read. It grows even while a large message is incomplete.
    pub fn received(&self) -> u64 {
        self.received
    }

    pub fn queue_frames(&mut self, frames: &[impl AsRef<[u8]>]) {
        codec::encode_message(self.held.as_mut().unwrap_or(&mut self.output), frames);
    }

    /// Queues a message of one frame.
    pub fn queue(&mut self, message: &impl Message) {
        let out = self.held.as_mut().unwrap_or(&mut self.output);
        let size = message.encoded_len();
        out.reserve(9 + size);
        codec::put_header(out, 0, size);
        message.encode(out).expect("a BytesMut grows");
    }

    /// Writes and reads until something happens. Safe to cancel.
    pub async fn step(&mut self) -> Result<Step, ZmtpError> {
        poll_fn(|cx| {
            loop {
                if self.has_unwritten() && self.poll_write(cx)?.is_ready() {
                    return Poll::Ready(Ok(Step::Drained));
                }
                match self.decoder.decode(&mut self.input)? {
                    Some(item) => {
                        if let Some(step) = self.handle(item) {
                            return Poll::Ready(Ok(step));
                        }
                    }
                    None => ready!(self.poll_read(cx))?,
                }
            }
        })
        .await
    }

    /// Waits for a message, and decodes its last frame. Safe to cancel.
    pub async fn receive<M: Message + Default>(&mut self) -> Result<M, ZmtpError> {
        loop {
            if let Step::Message(mut frames) = self.step().await? {
                return Ok(M::decode(frames.pop().unwrap_or_default())?);
            }
        }
    }

    /// Writes everything that is queued, without reading. Safe to cancel.
    pub async fn flush(&mut self) -> Result<(), ZmtpError> {
        poll_fn(|cx| self.poll_write(cx)).await
    }

    fn has_unwritten(&self) -> bool {
        self.unflushed || !self.output.is_empty()
    }

    fn handle(&mut self, item: Item) -> Option<Step> {
        match item {
            Item::Message(frames) => return Some(Step::Message(frames)),
            Item::Subscribe(prefix) => return Some(Step::Subscribe(prefix)),
            Item::Unsubscribe(prefix) => return Some(Step::Unsubscribe(prefix)),
            Item::Greeting => {
                codec::put_ready(&mut self.output, self.own_type);
                self.output.extend_from_slice(&self.held.take().unwrap_or_default());
            }
            // Any traffic answers a PING, so a peer that doesn't read cannot pile up PONGs.
            Item::Ping(_) if self.backlog() > KIB => {}
            Item::Ping(context) => codec::put_command(&mut self.output, "PONG", &context),
        }
        None
    }

    fn poll_write(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ZmtpError>> {
        while !self.output.is_empty() {
            match ready!(Pin::new(&mut self.stream).poll_write(cx, &self.output))? {
                0 => return Poll::Ready(Err(ZmtpError::Closed)),
                written => self.output.advance(written),
            }
            self.unflushed = true;
        }
        self.output = BytesMut::new();
        ready!(Pin::new(&mut self.stream).poll_flush(cx))?;
        self.unflushed = false;
        Poll::Ready(Ok(()))
    }

    fn poll_read(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ZmtpError>> {
        Poll::Ready(match ready!(self.poll_input(cx)) {
            Ok(0) => Err(ZmtpError::Closed),
            Ok(count) => {
                self.received += count as u64;
                Ok(())
            }
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Err(ZmtpError::Closed),
            Err(error) => Err(error.into()),
        })
    }

    fn poll_input(&mut self, cx: &mut Context<'_>) -> Poll<std::io::Result<usize>> {
        if self.input.is_empty() {
            self.input = BytesMut::new();
        }
        let mut space = [MaybeUninit::uninit(); 16 * KIB];
        // The decoder has made room for the rest of a large frame.
        if self.input.capacity() - self.input.len() >= space.len() {
            return pin!(self.stream.read_buf(&mut self.input)).poll(cx);
        }
        let mut buffer = ReadBuf::uninit(&mut space);
        ready!(Pin::new(&mut self.stream).poll_read(cx, &mut buffer))?;
        self.input.extend_from_slice(buffer.filled());
        Poll::Ready(Ok(buffer.filled().len()))
    }
}
