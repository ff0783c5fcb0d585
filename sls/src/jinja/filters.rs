//! Salt's filters and tests.

use std::collections::HashSet;
use std::net::IpAddr;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use md5::Digest as _;
use minijinja::value::{Rest, ValueKind, ValueOrKwargs};
use minijinja::{Environment, State, Value};
use ring::digest;

use super::arguments::bind;
use super::{Result, fault, methods, regex, serial, values};
use crate::yaml::Flow;

pub type Filter = fn(&mut State, &[Value]) -> Result<Value>;

const FILTERS: &[(&str, Filter)] = &[
    ("difference", |_, args| sets(args, |in_first, in_second| in_first && !in_second)),
    ("flatten", |_, args| {
        let [value, levels] = bind(args, ["data", "levels"])?;
        flatten(&values::own(value.required()?)?, levels.number_or(i64::MAX)?).map(values::list)
    }),
    ("intersect", |_, args| sets(args, |in_first, in_second| in_first && in_second)),
    ("json", |_, args| serial::json(args)),
    ("regex_match", |state, args| regex::search(state, args, true)),
    ("regex_replace", regex::replace),
    ("regex_search", |state, args| regex::search(state, args, false)),
    ("set_dict_key_value", |_, args| at_key(args, |_, new| Ok(new.clone()))),
    ("append_dict_key_value", |_, args| at_key(args, |old, new| joined(old, vec![new.clone()]))),
    ("extend_dict_key_value", |_, args| at_key(args, |old, new| joined(old, values::items(new)?))),
    ("update_dict_key_value", |_, args| {
        at_key(args, |old, new| {
            let old = old.as_ref().map_or(Ok(Vec::new()), values::entries)?;
            Ok(values::dict(old.into_iter().chain(values::entries(new)?)))
        })
    }),
    ("symmetric_difference", |_, args| sets(args, |in_first, in_second| in_first != in_second)),
    ("tojson", |_, args| serial::tojson(args)),
    ("traverse", |_, args| {
        let [data, key, default, delimiter] = bind(args, ["data", "key", "default", "delimiter"])?;
        let found = values::traverse(data.required()?, key.required()?, delimiter.text_or(":")?)?;
        Ok(found.unwrap_or_else(|| default.or(())))
    }),
    ("union", |_, args| sets(args, |_, _| true)),
    ("unique", |_, args| sets(&[bind(args, ["values"])?[0].or(()), values::list([])], |_, _| true)),
    ("yaml", |_, args| {
        let [value, flow_style] = bind(args, ["value", "flow_style"])?;
        serial::to_yaml(value.required()?, &flow_style, Flow::Always)
    }),
];

pub fn add_to(engine: &mut Environment) {
    for (name, filter) in FILTERS {
        engine.add_filter(*name, |state: &mut State, args: Rest<ValueOrKwargs>| {
            filter(state, &args.into_values())
        });
    }
    for name in ["md5", "sha1", "sha256", "sha512"] {
        engine.add_filter(name, move |value: &Value| hash(name, &values::text(value)?));
    }
    engine.add_filter("base64_encode", |value: &Value| {
        values::text(value).map(|text| BASE64_STANDARD.encode(text))
    });
    engine.add_filter("base64_decode", base64_decode);
    engine.add_filter("exactly_one_true", |value: &Value| {
        values::items(value).map(|items| items.iter().filter(|item| item.is_true()).count() == 1)
    });
    engine.add_filter("is_ip", |text: String| address(&text).is_some());
    engine.add_filter("is_ipv4", |text: String| address(&text).is_some_and(|ip| ip.is_ipv4()));
    engine.add_filter("is_ipv6", |text: String| address(&text).is_some_and(|ip| ip.is_ipv6()));
    engine.add_filter("is_iter", values::is_container);
    engine.add_filter("is_list", is_list);
    engine.add_filter("load_json", serial::load_json);
    engine.add_filter("load_text", values::text);
    engine.add_filter("load_yaml", serial::load_yaml);
    engine.add_filter("path_join", path_join);
    engine.add_filter("python", values::repr);
    engine.add_filter("quote", |value: &Value| values::text(value).map(|text| quote(&text)));
    engine.add_filter("regex_escape", regex::escape);
    engine.add_filter("sequence", |value: Value| {
        if values::is_container(&value) { value } else { values::list([value]) }
    });
    engine.add_filter("to_bool", to_bool);
    engine.add_filter("to_num", |text: &str| {
        let number = text.trim().parse::<i64>().map(Value::from);
        number
            .or_else(|_| text.trim().parse::<f64>().map(Value::from))
            .unwrap_or_else(|_| text.into())
    });
    engine.add_filter("yaml_dquote", serial::double_quoted);
    engine.add_filter("yaml_encode", serial::yaml_encode);
    engine.add_filter("yaml_squote", |value: &Value| {
        values::text(value).map(|text| format!("'{}'", text.replace('\'', "''")))
    });

    engine.add_test("list", is_list);
    engine.add_test("match", |state: &mut State, args: Rest<ValueOrKwargs>| {
        regex::search(state, &args.into_values(), true).map(|found| !found.is_none())
    });
    engine.add_function("raise", |message: String| Err::<Value, _>(fault(message)));
    for name in ["dict", "odict"] {
        engine.add_function(name, |state: &mut State, args: Rest<ValueOrKwargs>| {
            let map = values::dict([]);
            methods::call(state, &map, "update", &args.into_values()).map(|_| map)
        });
    }
}

