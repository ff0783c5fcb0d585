//! Decompresses a tar file as a stream. Each format's checksum is at the end of its stream, so a
//! file is known to be whole only once it has been read to its end.

use std::io::{self, BufRead, Read};

use lzma_rust2::{LzmaReader, XzReader};
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

/// The most memory that a decoder's window may take. `xz -9` needs 65 MiB, and `zstd --long` 128.
const MAX_MEMORY_KIB: u32 = 256 * 1024;

#[derive(Clone, Copy)]
pub enum Compression {
    None,
    Gzip,
    Bzip2,
    Xz,
    Lzma,
    Zstd,
}

impl Compression {
    /// Recognises the compression by a file's first bytes.
    pub fn of(start: &[u8]) -> io::Result<Self> {
        let lacking = |name| {
            Err(io::Error::other(format!(
                "it is packed with {name}, which Brine lacks: use gzip, bzip2, xz or zstd"
            )))
        };
        match start {
            [0x1f, 0x8b, ..] => Ok(Self::Gzip),
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Ok(Self::Bzip2),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Ok(Self::Xz),
            [0x5d, 0, 0, ..] => Ok(Self::Lzma),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Ok(Self::Zstd),
            [0x1f, 0x9d, ..] => lacking("compress"),
            [b'L', b'Z', b'I', b'P', ..] => lacking("lzip"),
            [0x89, b'L', b'Z', b'O', ..] => lacking("lzop"),
            [b'R', b'a', b'r', b'!', ..] => lacking("rar"),
            _ => Ok(Self::None),
        }
    }

    pub fn reader<'a>(self, file: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::None => Box::new(file),
            Self::Gzip => Box::new(Streams::<flate2::bufread::GzDecoder<_>>::new(file)?),
            Self::Bzip2 => Box::new(Streams::<bzip2::bufread::BzDecoder<_>>::new(file)?),
            Self::Xz => Box::new(XzReader::new_mem_limit(file, true, MAX_MEMORY_KIB)),
            Self::Lzma => Box::new(LzmaReader::new_mem_limit(file, MAX_MEMORY_KIB, None)?),
            Self::Zstd => Box::new(Streams::<ZstdFrame<_>>::new(file)?),
        })
    }
}

/// A decoder of one stream, in a format whose files may have several in a row.
trait Stream: Read + Sized {
    type File: BufRead;

    /// Starts to decode the next stream. `None` at the end of the file, or if the rest is padding
    /// that the format's own program ignores.
    fn begin(file: Self::File) -> io::Result<Option<Self>>;
    /// Finishes a stream that has been read to its end, and gives the file back.
    fn end(self) -> io::Result<Self::File>;
}

/// Reads all the streams of a file as one.
struct Streams<S>(Option<S>);

impl<S: Stream> Streams<S> {
    fn new(file: S::File) -> io::Result<Self> {
        S::begin(file).map(Self)
    }
}

impl<S: Stream> Read for Streams<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(stream) = &mut self.0 {
            let count = stream.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            if let Some(ended) = self.0.take() {
                self.0 = S::begin(ended.end()?)?;
            }
        }
        Ok(0)
    }
}

impl<R: BufRead> Stream for flate2::bufread::GzDecoder<R> {
    type File = R;

    fn begin(mut file: R) -> io::Result<Option<Self>> {
        if file.fill_buf()?.first() == Some(&0x1f) {
            return Ok(Some(Self::new(file)));
        }
        // A tar program that writes to a pipe may fill its last block with zeros.
        match file.bytes().find(|byte| !matches!(byte, Ok(0))).transpose()? {
            None => Ok(None),
            Some(_) => Err(io::Error::other("there is garbage after its compressed data")),
        }
    }

    fn end(self) -> io::Result<R> {
        Ok(self.into_inner())
    }
}

impl<R: BufRead> Stream for bzip2::bufread::BzDecoder<R> {
    type File = R;

    fn begin(mut file: R) -> io::Result<Option<Self>> {
        let next = file.fill_buf()?;
        let is_stream = !next.is_empty() && next.iter().zip(b"BZh").all(|(a, b)| a == b);
        Ok(is_stream.then(|| Self::new(file)))
    }

    fn end(self) -> io::Result<R> {
        Ok(self.into_inner())
    }
}

struct ZstdFrame<R> {
    decoder: FrameDecoder,
    file: R,
}

impl<R: BufRead> Read for ZstdFrame<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.decoder.can_collect() == 0 && !self.decoder.is_finished() {
            let one_block = BlockDecodingStrategy::UptoBlocks(1);
            self.decoder.decode_blocks(&mut self.file, one_block).map_err(io::Error::other)?;
        }
        self.decoder.read(buffer)
    }
}

impl<R: BufRead> Stream for ZstdFrame<R> {
    type File = R;

    fn begin(mut file: R) -> io::Result<Option<Self>> {
        let mut decoder = FrameDecoder::new();
        decoder.set_max_window_size(u64::from(MAX_MEMORY_KIB) * 1024);
        while !file.fill_buf()?.is_empty() {
            match decoder.init(&mut file) {
                Ok(()) => return Ok(Some(Self { decoder, file })),
                // pzstd writes a skippable frame before each real one.
                Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                    length,
                    ..
                })) => drop(io::copy(&mut (&mut file).take(length.into()), &mut io::sink())?),
                Err(error) => return Err(io::Error::other(error)),
            }
        }
        Ok(None)
    }

    fn end(self) -> io::Result<R> {
        match self.decoder.get_checksum_from_data() {
            Some(sum) if Some(sum) != self.decoder.get_calculated_checksum() => {
                Err(io::Error::other("its zstd checksum is wrong"))
            }
            _ => Ok(self.file),
        }
    }
}
