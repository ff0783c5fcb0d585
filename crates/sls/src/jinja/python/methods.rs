//! Dispatches calls of methods, and implements the methods of lists, tuples, maps and bytes.

use minijinja::{ErrorKind, State, Value};

use super::arguments::{bind, positional, positional_any, split};
use super::objects::{View, ViewKind};
use super::values::{self, Dict, List, MAX_ITEMS};
use super::{Py, operators, strings};
use crate::jinja::{Result, fuel, invalid};

const OF_MAPS: &str = "clear copy fromkeys get items keys pop popitem setdefault update values";
const OF_LISTS: &str = "append clear copy count extend index insert pop remove reverse sort";
const OF_TUPLES: &str = "count index";
const OF_BYTES: &str = "decode hex";

/// Whether any type has a method of this name.
pub fn is_method(name: &str) -> bool {
    [OF_MAPS, OF_LISTS, OF_BYTES, strings::METHODS].iter().any(|names| lists(names, name))
}

fn lists(names: &str, wanted: &str) -> bool {
    names.split(' ').any(|name| name == wanted)
}

/// Whether the value's type has this method.
pub fn has(value: &Value, method: &str) -> bool {
    let names = match Py::of(value) {
        Py::Text(_) => strings::METHODS,
        Py::Bytes(_) => OF_BYTES,
        Py::Dict => OF_MAPS,
        Py::List => OF_LISTS,
        Py::Tuple | Py::View(View { kind: ViewKind::Range { .. }, .. }) => OF_TUPLES,
        _ => return false,
    };
    lists(names, method)
}

pub fn call(state: &mut State, value: &Value, method: &str, args: &[Value]) -> Result<Value> {
    values::defined(value)?;
    let result = match Py::of(value) {
        _ if !has(value, method) => Err(ErrorKind::UnknownMethod.into()),
        Py::Text(_) => strings::call(value, method, args),
        Py::Bytes(bytes) if method == "hex" => Ok(hex::encode(bytes).into()),
        Py::Bytes(bytes) => str::from_utf8(strings::check_encoding(bytes, args)?)
            .map(Value::from)
            .map_err(|_| invalid("these bytes are not UTF-8 text")),
        Py::Dict => of_map(&values::own(value)?, method, args),
        _ if lists(OF_TUPLES, method) => search(value, method, args),
        _ => of_list(state, &values::own(value)?, method, args),
    };
    fuel::charge(state, result)
}

/// Python's `dict.update`, which takes a map or pairs, and then keywords.
pub fn update(map: &Value, args: &[Value]) -> Result<()> {
    let (sources, named) = split(args)?;
    let entries = match positional(sources, ["other"])?[0].given() {
        Some(source) if values::is_map(source) => values::entries(source)?,
        Some(pairs) => values::items(pairs)?.iter().map(values::as_pair).collect::<Result<_>>()?,
        None => Vec::new(),
    };
    let named = named.into_iter().map(|(name, value)| (name.into(), value));
    entries.into_iter().chain(named).try_for_each(|(key, item)| values::insert(map, key, &item))
}

fn of_map(value: &Value, method: &str, args: &[Value]) -> Result<Value> {
    let map = Dict::of(value)?;
    if method == "update" {
        return update(value, args).map(Value::from);
    }
    if let "get" | "pop" | "setdefault" | "fromkeys" = method {
        let [key, default] = positional_any(args, ["key", "default"])?;
        if method == "fromkeys" {
            let keys = values::set_of(key.required()?)?;
            return values::own_new(values::dict(
                keys.into_iter().map(|key| (key, default.or(()))),
            ));
        }
        let key = key.required()?;
        values::check_key(key)?;
        let found = if method == "pop" { map.entries().shift_remove(key) } else { map.get(key) };
        match (method, &found, default.given()) {
            ("pop", None, None) => return Err(invalid(format!("the map has no key {key:?}"))),
            ("setdefault", None, _) => values::insert(value, key.clone(), &default.or(()))?,
            _ => {}
        }
        return Ok(found.unwrap_or_else(|| default.or(())));
    }
    positional(args, [])?;
    let view = |kind, items| Value::from_object(View { kind, items, is_ordered: map.is_ordered });
    Ok(match method {
        "items" => view(ViewKind::Items, values::pairs(value)?),
        "keys" => view(ViewKind::Keys, values::items(value)?),
        "values" => view(
            ViewKind::Values,
            values::entries(value)?.into_iter().map(|(_, item)| item).collect(),
        ),
        "copy" => Dict::value(values::entries(value)?, map.is_ordered),
        "popitem" => {
            map.entries().pop().map(Value::from).ok_or_else(|| invalid("the map is empty"))?
        }
        _ => {
            map.entries().clear();
            ().into()
        }
    })
}