/// It may have a prefix length.
fn address(text: &str) -> Option<IpAddr> {
    text.parse().ok().or_else(|| text.parse::<ipnet::IpNet>().ok().map(|net| net.addr()))
}

fn is_list(value: &Value) -> bool {
    matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable) && !value.is_tuple()
}

/// The items of two lists, once each and in order, by which of the lists have them.
#[allow(clippy::mutable_key_type)]
fn sets(args: &[Value], keeps: fn(bool, bool) -> bool) -> Result<Value> {
    let [first, second] = bind(args, ["lst1", "lst2"])?;
    let (first, second) = (first.items()?, second.items()?);
    let [in_first, in_second] = [&first, &second].map(HashSet::<&Value>::from_iter);
    let mut seen = HashSet::new();
    let kept = (first.iter().chain(&second)).filter(|item| {
        keeps(in_first.contains(item), in_second.contains(item)) && seen.insert(*item)
    });
    values::own(&kept.cloned().collect())
}

fn flatten(value: &Value, levels: i64) -> Result<Vec<Value>> {
    let mut flat = Vec::new();
    for item in values::items(value)?.into_iter().filter(|item| !item.is_none()) {
        match item.kind() {
            ValueKind::Seq if levels > 0 => flat.extend(flatten(&item, levels - 1)?),
            _ => flat.push(item),
        }
    }
    Ok(flat)
}

fn joined(old: Option<Value>, new: Vec<Value>) -> Result<Value> {
    let old = old.as_ref().map_or(Ok(Vec::new()), values::items)?;
    Ok(old.into_iter().chain(new).collect())
}

/// Changes a map at a path such as `a:b`, and makes the maps on the way.
fn at_key(args: &[Value], change: fn(Option<Value>, &Value) -> Result<Value>) -> Result<Value> {
    let [map, keys, new, delimiter] = bind(args, ["in_dict", "keys", "value", "delimiter"])?;
    let top = values::own(map.required()?)?;
    let mut keys: Vec<Value> =
        keys.text()?.splitn(64, delimiter.text_or(":")?).map(Value::from).collect();
    let (last, mut map) = (keys.pop().unwrap_or_default(), top.clone());
    for key in keys {
        let inner =
            values::Dict::of(&map)?.get(&key).filter(|inner| inner.kind() == ValueKind::Map);
        map = inner.map_or_else(
            || {
                let inner = values::dict([]);
                values::insert(&map, key, &inner).map(|()| inner)
            },
            Ok,
        )?;
    }
    let changed = change(values::Dict::of(&map)?.get(&last), new.required()?)?;
    values::insert(&map, last, &changed).map(|()| top)
}

pub fn hash(name: &str, text: &str) -> Result<String> {
    let algorithm = match name {
        "md5" => return Ok(hex::encode(md5::Md5::digest(text))),
        "sha1" => &digest::SHA1_FOR_LEGACY_USE_ONLY,
        "sha256" => &digest::SHA256,
        "sha512" => &digest::SHA512,
        _ => return Err(fault("the hashes are md5, sha1, sha256 and sha512")),
    };
    Ok(hex::encode(digest::digest(algorithm, text.as_bytes())))
}

fn base64_decode(text: &str) -> Result<String> {
    let bytes = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>());
    let bytes = bytes.map_err(|_| fault("this is not base64"))?;
    String::from_utf8(bytes).map_err(|_| fault("the decoded bytes are not UTF-8 text"))
}

fn path_join(first: &str, rest: Rest<String>) -> String {
    let path = super::tidy([first].into_iter().chain(rest.iter().map(String::as_str)));
    format!("{}{path}", if first.starts_with('/') { "/" } else { "" })
}

/// As Python's `shlex.quote`, so that the text of a command is the same as under Salt.
fn quote(text: &str) -> String {
    let is_safe = !text.is_empty()
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_@%+=:,./-".contains(c));
    if is_safe { text.into() } else { format!("'{}'", text.replace('\'', "'\"'\"'")) }
}

fn to_bool(value: &Value) -> Result<bool> {
    values::defined(value)?;
    Ok(match (value.as_str(), value.kind()) {
        (Some(text), _) => ["yes", "1", "true"].contains(&text.to_lowercase().as_str()),
        (_, ValueKind::Number) => value.is_integer() && value.as_i64() > Some(0),
        _ => value.is_true(),
    })
}
