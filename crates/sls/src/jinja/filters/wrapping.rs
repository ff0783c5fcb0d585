//! The filter `wordwrap`, which breaks lines where Python's `textwrap` does.

use std::collections::VecDeque;

use minijinja::Value;

use crate::jinja::python::arguments::bind;
use crate::jinja::python::{strings, text_like};
use crate::jinja::{Result, invalid};
use crate::python::is_space;

struct Wrapper {
    width: usize,
    breaks_long_words: bool,
    breaks_on_hyphens: bool,
}

pub fn wordwrap(args: &[Value]) -> Result<Value> {
    let [text, width, long_words, separator, hyphens] =
        bind(args, ["s", "width", "break_long_words", "wrapstring", "break_on_hyphens"])?;
    let wrapper = Wrapper {
        width: width.integer_or(79)?.try_into().unwrap_or(0),
        breaks_long_words: long_words.flag(true),
        breaks_on_hyphens: hyphens.flag(true),
    };
    let line_break = separator.text_or("\n")?;
    let paragraphs = strings::lines(text.text()?, false).map(|line| match wrapper.width {
        0 => Err(invalid("`width` must be 1 or more")),
        _ => strings::join(
            wrapper.wrap(&Vec::from_iter(line.chars())).into_iter().map(Ok),
            line_break,
        ),
    });
    Ok(text_like(&separator.or(()), strings::join(paragraphs, line_break)?))
}

/// Whether the regex `\w` matches the character.
pub fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn is_blank(chunk: &[char]) -> bool {
    chunk.iter().all(|c| is_space(*c))
}

impl Wrapper {
    /// Whether a line may end before the character at `at`.
    fn may_break(&self, text: &[char], at: usize) -> bool {
        let get =
            |offset: isize| at.checked_add_signed(offset).and_then(|at| text.get(at)).copied();
        let is_gap = |offset| get(offset).is_some_and(|c| matches!(c, ' ' | '\t'));
        let is_letter = |offset| get(offset).is_some_and(|c| is_in_word(c) && !c.is_numeric());
        let is_hyphen = |offset| get(offset) == Some('-');
        // Whether a dash begins at `start`: two or more hyphens between words.
        let is_dash = |start: isize| {
            get(start - 1).is_some_and(|c| is_in_word(c) || "!\"'&.,?".contains(c)) && {
                let length = (start..).take_while(|offset| is_hyphen(*offset)).count() as isize;
                length >= 2 && get(start + length).is_some_and(is_in_word)
            }
        };
        let ends_dash = || {
            !is_hyphen(0)
                && is_dash(-((1..).take_while(|back: &isize| is_hyphen(-*back)).count() as isize))
        };
        let is_in_compound = || {
            is_hyphen(-1)
                && is_letter(-2)
                && (is_letter(-3) || (is_hyphen(-3) && is_letter(-4)))
                && is_letter(0)
                && (is_letter(1) || (is_hyphen(1) && is_letter(2)))
        };
        is_gap(-1) != is_gap(0)
            || (self.breaks_on_hyphens && (is_dash(0) || ends_dash() || is_in_compound()))
    }

    fn wrap(&self, text: &[char]) -> Vec<String> {
        let mut start = 0;
        let ends = (1..=text.len()).filter(|at| *at == text.len() || self.may_break(text, *at));
        let mut chunks: VecDeque<&[char]> =
            ends.map(|end| &text[std::mem::replace(&mut start, end)..end]).collect();
        let mut lines = Vec::new();
        while let Some(first) = chunks.front() {
            if !lines.is_empty() && is_blank(first) {
                chunks.pop_front();
            }
            let mut line = self.take_line(&mut chunks);
            line.pop_if(|last| is_blank(last));
            lines.extend((!line.is_empty()).then(|| String::from_iter(line.concat())));
        }
        lines
    }

    /// Takes the chunks that fit on one line. A chunk wider than a whole line may be broken.
    fn take_line<'a>(&self, chunks: &mut VecDeque<&'a [char]>) -> Vec<&'a [char]> {
        let mut line = Vec::new();
        let mut room = self.width;
        while let Some(chunk) = chunks.front().filter(|chunk| chunk.len() <= room) {
            room -= chunk.len();
            line.extend(chunks.pop_front());
        }
        let Some(long) = chunks.front_mut().filter(|chunk| chunk.len() > self.width) else {
            return line;
        };
        if self.breaks_long_words {
            let hyphen = long[..room].iter().rposition(|c| *c == '-');
            let hyphen =
                hyphen.filter(|at| self.breaks_on_hyphens && long[..*at].iter().any(|c| *c != '-'));
            let (head, tail) = long.split_at(hyphen.map_or(room, |at| at + 1));
            line.push(head);
            *long = tail;
        } else if line.is_empty() {
            line.extend(chunks.pop_front());
        }
        line
    }
}
