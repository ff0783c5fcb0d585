//! Encodes and decodes ZMTP's greeting, commands and messages, with no I/O.

use bytes::{Buf, BufMut, Bytes, BytesMut};

const GREETING_LEN: usize = 64;
/// The flags of a frame: more frames follow, the size takes 8 bytes, and the frame is a command.
const MORE: u8 = 1;
const LONG: u8 = 2;
const COMMAND: u8 = 4;
/// The most frames in one message.
const MAX_FRAMES: usize = 16;

#[derive(Debug, thiserror::Error)]
pub enum ZmtpError {
    #[error("the peer closed the connection")]
    Closed,
    #[error("{0}")]
    Io(#[from] std::io::Error),
    #[error("the peer sent a message of {size} bytes or more, and the limit is {limit}")]
    TooLarge { size: u64, limit: usize },
    #[error("the peer broke the ZeroMQ protocol: {0}")]
    Protocol(&'static str),
    #[error("the peer sent a message that cannot be decoded: {0}")]
    Decode(#[from] prost::DecodeError),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SocketType {
    Dealer,
    Router,
    Pub,
    Sub,
}

impl SocketType {
    fn name(self) -> &'static [u8] {
        match self {
            Self::Dealer => b"DEALER",
            Self::Router => b"ROUTER",
            Self::Pub => b"PUB",
            Self::Sub => b"SUB",
        }
    }

    fn talks_to(self, peer: &[u8]) -> bool {
        match self {
            Self::Dealer => peer == b"ROUTER",
            Self::Router => peer == b"DEALER" || peer == b"REQ",
            Self::Pub => peer == b"SUB" || peer == b"XSUB",
            Self::Sub => peer == b"PUB",
        }
    }
}

/// Something that the peer has sent.
#[derive(Debug, PartialEq, Eq)]
pub enum Item {
    /// The peer's greeting. It is time to send READY.
    Greeting,
    /// The frames of a message. There is at least one.
    Message(Vec<Bytes>),
    /// Carries the context for the PONG.
    Ping(Bytes),
    Subscribe(Bytes),
    Unsubscribe(Bytes),
}

enum Expecting {
    Greeting,
    Ready,
    Traffic,
}

pub struct Decoder {
    own_type: SocketType,
    expecting: Expecting,
    /// The most that one message may hold.
    pub limit: usize,
    /// The frames so far of a message that is not complete.
    frames: Vec<Bytes>,
}

impl Decoder {
    pub fn new(own_type: SocketType, limit: usize) -> Self {
        Self { own_type, expecting: Expecting::Greeting, limit, frames: Vec::new() }
    }

    /// Takes the next item off `input`, or returns `None` if that needs more bytes.
    pub fn decode(&mut self, input: &mut BytesMut) -> Result<Option<Item>, ZmtpError> {
        if let Expecting::Greeting = self.expecting {
            return self.greeting(input);
        }
        while let Some((flags, body)) = self.frame(input)? {
            let item = match (&self.expecting, flags & COMMAND != 0) {
                (Expecting::Traffic, true) => Self::command(body)?,
                (Expecting::Traffic, false) => self.part(body, flags & MORE != 0)?,
                (_, true) => self.ready(body).map(|()| None)?,
                (_, false) => return Err(ZmtpError::Protocol("a message came before READY")),
            };
            if item.is_some() {
                return Ok(item);
            }
        }
        Ok(None)
    }

    fn greeting(&mut self, input: &mut BytesMut) -> Result<Option<Item>, ZmtpError> {
        // Check each byte as soon as it is there, so that a peer of another protocol is refused at
        // once.
        let has_signature = input.first().is_none_or(|byte| *byte == 0xff)
            && input.get(9).is_none_or(|byte| byte & 1 == 1);
        let has_version = input.get(10).is_none_or(|major| *major >= 3);
        if !(has_signature && has_version) {
            return Err(ZmtpError::Protocol("its greeting is not ZMTP 3"));
        }
        if input.len() < GREETING_LEN {
            return Ok(None);
        }
        if &input.split_to(GREETING_LEN)[12..17] != b"NULL\0" {
            return Err(ZmtpError::Protocol("only the NULL mechanism is supported"));
        }
        self.expecting = Expecting::Ready;
        Ok(Some(Item::Greeting))
    }

    fn frame(&self, input: &mut BytesMut) -> Result<Option<(u8, Bytes)>, ZmtpError> {
        let Some(&flags) = input.first() else { return Ok(None) };
        if flags > MORE | LONG | COMMAND || flags & (MORE | COMMAND) == MORE | COMMAND {
            return Err(ZmtpError::Protocol("a frame has unknown flags"));
        }
        let width = if flags & LONG == 0 { 1 } else { 8 };
        let Some(mut size_field) = input.get(1..=width) else { return Ok(None) };
        let size = size_field.get_uint(width);
        let total = size.saturating_add(self.frames.iter().map(|frame| frame.len() as u64).sum());
        if total > self.limit as u64 {
            return Err(ZmtpError::TooLarge { size: total, limit: self.limit });
        }
        if let Some(missing @ 1..) = (1 + width + size as usize).checked_sub(input.len()) {
            // The peer may lie about the size, so reserve only a bounded amount ahead of the data.
            // Add a little for whatever follows the frame.
            input.reserve(missing.min(2 * brine_messages::limits::PIECE) + missing.min(16 * 1024));
            return Ok(None);
        }
        input.advance(1 + width);
        Ok(Some((flags, input.split_to(size as usize).freeze())))
    }

    fn ready(&mut self, mut body: Bytes) -> Result<(), ZmtpError> {
        if field(&mut body, 1)? != b"READY"[..] {
            return Err(ZmtpError::Protocol("its first command is not READY"));
        }
        while !body.is_empty() {
            let name = field(&mut body, 1)?;
            let value = field(&mut body, 4)?;
            if name.eq_ignore_ascii_case(b"Socket-Type") && self.own_type.talks_to(&value) {
                self.expecting = Expecting::Traffic;
                return Ok(());
            }
        }
        Err(ZmtpError::Protocol("its socket type does not fit this socket"))
    }

    fn command(mut body: Bytes) -> Result<Option<Item>, ZmtpError> {
        Ok(match &field(&mut body, 1)?[..] {
            b"PING" if (2..=18).contains(&body.len()) => Some(Item::Ping(body.slice(2..))),
            b"PING" => return Err(ZmtpError::Protocol("a PING has the wrong size")),
            b"SUBSCRIBE" => Some(Item::Subscribe(body)),
            b"CANCEL" => Some(Item::Unsubscribe(body)),
            b"ERROR" => return Err(ZmtpError::Protocol("it sent ERROR")),
            _ => None,
        })
    }

    /// Adds a frame to the current message, and returns the message once it is complete.
    fn part(&mut self, body: Bytes, more: bool) -> Result<Option<Item>, ZmtpError> {
        if self.frames.len() == MAX_FRAMES {
            return Err(ZmtpError::Protocol("a message has more than 16 frames"));
        }
        if more {
            // A copy, so that a small frame doesn't keep a large read buffer alive.
            self.frames.push(Bytes::copy_from_slice(&body));
            return Ok(None);
        }
        // ZMTP 3.0 subscribes with a message, not a command.
        if self.own_type == SocketType::Pub && self.frames.is_empty() {
            match body.first() {
                Some(1) => return Ok(Some(Item::Subscribe(body.slice(1..)))),
                Some(0) => return Ok(Some(Item::Unsubscribe(body.slice(1..)))),
                _ => {}
            }
        }
        self.frames.push(body);
        Ok(Some(Item::Message(std::mem::take(&mut self.frames))))
    }
}

/// Takes a field whose length stands in the `width` bytes before it.
fn field(body: &mut Bytes, width: usize) -> Result<Bytes, ZmtpError> {
    match body.try_get_uint(width) {
        Ok(len) if len <= body.len() as u64 => Ok(body.split_to(len as usize)),
        _ => Err(ZmtpError::Protocol("a command is cut short")),
    }
}

pub(super) fn put_header(out: &mut BytesMut, flags: u8, size: usize) {
    match u8::try_from(size) {
        Ok(size) => out.put_slice(&[flags, size]),
        Err(_) => {
            out.put_u8(flags | LONG);
            out.put_u64(size as u64);
        }
    }
}

pub(super) fn put_command(out: &mut BytesMut, name: &str, data: &[u8]) {
    put_header(out, COMMAND, 1 + name.len() + data.len());
    out.put_u8(name.len() as u8);
    out.put_slice(name.as_bytes());
    out.put_slice(data);
}

pub(super) fn put_greeting(out: &mut BytesMut) {
    let start = b"\xff\0\0\0\0\0\0\0\0\x7f\x03\x01NULL";
    out.put_slice(start);
    out.put_bytes(0, GREETING_LEN - start.len());
}

pub(super) fn put_ready(out: &mut BytesMut, own_type: SocketType) {
    let name = own_type.name();
    put_command(out, "READY", &[b"\x0bSocket-Type\0\0\0", &[name.len() as u8][..], name].concat());
}

/// All that a socket of this type sends before its first message.
pub fn opening(own_type: SocketType) -> BytesMut {
    let mut out = BytesMut::new();
    put_greeting(&mut out);
    put_ready(&mut out, own_type);
    out
}

pub fn encode_message(out: &mut BytesMut, frames: &[impl AsRef<[u8]>]) {
    for (index, frame) in frames.iter().enumerate() {
        put_header(out, if index + 1 < frames.len() { MORE } else { 0 }, frame.as_ref().len());
        out.put_slice(frame.as_ref());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode_after_opening(
        own: SocketType,
        peer: SocketType,
        bytes: &[u8],
    ) -> Result<Vec<Item>, ZmtpError> {
        let mut input = opening(peer);
        input.put_slice(bytes);
        let mut decoder = Decoder::new(own, 1000);
        std::iter::from_fn(|| decoder.decode(&mut input).transpose()).skip(1).collect()
    }

    #[test]
    fn nine_bytes_that_declare_a_huge_frame_are_an_error() {
        let result = decode_after_opening(
            SocketType::Router,
            SocketType::Dealer,
            b"\x02\xff\xff\xff\xff\xff\xff\xff\xff",
        );
        assert!(matches!(result, Err(ZmtpError::TooLarge { limit: 1000, .. })));
    }

    #[test]
    fn the_limit_covers_all_frames_of_a_message() {
        let mut bytes = BytesMut::new();
        encode_message(&mut bytes, &[[0; 600], [0; 600]]);
        let result = decode_after_opening(SocketType::Router, SocketType::Dealer, &bytes);
        assert!(matches!(result, Err(ZmtpError::TooLarge { size: 1200, .. })));
        let endless =
            decode_after_opening(SocketType::Router, SocketType::Dealer, &[MORE, 0].repeat(17));
        assert!(matches!(endless, Err(ZmtpError::Protocol(_))));
    }

    #[test]
    fn both_forms_of_subscribe_mean_the_same() {
        let items = decode_after_opening(
            SocketType::Pub,
            SocketType::Sub,
            b"\x00\x02\x01a\x04\x0b\x09SUBSCRIBEa",
        );
        assert_eq!(items.unwrap(), [Item::Subscribe("a".into()), Item::Subscribe("a".into())]);
    }

    #[test]
    fn a_peer_of_the_wrong_type_or_protocol_is_refused() {
        let mut input = opening(SocketType::Sub);
        let mut decoder = Decoder::new(SocketType::Router, 1000);
        assert_eq!(decoder.decode(&mut input).unwrap(), Some(Item::Greeting));
        assert!(decoder.decode(&mut input).is_err());
        assert!(Decoder::new(SocketType::Router, 1000).decode(&mut "GET /".into()).is_err());
    }
}
