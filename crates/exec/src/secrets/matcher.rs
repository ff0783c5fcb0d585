//! Finds secrets in text, also in the forms that quoting and encoding give them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::Range;

use brine_sls::secrets::{MASK, forms};

/// The shortest secret that is blanked, in bytes. Blanking a shorter one would hit ordinary words,
/// and the text around those would give the secret away.
const SHORTEST: usize = 6;
/// An error may quote only a part of a secret. A part of this many bytes is blanked there.
const FRAGMENT: usize = 10;
/// A secret of up to this many letters, and nothing else, may be part of an ordinary word.
const LONGEST_WORD: usize = 15;

/// Finds any of a set of secrets. It is a sorted set and not an automaton: secrets are added during
/// a run, and an external pillar may have megabytes of them, for which an automaton takes many
/// times the memory.
#[derive(Default)]
pub struct Matcher {
    patterns: BTreeSet<Vec<u8>>,
    /// The patterns that count only as whole words: `postgres` is not found in `postgresql`.
    words: HashSet<Vec<u8>>,
    /// For each pair of bytes, whether a pattern starts with it. That rules out most offsets at
    /// once.
    starts: Vec<bool>,
    longest: usize,
}

fn start_of(pair: &[u8]) -> usize {
    usize::from(u16::from_be_bytes([pair[0], pair[1]]))
}

/// Whether folding a line, wrapping base64 or escaping may have put this byte into a secret.
fn is_filler(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == b'\\'
}

fn without_filler(text: &[u8]) -> Vec<u8> {
    text.iter().copied().filter(|byte| !is_filler(*byte)).collect()
}

/// For each byte of [`without_filler`], its offset in the text.
fn offsets_without_filler(text: &[u8]) -> Vec<usize> {
    (0..text.len()).filter(|at| !is_filler(text[*at])).collect()
}

/// Whether the span is only a part of a word. A single letter before the span does not count, as
/// that letter may be the end of `-p`, `\n` or `%3A`.
fn is_in_longer_word(text: &[u8], span: &Range<usize>) -> bool {
    let before = text[..span.start].last_chunk::<2>();
    before.is_some_and(|pair| pair.iter().all(u8::is_ascii_alphabetic))
        || text.get(span.end).is_some_and(u8::is_ascii_alphabetic)
}

impl Matcher {
    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    pub fn longest(&self) -> usize {
        self.longest
    }

    /// Adds a secret, its encodings, and each of its lines, as a file or a diff may indent those.
    /// The `-----` lines around a key are left out: they are the same for every key.
    pub fn add(&mut self, secret: &str) {
        let secret = secret.trim();
        if secret.len() < SHORTEST || self.patterns.contains(secret.as_bytes()) {
            return;
        }
        let lines = secret.lines().map(str::trim).filter(|line| !line.starts_with("-----"));
        let readings = forms::yaml_readings(secret);
        let wholes = readings.iter().map(|it| it.trim()).chain([secret]);
        for whole in wholes.clone().filter(|it| it.len() >= SHORTEST) {
            forms::encodings(whole).iter().for_each(|form| self.add_pattern(form.as_bytes()));
        }
        let pieces = forms::shell_readings(secret);
        for text in wholes.chain(lines).chain(pieces.iter().map(String::as_str)).map(str::as_bytes)
        {
            self.add_pattern(text);
            if text.len() <= LONGEST_WORD && text.iter().all(u8::is_ascii_alphabetic) {
                self.words.insert(text.into());
            }
        }
    }

    fn add_pattern(&mut self, text: &[u8]) {
        for pattern in [text.to_vec(), without_filler(text)] {
            if pattern.len() >= SHORTEST {
                self.starts.resize(1 << 16, false);
                self.starts[start_of(&pattern)] = true;
                self.longest = self.longest.max(pattern.len());
                self.patterns.insert(pattern);
            }
        }
    }

    /// The length of the longest pattern with which the text starts.
    fn match_at(&self, mut text: &[u8]) -> Option<usize> {
        while text.len() >= SHORTEST {
            let before = self.patterns.range::<[u8], _>((Unbounded, Included(text))).next_back()?;
            let shared = before.iter().zip(text).take_while(|(a, b)| a == b).count();
            if shared == before.len() {
                return Some(shared);
            }
            text = &text[..shared];
        }
        None
    }

