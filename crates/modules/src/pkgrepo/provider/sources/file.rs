//! A file of apt's sources in memory. Its entries can be replaced while its comments and layout
//! stay.

use std::ops::Range;
use std::path::PathBuf;

use brine_module_api::disk::Text;

use super::Entry;

pub struct SourceFile {
    pub path: PathBuf,
    pub text: Text,
}

impl SourceFile {
    /// Whether the file is in the deb822 format.
    pub fn has_stanzas(&self) -> bool {
        self.path.extension().is_some_and(|ending| ending == "sources")
    }

    /// The entries, each with the range of its lines. The comments before and after a stanza's
    /// fields are no part of it.
    fn find_entries(&self) -> Vec<(Range<usize>, Entry)> {
        let lines: Vec<(usize, &str)> = self.text.lines().enumerate().collect();
        if !self.has_stanzas() {
            let entry = |(at, line)| Some((at..at + 1, Entry::of_line(line)?));
            return lines.into_iter().filter_map(entry).collect();
        }
        let stanza = |paragraph: &[(usize, &str)]| {
            let mut fields = paragraph.iter().filter(|(_, line)| !line.starts_with('#'));
            let first = fields.next()?;
            let range = first.0..fields.next_back().unwrap_or(first).0 + 1;
            let own = lines[range.clone()].iter().map(|(_, line)| line.to_string()).collect();
            Some((range, Entry::Stanza(own)))
        };
        lines.split(|(_, line)| line.is_empty()).filter_map(stanza).collect()
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry> + use<> {
        self.find_entries().into_iter().map(|(_, entry)| entry)
    }

    /// Replaces each entry by the entries that `change` returns for it. With `None` the entry
    /// stays.
    pub fn replace(&mut self, mut change: impl FnMut(&Entry) -> Option<Vec<Entry>>) {
        let changed = |(range, entry)| Some((range, change(&entry)?));
        let changes: Vec<_> = self.find_entries().into_iter().filter_map(changed).collect();
        let separator = if self.has_stanzas() { "\n\n" } else { "\n" };
        for (range, entries) in changes.into_iter().rev() {
            let texts: Vec<String> = entries.iter().map(Entry::text).collect();
            match entries.is_empty() {
                true => self.text.splice(self.with_separator(range), None::<&str>),
                false => self.text.splice(range, [texts.join(separator)]),
            }
        }
    }

    /// Widens a stanza's range by the empty line that its removal would leave behind.
    fn with_separator(&self, Range { start, end }: Range<usize>) -> Range<usize> {
        let before = start.checked_sub(1).and_then(|at| self.text.lines().nth(at));
        match (before, self.text.lines().nth(end)) {
            (None | Some(""), Some("")) if self.has_stanzas() => start..end + 1,
            (Some(""), None) if self.has_stanzas() => start - 1..end,
            _ => start..end,
        }
    }

    /// Adds an entry at the end. A line is turned into a stanza if the file has stanzas.
    pub fn append(&mut self, entry: &Entry) {
        if !self.has_stanzas() {
            return self.text.extend([entry.text()]);
        }
        let gap =
            self.text.lines().next_back().filter(|line| !line.is_empty()).map(|_| String::new());
        let stanza = if entry.is_line() { entry.to_stanza() } else { entry.clone() };
        self.text.extend(gap.into_iter().chain([stanza.text()]));
    }
}
