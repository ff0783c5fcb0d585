//! Writes YAML as Salt does: in block style, with sorted keys, and long text folded at 80 columns.

use serde_json::Value as Json;

use super::anchors::mark_of;
use super::scalar;
use crate::{data, python};

const WIDTH: usize = 80;
/// A key that is longer must be marked with `?`.
const LONGEST_SIMPLE_KEY: usize = 128;

/// Writes block style with sorted keys. The text ends with a line break, and holds no other control
/// character.
pub fn emit(value: &Json) -> String {
    emit_with(value, Flow::Never)
}

/// Which lists and maps are written in brackets.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Flow {
    #[default]
    Never,
    /// Only the lists and maps that hold nothing but scalars.
    Innermost,
    Always,
}

/// Like [`emit`], with a choice of brackets.
pub fn emit_with(value: &Json, flow: Flow) -> String {
    fn sort_all(value: &mut Json) {
        match value {
            Json::Array(items) => items.iter_mut().for_each(sort_all),
            Json::Object(entries) => {
                sort_keys(entries);
                entries.values_mut().for_each(sort_all);
            }
            _ => {}
        }
    }
    let mut sorted = value.clone();
    sort_all(&mut sorted);
    emit_in_order(&sorted, flow)
}

/// Like [`emit_with`], without sorting the keys.
pub fn emit_in_order(value: &Json, flow: Flow) -> String {
    let mut emitter = Emitter { flow, ..Emitter::default() };
    emitter.node(value, 0, 2);
    emitter.text + "\n"
}

#[derive(Default)]
struct Emitter {
    text: String,
    column: usize,
    flow: Flow,
}

fn children(value: &Json) -> impl Iterator<Item = &Json> {
    let in_map = value.as_object().into_iter().flat_map(|entries| entries.values());
    value.as_array().into_iter().flatten().chain(in_map)
}

/// Sorts a map's keys as Python would. If Python could not compare them, such as a number with
/// text, the order stays.
pub fn sort_keys(entries: &mut serde_json::Map<String, Json>) {
    let number = |key: &str| match data::value_of_key(key) {
        Json::Bool(flag) => Some(f64::from(flag)),
        other => other.as_f64(),
    };
    if entries.keys().all(|key| data::value_of_key(key).is_string()) {
        entries.sort_keys();
    } else if let Some(numbers) = entries.keys().map(|key| number(key)).collect::<Option<Vec<_>>>()
    {
        let mut numbered: Vec<_> = numbers.into_iter().zip(std::mem::take(entries)).collect();
        numbered.sort_by(|(left, _), (right, _)| left.total_cmp(right));
        entries.extend(numbered.into_iter().map(|(_, entry)| entry));
    }
}

fn is_collection(value: &Json) -> bool {
    value.is_array() || (value.is_object() && data::binary(value).is_none())
}

fn is_unprintable(c: char) -> bool {
    (c.is_control() && c != '\n')
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffe}'..)
}

/// Whether other YAML readers would take this text for a date, a number or a special key, though
/// Salt's does not.
fn is_ambiguous(text: &str) -> bool {
    let shape: String =
        text.chars().take(11).map(|c| if c.is_ascii_digit() { '0' } else { c }).collect();
    let is_huge_number =
        text.trim_start_matches(['-', '+']).bytes().all(|byte| byte.is_ascii_digit())
            && text.len() > 18;
    ["0000-00-00", "0000-00-00T", "0000-00-00 "].contains(&shape.as_str())
        || is_huge_number
        || [".inf", "-.inf", "+.inf", ".nan", "<<", "="].contains(&text.to_lowercase().as_str())
}

/// Whether the text reads back unchanged without quotes.
fn may_be_plain(text: &str) -> bool {
    let first_word = text.split(' ').next().unwrap_or_default();
    scalar::resolve(text).is_string()
        && !is_ambiguous(text)
        && !text.starts_with(|c| " #,[]{}&*!|>'\"%@`".contains(c))
        && !["-", "?"].contains(&first_word)
        && !["---", "..."].iter().any(|marker| text.starts_with(marker))
        && !text.ends_with([' ', ':'])
        && !["\n", ": ", " #"].iter().any(|part| text.contains(part))
}

impl Emitter {
    fn put(&mut self, text: &str) {
        self.text += text;
        self.column += text.chars().count();
    }

    fn new_line(&mut self, indent: usize) {
        self.text.push('\n');
        self.column = 0;
        self.put(&" ".repeat(indent));
    }

    /// Whether a value is written in block style, with a line for each item.
    fn is_block(&self, value: &Json) -> bool {
        if let Some((_, anchored)) = mark_of(value) {
            return anchored.is_some_and(|value| self.is_block(value));
        }
        match self.flow {
            Flow::Never => is_collection(value) && children(value).next().is_some(),
            Flow::Innermost => children(value).any(is_collection),
            Flow::Always => false,
        }
    }