    /// The offsets at which a pattern may start.
    fn candidates<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = usize> + 'a {
        let pairs = text.windows(2).enumerate();
        pairs.filter(|(_, pair)| self.starts.get(start_of(pair)) == Some(&true)).map(|(at, _)| at)
    }

    fn find_exact(&self, text: &[u8]) -> Vec<Range<usize>> {
        self.candidates(text).filter_map(|at| Some(at..at + self.match_at(&text[at..])?)).collect()
    }

    /// Finds the secrets that have line breaks, indents or backslashes put into them.
    fn find_with_filler(&self, text: &[u8]) -> Vec<Range<usize>> {
        let is_changed = |text: &[u8]| text.iter().any(|byte| b"\n\\".contains(byte));
        let found =
            if is_changed(text) { self.find_exact(&without_filler(text)) } else { Vec::new() };
        if found.is_empty() {
            return found;
        }
        let offsets = offsets_without_filler(text);
        let spans = found.into_iter().map(|it| offsets[it.start]..offsets[it.end - 1] + 1);
        spans.filter(|span| is_changed(&text[span.clone()])).collect()
    }

    /// The spans of the text that are secrets. They are in no order, and may overlap.
    pub fn find<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = Range<usize>> + 'a {
        let text = if self.is_empty() { &[] } else { text };
        self.find_exact(text).into_iter().chain(self.find_with_filler(text)).filter(move |span| {
            !(is_in_longer_word(text, span) && self.words.contains(&text[span.clone()]))
        })
    }

    /// If the text ends with the start of a secret, which may go on in the next line: its offset.
    pub fn find_unfinished(&self, text: &[u8]) -> Option<usize> {
        let dense = without_filler(text);
        let is_unfinished = |at: &usize| {
            let rest = &dense[*at..];
            let mut later = self.patterns.range::<[u8], _>((Excluded(rest), Unbounded));
            rest.len() >= SHORTEST && later.next().is_some_and(|it| it.starts_with(rest))
        };
        let start = self.candidates(&dense).find(is_unfinished)?;
        Some(offsets_without_filler(text)[start])
    }

    /// The spans of the text that are a fragment of a secret.
    pub fn find_fragments(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut spans: HashMap<&[u8], Vec<usize>> = HashMap::new();
        for (at, fragment) in text.windows(FRAGMENT).enumerate() {
            spans.entry(fragment).or_default().push(at);
        }
        let fragments = self.patterns.iter().flat_map(|pattern| pattern.windows(FRAGMENT));
        let found: HashSet<&[u8]> = fragments.filter(|it| spans.contains_key(it)).collect();
        found.into_iter().flat_map(|it| &spans[it]).map(|at| *at..at + FRAGMENT).collect()
    }
}

/// Sorts the spans, and joins those that touch or overlap.
pub fn joined(mut spans: Vec<Range<usize>>) -> Vec<Range<usize>> {
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|later, earlier| {
        let touches = later.start <= earlier.end;
        if touches {
            earlier.end = earlier.end.max(later.end);
        }
        touches
    });
    spans
}

/// The text with a mask in place of each span.
pub fn blanked(text: &[u8], spans: Vec<Range<usize>>) -> Vec<u8> {
    let mut shown = Vec::with_capacity(text.len());
    let mut done = 0;
    for span in joined(spans) {
        shown.extend(&text[done..span.start]);
        shown.extend(MASK.as_bytes());
        done = span.end;
    }
    shown.extend(&text[done..]);
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    fn blank(secrets: &[&str], text: &str) -> String {
        let mut matcher = Matcher::default();
        secrets.iter().for_each(|secret| matcher.add(secret));
        let shown = blanked(text.as_bytes(), matcher.find(text.as_bytes()).collect());
        String::from_utf8(shown).unwrap().replace(MASK, "#")
    }

    #[test]
    fn a_secret_is_blanked_in_its_common_encodings() {
        let secret = [r#"it's "a/b""#];
        for form in [r#"it's \"a/b\""#, r#"it''s "a/b""#, "it%27s%20%22a%2Fb%22", "aXQncyAiYS9iIg"]
        {
            assert_eq!(blank(&secret, &format!("<{form}>")), "<#>");
        }
        assert_eq!(blank(&["short"], "short"), "short");
        assert_eq!(blank(&["-----A-----\nline-one\n"], "-----A----- line-one"), "-----A----- #");
    }

    #[test]
    fn every_secret_is_found_however_they_overlap() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut word = |lengths: Range<usize>| -> String {
            (0..random.usize(lengths)).map(|_| random.char('8'..='9')).collect()
        };
        for _ in 0..300 {
            let secrets: Vec<String> = (0..5).map(|_| word(6..10)).collect();
            let text = word(0..80);
            let spans = (0..text.len()).flat_map(|at| {
                let here = secrets.iter().filter(|secret| text[at..].starts_with(*secret));
                here.map(|secret| at..at + secret.len()).collect::<Vec<_>>()
            });
            let expected = String::from_utf8(blanked(text.as_bytes(), spans.collect())).unwrap();
            let secrets: Vec<&str> = secrets.iter().map(String::as_str).collect();
            assert_eq!(blank(&secrets, &text), expected.replace(MASK, "#"), "{secrets:?} {text}");
        }
    }

    #[test]
    fn a_secret_is_blanked_when_it_is_folded_escaped_or_read_as_yaml() {
        for (secret, form) in [
            ("correct horse battery", "correct horse\n    battery"),
            ("correct horse battery", "Y29ycmVjdCBob3\nJzZSBiYXR0ZXJ5"),
            ("correct horse battery", "correct+horse+battery"),
            ("a.b*c d$e", r"a\.b\*c\ d\$e"),
            (r#"it's "a&b""#, "it&#39;s &#34;a&amp;b&#34;"),
            (r#"it's "a&b""#, "it&apos;s &quot;a&amp;b&quot;"),
            ("it's mine", r"it'\''s mine"),
            ("pässword1", r"p\xE4ssword1"),
            ("ZQ62abcd #efghijk", "ZQ62abcd"),
            (r"ZQab\tcd", "ZQab\tcd"),
            ("01234567", "1234567"),
        ] {
            assert_eq!(blank(&[secret], &format!("<{form}>\n")), "<#>\n", "{form}");
        }
        assert_eq!(blank(&["ZQbb77;ZQtail"], "-pZQbb77 ZQtail: not found"), "-p# #: not found");
        assert_eq!(blank(&["changeme"], "change me\n"), "change me\n");
    }

    #[test]
    fn a_secret_of_only_letters_is_not_found_in_a_longer_word() {
        let text = "/var/lib/postgresql mypostgres postgres -ppostgres a%3Apostgres\n";
        assert_eq!(blank(&["postgres"], text), "/var/lib/postgresql mypostgres # -p# a%3A#\n");
    }
}
