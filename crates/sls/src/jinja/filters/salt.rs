//! Salt's own filters. Its `min`, `max`, `unique` and `tojson` replace Jinja's, and differ from
//! them.

use std::net::{Ipv4Addr, Ipv6Addr};

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use md5::Digest as _;
use minijinja::Value;
use ring::digest;

use super::{Filter, numbers, only, regex};
use crate::jinja::paths::tidy;
use crate::jinja::python::arguments::{Arg, bind, bind_any, positional};
use crate::jinja::python::objects::{Generator, View, ViewKind};
use crate::jinja::python::values::{self, Dict};
use crate::jinja::python::{Py, integer, methods, needs, operators, pretty, repr, text_like};
use crate::jinja::{Result, invalid, serializers};
use crate::yaml::{self, Flow};

pub const FILTERS: &[(&str, Filter)] = &[
    ("append_dict_key_value", |state, args| {
        change_at_key(args, values::list([]), |old, new| methods::call(state, old, "append", new))
    }),
    ("base64_decode", |_, args| base64_decode(only(args)?)),
    ("base64_encode", |_, args| Ok(BASE64_STANDARD.encode(bytes(only(args)?)?).into())),
    ("difference", |_, args| combine(args, |in_first, in_second| in_first && !in_second)),
    ("exactly_one_true", |_, args| {
        let flags = values::stream(only(args)?)?
            .map(|item| item.and_then(|item| values::defined(&item).map(|()| item.is_true())));
        let true_ones = flags.filter(|flag| !matches!(flag, Ok(false))).take(2);
        Ok((true_ones.collect::<Result<Vec<_>>>()?.len() == 1).into())
    }),
    ("extend_dict_key_value", |state, args| {
        change_at_key(args, values::list([]), |old, new| methods::call(state, old, "extend", new))
    }),
    ("flatten", |_, args| {
        let [value, levels, nulls] = bind(args, ["data", "levels", "preserve_nulls"])?;
        let value = values::own_new(value.or(()))?;
        flatten(&value, levels.number_or(i64::MAX)?, nulls.flag(false)).map(values::list)
    }),
    ("intersect", |_, args| combine(args, |in_first, in_second| in_first && in_second)),
    ("is_ip", |_, args| is_address(args, &[4, 6])),
    ("is_ipv4", |_, args| is_address(args, &[4])),
    ("is_ipv6", |_, args| is_address(args, &[6])),
    ("is_iter", |_, args| values::defined(only(args)?).map(|()| has_items(&args[0]).into())),
    ("is_list", |_, args| Ok(matches!(Py::of(only(args)?), Py::List).into())),
    ("json", |_, args| unless_undefined(args, serializers::json)),
    ("load_json", |_, args| unless_undefined(args, |args| serializers::load_json(only(args)?))),
    ("load_text", |_, args| unless_undefined(args, |args| serializers::load_text(only(args)?))),
    ("load_yaml", |_, args| unless_undefined(args, |args| serializers::load_yaml(only(args)?))),
    ("max", |_, args| extreme(only(args)?, ">")),
    ("md5", |_, args| hash("md5", bytes(only(args)?)?)),
    ("min", |_, args| extreme(only(args)?, "<")),
    ("path_join", |_, args| path_join(args)),
    ("python", |_, args| {
        unless_undefined(args, |args| pretty::pformat(only(args)?).map(Value::from_safe_string))
    }),
    ("quote", |_, args| quote(only(args)?)),
    ("regex_escape", |_, args| {
        Ok(text_like(only(args)?, crate::regex::escape(bind(args, ["value"])?[0].text()?)))
    }),
    ("regex_match", |state, args| regex::search(state, args, true)),
    ("regex_replace", regex::replace),
    ("regex_search", |state, args| regex::search(state, args, false)),
    ("sequence", |_, args| match Py::of(only(args)?) {
        Py::List | Py::Tuple | Py::Dict | Py::View(View { kind: ViewKind::Set, .. }) => {
            Ok(args[0].clone())
        }
        _ => values::own_new(values::list([args[0].clone()])),
    }),
    ("set_dict_key_value", |_, args| {
        let [map, keys, new, delimiter, is_ordered] = bind_any(args, AT_KEY)?;
        let (inner, key) = descend(&map, &keys, &delimiter, &is_ordered)?;
        values::insert(&inner, key, new.required()?).map(|()| map.or(()))
    }),
    ("sha1", |_, args| hash("sha1", bytes(only(args)?)?)),
    ("sha256", |_, args| hash("sha256", bytes(only(args)?)?)),
    ("sha512", |_, args| hash("sha512", bytes(only(args)?)?)),
    ("symmetric_difference", |_, args| combine(args, |in_first, in_second| in_first != in_second)),
    ("to_bool", |_, args| {
        let is_true = match Py::of(only(args)?) {
            Py::Text(text) => ["yes", "1", "true"].contains(&text.to_lowercase().as_str()),
            Py::Int(number) => number > 0,
            _ => !is_hashable(&args[0]) && args[0].is_true(),
        };
        Ok(is_true.into())
    }),
    ("to_num str_to_num", |_, args| {
        let value = only(args)?;
        match numbers::to_integer(value, 10)? {
            Some(number) => Ok(integer(number)),
            None if value.as_str().is_none() && !value.is_number() => Err(needs("text", value)),
            None => Ok(numbers::to_real(value)?.map_or(value.clone(), Value::from)),
        }
    }),
    ("tojson", |_, args| unless_undefined(args, serializers::tojson)),
    ("traverse", |_, args| {
        let [data, key, default, delimiter] =
            bind_any(args, ["data", "key", "default", "delimiter"])?;
        values::defined(data.required()?)?;
        let found = values::traverse(data.required()?, key.required()?, delimiter.text_or(":")?)?;
        Ok(found.unwrap_or_else(|| default.or(())))
    }),
    ("union", |_, args| combine(args, |_, _| true)),
    ("unique", |_, args| match only(args)? {
        value if is_hashable(value) => {
            Ok(View::value(ViewKind::Set, Vec::from_iter(values::set_of(value)?)))
        }
        value => distinct(values::items(value)?),
    }),
    ("update_dict_key_value", |state, args| {
        change_at_key(args, values::dict([]), |old, new| methods::call(state, old, "update", new))
    }),
    ("yaml", |_, args| {
        unless_undefined(args, |args| {
            let [value, flow_style] = bind(args, ["value", "flow_style"])?;
            serializers::to_yaml(value.required()?, &flow_style, Flow::Always)
                .map(Value::from_safe_string)
        })
    }),
    ("yaml_dquote", |_, args| Ok(yaml::ascii_double_quoted(&repr::text(only(args)?)?).into())),
    ("yaml_encode", |_, args| serializers::yaml_encode(only(args)?).map(Value::from)),
    ("yaml_squote", |_, args| Ok(serializers::single_quoted(&repr::text(only(args)?)?).into())),
    ("zip", |_, args| unless_undefined(args, zip)),
];

