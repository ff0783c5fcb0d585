//! The one way to edit a file: read it as a [`Text`], change its lines, and write it with
//! `Put::edit`.
//!
//! Callers see lines without endings or a byte order mark. What they don't change is written back
//! byte for byte. A line that is replaced keeps its ending, and a new one gets that of its
//! neighbour.

use std::borrow::Cow;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use brine_sls::regex::Regex;
use brine_sys::files::At;

use super::encoding::{BOM, Encoding};
use crate::disk::{self, Links, Put, ResolvedPath};
use crate::state::plan::{Result, missing_prerequisite};

/// The text of a file that is being edited.
#[derive(Clone, Default, PartialEq)]
pub struct Text {
    encoding: Encoding,
    has_bom: bool,
    /// The file's lines end in a lone CR, for which `body` has LF. In a file that has any LF, a
    /// lone CR is an ordinary character.
    has_cr_endings: bool,
    /// The decoded text, with its own LF and CRLF endings, and without a byte order mark.
    body: String,
}

/// Splits a line from its ending. Only a file's last line can have an empty ending.
fn split_ending(line: &str) -> (&str, &'static str) {
    ["\r\n", "\n"]
        .into_iter()
        .find_map(|ending| Some((line.strip_suffix(ending)?, ending)))
        .unwrap_or((line, ""))
}

fn endings(text: &str) -> impl DoubleEndedIterator<Item = &'static str> {
    text.split_inclusive('\n').map(|line| split_ending(line).1).filter(|ending| !ending.is_empty())
}

fn is_unended(text: &str) -> bool {
    !text.is_empty() && !text.ends_with('\n')
}

/// Takes up to `count` lines from the start of `text`.
fn take_lines<'a>(text: &mut &'a str, count: usize) -> &'a str {
    let (taken, rest) = text.split_at(text.split_inclusive('\n').take(count).map(str::len).sum());
    *text = rest;
    taken
}

/// Appends `new`, which replaces `old`, to `into`. The LFs of `new` become the endings of `old`, in
/// their order, and after those `usual`. Lines at the end that `old` and `new` share keep their own
/// endings, even if lines were added or deleted before them.
fn push_with_endings(into: &mut String, mut new: &str, old: &str, usual: &str) {
    let mut changed = old;
    for (old_line, new_line) in old.split_inclusive('\n').rev().zip(new.split_inclusive('\n').rev())
    {
        let (line, ending) = split_ending(old_line);
        if split_ending(new_line) != (line, if ending.is_empty() { "" } else { "\n" }) {
            break;
        }
        changed = &changed[..changed.len() - old_line.len()];
        new = &new[..new.len() - new_line.len()];
    }
    let mut old_endings = endings(changed);
    for line in new.split_inclusive('\n') {
        match split_ending(line) {
            (line, "\n") => into.extend([line, old_endings.next().unwrap_or(usual)]),
            _ => *into += line,
        }
    }
    *into += &old[changed.len()..];
}