    /// Starts an item in brackets, on a new line if this one is full.
    fn separate(&mut self, index: usize, hanging: usize) {
        self.put(if index > 0 { "," } else { "" });
        if self.column > WIDTH {
            self.new_line(hanging);
        } else if index > 0 {
            self.put(" ");
        }
    }

    /// Writes a value in flow style. Continuation lines begin at the column `hanging`.
    fn in_brackets(&mut self, value: &Json, hanging: usize) {
        if let Some((mark, anchored)) = mark_of(value) {
            self.put(mark);
            if let Some(value) = anchored {
                self.put(" ");
                self.in_brackets(value, hanging);
            }
            return;
        }
        match value {
            Json::Array(items) => {
                self.put("[");
                for (index, item) in items.iter().enumerate() {
                    self.separate(index, hanging);
                    self.in_brackets(item, hanging + 2);
                }
                self.put("]");
            }
            Json::Object(entries) if is_collection(value) => {
                self.put("{");
                for (index, (key, value)) in entries.iter().enumerate() {
                    self.separate(index, hanging);
                    if !self.key(key, hanging + 2, true) {
                        self.put(" ");
                    }
                    self.put(": ");
                    self.in_brackets(value, hanging + 2);
                }
                self.put("}");
            }
            Json::String(text) => self.scalar(text, Some(hanging), true),
            scalar => self.node(scalar, 0, 0),
        }
    }

    /// Writes any value. A block's lines begin at the column `indent`, and a scalar's continuation
    /// lines at `hanging`.
    fn node(&mut self, value: &Json, indent: usize, hanging: usize) {
        if let Some((anchor, Some(value))) = mark_of(value).filter(|_| self.is_block(value)) {
            self.put(anchor);
            self.new_line(indent);
            return self.node(value, indent, hanging);
        }
        match value {
            Json::Array(items) if self.is_block(value) => {
                for (index, item) in items.iter().enumerate() {
                    if index > 0 {
                        self.new_line(indent);
                    }
                    self.put("- ");
                    self.node(item, indent + 2, indent + 2);
                }
            }
            Json::Object(entries) if self.is_block(value) => {
                for (index, (key, value)) in entries.iter().enumerate() {
                    if index > 0 {
                        self.new_line(indent);
                    }
                    self.entry(key, value, indent);
                }
            }
            Json::Array(_) | Json::Object(_) if is_collection(value) => {
                self.in_brackets(value, hanging)
            }
            Json::Object(_) => self.put(&format!("{} {}", data::BINARY, value[data::BINARY])),
            Json::String(text) => self.scalar(text, Some(hanging), false),
            // YAML 1.1 wants a point before an exponent.
            Json::Number(_) => match python::repr(value) {
                number if number.contains('.') => self.put(&number),
                number => self.put(&number.replace('e', ".0e")),
            },
            other => self.put(&other.to_string()),
        }
    }

    /// Writes a key, and returns whether it is a simple key: one that needs no `?`.
    fn key(&mut self, key: &str, hanging: usize, is_in_brackets: bool) -> bool {
        let is_simple = key.len() <= LONGEST_SIMPLE_KEY && !key.contains(['\n', '\r']);
        self.put(if is_simple { "" } else { "? " });
        match data::value_of_key(key) {
            Json::String(key) => self.scalar(&key, (!is_simple).then_some(hanging), is_in_brackets),
            typed => self.node(&typed, 0, 0),
        }
        is_simple
    }

    fn entry(&mut self, key: &str, value: &Json, indent: usize) {
        if !self.key(key, indent + 2, false) {
            self.new_line(indent);
            self.put(": ");
            return self.node(value, indent + 2, indent + 2);
        }
        self.put(":");
        let anchored = mark_of(value).and_then(|(_, anchored)| anchored);
        let inner = if anchored.unwrap_or(value).is_array() { indent } else { indent + 2 };
        if self.is_block(value) && anchored.is_none() {
            self.new_line(inner)
        } else {
            self.put(" ")
        }
        self.node(value, inner, indent + 2);
    }

    /// Writes text in the plainest style that keeps it. With no `hanging` indent, the text is not
    /// folded.
    fn scalar(&mut self, text: &str, hanging: Option<usize>, is_in_brackets: bool) {
        let needs_escapes =
            text.contains(is_unprintable) || text.contains(" \n") || text.contains("\n ");
        let has_flow_mark = is_in_brackets && text.contains([',', '?', ':', '[', ']', '{', '}']);
        if needs_escapes {
            self.double_quoted(text, hanging);
        } else if may_be_plain(text) && !has_flow_mark {
            self.folded(text, hanging);
        } else {
            self.put("'");
            self.folded(&text.replace('\'', "''"), hanging);
            self.put("'");
        }
    }

