//! Arguments and return values, and their JSON form.
//!
//! A return value may hold placeholders for the run's output, so that output is sent and stored
//! only once.

use serde_json::Value as Json;

use crate::v1::value::Kind;
use crate::v1::{Entry, List, Map, Stream, Value};

impl Value {
    /// The placeholder for a stream of the run's output.
    pub fn output(stream: Stream) -> Self {
        Kind::Output(stream.into()).into()
    }

    pub fn map<'a>(entries: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        let entry = |(key, value): (&str, Value)| Entry { key: key.into(), value: Some(value) };
        Kind::Map(Map { entries: entries.into_iter().map(entry).collect() }).into()
    }

    fn children(&self) -> impl Iterator<Item = &Value> {
        let (items, entries): (&[Value], &[Entry]) = match &self.kind {
            Some(Kind::List(list)) => (&list.items, &[]),
            Some(Kind::Map(map)) => (&[], &map.entries),
            _ => (&[], &[]),
        };
        items.iter().chain(entries.iter().filter_map(|entry| entry.value.as_ref()))
    }

    /// The depth of the lists and maps in this value.
    pub fn nesting(&self) -> usize {
        self.children().map(|child| 1 + child.nesting()).max().unwrap_or(0)
    }

    /// How many placeholders for output this value holds.
    pub fn output_references(&self) -> usize {
        match self.kind {
            Some(Kind::Output(_)) => 1,
            _ => self.children().map(Self::output_references).sum(),
        }
    }

    /// Replaces each placeholder for output with the stream's [value](crate::output::value).
    pub fn fill_output(&mut self, value_of: &impl Fn(Stream) -> Value) {
        match &mut self.kind {
            Some(Kind::Output(stream)) => {
                *self = value_of(Stream::try_from(*stream).unwrap_or_default());
            }
            Some(Kind::List(list)) => {
                list.items.iter_mut().for_each(|item| item.fill_output(value_of))
            }
            Some(Kind::Map(map)) => {
                let values = map.entries.iter_mut().filter_map(|entry| entry.value.as_mut());
                values.for_each(|value| value.fill_output(value_of));
            }
            _ => {}
        }
    }

    /// A placeholder that was not filled becomes, for example, `{"output": "stdout"}`.
    pub fn into_json(self) -> Json {
        match self.kind {
            None => Json::Null,
            Some(Kind::Boolean(value)) => value.into(),
            Some(Kind::Integer(value)) => value.into(),
            Some(Kind::Real(value)) => value.into(),
            Some(Kind::Text(value)) => value.into(),
            Some(Kind::List(list)) => list.items.into_iter().map(Self::into_json).collect(),
            Some(Kind::Map(map)) => {
                let pair = |entry: Entry| (entry.key, entry.value.unwrap_or_default().into_json());
                map.entries.into_iter().map(pair).collect()
            }
            Some(Kind::Output(stream)) => {
                serde_json::json!({"output": Stream::try_from(stream).unwrap_or_default().name()})
            }
        }
    }
}

impl From<Kind> for Value {
    fn from(kind: Kind) -> Self {
        Self { kind: Some(kind) }
    }
}

impl From<Json> for Value {
    fn from(json: Json) -> Self {
        match json {
            Json::Null => Self::default(),
            Json::Bool(value) => value.into(),
            Json::Number(number) => match number.as_i64() {
                Some(integer) => integer.into(),
                None => Kind::Real(number.as_f64().unwrap_or_default()).into(),
            },
            Json::String(text) => Kind::Text(text).into(),
            Json::Array(items) => items.into_iter().map(Self::from).collect::<Vec<_>>().into(),
            Json::Object(map) => {
                let entry = |(key, value): (String, Json)| Entry { key, value: Some(value.into()) };
                Kind::Map(Map { entries: map.into_iter().map(entry).collect() }).into()
            }
        }
    }
}

impl From<bool> for Value {
    fn from(value: bool) -> Self {
        Kind::Boolean(value).into()
    }
}

impl From<i64> for Value {
    fn from(value: i64) -> Self {
        Kind::Integer(value).into()
    }
}

impl From<&str> for Value {
    fn from(value: &str) -> Self {
        Kind::Text(value.into()).into()
    }
}

impl From<Vec<Value>> for Value {
    fn from(items: Vec<Value>) -> Self {
        Kind::List(List { items }).into()
    }
}
