//! Blanks the output of a command as it comes, wherever its chunks happen to end.

use brine_messages::limits::CHUNK;

use super::{Known, Reader, known, matcher};

/// How many bytes are kept after they are shown, to find the rest of a secret that began in them.
const CONTEXT: usize = 256;

/// Holds back a line until it is whole, and the start of a secret that is wrapped over lines.
/// While no secret is known, it holds back nothing.
#[derive(Default)]
pub struct OutputFilter {
    held: Vec<u8>,
    /// How many bytes at the start of `held` have been shown.
    shown: usize,
}

impl OutputFilter {
    /// Returns what can be shown now.
    pub fn push(&mut self, data: &[u8]) -> Vec<u8> {
        self.push_with(&known(), data)
    }

    /// Returns the rest, once the command has ended.
    pub fn finish(mut self) -> Vec<u8> {
        self.show(&known(), self.held.len())
    }

    fn push_with(&mut self, known: &Known, data: &[u8]) -> Vec<u8> {
        if known.is_empty() {
            return data.into();
        }
        self.held.extend(data);
        let longest = known.secret.longest().max(known.given.longest());
        let mut end = match data.iter().rposition(|byte| b"\r\n".contains(byte)) {
            Some(last) => self.held.len() - data.len() + last + 1,
            // A very long line: any secret that starts before this offset has arrived whole.
            None if self.held.len() > CONTEXT + CHUNK + 2 * longest => self.held.len() - longest,
            None => return Vec::new(),
        };
        let recent = end.saturating_sub(CONTEXT + 2 * longest);
        let unfinished =
            [&known.secret, &known.given].map(|it| it.find_unfinished(&self.held[recent..end]));
        if let Some(start) = unfinished.into_iter().flatten().min() {
            end = recent + start;
        }
        self.show(known, end.max(self.shown))
    }

    /// Shows what is held up to `end`, or to the end of a secret that lies across it.
    fn show(&mut self, known: &Known, end: usize) -> Vec<u8> {
        let start = self.shown;
        let mut spans = matcher::joined(known.find(&self.held, Reader::Anyone));
        spans.retain(|span| span.start < end && span.end > start);
        let end = spans.iter().map(|span| span.end).fold(end, usize::max);
        let spans = spans.iter().map(|it| it.start.saturating_sub(start)..it.end - start);
        let shown = matcher::blanked(&self.held[start..end], spans.collect());
        self.shown = end.min(CONTEXT);
        self.held.drain(..end - self.shown);
        shown
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use brine_sls::secrets::MASK;

    #[test]
    fn a_secret_is_blanked_wherever_the_output_is_split() {
        let mut known = Known::default();
        known.secret.add("hunter2");
        let long_line = ".hunter2".repeat(20_000);
        for (text, sizes) in [("a hunter2\nhunter2 b\n", 1..20), (&(long_line + "\n"), 999..1007)] {
            for size in sizes {
                let mut filter = OutputFilter::default();
                let pieces = text.as_bytes().chunks(size);
                let shown: Vec<u8> = pieces.flat_map(|it| filter.push_with(&known, it)).collect();
                assert!(shown == text.replace("hunter2", MASK).as_bytes(), "{size}");
            }
        }
    }

    #[test]
    fn a_secret_is_blanked_if_its_lines_come_one_by_one() {
        let mut known = Known::default();
        known.secret.add("the correct horse");
        for (text, expected) in [
            ("a: the correct\n  horse\nb\n", "a: #\nb\n"),
            ("a: the\n  correct horse\n", "a: the\n#\n"),
        ] {
            let mut filter = OutputFilter::default();
            let lines = text.split_inclusive('\n');
            let shown: Vec<u8> =
                lines.flat_map(|it| filter.push_with(&known, it.as_bytes())).collect();
            assert_eq!(String::from_utf8(shown).unwrap().replace(MASK, "#"), expected);
        }
    }
}
