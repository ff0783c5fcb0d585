//! YAML in Salt's dialect, as a tree that remembers lines and the exact text of each scalar.

pub(crate) mod anchors;
mod emitter;
mod loader;
mod scalar;
mod spelling;
mod tag;

use serde_json::Value as Json;

use crate::data;
pub use emitter::{Flow, emit, emit_in_order, emit_with, sort_keys};
pub(crate) use emitter::{ascii_double_quoted, double_quoted};
pub use loader::parse;
pub(crate) use scalar::resolve;
pub use spelling::keep_spelling;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct YamlError {
    pub line: usize,
    pub message: String,
    /// The YAML parser refused the text. Other errors, such as a duplicate key, are in text that
    /// parses.
    pub(crate) is_yaml_syntax: bool,
}

impl YamlError {
    fn new(line: usize, message: impl Into<String>) -> Self {
        Self { line, message: message.into(), is_yaml_syntax: false }
    }
}

/// Parses JSON into the same tree as YAML. Empty text is null.
pub(crate) fn parse_json(text: &str) -> Result<Node, YamlError> {
    let text = if text.trim().is_empty() { "null" } else { text };
    match serde_json::from_str::<Json>(text) {
        Ok(value) => Ok(Node::from_json(&value)),
        Err(error) => Err(YamlError::new(error.line(), format!("this is not valid JSON: {error}"))),
    }
}

/// Whether a character looks like a space, but is none to YAML.
fn is_false_space(c: char) -> bool {
    (c.is_whitespace() && !c.is_ascii()) || c == '\u{200b}'
}

/// A hint about a character on or next to `line` that looks like a space, where YAML needs a real
/// one: in the indent, or after `:` or `-`. Such characters come with text pasted from a web page.
pub fn false_space_near(text: &str, line: usize) -> Option<String> {
    let mut near = (1..).zip(text.lines()).take(line + 1).skip(line.saturating_sub(2));
    near.find_map(|(number, text): (usize, &str)| {
        let (_, found) = text.char_indices().find(|(at, c)| {
            is_false_space(*c)
                && (text[..*at].ends_with([':', '-']) || text[..*at].trim().is_empty())
        })?;
        let name = if found == '\u{a0}' { "a no-break space" } else { "an unusual space" };
        let code = u32::from(found);
        Some(format!("line {number} has {name} (U+{code:04X}): replace it with a plain space"))
    })
}

#[derive(Clone, Debug)]
pub struct Node {
    /// Counted from 1.
    pub line: usize,
    pub kind: Kind,
}

#[derive(Clone, Debug)]
pub enum Kind {
    /// A scalar whose type depends on how it looks.
    Plain(String),
    /// A scalar that is text whatever it looks like.
    Quoted(String),
    List(Vec<Node>),
    /// In order. No key comes twice, and merge keys are resolved.
    Map(Vec<(Key, Node)>),
}

#[derive(Clone, Debug)]
pub struct Key {
    pub line: usize,
    pub name: String,
    /// The key has no quotes, so its type depends on how it looks.
    is_plain: bool,
}

impl Key {
    fn to_data(&self) -> String {
        match self.is_plain {
            true => data::key_of(scalar::resolve(&self.name)),
            false => data::key_of(self.name.as_str().into()),
        }
    }
}

impl Node {
    /// A scalar as it was written, so that `1.10` and `no` stay what they are.
    pub fn text(&self) -> Option<&str> {
        match &self.kind {
            Kind::Plain(text) | Kind::Quoted(text) => Some(text),
            Kind::List(_) | Kind::Map(_) => None,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(&self.kind, Kind::Plain(text) if scalar::resolve(text).is_null())
    }

    pub fn to_json(&self) -> Json {
        self.convert(scalar::resolve, |key| key.name.clone())
    }

    /// Like [`to_json`](Self::to_json), with every scalar as text.
    pub fn to_json_text(&self) -> Json {
        self.convert(|text| text.into(), |key| key.name.clone())
    }

    /// Like [`to_json`](Self::to_json), with [typed keys](data::key_of).
    pub fn to_data(&self) -> Json {
        self.convert(scalar::resolve, Key::to_data)
    }

    /// Converts JSON, which may have [typed keys](data::key_of). Every node is on line 1.
    pub fn from_json(value: &Json) -> Self {
        let key = |name: &String| match data::value_of_key(name) {
            Json::String(name) => Key { line: 1, name, is_plain: false },
            typed => Key { line: 1, name: emit(&typed).trim_end().into(), is_plain: true },
        };
        let kind = match value {
            Json::String(text) => Kind::Quoted(text.clone()),
            Json::Array(items) => Kind::List(items.iter().map(Self::from_json).collect()),
            Json::Object(entries) => Kind::Map(
                entries.iter().map(|(name, value)| (key(name), Self::from_json(value))).collect(),
            ),
            scalar => Kind::Plain(emit(scalar).trim_end().into()),
        };
        Self { line: 1, kind }
    }

    fn convert(&self, plain: fn(&str) -> Json, name: fn(&Key) -> String) -> Json {
        match &self.kind {
            Kind::Plain(text) => plain(text),
            Kind::Quoted(text) => text.as_str().into(),
            Kind::List(items) => items.iter().map(|item| item.convert(plain, name)).collect(),
            Kind::Map(entries) => {
                entries.iter().map(|(key, value)| (name(key), value.convert(plain, name))).collect()
            }
        }
    }
}
