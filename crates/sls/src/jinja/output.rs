//! A template's output, with a map from each of its lines back to the source.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use minijinja::{OutputSpan, OutputSpanKind};

use crate::Error;
use crate::yaml::YamlError;

pub struct Output {
    pub text: String,
    path: String,
    /// Which part of a template wrote each part of the text, in order. Empty if the text is its own
    /// source.
    spans: Vec<OutputSpan>,
    sources: BTreeMap<String, Arc<str>>,
}

impl Output {
    /// The output of a file that is no template.
    pub fn unchanged(path: &str, text: &str) -> Self {
        Self { text: text.into(), path: path.into(), spans: Vec::new(), sources: BTreeMap::new() }
    }

    pub(super) fn new(
        path: &str,
        text: String,
        spans: Vec<OutputSpan>,
        all: &BTreeMap<String, Arc<str>>,
    ) -> Self {
        let mut sources = BTreeMap::new();
        for file in spans.iter().map(OutputSpan::name) {
            if !sources.contains_key(file) {
                sources.extend(all.get(file).map(|text| (file.to_owned(), text.clone())));
            }
        }
        Self { text, path: path.into(), spans, sources }
    }

    /// The bytes of a line, without its indent. A line past the end counts as the last line.
    fn range_of(&self, line: usize) -> Range<usize> {
        let mut range = 0..0;
        for text in self.text.split_inclusive('\n').take(line) {
            range = range.end..range.end + text.len();
        }
        let text = self.text[range.clone()].trim_end();
        range.start + text.len() - text.trim_start().len()..range.start + text.len()
    }

    fn spans_in(&self, range: &Range<usize>) -> impl Iterator<Item = &OutputSpan> {
        let first = self.spans.partition_point(|span| span.output_range().end <= range.start);
        self.spans[first..].iter().take_while(|span| span.output_range().start <= range.end)
    }

    /// The file and the line of source that wrote a line of the output.
    pub fn source_of(&self, line: usize) -> (&str, usize) {
        let range = self.range_of(line);
        let Some(span) = self.spans_in(&range).next() else { return (&self.path, line) };
        let passed = match span.kind() {
            OutputSpanKind::Raw => {
                self.text.get(span.output_range().start..range.start).unwrap_or_default()
            }
            _ => "",
        };
        (span.name(), span.line() + passed.matches('\n').count())
    }

    /// Locates an error at the source of a line of the output, unless it already has a location.
    pub fn mark(&self, error: Error, line: usize) -> Error {
        if error.has_location() {
            return error;
        }
        let (file, source_line) = self.source_of(line);
        let source = self.sources.get(file).map_or(self.text.as_str(), |text| text);
        error.at(file, source_line, source).rendered(self.text.lines().nth(line.saturating_sub(1)))
    }

    /// Locates an error from parsing the output, and adds a hint at its likely cause.
    pub fn explain(&self, YamlError { line, message, is_yaml_syntax }: YamlError) -> Error {
        let error = Error::new(message);
        if !is_yaml_syntax {
            return self.mark(error.quoting(), line);
        }
        let has_value = |line: &usize| {
            self.spans_in(&self.range_of(*line)).any(|span| span.kind() != OutputSpanKind::Raw)
        };
        // After a `{{ value }}` of several lines, the parser fails one line late.
        match [line, line.saturating_sub(1)].into_iter().find(has_value) {
            Some(line) => self
                .mark(error, line)
                .hint("a value that YAML could misread needs a filter, as in `{{ value | yaml }}`"),
            None => self.mark(error, line).hint(
                "check the indent, and put quotes around text that has `: ` or begins with a sign",
            ),
        }
    }
}
