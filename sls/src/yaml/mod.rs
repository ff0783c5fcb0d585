//! YAML in Salt's dialect, as a tree that remembers lines and the exact text of each scalar.

mod emitter;
mod loader;
mod scalar;

use serde_json::Value as Json;

pub use emitter::emit;
pub use loader::parse;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct YamlError {
    pub line: usize,
    pub message: String,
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
        self.convert(scalar::resolve)
    }

    /// Like [`to_json`](Self::to_json), with every scalar as text.
    pub fn to_json_text(&self) -> Json {
        self.convert(|text| text.into())
    }

    fn convert(&self, plain: fn(&str) -> Json) -> Json {
        match &self.kind {
            Kind::Plain(text) => plain(text),
            Kind::Quoted(text) => text.as_str().into(),
            Kind::List(items) => items.iter().map(|item| item.convert(plain)).collect(),
            Kind::Map(entries) => entries
                .iter()
                .map(|(key, value)| (key.name.clone(), value.convert(plain)))
                .collect(),
        }
    }
}
