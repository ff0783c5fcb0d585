//! `--stream`: prints one run's output as whole lines, with the minion's id before each.

use std::io;

use brine_messages::limits::CHUNK;
use brine_messages::output::gap_note;
use brine_messages::states;
use brine_messages::v1::{Chunk, Stream};

use super::{escape_line, highstate, nested, screen};

pub struct Lines {
    minion: String,
    all_to_stderr: bool,
    /// The unfinished last line of stdout, and of stderr. A line that grows longer than a chunk is
    /// printed without waiting for its end.
    partial: [Vec<u8>; 2],
}

impl Lines {
    pub fn new(minion: &str, all_to_stderr: bool) -> Self {
        Self { minion: minion.into(), all_to_stderr, partial: Default::default() }
    }

    pub fn push(&mut self, chunk: &Chunk) -> io::Result<()> {
        if chunk.gap > 0 {
            self.flush()?;
            return self.print(Stream::Stderr, gap_note(chunk.gap).as_bytes());
        }
        if chunk.stream() == Stream::States {
            let lines: String = states::steps(chunk).filter_map(highstate::live_line).collect();
            return self.print(Stream::Stdout, lines.as_bytes());
        }
        let partial = &mut self.partial[chunk.stream() as usize];
        partial.extend_from_slice(&chunk.data);
        let whole = match partial.iter().rposition(|byte| *byte == b'\n') {
            Some(last) => last + 1,
            None if partial.len() > CHUNK => partial.len(),
            None => 0,
        };
        let lines: Vec<u8> = partial.drain(..whole).collect();
        self.print(chunk.stream(), &lines)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.flush()
    }

    fn flush(&mut self) -> io::Result<()> {
        let [stdout, stderr] = std::mem::take(&mut self.partial);
        self.print(Stream::Stdout, &stdout)?;
        self.print(Stream::Stderr, &stderr)
    }

    fn print(&self, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        let mut text = String::new();
        for line in nested::lines(&String::from_utf8_lossy(bytes)) {
            text.extend([&self.minion, ": ", &escape_line(line), "\n"]);
        }
        if stream == Stream::Stderr || self.all_to_stderr {
            screen::print_stderr(&text)
        } else {
            screen::print(&text)
        }
    }
}