fn not_held() -> minijinja::Error {
    invalid("the list does not hold this value")
}

/// `count` and `index`.
fn search(items: &Value, method: &str, args: &[Value]) -> Result<Value> {
    if method == "count" {
        let [wanted] = positional(args, ["value"])?;
        let wanted = wanted.required()?;
        let is_equal = |item: &Value| operators::equal(item, wanted).map(usize::from);
        return values::items(items)?.iter().map(is_equal).sum::<Result<usize>>().map(Value::from);
    }
    let [wanted, start, stop] = positional(args, ["value", "start", "stop"])?;
    let start = start.integer_or(0)?.into();
    let before = operators::slice(items, &0.into(), &start, &1.into())?;
    let window = operators::slice(items, &start, &stop.integer_or(i64::MAX)?.into(), &1.into())?;
    let found = operators::position(&window, wanted.required()?)?.ok_or_else(not_held)?;
    Ok((super::length(&before)? + found).into())
}

/// The methods that only lists have. The list is not locked while items are compared, as a
/// comparison may read the list itself.
fn of_list(state: &mut State, value: &Value, method: &str, args: &[Value]) -> Result<Value> {
    let list = value.downcast_object_ref::<List>().ok_or(ErrorKind::UnknownMethod)?;
    let length = list.items().len();
    let from_start = |index: i64| if index < 0 { index + length as i64 } else { index };
    let add = |at: usize, items: &[Value]| {
        if length + items.len() > MAX_ITEMS {
            return Err(values::too_large());
        }
        let items =
            items.iter().map(|item| values::own_for(value, item)).collect::<Result<Vec<_>>>()?;
        list.items().splice(at..at, items);
        Ok(())
    };
    match method {
        "append" => add(length, &[positional_any(args, ["value"])?[0].required()?.clone()])?,
        "extend" => add(length, &positional(args, ["values"])?[0].items()?)?,
        "insert" => {
            let [index, item] = positional_any(args, ["index", "value"])?;
            let at = from_start(index.integer()?).clamp(0, length as i64);
            add(at as usize, &[item.required()?.clone()])?;
        }
        "pop" => {
            let index = from_start(positional(args, ["index"])?[0].integer_or(-1)?);
            let index = usize::try_from(index).ok().filter(|index| *index < length);
            let index = index.ok_or_else(|| invalid("the list has no such item to pop"))?;
            return Ok(list.items().remove(index));
        }
        "remove" => {
            let found = operators::position(value, positional(args, ["value"])?[0].required()?)?;
            list.items().remove(found.ok_or_else(not_held)?);
        }
        "sort" => {
            positional(split(args)?.0, [])?;
            let [key, reverse] = bind(args, ["key", "reverse"])?;
            let key_of = |item: &Value| match key.some() {
                Some(function) => function.call(state, std::slice::from_ref(item)),
                None => Ok(item.clone()),
            };
            let sorted =
                operators::sorted(values::items(value)?, reverse.integer_or(0)? != 0, key_of)?;
            *list.items() = sorted;
        }
        "reverse" => positional(args, []).map(|[]| list.items().reverse())?,
        "clear" => positional(args, []).map(|[]| list.items().clear())?,
        _ => return positional(args, []).and(values::items(value)).map(values::list),
    }
    Ok(().into())
}
