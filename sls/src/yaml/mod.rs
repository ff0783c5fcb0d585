//! YAML in Salt's dialect, as a tree that remembers lines and the exact text of each scalar.

mod emitter;
mod loader;
mod scalar;

use serde_json::Value as Json;

use crate::data;
pub use emitter::{Flow, emit, emit_with};
pub use loader::parse;
pub(crate) use scalar::resolve;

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
    /// Its type depends on how it looks.
    is_plain: bool,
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
        self.convert(scalar::resolve, |key| match key.is_plain {
            true => data::key_of(scalar::resolve(&key.name)),
            false => data::key_of(key.name.as_str().into()),
        })
    }

    /// All of it is on line 1.
    pub fn from_json(value: &Json) -> Self {
        let key = |name: &String| Key { line: 1, name: name.clone(), is_plain: false };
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