/// Python's `isinstance(value, Hashable)`. Salt's filters such as `unique` return a set for such a
/// value, and a list for any other.
fn is_hashable(value: &Value) -> bool {
    match Py::of(value) {
        Py::View(view) => !view.is_set_like(),
        other => !matches!(other, Py::List | Py::Dict),
    }
}

fn has_items(value: &Value) -> bool {
    Py::of(value).is_iterable() && !matches!(Py::of(value), Py::Text(_))
}

/// `min` with the operator `<`, and `max` with `>`. Of equal items, the first wins.
fn extreme(items: &Value, operator: &str) -> Result<Value> {
    let mut items = values::items(items)?.into_iter();
    let first = items.next().ok_or_else(|| invalid("the list is empty"))?;
    items.try_fold(first, |best, item| {
        Ok(if operators::holds(&item, operator, &best)? { item } else { best })
    })
}

/// The items without duplicates, in order.
#[allow(clippy::mutable_key_type)]
fn distinct(items: Vec<Value>) -> Result<Value> {
    let mut hashed = std::collections::HashSet::new();
    let mut unhashable = Vec::new();
    let mut kept = Vec::new();
    for item in items {
        if values::check_key(&item).is_ok() {
            kept.extend(hashed.insert(item.clone()).then_some(item));
        } else if operators::position(&values::tuple(unhashable.clone()), &item)?.is_none() {
            unhashable.push(item.clone());
            kept.push(item);
        }
    }
    Ok(values::list(kept))
}

