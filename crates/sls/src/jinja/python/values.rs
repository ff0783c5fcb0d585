//! Lists and maps that change in place, as Python's do, and their conversion to and from JSON.
//!
//! minijinja's own lists and maps are immutable. A value is *owned* once it is a [`List`] or a
//! [`Dict`] of this module. Two invariants hold: every list or map inside an owned value is owned
//! too, and no value contains itself.

use std::sync::{Arc, Mutex, MutexGuard};

use indexmap::{IndexMap, IndexSet};
use minijinja::Value;
use minijinja::value::{Enumerator, Object, ObjectRepr, Tuple, ValueKind};
use serde_json::Value as Json;

use super::arguments::Named;
use super::{Py, needs, repr};
use crate::jinja::{MAX_OUTPUT, Result, fuel, invalid, lock};
use crate::{data, yaml};

pub const MAX_DEPTH: usize = 100;
/// The most items in one value, counted at all depths.
pub const MAX_ITEMS: usize = 2_000_000;

#[derive(Debug)]
pub struct List(Mutex<Vec<Value>>);

#[derive(Debug)]
pub struct Dict {
    entries: Mutex<IndexMap<Value, Value>>,
    /// In Salt this would be an `OrderedDict`, as every map from an SLS is. `| yaml` does not sort
    /// such a map.
    pub is_ordered: bool,
}

pub fn list(items: impl IntoIterator<Item = Value>) -> Value {
    Value::from_object(List(Mutex::new(items.into_iter().collect())))
}

pub fn dict(entries: impl IntoIterator<Item = (Value, Value)>) -> Value {
    Dict::value(entries, false)
}

pub fn keywords(named: Named) -> Value {
    dict(named.into_iter().map(|(name, value)| (name.into(), value)))
}

pub fn tuple(items: Vec<Value>) -> Value {
    Tuple::from(items).into()
}

impl List {
    pub fn items(&self) -> MutexGuard<'_, Vec<Value>> {
        lock(&self.0)
    }
}

impl Dict {
    pub fn value(entries: impl IntoIterator<Item = (Value, Value)>, is_ordered: bool) -> Value {
        Value::from_object(Self { entries: Mutex::new(entries.into_iter().collect()), is_ordered })
    }

    pub fn of(value: &Value) -> Result<&Self> {
        value.downcast_object_ref().ok_or_else(|| needs("a map", value))
    }

    pub fn entries(&self) -> MutexGuard<'_, IndexMap<Value, Value>> {
        lock(&self.entries)
    }

    pub fn get(&self, key: &Value) -> Option<Value> {
        check_key(key).ok().and_then(|()| self.entries().get(key).cloned())
    }
}

pub fn is_ordered(value: &Value) -> bool {
    value.downcast_object_ref::<Dict>().is_some_and(|map| map.is_ordered)
}

/// Fails for a value that Python cannot hash.
pub fn check_key(key: &Value) -> Result<()> {
    match Py::of(key) {
        Py::Tuple => items(key)?.iter().try_for_each(check_key),
        Py::View(view) if view.is_indexed() => Ok(()),
        Py::Undefined | Py::List | Py::Dict | Py::View(_) | Py::Generator(_) | Py::Other => {
            Err(needs("a value that can be a key", key))
        }
        _ => Ok(()),
    }
}

pub fn insert(map: &Value, key: Value, value: &Value) -> Result<()> {
    check_key(&key)?;
    let key = own_for(map, &key)?;
    let value = own_for(map, value)?;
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
        Enumerator::Iter(Box::new(Cursor { list: self.clone(), index: 0 }))
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        Some(self.items().len())
    }
}

/// Iterates over a list. As in Python, a loop also visits the items that are appended during the
/// loop.
struct Cursor {
    list: Arc<List>,
    index: usize,
}

impl Iterator for Cursor {
    type Item = Value;

    fn next(&mut self) -> Option<Value> {
        self.index += 1;
        self.list.items().get(self.index - 1).cloned()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let left = self.list.items().len().saturating_sub(self.index);
        (left, Some(left))
    }
}

impl Object for Dict {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        defined(key).map_or_else(|error| Some(error.into()), |()| self.get(key))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.entries().keys().cloned().collect())
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        Some(self.entries().len())
    }
}

/// Whether the value is a real map. The engine's macros, modules, namespaces and loops only look
/// like maps.
pub fn is_map(value: &Value) -> bool {
    value.kind() == ValueKind::Map
        && (value.downcast_object_ref::<Dict>().is_some()
            || value.downcast_object_ref::<IndexMap<Value, Value>>().is_some()
            || value.is_kwargs())
}

pub fn is_container(value: &Value) -> bool {
    matches!(Py::of(value), Py::List | Py::Tuple | Py::Dict | Py::View(_) | Py::Generator(_))
}

fn is_owned(value: &Value) -> bool {
    value.downcast_object_ref::<List>().is_some() || value.downcast_object_ref::<Dict>().is_some()
}

/// Fails for an undefined value, with the engine's own error, which names the variable.
pub fn defined(value: &Value) -> Result<()> {
    if value.is_undefined() { value.get_attr("").map(drop) } else { Ok(()) }
}

