//! Lists and maps that change in place, as Python's do, and their way to and from JSON.
//!
//! All that one of them holds is changeable too, and none holds itself.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};

use indexmap::IndexMap;
use minijinja::value::{Enumerator, Object, ObjectRepr, Tuple, ValueKind};
use minijinja::{ErrorKind, State, Value};
use serde_json::Value as Json;

use super::{MAX_OUTPUT, Result, fault, lock};
use crate::{data, python};

const MAX_DEPTH: usize = 100;
/// In one value, at all depths.
pub const MAX_ITEMS: usize = 2_000_000;

#[derive(Debug)]
pub struct List(Mutex<Vec<Value>>);

#[derive(Debug)]
pub struct Dict(Mutex<IndexMap<Value, Value>>);

pub fn list(items: impl IntoIterator<Item = Value>) -> Value {
    Value::from_object(List(Mutex::new(items.into_iter().collect())))
}

pub fn dict(entries: impl IntoIterator<Item = (Value, Value)>) -> Value {
    Value::from_object(Dict(Mutex::new(entries.into_iter().collect())))
}

impl List {
    pub fn items(&self) -> MutexGuard<'_, Vec<Value>> {
        lock(&self.0)
    }
}

impl Dict {
    pub fn of(value: &Value) -> Result<&Self> {
        let found = value.downcast_object_ref();
        found.ok_or_else(|| fault(format!("this needs a map, and has a {}", value.kind())))
    }

    pub fn entries(&self) -> MutexGuard<'_, IndexMap<Value, Value>> {
        lock(&self.0)
    }

    pub fn get(&self, key: &Value) -> Option<Value> {
        if is_container(key) && !key.is_tuple() { None } else { self.entries().get(key).cloned() }
    }
}

pub fn insert(map: &Value, key: Value, value: &Value) -> Result<()> {
    if is_container(&key) && !key.is_tuple() {
        return Err(fault("a list or a map cannot be a key"));
    }
    let (key, value) = (own_for(map, &key)?, own_for(map, value)?);
    Dict::of(map)?.entries().insert(key, value);
    Ok(())
}

impl Object for List {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.items().get(key.as_usize()?).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.items().clone())
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        Some(self.items().len())
    }
}

impl Object for Dict {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get(key)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.entries().keys().cloned().collect())
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        Some(self.entries().len())
    }
}

/// The engine has objects of its own that look like maps: macros, modules, namespaces and loops.
fn is_map(value: &Value) -> bool {
    value.kind() == ValueKind::Map
        && (value.downcast_object_ref::<Dict>().is_some()
            || value.downcast_object_ref::<IndexMap<Value, Value>>().is_some()
            || value.is_kwargs())
}

pub fn is_container(value: &Value) -> bool {
    matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable) || is_map(value)
}

pub fn is_owned(value: &Value) -> bool {
    value.downcast_object_ref::<List>().is_some() || value.downcast_object_ref::<Dict>().is_some()
}

pub fn defined(value: &Value) -> Result<()> {
    if value.is_undefined() { Err(ErrorKind::UndefinedError.into()) } else { Ok(()) }
}

pub fn items(value: &Value) -> Result<Vec<Value>> {
    defined(value)?;
    if value.is_none() {
        return Err(fault("this needs a list, and has None"));
    }
    let items: Vec<Value> =
        value.try_iter()?.checked().take(MAX_ITEMS + 1).collect::<Result<_>>()?;
    if items.len() > MAX_ITEMS { Err(too_large()) } else { Ok(items) }
}

pub fn entries(value: &Value) -> Result<Vec<(Value, Value)>> {
    if let Some(map) = value.downcast_object_ref::<Dict>() {
        return Ok(map.entries().iter().map(|(key, value)| (key.clone(), value.clone())).collect());
    }
    defined(value)?;
    let pairs = value
        .as_object()
        .filter(|_| value.kind() == ValueKind::Map)
        .and_then(|map| map.try_iter_pairs());
    pairs
        .map(Iterator::collect)
        .ok_or_else(|| fault(format!("this needs a map, and has a {}", value.kind())))
}

pub fn too_large() -> minijinja::Error {
    fault(format!(
        "a value may hold {MAX_ITEMS} items at most, nested {MAX_DEPTH} deep, with 64 MiB of text"
    ))
}

/// One pass over a value, within the limits.
#[derive(Default)]
struct Walk<'a> {
    visited: usize,
    /// Of text.
    bytes: usize,
    /// What the value is about to be put into.
    holder: Option<&'a Value>,
    copies: bool,
}