impl Text {
    /// `None` if there is no file.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        if disk::metadata(path, Links::Follow)?.is_none() {
            return Ok(None);
        }
        let resolved = ResolvedPath::find(path, Links::Follow).at("read", path)?;
        resolved.check_intact().at("edit", path)?;
        Self::decode(resolved.open_file().at("read", path)?, path).map(Some)
    }

    pub fn read_existing(path: &Path) -> Result<Self> {
        Self::read(path)?
            .ok_or_else(|| missing_prerequisite(format!("{}: file not found", path.display())))
    }

    /// Reads text that is in no file, such as a crontab. `name` is what errors call the text.
    pub fn decode(from: impl Read, name: &Path) -> Result<Self> {
        let bytes = super::read_bounded(from, name)?;
        let encoding = Encoding::of(&bytes);
        let mut body = encoding.decode(&bytes).ok_or_else(|| super::binary(name))?;
        let has_bom = body.starts_with(BOM);
        if has_bom {
            body.remove(0);
        }
        let has_cr_endings = !body.contains('\n') && body.contains('\r');
        if has_cr_endings {
            body = body.replace('\r', "\n");
        }
        Ok(Self { encoding, has_bom, has_cr_endings, body })
    }

    /// The text with its byte order mark and its original line endings.
    fn as_written(&self) -> String {
        let mut text = String::from_iter(self.has_bom.then_some(BOM));
        match self.has_cr_endings {
            true => text += &self.body.replace('\n', "\r"),
            false => text += &self.body,
        }
        text
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.encoding.encode(&self.as_written())
    }

    /// Writes the text back at once. It is for functions, which have no plan to show first.
    pub fn save(&self, path: &Path) -> Result<()> {
        let put = Put { shows_changes: false, ..Put::edit(path, self) };
        put.work()?.map_or(Ok(()), |(_, work)| work())
    }

    /// The lines, without their endings.
    pub fn lines(&self) -> std::str::Lines<'_> {
        self.body.lines()
    }

    /// The whole text with every ending as LF, for a parser or a search.
    pub fn with_lf(&self) -> Cow<'_, str> {
        match self.body.contains("\r\n") {
            true => self.body.replace("\r\n", "\n").into(),
            false => self.body.as_str().into(),
        }
    }

    /// Puts `new` in place of a range of lines, counted from 0. An item may hold several lines.
    /// It takes time in proportion to the file, so use [`rewrite`](Self::rewrite) for many changes.
    pub fn splice(&mut self, lines: Range<usize>, new: impl IntoIterator<Item: AsRef<str>>) {
        self.splice_all([(lines, super::of_lines(new))]);
    }

    /// Replaces ranges of lines, each with a text whose lines end in LF. The ranges must be in
    /// order.
    pub fn splice_all(&mut self, changes: impl IntoIterator<Item = (Range<usize>, String)>) {
        let mut body = String::with_capacity(self.body.len());
        let mut rest = self.body.as_str();
        let mut passed = 0;
        for (lines, new) in changes {
            body += take_lines(&mut rest, lines.start.saturating_sub(passed));
            let old = take_lines(&mut rest, lines.len());
            passed = lines.end;
            let nearest = endings(old).next_back().or_else(|| endings(&body).next_back());
            let usual = nearest.or_else(|| endings(rest).next()).unwrap_or("\n");
            let mut new = new.replace("\r\n", "\n");
            // The file's last line may have no ending. It gets one only if a line is to follow it.
            if is_unended(&body) && !new.is_empty() {
                body += usual;
            } else if is_unended(old) && is_unended(new.strip_suffix('\n').unwrap_or_default()) {
                new.pop();
            }
            push_with_endings(&mut body, &new, old, usual);
        }
        self.body = body + rest;
    }

    /// Replaces the line `at`, counted from 0.
    pub fn set(&mut self, at: usize, line: &str) {
        self.splice(at..at + 1, [line]);
    }

    pub fn insert(&mut self, at: usize, line: &str) {
        self.splice(at..at, [line]);
    }

    /// Adds lines at the end.
    pub fn extend(&mut self, lines: impl IntoIterator<Item: AsRef<str>>) {
        self.splice(usize::MAX..usize::MAX, lines);
    }

    /// Replaces each line with what `change` returns, which may be several lines. `None` deletes
    /// the line.
    pub fn rewrite(&mut self, mut change: impl FnMut(&str) -> Option<String>) {
        let mut body = String::with_capacity(self.body.len());
        let mut usual = "\n";
        for whole in self.body.split_inclusive('\n') {
            let (line, ending) = split_ending(whole);
            if !ending.is_empty() {
                usual = ending;
            }
            match change(line) {
                Some(new) if new == line => body += whole,
                Some(new) => {
                    push_with_endings(&mut body, &new, "", usual);
                    body += ending;
                }
                None => {}
            }
        }
        self.body = body;
    }

    pub fn retain(&mut self, mut stays: impl FnMut(&str) -> bool) {
        self.rewrite(|line| stays(line).then(|| line.into()));
    }

    /// Replaces the first `count` matches, or all for 0, and returns how many it has found.
    ///
    /// The pattern sees every ending as LF, and no byte order mark, so `^a=.*$` matches neither a
    /// CR nor the mark. A pattern that names a CR, or the mark, does see it, and so can convert the
    /// file.
    pub fn replace(&mut self, regex: &Regex, with: &str, count: usize) -> Result<usize> {
        if !regex.asks_for(BOM) {
            return self.replace_in_body(regex, with, count);
        }
        if self.has_bom {
            self.body.insert(0, BOM);
        }
        let found = self.replace_in_body(regex, with, count);
        self.has_bom = self.body.starts_with(BOM);
        if self.has_bom {
            self.body.remove(0);
        }
        found
    }

    fn replace_in_body(&mut self, regex: &Regex, with: &str, count: usize) -> Result<usize> {
        if regex.asks_for('\r') {
            let ending = if self.has_cr_endings { "\r" } else { "\n" };
            let (body, found) = regex.replace(&self.body.replace('\n', ending), with, count)?;
            if found > 0 {
                self.body = body;
                self.has_cr_endings = false;
            }
            return Ok(found);
        }
        let seen = self.with_lf();
        let mut body = String::with_capacity(self.body.len());
        let mut cursor = Cursor::new(&self.body);
        let found = regex.each_replacement(&seen, with, count, |range, new| {
            body += cursor.advance_to(range.start);
            let old = cursor.advance_to(range.end);
            match new == &seen[range] {
                true => body += old,
                false => push_with_endings(&mut body, new, old, cursor.ending()),
            }
        })?;
        body += cursor.advance_to(seen.len());
        self.body = body;
        Ok(found)
    }
}

/// Walks a text that may have CRLFs, by offsets into its [`with_lf`](Text::with_lf) form. So it
/// maps a regex's matches back to the original.
struct Cursor<'a> {
    rest: &'a str,
    offset_with_lf: usize,
    /// The ending of the current line, once it has been looked up.
    ending: Option<&'static str>,
    last_ending: &'static str,
}

impl<'a> Cursor<'a> {
    fn new(text: &'a str) -> Self {
        Self { rest: text, offset_with_lf: 0, ending: None, last_ending: "\n" }
    }

    /// Returns the original text that the cursor has passed over.
    fn advance_to(&mut self, offset_with_lf: usize) -> &'a str {
        let mut length = 0;
        for _ in self.offset_with_lf..offset_with_lf {
            let is_crlf = self.rest.as_bytes()[length..].starts_with(b"\r\n");
            length += 1 + usize::from(is_crlf);
            if self.rest.as_bytes()[length - 1] == b'\n' {
                self.ending = None;
                self.last_ending = if is_crlf { "\r\n" } else { "\n" };
            }
        }
        let (passed, rest) = self.rest.split_at(length);
        self.rest = rest;
        self.offset_with_lf = offset_with_lf;
        passed
    }

    /// The ending of the current line, or of the previous line if the current one has none.
    fn ending(&mut self) -> &'static str {
        self.ending.get_or_insert_with(|| endings(self.rest).next().unwrap_or(self.last_ending))
    }
}