/// Iterates lazily, so that a generator keeps the items that are not taken.
pub fn stream(value: &Value) -> Result<Box<dyn Iterator<Item = Result<Value>> + '_>> {
    let counted = |item| fuel::count(1).map(|()| item);
    Ok(match Py::of(value) {
        Py::Generator(generator) => Box::new(std::iter::from_fn(|| generator.next())),
        Py::Bytes(bytes) => Box::new(bytes.iter().copied().map(Value::from).map(counted)),
        other if other.is_iterable() => Box::new(value.try_iter()?.map(counted)),
        _ => return Err(needs("a list", value)),
    })
}

pub fn items(value: &Value) -> Result<Vec<Value>> {
    let items: Vec<Value> = stream(value)?.take(MAX_ITEMS + 1).collect::<Result<_>>()?;
    if items.len() > MAX_ITEMS { Err(too_large()) } else { Ok(items) }
}

#[allow(clippy::mutable_key_type)]
pub fn set_of(value: &Value) -> Result<IndexSet<Value>> {
    items(value)?.into_iter().map(|item| check_key(&item).map(|()| item)).collect()
}

pub fn entries(value: &Value) -> Result<Vec<(Value, Value)>> {
    fuel::count(value.len().unwrap_or(0))?;
    if let Some(map) = value.downcast_object_ref::<Dict>() {
        return Ok(map.entries().iter().map(|(key, value)| (key.clone(), value.clone())).collect());
    }
    let pairs = value.as_object().filter(|_| is_map(value)).and_then(|map| map.try_iter_pairs());
    pairs.map(Iterator::collect).ok_or_else(|| needs("a map", value))
}

/// A map's entries, as tuples.
pub fn pairs(map: &Value) -> Result<Vec<Value>> {
    Ok(entries(map)?.into_iter().map(Value::from).collect())
}

pub fn as_pair(value: &Value) -> Result<(Value, Value)> {
    let pair = <[Value; 2]>::try_from(items(value)?);
    pair.map(Into::into).map_err(|_| invalid("each item must be a pair"))
}

pub fn too_large() -> minijinja::Error {
    invalid(format!(
        "a value may hold {MAX_ITEMS} items at most, nested {MAX_DEPTH} deep, with 64 MiB of text"
    ))
}

/// One pass over a value, which enforces the limits on its size and depth.
#[derive(Default)]
struct Walk<'a> {
    visited: usize,
    /// The bytes of text so far.
    bytes: usize,
    /// The list or map that the value is about to be put into, and so must not contain.
    holder: Option<&'a Value>,
    /// Copy owned values too, instead of sharing them.
    copies: bool,
    /// The resulting JSON is for the YAML emitter.
    is_for_yaml: bool,
}

impl Walk<'_> {
    fn step(&mut self, value: &Value, depth: usize) -> Result<usize> {
        fuel::count(1)?;
        self.visited += 1;
        self.bytes += value.as_bytes().map_or(0, <[u8]>::len);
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
            return Err(invalid("a list or a map cannot hold itself"));
        }
        let mut own_all = |items: &[Value]| -> Result<Vec<Value>> {
            items.iter().map(|item| self.own(item, depth)).collect()
        };
        let owned = match Py::of(value) {
            Py::Dict => {
                let (keys, items): (Vec<_>, Vec<_>) = entries(value)?.into_iter().unzip();
                let owned = keys.into_iter().zip(own_all(&items)?);
                (!is_kept).then(|| Dict::value(owned, is_ordered(value)))
            }
            Py::List => {
                let items = own_all(&items(value)?)?;
                (!is_kept).then(|| list(items))
            }
            Py::Generator(generator) => {
                own_all(&generator.remaining())?;
                None
            }
            _ => {
                let items = own_all(&items(value)?)?;
                (self.copies && value.is_tuple()).then(|| tuple(items))
            }
        };
        Ok(owned.unwrap_or_else(|| value.clone()))
    }

    fn json(&mut self, value: &Value, depth: usize) -> Result<Json> {
        let json = self.plain_json(value, depth)?;
        Ok(match identity(value).filter(|_| self.is_for_yaml) {
            Some(identity) => yaml::anchors::identified(identity, json),
            None => json,
        })
    }

    fn plain_json(&mut self, value: &Value, depth: usize) -> Result<Json> {
        let depth = self.step(value, depth)?;
        let no_number =
            || invalid("only a finite number of 64 bits can be passed on or serialized");
        Ok(match Py::of(value) {
            Py::None => Json::Null,
            Py::Int(_) if value.kind() == ValueKind::Bool => value.is_true().into(),
            Py::Int(number) => serde_json::Number::from_i128(number).ok_or_else(no_number)?.into(),
            Py::Float(real) => serde_json::Number::from_f64(real).ok_or_else(no_number)?.into(),
            Py::Dict => {
                let mut map = serde_json::Map::new();
                for (key, item) in entries(value)? {
                    let key = self.plain_json(&key, depth)?;
                    if key.is_array() && self.is_for_yaml {
                        return Err(invalid("Brine writes no tuple as a key in YAML"));
                    }
                    map.insert(data::key_of(key), self.json(&item, depth)?);
                }
                if self.is_for_yaml && !is_ordered(value) {
                    yaml::sort_keys(&mut map);
                }
                map.into()
            }
            Py::Text(text) if !value.is_safe() => text.into(),
            // Salt writes `NULL` for most other types, which hides a mistake, so refuse them.
            other if self.is_for_yaml && !matches!(other, Py::List) && !value.is_tuple() => {
                return Err(needs("plain text, a number, a list or a map", value));
            }
            Py::Bytes(bytes) => data::of_bytes(bytes.into()),
            _ if is_container(value) => {
                items(value)?.iter().map(|item| self.json(item, depth)).collect::<Result<_>>()?
            }
            _ => repr::text(value)?.into(),
        })
    }
}