impl Walk<'_> {
    fn step(&mut self, value: &Value, depth: usize) -> Result<usize> {
        self.visited += 1;
        self.bytes += value.as_str().map_or(0, str::len);
        if self.visited > MAX_ITEMS || self.bytes > MAX_OUTPUT || depth > MAX_DEPTH {
            Err(too_large())
        } else {
            Ok(depth + 1)
        }
    }

    fn own(&mut self, value: &Value, depth: usize) -> Result<Value> {
        let depth = self.step(value, depth)?;
        if !is_container(value) {
            return Ok(value.clone());
        }
        let is_kept = is_owned(value) && !self.copies;
        if is_kept && self.holder.is_some_and(|holder| minijinja::tests::is_sameas(holder, value)) {
            return Err(fault("a list or a map cannot hold itself"));
        }
        let owned = if is_map(value) {
            let owned =
                entries(value)?.into_iter().map(|(key, value)| Ok((key, self.own(&value, depth)?)));
            let owned = owned.collect::<Result<Vec<_>>>()?;
            (!is_kept).then(|| dict(owned))
        } else {
            let owned = items(value)?
                .iter()
                .map(|item| self.own(item, depth))
                .collect::<Result<Vec<_>>>()?;
            (!is_kept)
                .then(|| if value.is_tuple() { Tuple::from(owned).into() } else { list(owned) })
        };
        Ok(owned.unwrap_or_else(|| value.clone()))
    }

    fn json(&mut self, value: &Value, depth: usize) -> Result<Json> {
        let depth = self.step(value, depth)?;
        defined(value)?;
        Ok(match value.kind() {
            ValueKind::None => Json::Null,
            ValueKind::Bool => value.is_true().into(),
            ValueKind::Number if !value.is_integer() => f64::try_from(value.clone())?.into(),
            ValueKind::Number => match value.as_i64() {
                Some(number) => number.into(),
                None => u64::try_from(value.clone())?.into(),
            },
            _ if is_map(value) => (entries(value)?.iter())
                .map(|(key, value)| {
                    Ok((data::key_of(self.json(key, depth)?), self.json(value, depth)?))
                })
                .collect::<Result<_>>()?,
            _ if is_container(value) => {
                items(value)?.iter().map(|item| self.json(item, depth)).collect::<Result<_>>()?
            }
            _ => value.to_string().into(),
        })
    }
}

/// The same value, changeable. What was so already is shared, not copied.
pub fn own(value: &Value) -> Result<Value> {
    if is_owned(value) { Ok(value.clone()) } else { Walk::default().own(value, 0) }
}

/// Like [`own`], at the render's cost. A large value that is wrapped again and again takes long.
pub fn own_paid(state: &State, value: &Value) -> Result<Value> {
    if is_owned(value) || !is_container(value) {
        return Ok(value.clone());
    }
    let mut walk = Walk::default();
    let owned = walk.own(value, 0)?;
    state.consume_fuel(walk.visited as u64 / 4).map(|()| owned)
}

pub fn own_for(holder: &Value, value: &Value) -> Result<Value> {
    Walk { holder: Some(holder), ..Walk::default() }.own(value, 0)
}

pub fn copy(value: &Value) -> Result<Value> {
    Walk { copies: true, ..Walk::default() }.own(value, 0)
}

/// With [typed keys](data::key_of).
pub fn to_json(value: &Value) -> Result<Json> {
    Walk::default().json(value, 0)
}

pub fn from_json(value: &Json) -> Value {
    match value {
        Json::Null => ().into(),
        Json::Bool(value) => (*value).into(),
        Json::Number(number) => (number.as_i64().map(Value::from))
            .or_else(|| number.as_u64().map(Value::from))
            .unwrap_or_else(|| number.as_f64().into()),
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => list(items.iter().map(from_json)),
        Json::Object(entries) => dict(
            entries
                .iter()
                .map(|(key, value)| (from_json(&data::value_of_key(key)), from_json(value))),
        ),
    }
}

/// As Python prints it. Text with a line break is in double quotes, where YAML reads `\n` as one.
pub fn repr(value: &Value) -> Result<String> {
    struct Shown(Value);
    impl fmt::Display for Shown {
        fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
            let (value, shown) = (&self.0, |item: Value| Shown(item).to_string());
            let joined = || {
                items(value)
                    .unwrap_or_default()
                    .into_iter()
                    .map(shown)
                    .collect::<Vec<_>>()
                    .join(", ")
            };
            match value.as_str() {
                Some(text) if text.contains(char::is_control) => {
                    write!(out, "{}", Json::from(text))
                }
                Some(text) => out.write_str(&python::quote(text)),
                None if is_map(value) => {
                    let pairs = entries(value).unwrap_or_default().into_iter();
                    let pairs =
                        pairs.map(|(key, value)| format!("{}: {}", shown(key), shown(value)));
                    write!(out, "{{{}}}", pairs.collect::<Vec<_>>().join(", "))
                }
                None if value.is_tuple() && value.len() == Some(1) => {
                    write!(out, "({},)", joined())
                }
                None if value.is_tuple() => write!(out, "({})", joined()),
                None if is_container(value) => write!(out, "[{}]", joined()),
                None => write!(out, "{value}"),
            }
        }
    }
    // It finds what is undefined, or too large.
    to_json(value)?;
    Ok(Shown(value.clone()).to_string())
}

/// Python's `str`.
pub fn text(value: &Value) -> Result<String> {
    if is_container(value) { repr(value) } else { defined(value).map(|()| value.to_string()) }
}

/// As [`data::traverse`], with keys of any type.
pub fn traverse(data: &Value, path: &Value, delimiter: &str) -> Result<Option<Value>> {
    let parts = match path.as_str() {
        Some(path) => path.split(delimiter).map(Value::from).collect(),
        None if is_container(path) => items(path)?,
        None => vec![path.clone()],
    };
    let child = |data: &Value, key: &Value| {
        data.get_item(key).ok().filter(|value| is_map(data) && !value.is_undefined())
    };
    Ok(parts.iter().try_fold(data.clone(), |data, part| {
        let typed =
            || part.as_str().map_or(part.clone(), |text| from_json(&crate::yaml::resolve(text)));
        if is_map(&data) {
            return child(&data, part).or_else(|| child(&data, &typed()));
        }
        let items = items(&data).ok().filter(|_| is_container(&data))?;
        let index = typed().as_i64().filter(|_| typed().is_integer());
        let key = index.map_or(part.clone(), Value::from);
        items.iter().find_map(|item| child(item, &key)).or_else(|| {
            let index =
                index.map(|index| if index < 0 { index + items.len() as i64 } else { index })?;
            items.get(usize::try_from(index).ok()?).cloned()
        })
    }))
}
