//! Length-prefixed frames, for records in a file and messages on a stream.
//!
//! A frame is a header and then a body. Each format that is stored or sent declares one
//! [`Framing`], which fixes the header's layout and the longest body that a reader accepts.

use std::io::{self, Read};

use bytes::{Buf, Bytes};
use prost::Message;
use tokio::io::{AsyncRead, AsyncReadExt};

const LONGEST_HEADER: usize = 8;

/// What comes before a frame's body.
#[derive(Clone, Copy, Debug)]
pub enum Header {
    /// The body's length (u32 BE).
    BigEndian,
    /// The body's length (u32 LE).
    LittleEndian,
    /// The body's length (u32 LE), then its CRC-32 (u32 LE).
    Checksummed,
}

impl Header {
    fn size(self) -> usize {
        match self {
            Self::BigEndian | Self::LittleEndian => 4,
            Self::Checksummed => 8,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    /// Input that ends before a whole frame gives `UnexpectedEof`.
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("a frame has {length} bytes, and the limit is {limit}")]
    TooLong { length: usize, limit: usize },
    #[error("a frame's checksum is wrong")]
    Checksum,
}

impl From<FrameError> for io::Error {
    fn from(error: FrameError) -> Self {
        match error {
            FrameError::Io(error) => error,
            damage => Self::new(io::ErrorKind::InvalidData, damage),
        }
    }
}

/// The frames of one format.
#[derive(Clone, Copy, Debug)]
pub struct Framing {
    pub header: Header,
    /// The longest body that is read. It bounds what a damaged or hostile length can allocate.
    pub limit: usize,
}

impl Framing {
    /// Adds a frame to `out` whose body is `message`.
    pub fn append(self, out: &mut Vec<u8>, message: &impl Message) {
        self.append_with(out, message.encoded_len(), |out| {
            message.encode(out).expect("a Vec grows");
        });
    }

    /// Adds a frame to `out` whose body is what `append_body` adds. `size_hint` is the body's
    /// expected length, so that `out` grows only once.
    pub fn append_with(
        self,
        out: &mut Vec<u8>,
        size_hint: usize,
        append_body: impl FnOnce(&mut Vec<u8>),
    ) {
        let start = out.len();
        out.reserve(self.header.size() + size_hint);
        out.resize(start + self.header.size(), 0);
        append_body(out);

        let (header, body) = out[start..].split_at_mut(self.header.size());
        let length = body.len() as u32;
        match self.header {
            Header::BigEndian => header.copy_from_slice(&length.to_be_bytes()),
            Header::LittleEndian => header.copy_from_slice(&length.to_le_bytes()),
            Header::Checksummed => {
                header[..4].copy_from_slice(&length.to_le_bytes());
                header[4..].copy_from_slice(&crc32fast::hash(body).to_le_bytes());
            }
        }
    }

    /// One frame whose body is `message`.
    pub fn encode(self, message: &impl Message) -> Vec<u8> {
        let mut frame = Vec::new();
        self.append(&mut frame, message);
        frame
    }

    /// The body of the next frame. Nothing past that frame is read.
    pub fn read(self, mut from: impl Read) -> Result<Bytes, FrameError> {
        self.read_with(|buffer| from.read_exact(buffer))
    }

    /// Like [`read`](Self::read), from a function that fills a buffer with the next bytes.
    pub fn read_with(
        self,
        mut read_exact: impl FnMut(&mut [u8]) -> io::Result<()>,
    ) -> Result<Bytes, FrameError> {
        let mut header = [0; LONGEST_HEADER];
        read_exact(&mut header[..self.header.size()])?;
        let mut body = self.allocate_body(&header)?;
        read_exact(&mut body)?;
        self.verify(&header, body)
    }

    /// Like [`read`](Self::read). If it is cancelled, part of a frame may have been consumed.
    pub async fn read_async(self, mut from: impl AsyncRead + Unpin) -> Result<Bytes, FrameError> {
        let mut header = [0; LONGEST_HEADER];
        from.read_exact(&mut header[..self.header.size()]).await?;
        let mut body = self.allocate_body(&header)?;
        from.read_exact(&mut body).await?;
        self.verify(&header, body)
    }

    fn allocate_body(self, mut header: &[u8]) -> Result<Vec<u8>, FrameError> {
        let length = match self.header {
            Header::BigEndian => header.get_u32() as usize,
            Header::LittleEndian | Header::Checksummed => header.get_u32_le() as usize,
        };
        if length > self.limit {
            return Err(FrameError::TooLong { length, limit: self.limit });
        }
        Ok(vec![0; length])
    }

    fn verify(self, header: &[u8], body: Vec<u8>) -> Result<Bytes, FrameError> {
        match self.header {
            Header::Checksummed if header[4..] != crc32fast::hash(&body).to_le_bytes() => {
                Err(FrameError::Checksum)
            }
            _ => Ok(body.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The input of CRC-32's published check value, `cbf43926`.
    const BODY: &[u8] = b"123456789";

    fn frame(framing: Framing) -> Vec<u8> {
        let mut out = b"earlier".to_vec();
        framing.append_with(&mut out, 0, |out| out.extend(BODY));
        out.strip_prefix(b"earlier").unwrap().to_vec()
    }

    #[tokio::test]
    async fn each_header_has_fixed_bytes_and_is_read_back() {
        for (header, bytes) in [
            (Header::BigEndian, &b"\0\0\0\x09"[..]),
            (Header::LittleEndian, b"\x09\0\0\0"),
            (Header::Checksummed, b"\x09\0\0\0\x26\x39\xf4\xcb"),
        ] {
            let framing = Framing { header, limit: BODY.len() };
            assert_eq!(frame(framing), [bytes, BODY].concat());

            let two_frames = frame(framing).repeat(2);
            let mut input = two_frames.as_slice();
            assert_eq!(framing.read(&mut input).unwrap(), BODY);
            assert_eq!(framing.read_async(&mut input).await.unwrap(), BODY);
            assert!(input.is_empty());
        }
    }

    #[test]
    fn a_frame_that_is_cut_short_too_long_or_damaged_is_an_error() {
        let framing = Framing { header: Header::Checksummed, limit: BODY.len() };
        let mut bytes = frame(framing);
        for length in 0..bytes.len() {
            assert!(matches!(framing.read(&bytes[..length]), Err(FrameError::Io(_))));
        }
        let stricter = Framing { limit: BODY.len() - 1, ..framing };
        assert!(matches!(stricter.read(&bytes[..]), Err(FrameError::TooLong { length: 9, .. })));
        bytes[10] ^= 1;
        assert!(matches!(framing.read(&bytes[..]), Err(FrameError::Checksum)));
    }
}