    fn folded(&mut self, text: &str, hanging: Option<usize>) {
        let Some(indent) = hanging else { return self.put(text) };
        let mut previous = ' ';
        let mut rest = text.chars().peekable();
        while let Some(c) = rest.next() {
            let next = rest.peek().copied().unwrap_or(' ');
            match c {
                // One line break reads as a space, so a run of them needs one more.
                '\n' if next == '\n' => self.text.push('\n'),
                '\n' => {
                    self.text.push('\n');
                    self.new_line(indent);
                }
                ' ' if previous != ' ' && next != ' ' && self.column > WIDTH => {
                    self.new_line(indent)
                }
                _ => self.put(c.encode_utf8(&mut [0; 4])),
            }
            previous = c;
        }
    }

    fn double_quoted(&mut self, text: &str, hanging: Option<usize>) {
        self.put("\"");
        let mut previous = ' ';
        let mut rest = text.chars().peekable();
        while let Some(c) = rest.next() {
            let may_fold = c == ' ' && previous != ' ' && self.column > WIDTH;
            match (hanging.filter(|_| may_fold), rest.peek()) {
                (Some(indent), Some(next)) => {
                    self.new_line(indent);
                    // A space at the start of a line would count as indent.
                    self.put(if *next == ' ' { "\\" } else { "" });
                }
                _ if is_unprintable(c) || "\n\\\"".contains(c) => self.put(&escape(c)),
                _ => self.put(c.encode_utf8(&mut [0; 4])),
            }
            previous = c;
        }
        self.put("\"");
    }
}

/// The text in double quotes, on one line.
pub(crate) fn double_quoted(text: &str) -> String {
    let mut emitter = Emitter::default();
    emitter.double_quoted(text, None);
    emitter.text
}

/// Like [`double_quoted`], with an escape for each character that is not ASCII.
pub(crate) fn ascii_double_quoted(text: &str) -> String {
    let in_ascii = |c: char| if c.is_ascii() { c.into() } else { escape(c) };
    double_quoted(text).chars().map(in_ascii).collect()
}

/// The escape for a character that cannot stand for itself in double quotes.
fn escape(c: char) -> String {
    let named = "\0\x07\x08\t\n\x0b\x0c\r\x1b\"\\\u{85}\u{a0}\u{2028}\u{2029}".chars();
    match (named.zip("0abtnvfre\"\\N_LP".chars()).find(|(own, _)| *own == c), u32::from(c)) {
        (Some((_, name)), _) => format!("\\{name}"),
        (None, code @ ..=0xff) => format!("\\x{code:02X}"),
        (None, code @ ..=0xffff) => format!("\\u{code:04X}"),
        (None, code) => format!("\\U{code:08X}"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_layout_is_salts() {
        let value = json!({"z": [[1, 2], {"k": "v", "l": []}], "a": {"b": null, "c": "", "d": "l1\nl2", "e": "yes"}});
        let expected = "a:\n  b: null\n  c: ''\n  d: 'l1\n\n    l2'\n  e: 'yes'\nz:\n- - 1\n  - 2\n- k: v\n  l: []\n";
        assert_eq!(emit(&value), expected);
    }

    #[test]
    fn folded_brackets_read_back_at_any_indent() {
        let value =
            json!({"list": vec!["several words"; 20], "lines": "a\nb", "tab": "a\tb ".repeat(40)});
        let written = emit_with(&value, Flow::Always);
        assert!(written.lines().count() > 3, "{written}");
        let read = crate::yaml::parse(&format!("a:\n  b:\n    - c: {written}    - d\n")).unwrap();
        assert_eq!(read.to_json(), json!({"a": {"b": [{"c": value}, "d"]}}));
    }

    #[test]
    fn whatever_is_written_reads_back_the_same() {
        let pieces = [
            "a",
            " ",
            "  ",
            "\n",
            ":",
            "#",
            "-",
            "'",
            "\"",
            "\\",
            "?",
            "1",
            "0",
            ".",
            "no",
            "\t",
            "\x1b",
            "é",
            "[",
            "*",
            "---",
            "\u{85}",
            "~",
            "<<",
            "some words that make a line long enough to fold",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let mut text = || {
                (0..random.usize(..7))
                    .map(|_| pieces[random.usize(..pieces.len())])
                    .collect::<String>()
            };
            let value = json!({text(): [text(), {text(): text()}, 1e-7, 2.0, 1e300]});
            let flow = [Flow::Never, Flow::Innermost, Flow::Always][random.usize(..3)];
            let written = emit_with(&value, flow);
            let read =
                crate::yaml::parse(&written).unwrap_or_else(|error| panic!("{error}: {written}"));
            assert_eq!(read.to_json(), value, "{written}");
        }
    }
}
