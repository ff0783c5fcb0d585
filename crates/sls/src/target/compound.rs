//! Parses compound targets: matchers joined by `not`, `and` and `or`, which bind in that order, and
//! parentheses.

use std::iter::Peekable;
use std::vec::IntoIter;

use brine_messages::v1::target::Kind;

use super::{MAX_DEPTH, Reader, Target, error_at, offset};
use crate::pattern::PatternError;

type Parsed = Result<Target, PatternError>;

pub(super) fn parse(reader: &mut Reader, text: &str, delimiter: &str) -> Parsed {
    let mut parser = Parser { reader, text, delimiter, words: words(text).into_iter().peekable() };
    let target = parser.any()?;
    parser.expect(None)?;
    Ok(target)
}

/// Splits an expression into words. Salt needs spaces around parentheses. Here a parenthesis at a
/// word's edge is also split off, unless it is paired within the word, as in `E@(a|b)`.
fn words(text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    for mut word in text.split_whitespace() {
        while word.starts_with('(') {
            words.push(&word[..1]);
            word = &word[1..];
        }
        let count =
            |mark: &str| word.matches(mark).count() - word.matches(&format!("\\{mark}")).count();
        let closers = word.len() - word.trim_end_matches(')').len();
        let end = word.len() - count(")").saturating_sub(count("(")).min(closers);
        words.extend((end > 0).then(|| &word[..end]));
        words.extend((end..word.len()).map(|at| &word[at..=at]));
    }
    words
}

struct Parser<'a, 'b> {
    reader: &'a mut Reader<'b>,
    text: &'a str,
    delimiter: &'a str,
    words: Peekable<IntoIter<&'a str>>,
}

impl Parser<'_, '_> {
    /// Operands joined by `or`.
    fn any(&mut self) -> Parsed {
        let mut parts = vec![self.all()?];
        while self.words.next_if_eq(&"or").is_some() {
            parts.push(self.all()?);
        }
        Ok(Target::Any(parts))
    }

    /// Operands joined by `and`. As in Salt, `a not b` is `a and not b`.
    fn all(&mut self) -> Parsed {
        let mut parts = vec![self.operand()?];
        while self.words.next_if_eq(&"and").is_some() || self.words.peek() == Some(&"not") {
            parts.push(self.operand()?);
        }
        Ok(Target::All(parts))
    }

    fn operand(&mut self) -> Parsed {
        let Some(word) = self.words.next() else {
            return error_at(self.text.len(), "a matcher is missing at the end");
        };
        let start = offset(self.text, word);
        if self.reader.depth == MAX_DEPTH {
            return error_at(start, format!("a target may be nested {MAX_DEPTH} deep at most"));
        }
        self.reader.depth += 1;
        let operand = match word {
            "and" | "or" | ")" => error_at(start, format!("a matcher is missing before `{word}`")),
            "not" => Ok(Target::Not(Box::new(self.operand()?))),
            "(" => {
                let inner = self.any()?;
                self.expect(Some(start)).map(|()| inner)
            }
            _ => self
                .matcher(word)
                .map_err(|error| PatternError { place: start + error.place, ..error }),
        };
        self.reader.depth -= 1;
        operand
    }

    /// Consumes the `)` for the `(` at the offset `opened`. With `None`, the expression must end
    /// here.
    fn expect(&mut self, opened: Option<usize>) -> Result<(), PatternError> {
        match (self.words.next(), opened) {
            (None, None) | (Some(")"), Some(_)) => Ok(()),
            (None, Some(start)) => error_at(start, "this `(` is never closed: add the `)`"),
            (Some(word @ ")"), None) => {
                error_at(offset(self.text, word), "this `)` closes nothing")
            }
            (Some(word @ ("AND" | "OR" | "NOT")), _) => {
                error_at(offset(self.text, word), "write this word in lower case")
            }
            (Some(word), _) => error_at(
                offset(self.text, word),
                "`and` or `or` is missing before this; for a space in a value, write ?",
            ),
        }
    }

    /// A glob, or `X@PATTERN`. `G`, `P`, `I` and `J` may have their delimiter before the `@`.
    fn matcher(&mut self, word: &str) -> Parsed {
        let (engine, delimiter, pattern) = match word.as_bytes() {
            [engine @ b'A'..=b'Z', b'@', ..] => (engine, self.delimiter, &word[2..]),
            [engine @ (b'G' | b'P' | b'I' | b'J'), mark, b'@', ..]
                if mark.is_ascii_punctuation() =>
            {
                (engine, &word[1..2], &word[3..])
            }
            _ => return self.reader.read(Kind::Glob, word, self.delimiter),
        };
        let kind = match engine {
            b'L' => Kind::List,
            b'E' => Kind::Pcre,
            b'G' => Kind::Grain,
            b'P' => Kind::GrainPcre,
            b'S' => Kind::Ipcidr,
            b'N' => Kind::Nodegroup,
            b'I' => Kind::Pillar,
            b'J' => Kind::PillarPcre,
            _ => {
                return error_at(
                    0,
                    "there is no such matcher: use one of L@, E@, G@, P@, I@, J@, S@ and N@",
                );
            }
        };
        let start = offset(word, pattern);
        if pattern.is_empty() {
            return error_at(start, "the pattern is missing after the `@`");
        }
        let target = self.reader.read(kind, pattern, delimiter);
        target.map_err(|error| PatternError { place: start + error.place, ..error })
    }
}
