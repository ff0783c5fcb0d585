//! Finds the blocks of `file.blockreplace`, and fills them.
//!
//! As in Salt, a marker may be only a part of its line. But `BEGIN app` must not take the block of
//! `BEGIN app2`, nor that of `BEGIN app db`.

use std::collections::HashSet;

use brine_module_api::disk::Text;
use brine_module_api::state::plan::Result;

pub struct Markers<'a> {
    pub start: &'a str,
    pub end: &'a str,
}

/// What a search for the markers has found.
#[derive(PartialEq)]
pub enum Filled {
    Block,
    /// Only a block whose marker has more words, and which therefore is another state's. It starts
    /// at this line, counted from 1.
    Similar(usize),
    Nothing,
}

/// A line that holds a marker, as the text on either side of the marker.
#[derive(Clone, Copy)]
struct Marked<'a> {
    before: &'a str,
    after: &'a str,
}

/// Whether these characters, read outwards from a marker, continue the marker's word. They do in
/// `app2`, `app_db` and `app-db`, but not in `app-->`.
fn continues_word(mut next: impl Iterator<Item = char>) -> bool {
    match next.next() {
        Some('-' | '.' | '/' | ':' | '@') => next.next().is_some_and(char::is_alphanumeric),
        Some(c) => c.is_alphanumeric() || c == '_',
        None => false,
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split_whitespace()
        .map(|word| word.trim_matches(|c: char| !c.is_alphanumeric()))
        .filter(|word| !word.is_empty())
}

impl<'a> Marked<'a> {
    /// Finds the marker in a line, where it is not part of a longer word. With `may_follow_text`,
    /// the marker may be joined to the last word of a block that has no final line break.
    fn find(line: &'a str, marker: &str, may_follow_text: bool) -> Option<Self> {
        let starts_word = !may_follow_text && marker.starts_with(char::is_alphanumeric);
        let ends_word = marker.ends_with(char::is_alphanumeric);
        line.match_indices(marker)
            .map(|(at, _)| Self { before: &line[..at], after: &line[at + marker.len()..] })
            .filter(|found| !(starts_word && continues_word(found.before.chars().rev())))
            .find(|found| !(ends_word && continues_word(found.after.chars())))
    }

    /// Whether other words follow the marker, and whether any precede it. The lines with the lowest
    /// value are the best matches.
    fn looseness(self) -> (bool, bool) {
        (words(self.after).next().is_some(), words(self.before).next().is_some())
    }

    /// The first word after the marker, like the `db` of `BEGIN app db replica` or
    /// `BEGIN app (db)`.
    fn suffix(self) -> Option<&'a str> {
        words(self.after).next()
    }
}

/// The part of the end marker's line, before the marker, that is not old content and so stays.
fn kept_before_end<'a>(start: Marked<'a>, end: Marked<'a>, content: &str) -> &'a str {
    let last_line = content.lines().next_back().unwrap_or_default();
    if end.before == last_line && last_line != start.before && !last_line.trim().is_empty() {
        // A run with `append_newline: False` has put the content's own last line there.
        ""
    } else if content.ends_with('\n') || (content.is_empty() && words(end.before).next().is_none())
    {
        end.before
    } else if end.before.ends_with(start.before) {
        // The content runs up to the marker, so only its indent or comment sign is not content.
        start.before
    } else {
        ""
    }
}

impl Markers<'_> {
    /// The lines of a new block. Content with no line break at its end runs into the end marker.
    pub fn around(&self, content: &str) -> String {
        format!("{}\n{content}{}", self.start, self.end)
    }

    /// Whether other blocks may have the same end marker, because it lacks the block's name, as
    /// `END` does beside `BEGIN app`. One word, such as `BEGIN`, is expected to differ anyway.
    fn is_end_shared(&self) -> bool {
        words(self.start).filter(|word| !words(self.end).any(|own| own == *word)).count() > 1
    }

    /// Puts `content` into each block of these markers.
    pub fn fill(&self, text: &mut Text, content: &str) -> Result<Filled> {
        let start_in = |line| Marked::find(line, self.start, false);
        let end_in = |line| Marked::find(line, self.end, !content.ends_with('\n'));
        let Some(closest) = text.lines().filter_map(start_in).map(Marked::looseness).min() else {
            return Ok(Filled::Nothing);
        };
        let own_start_in = |line| start_in(line).filter(|found| found.looseness() == closest);
        let is_end_shared = self.is_end_shared();

        let mut blocks = Vec::new();
        let mut similar = None;
        let mut lines = text.lines().enumerate().peekable();
        while let Some((first, start)) =
            lines.find_map(|(at, line)| Some((at + 1, own_start_in(line)?)))
        {
            // Skip the end markers of nested blocks with longer names. Stop at a second start
            // marker: this block has then lost its end, and the lines between must not be replaced.
            let mut others = HashSet::new();
            let mut is_inside = |line| match end_in(line) {
                Some(end) => end.suffix().is_some_and(|suffix| others.contains(suffix)),
                None => {
                    let other = start_in(line).and_then(Marked::suffix);
                    others.extend(other);
                    own_start_in(line).is_none() && !(is_end_shared && other.is_some())
                }
            };
            while lines.next_if(|(_, line)| is_inside(*line)).is_some() {}
            let closing = lines
                .next_if(|(_, line)| end_in(*line).is_some())
                .and_then(|(at, line)| Some((at, end_in(line)?)));
            // Words after the start marker are part of the block's name, unless the end marker
            // shows the name without them. Then they are only a remark.
            let has_longer_name = start.suffix().is_some()
                && (is_end_shared || closing.is_none_or(|(_, end)| end.suffix() == start.suffix()));
            if has_longer_name {
                similar = similar.or(Some(first));
                continue;
            }
            let (last, end) = closing
                .ok_or(format!("Unterminated marked block. No marker_end closes line {first}."))?;
            let before = kept_before_end(start, end, content);
            blocks.push((first..last + 1, [content, before, self.end, end.after].concat()));
        }
        if blocks.is_empty() {
            return Ok(similar.map_or(Filled::Nothing, Filled::Similar));
        }
        text.splice_all(blocks.into_iter().map(|(lines, new)| (lines, format!("{new}\n"))));
        Ok(Filled::Block)
    }
}