/// The set operations on two lists. `keeps` decides on each item, from whether the first and the
/// second list have it. The result is in order, without duplicates.
#[allow(clippy::mutable_key_type)]
fn combine(args: &[Value], keeps: fn(bool, bool) -> bool) -> Result<Value> {
    let [first, second] = bind(args, ["lst1", "lst2"])?;
    let first = first.required()?;
    let second = second.required()?;
    if is_hashable(first) && is_hashable(second) {
        let first = values::set_of(first)?;
        let second = values::set_of(second)?;
        let kept = first
            .union(&second)
            .filter(|item| keeps(first.contains(*item), second.contains(*item)));
        return Ok(View::value(ViewKind::Set, kept.cloned().collect()));
    }
    let takes_second = keeps(false, true);
    let candidates =
        if takes_second { operators::binary(first, "+", second)? } else { first.clone() };
    // Where a list's items are hashable, look them up in a set, to avoid quadratic time.
    let lookups =
        [takes_second.then_some(first), Some(second)].map(|side| match side.map(Py::of) {
            Some(Py::List) => side.and_then(|side| values::set_of(side).ok()),
            _ => None,
        });
    let has = |index: usize, side: &Value, item: &Value| match &lookups[index] {
        Some(set) if values::check_key(item).is_ok() => Ok(set.contains(item)),
        _ => operators::holds(item, "in", side),
    };
    let mut kept = Vec::new();
    for item in values::items(&candidates)? {
        let is_in_first = !takes_second || has(0, first, &item)?;
        if keeps(is_in_first, has(1, second, &item)?) {
            kept.push(item);
        }
    }
    distinct(kept)
}

fn zip(args: &[Value]) -> Result<Value> {
    let mut columns = args.iter().map(values::stream).collect::<Result<Vec<_>>>()?;
    let rows = std::iter::from_fn(|| {
        let row = columns.iter_mut().map(|column| column.next().transpose());
        row.collect::<Result<Option<Vec<Value>>>>().transpose()
    });
    Ok(Generator::value(rows.map(|row| values::own_new(values::tuple(row?)))))
}

/// As in Salt, serializing an undefined value gives an undefined one, so `| default` may follow.
fn unless_undefined(args: &[Value], filter: fn(&[Value]) -> Result<Value>) -> Result<Value> {
    fn find(value: &Value) -> Result<Option<Value>> {
        let children = match Py::of(value) {
            Py::Undefined => return Ok(Some(value.clone())),
            Py::List | Py::Tuple => values::items(value)?,
            Py::Dict => values::pairs(value)?,
            _ => return Ok(None),
        };
        children.iter().find_map(|child| find(child).transpose()).transpose()
    }
    let value = values::own_new(args.first().cloned().unwrap_or_default())?;
    find(&value)?.map_or_else(|| filter(args), Ok)
}

fn flatten(value: &Value, levels: i64, keeps_nulls: bool) -> Result<Vec<Value>> {
    let mut flat = Vec::new();
    for item in values::items(value)? {
        values::defined(&item)?;
        match Py::of(&item) {
            Py::None | Py::Text("None" | "null") if !keeps_nulls => {}
            _ if levels > 0 && has_items(&item) => {
                flat.extend(flatten(&item, levels - 1, keeps_nulls)?)
            }
            _ => flat.push(item),
        }
    }
    Ok(flat)
}

/// The parameters of the `*_dict_key_value` filters.
const AT_KEY: [&str; 5] = ["in_dict", "keys", "value", "delimiter", "ordered_dict"];

/// For a path such as `a:b:c`, returns the map at `a:b` and the key `c`. Missing maps on the way
/// are created.
fn descend(map: &Arg, keys: &Arg, delimiter: &Arg, is_ordered: &Arg) -> Result<(Value, Value)> {
    let mut keys: Vec<Value> =
        keys.text()?.splitn(64, delimiter.text_or(":")?).map(Value::from).collect();
    let last = keys.pop().unwrap_or_default();
    let inner = keys.into_iter().try_fold(map.required()?.clone(), |map, key| {
        let inner = Dict::of(&map)?.get(&key).filter(values::is_map);
        let inner = inner.unwrap_or_else(|| Dict::value([], is_ordered.flag(false)));
        values::insert(&map, key, &inner).map(|()| inner)
    })?;
    Ok((inner, last))
}

/// Changes the value at a path of a map in place. `change` gets that value, or `empty` if there is
/// none, and the filter's argument `value`.
fn change_at_key(
    args: &[Value],
    empty: Value,
    change: impl FnOnce(&Value, &[Value]) -> Result<Value>,
) -> Result<Value> {
    let [map, keys, new, delimiter, is_ordered] = bind_any(args, AT_KEY)?;
    let (inner, key) = descend(&map, &keys, &delimiter, &is_ordered)?;
    let old = Dict::of(&inner)?.get(&key).filter(|old| !old.is_none()).unwrap_or(empty);
    change(&old, std::slice::from_ref(new.required()?))?;
    values::insert(&inner, key, &old).map(|()| map.or(()))
}