/// The address of a list, a map, or a tuple that is not empty. Equal addresses get a YAML anchor.
fn identity(value: &Value) -> Option<usize> {
    fn address<T: 'static>(value: &Value) -> Option<usize> {
        value.downcast_object_ref::<T>().map(|object| std::ptr::from_ref(object).addr())
    }
    let of_tuple = address::<Tuple>(value).filter(|_| value.is_true());
    address::<List>(value).or(address::<Dict>(value)).or(of_tuple)
}

/// Makes a value owned, so that it can change in place. Parts that are already owned are shared,
/// not copied.
pub fn own(value: &Value) -> Result<Value> {
    if is_owned(value) { Ok(value.clone()) } else { Walk::default().own(value, 0) }
}

/// Like [`own`], but always checks the limits. It is for a value that was just built from others.
pub fn own_new(value: Value) -> Result<Value> {
    Walk::default().own(&value, 0)
}

/// Like [`own_new`], for a value that is about to be put into `holder`. Fails if that would make a
/// cycle.
pub fn own_for(holder: &Value, value: &Value) -> Result<Value> {
    Walk { holder: Some(holder), ..Walk::default() }.own(value, 0)
}

/// A deep copy.
pub fn copy(value: &Value) -> Result<Value> {
    Walk { copies: true, ..Walk::default() }.own(value, 0)
}

/// Converts to JSON with [typed keys](data::key_of).
pub fn to_json(value: &Value) -> Result<Json> {
    Walk::default().json(value, 0)
}

/// Like [`to_json`], with each map's keys in the order that Salt writes them in, and anchors.
pub fn to_yaml_data(value: &Value) -> Result<Json> {
    let mut data = Walk { is_for_yaml: true, ..Walk::default() }.json(value, 0)?;
    yaml::anchors::resolve(&mut data);
    Ok(data)
}

pub fn from_json(value: &Json) -> Value {
    from_json_with(value, false)
}

/// Like [`from_json`], for data from an SLS, whose maps are [ordered](Dict::is_ordered).
pub fn from_sls(value: &Json) -> Value {
    from_json_with(value, true)
}

fn from_json_with(value: &Json, is_ordered: bool) -> Value {
    let convert = |value: &Json| from_json_with(value, is_ordered);
    match value {
        Json::Null => ().into(),
        Json::Bool(value) => (*value).into(),
        Json::Number(number) => (number.as_i64().map(Value::from))
            .or_else(|| number.as_u64().map(Value::from))
            .unwrap_or_else(|| number.as_f64().into()),
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => list(items.iter().map(convert)),
        Json::Object(entries) => data::binary(value).map(Value::from_bytes).unwrap_or_else(|| {
            let entry =
                |(key, value): (&String, _)| (convert(&data::value_of_key(key)), convert(value));
            Dict::value(entries.iter().map(entry), is_ordered)
        }),
    }
}

/// As [`data::traverse`], with keys of any type.
pub fn traverse(data: &Value, path: &Value, delimiter: &str) -> Result<Option<Value>> {
    let parts = match path.as_str() {
        Some(path) => path.split(delimiter).map(Value::from).collect(),
        None if is_container(path) => items(path)?,
        None if matches!(Py::of(path), Py::Int(_)) => vec![path.clone()],
        None => return Err(needs("a key that is text, a whole number or a list", path)),
    };
    let child = |data: &Value, key: &Value| {
        data.get_item(key).ok().filter(|value| is_map(data) && !value.is_undefined())
    };
    Ok(parts.iter().try_fold(data.clone(), |data, part| {
        let typed = || part.as_str().map_or(part.clone(), |text| from_json(&yaml::resolve(text)));
        if is_map(&data) {
            return child(&data, part).or_else(|| child(&data, &typed()));
        }
        let items =
            Some(&data).filter(|data| is_container(data)).and_then(|data| items(data).ok())?;
        let index = typed().as_i64().filter(|_| typed().is_integer());
        let key = index.map_or(part.clone(), Value::from);
        items.iter().find_map(|item| child(item, &key)).or_else(|| {
            let index =
                index.map(|index| if index < 0 { index + items.len() as i64 } else { index })?;
            items.get(usize::try_from(index).ok()?).cloned()
        })
    }))
}
