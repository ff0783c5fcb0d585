//! Writes YAML as Salt does: in block style, with sorted keys, and long text folded at 80 columns.

use serde_json::Value as Json;

use super::scalar;
use crate::data;

const WIDTH: usize = 80;
/// A key that is longer must be marked with `?`.
const LONGEST_SIMPLE_KEY: usize = 127;

/// The text ends with a line break, and holds no other control character.
pub fn emit(value: &Json) -> String {
    emit_with(value, Flow::Never)
}

/// Which lists and maps are written in brackets. Those stay on one line, however long, so that a
/// template can put them at any indent.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Flow {
    #[default]
    Never,
    /// Those that hold only scalars.
    Innermost,
    Always,
}

pub fn emit_with(value: &Json, flow: Flow) -> String {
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

fn sorted(entries: &serde_json::Map<String, Json>) -> Vec<(&String, &Json)> {
    let mut entries: Vec<_> = entries.iter().collect();
    entries.sort_by_cached_key(|(key, _)| (data::value_of_key(key).as_i64(), *key));
    entries
}

fn is_unprintable(c: char) -> bool {
    (c.is_control() && c != '\n')
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// Other readers take these for dates or numbers, though Salt's does not.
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

    fn is_block(&self, value: &Json) -> bool {
        match self.flow {
            Flow::Never => children(value).next().is_some(),
            Flow::Innermost => children(value).any(|child| child.is_array() || child.is_object()),
            Flow::Always => false,
        }
    }

    fn in_brackets(&mut self, value: &Json) {
        match value {
            Json::Array(items) => {
                self.put("[");
                for (index, item) in items.iter().enumerate() {
                    self.put(if index > 0 { ", " } else { "" });
                    self.in_brackets(item);
                }
                self.put("]");
            }
            Json::Object(entries) => {
                self.put("{");
                for (index, (key, value)) in sorted(entries).into_iter().enumerate() {
                    self.put(if index > 0 { ", " } else { "" });
                    self.in_brackets(&data::value_of_key(key));
                    self.put(": ");
                    self.in_brackets(value);
                }
                self.put("}");
            }
            Json::String(text) if may_be_plain(text) && !text.contains(is_unprintable) => {
                match text.contains([',', '?', ':', '[', ']', '{', '}']) {
                    true => self.put(&format!("'{}'", text.replace('\'', "''"))),
                    false => self.put(text),
                }
            }
            Json::String(text) => self.scalar(text, None),
            scalar => self.node(scalar, 0, 0),
        }
    }

    /// A block's lines begin at `indent`, and the further lines of a scalar at `hanging`.
    fn node(&mut self, value: &Json, indent: usize, hanging: usize) {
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
                for (index, (key, value)) in sorted(entries).into_iter().enumerate() {
                    if index > 0 {
                        self.new_line(indent);
                    }
                    self.entry(key, value, indent);
                }
            }
            Json::Array(_) | Json::Object(_) => self.in_brackets(value),
            Json::String(text) => self.scalar(text, (self.flow != Flow::Always).then_some(hanging)),
            // YAML 1.1 wants a point before an exponent, and a sign after it.
            Json::Number(number) => match number.to_string().split_once('e') {
                Some((mantissa, exponent)) => {
                    let point = if mantissa.contains('.') { "" } else { ".0" };
                    self.put(&format!(
                        "{mantissa}{point}e{:+03}",
                        exponent.parse::<i32>().unwrap_or(0)
                    ));
                }
                None => self.put(&number.to_string()),
            },
            other => self.put(&other.to_string()),
        }
    }

    fn entry(&mut self, key: &str, value: &Json, indent: usize) {
        let is_long = key.len() > LONGEST_SIMPLE_KEY;
        self.put(if is_long { "? " } else { "" });
        match data::value_of_key(key) {
            Json::String(key) => self.scalar(&key, None),
            typed => self.node(&typed, 0, 0),
        }
        if is_long {
            self.new_line(indent);
        }
        self.put(":");
        let inner = if value.is_array() { indent } else { indent + 2 };
        if self.is_block(value) {
            self.new_line(inner)
        } else {
            self.put(" ")
        }
        self.node(value, inner, indent + 2);
    }

    /// With no `hanging` indent, it stays on one line.
    fn scalar(&mut self, text: &str, hanging: Option<usize>) {
        let needs_escapes = text.contains(is_unprintable)
            || text.contains(" \n")
            || text.contains("\n ")
            || (hanging.is_none() && text.contains('\n'));
        if needs_escapes {
            self.double_quoted(text);
        } else if may_be_plain(text) {
            self.folded(text, hanging);
        } else {
            self.put("'");
            self.folded(&text.replace('\'', "''"), hanging);
            self.put("'");
        }
    }

    fn folded(&mut self, text: &str, hanging: Option<usize>) {
        let Some(indent) = hanging else { return self.put(text) };
        let (mut previous, mut rest) = (' ', text.chars().peekable());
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

    fn double_quoted(&mut self, text: &str) {
        self.put("\"");
        for c in text.chars() {
            match c {
                '\n' | '\r' | '\t' | '\\' | '"' => self.put(&c.escape_default().to_string()),
                '\x1b' => self.put("\\e"),
                ..='\u{ff}' if is_unprintable(c) => self.put(&format!("\\x{:02X}", u32::from(c))),
                _ if is_unprintable(c) => self.put(&format!("\\u{:04X}", u32::from(c))),
                _ => self.put(c.encode_utf8(&mut [0; 4])),
            }
        }
        self.put("\"");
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
            let written = emit(&value);
            let read =
                crate::yaml::parse(&written).unwrap_or_else(|error| panic!("{error}: {written}"));
            assert_eq!(read.to_json(), value, "{written}");
        }
    }
}