fn bytes(value: &Value) -> Result<&[u8]> {
    value.as_bytes().ok_or_else(|| needs("text", value))
}

/// The digest in hex, by the algorithm `name`.
pub fn hash(name: &str, bytes: &[u8]) -> Result<Value> {
    let algorithm = match name {
        "md5" => return Ok(hex::encode(md5::Md5::digest(bytes)).into()),
        "sha1" => &digest::SHA1_FOR_LEGACY_USE_ONLY,
        "sha256" => &digest::SHA256,
        "sha512" => &digest::SHA512,
        _ => return Err(invalid("the hashes are md5, sha1, sha256 and sha512")),
    };
    Ok(hex::encode(digest::digest(algorithm, bytes)).into())
}

/// The result is text if it is UTF-8, and otherwise bytes.
fn base64_decode(value: &Value) -> Result<Value> {
    let digits =
        Vec::from_iter(bytes(value)?.iter().copied().filter(|byte| !byte.is_ascii_whitespace()));
    let decoded = BASE64_STANDARD.decode(digits).map_err(|_| invalid("this is not base64"))?;
    Ok(String::from_utf8(decoded)
        .map_or_else(|error| Value::from_bytes(error.into_bytes()), Value::from))
}

/// Whether the value is an address of one of these versions of IP. It may have a mask, and in IPv6
/// a zone.
fn is_address(args: &[Value], versions: &[u8]) -> Result<Value> {
    let [value, options] = bind(args, ["ip_addr", "options"])?;
    if options.flag(false) {
        return Err(invalid(
            "Brine has no `options` for this filter: use `salt.network.ip_in_subnet`",
        ));
    }
    let version = match Py::of(value.required()?) {
        Py::Int(0..=0xffff_ffff) => Some(4),
        Py::Int(0..) => Some(6),
        Py::Text(text) => ip_version(text),
        Py::Tuple | Py::Bytes(_) => return Err(needs("text", value.required()?)),
        _ => None,
    };
    Ok(version.is_some_and(|version| versions.contains(&version)).into())
}

fn ip_version(text: &str) -> Option<u8> {
    let (address, mask) = text.split_once('/').unwrap_or((text, "0"));
    let length = mask.parse::<u8>().ok().filter(|_| !mask.starts_with('+'));
    if address.parse::<Ipv4Addr>().is_ok() {
        let is_run = |bits: u32| bits.leading_ones() + bits.trailing_zeros() == 32;
        let is_mask = mask
            .parse::<Ipv4Addr>()
            .is_ok_and(|mask| is_run(mask.into()) || is_run((!mask).into()));
        return (is_mask || length? <= 32).then_some(4);
    }
    let (address, zone) = address.split_once('%').unwrap_or((address, "any"));
    address.parse::<Ipv6Addr>().ok()?;
    (length? <= 128 && !zone.is_empty() && !zone.contains('%')).then_some(6)
}

fn path_join(args: &[Value]) -> Result<Value> {
    // Python's `normpath`. As POSIX allows, exactly two slashes at the start stay.
    let normalized = |path: &str| {
        let tidied = tidy([path]);
        match path.len() - path.trim_start_matches('/').len() {
            0 if tidied.is_empty() => ".".into(),
            0 => tidied,
            slashes => {
                let below_root = Vec::from_iter(tidied.split('/').skip_while(|part| *part == ".."));
                "/".repeat(if slashes == 2 { 2 } else { 1 }) + &below_root.join("/")
            }
        }
    };
    let mut path = String::new();
    for part in args.chunks(1) {
        let part = normalized(positional(part, ["part"])?[0].text()?);
        path += if path.is_empty() || path.ends_with('/') { "" } else { "/" };
        path += if path.is_empty() { &part } else { part.trim_start_matches('/') };
    }
    Ok(normalized(&path).into())
}

/// As Python's `shlex.quote`, so that the text of a command is the same as under Salt.
fn quote(value: &Value) -> Result<Value> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_@%+=:,./-".contains(c);
    match Py::of(value) {
        _ if !value.is_true() => values::defined(value).map(|()| "''".into()),
        Py::Text(text) if text.chars().all(is_plain) => Ok(value.clone()),
        // Salt escapes the quotes as HTML here, which breaks the command.
        Py::Text(_) if value.is_safe() => Err(invalid(
            "`quote` cannot take the result of `json`, `yaml` or `escape`: use `tojson | quote`",
        )),
        Py::Text(text) => Ok(format!("'{}'", text.replace('\'', "'\"'\"'")).into()),
        _ => Err(needs("text", value)),
    }
}
