//! A run's output as text.

use crate::v1::{Chunk, Stream, Value};

impl Stream {
    pub fn name(self) -> &'static str {
        match self {
            Self::Stdout => "stdout",
            Self::Stderr => "stderr",
            Self::States => "states",
        }
    }
}

impl Chunk {
    pub fn of(stream: Stream, data: impl Into<bytes::Bytes>) -> Self {
        Self { stream: stream.into(), data: data.into(), gap: 0 }
    }

    /// A gap: the marker for this many bytes of output that were dropped.
    pub fn missing(bytes: u64) -> Self {
        Self { gap: bytes, ..Self::default() }
    }
}

/// The line that stands for dropped output.
pub fn gap_note(bytes: u64) -> String {
    format!("[{bytes} bytes of output were dropped here]")
}

/// The value that replaces a stream's placeholder in a return value.
pub fn value(chunks: &[Chunk], stream: Stream) -> Value {
    match stream {
        Stream::States => crate::states::fold(chunks).into(),
        _ => crate::v1::value::Kind::Text(text(chunks, stream)).into(),
    }
}

/// One stream as Salt returns it: without trailing white space. Bytes that are not UTF-8 become
/// U+FFFD, and a gap becomes a line that says so.
pub fn text(chunks: &[Chunk], stream: Stream) -> String {
    let mut bytes = Vec::new();
    // A gap does not say which stream lost bytes. It shows in each stream that has any output, and
    // in all streams if nothing but gaps is left.
    let has_only_gaps = chunks.iter().all(|chunk| chunk.gap > 0);
    let has_output = chunks.iter().any(|chunk| chunk.gap == 0 && chunk.stream() == stream);
    if has_only_gaps || has_output {
        for chunk in chunks {
            if chunk.gap > 0 {
                bytes.extend_from_slice(format!("\n{}\n", gap_note(chunk.gap)).as_bytes());
            } else if chunk.stream() == stream {
                bytes.extend_from_slice(&chunk.data);
            }
        }
    }
    String::from_utf8_lossy(&bytes).trim_end().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_character_may_span_chunks() {
        let chunks = [
            Chunk::of(Stream::Stdout, &b" caf\xc3"[..]),
            Chunk::of(Stream::Stderr, &b"\xff"[..]),
            Chunk::of(Stream::Stdout, &b"\xa9 \n"[..]),
        ];
        assert_eq!(text(&chunks, Stream::Stdout), " café");
        assert_eq!(text(&chunks, Stream::Stderr), "\u{fffd}");
    }

    #[test]
    fn a_gap_shows_only_in_a_stream_with_output() {
        let chunks =
            [Chunk::of(Stream::Stdout, "a"), Chunk::missing(7), Chunk::of(Stream::Stdout, "z")];
        assert_eq!(text(&chunks, Stream::Stdout), "a\n[7 bytes of output were dropped here]\nz");
        assert_eq!(text(&chunks, Stream::Stderr), "");
    }
}
