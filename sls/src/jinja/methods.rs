//! The methods of Python's lists, maps and text that minijinja's `pycompat` lacks.

use minijinja::value::{Tuple, ValueKind};
use minijinja::{ErrorKind, State, Value};

use super::arguments::{bind, bind_any, split};
use super::values::{self, Dict, List, MAX_ITEMS};
use super::{Result, fault};

const CHANGING: &[&str] =
    &["append", "extend", "insert", "remove", "sort", "reverse", "clear", "update", "setdefault"];

fn unknown() -> minijinja::Error {
    ErrorKind::UnknownMethod.into()
}

pub fn call(state: &mut State, value: &Value, method: &str, args: &[Value]) -> Result<Value> {
    values::defined(value)?;
    if CHANGING.contains(&method) && values::is_container(value) && !values::is_owned(value) {
        return Err(fault(format!(
            "`{method}` would change only a copy: first give this value a name with `set`"
        )));
    }
    let result = match value.as_str() {
        Some(text) => of_text(text, method, args),
        None if !values::is_container(value) => Err(unknown()),
        None if value.kind() == ValueKind::Map => of_map(&values::own(value)?, method, args),
        None => of_list(state, &values::own(value)?, method, args),
    };
    match result {
        Err(error) if error.kind() == ErrorKind::UnknownMethod => {
            if matches!(method, "format" | "join") {
                args.iter().try_for_each(values::defined)?;
            }
            minijinja_contrib::pycompat::unknown_method_callback(state, value, method, args)
        }
        result => result,
    }
}

fn of_map(value: &Value, method: &str, args: &[Value]) -> Result<Value> {
    let map = Dict::of(value)?;
    let pair = |(key, value): (Value, Value)| Tuple::from([key, value]).into();
    Ok(match method {
        "items" | "iteritems" => values::list(values::entries(value)?.into_iter().map(pair)),
        "keys" | "iterkeys" => values::list(values::items(value)?),
        "values" | "itervalues" => {
            values::list(values::entries(value)?.into_iter().map(|(_, value)| value))
        }
        "copy" => values::dict(values::entries(value)?),
        "get" => {
            let [key, default] = bind_any(args, ["key", "default"])?;
            values::defined(key.required()?)?;
            map.get(key.required()?).unwrap_or_else(|| default.or(()))
        }
        "update" => {
            for source in args {
                let entries = match source.kind() {
                    ValueKind::Map => values::entries(source)?,
                    _ => values::items(source)?
                        .iter()
                        .map(|pair| Ok((pair.get_item_by_index(0)?, pair.get_item_by_index(1)?)))
                        .collect::<Result<_>>()?,
                };
                entries
                    .into_iter()
                    .try_for_each(|(key, item)| values::insert(value, key, &item))?;
            }
            ().into()
        }
        "setdefault" => {
            let [key, default] = bind(args, ["key", "default"])?;
            if map.get(key.required()?).is_none() {
                values::insert(value, key.or(()), &default.or(()))?;
            }
            map.get(key.required()?).unwrap_or_default()
        }
        "__setitem__" => {
            let [key, item] = bind(args, ["key", "value"])?;
            values::insert(value, key.or(()), item.required()?)?.into()
        }
        "pop" => {
            let [key, default] = bind(args, ["key", "default"])?;
            let key = key.required()?;
            let removed = map.get(key).and_then(|_| map.entries().shift_remove(key));
            removed
                .or_else(|| default.given().cloned())
                .ok_or_else(|| fault(format!("the map has no key {key:?}")))?
        }
        "popitem" => map.entries().pop().map(pair).ok_or_else(|| fault("the map is empty"))?,
        "clear" => {
            map.entries().clear();
            ().into()
        }
        _ => return Err(unknown()),
    })
}

/// No lock is held while items are compared, as one may be the list's own holder.
fn of_list(state: &mut State, value: &Value, method: &str, args: &[Value]) -> Result<Value> {
    let position = || {
        let [wanted] = bind(args, ["value"])?;
        let found = values::items(value)?.iter().position(|item| Some(item) == wanted.given());
        found.ok_or_else(|| fault("the list does not hold this value"))
    };
    if method == "index" {
        return position().map(Value::from);
    }
    let list = value.downcast_object_ref::<List>().ok_or_else(unknown)?;
    let length = list.items().len();
    let from_start = |index: i64| if index < 0 { index + length as i64 } else { index };
    let add = |at: usize, items: &[Value]| {
        if length + items.len() > MAX_ITEMS {
            return Err(values::too_large());
        }
        let items =
            items.iter().map(|item| values::own_for(value, item)).collect::<Result<Vec<_>>>()?;
        list.items().splice(at..at, items);
        Ok(Value::from(()))
    };
    Ok(match method {
        "append" => add(length, &[bind_any(args, ["value"])?[0].required()?.clone()])?,
        "extend" => add(length, &bind(args, ["values"])?[0].items()?)?,
        "insert" => {
            let [index, item] = bind(args, ["index", "value"])?;
            add(
                from_start(index.number_or(0)?).clamp(0, length as i64) as usize,
                &[item.required()?.clone()],
            )?
        }
        "pop" => match usize::try_from(from_start(bind(args, ["index"])?[0].number_or(-1)?)) {
            Ok(index) if index < length => list.items().remove(index),
            _ => return Err(fault("the list has no such item to pop")),
        },
        "remove" => position().map(|index| drop(list.items().remove(index)))?.into(),
        "sort" => {
            let [reverse] = bind(args, ["reverse"])?;
            let sorted =
                state.apply_filter("sort", &[value.clone(), reverse.or(false), true.into()])?;
            *list.items() = values::items(&sorted)?;
            ().into()
        }
        "reverse" => {
            list.items().reverse();
            ().into()
        }
        "clear" => {
            list.items().clear();
            ().into()
        }
        "copy" => values::list(values::items(value)?),
        _ => return Err(unknown()),
    })
}

fn of_text(text: &str, method: &str, args: &[Value]) -> Result<Value> {
    Ok(match method {
        "split" | "rsplit" => {
            let [separator, most] = bind(args, ["sep", "maxsplit"])?;
            let most = usize::try_from(most.number_or(-1)?).map_or(usize::MAX, |most| most + 1);
            let mut parts: Vec<&str> =
                match (separator.some().map(|_| separator.text()).transpose()?, method) {
                    (Some(""), _) => return Err(fault("the separator is empty")),
                    (Some(separator), "split") => text.splitn(most, separator).collect(),
                    (Some(separator), _) => text.rsplitn(most, separator).collect(),
                    (None, _) => words(text, most, method == "rsplit"),
                };
            if method == "rsplit" {
                parts.reverse();
            }
            values::list(parts.into_iter().map(Value::from))
        }
        "partition" | "rpartition" => {
            let [separator] = bind(args, ["sep"])?;
            let separator = separator.text()?;
            let parts = match method {
                "partition" => {
                    text.split_once(separator).map_or([text, "", ""], |(a, b)| [a, separator, b])
                }
                _ => text.rsplit_once(separator).map_or(["", "", text], |(a, b)| [a, separator, b]),
            };
            Tuple::from(parts.map(Value::from)).into()
        }
        "find" | "startswith" | "endswith" | "count" if args.len() > 1 => {
            let [part, start, end] = bind(args, ["sub", "start", "end"])?;
            let length = text.chars().count() as i64;
            let [start, end] = [start.number_or(0)?, end.number_or(length)?]
                .map(|at| if at < 0 { at + length } else { at }.clamp(0, length) as usize);
            let (slice, part): (String, _) =
                (text.chars().take(end).skip(start).collect(), part.text()?);
            match method {
                "find" => slice
                    .find(part)
                    .map_or(-1, |at| (start + slice[..at].chars().count()) as i64)
                    .into(),
                "count" => slice.matches(part).count().into(),
                "startswith" => slice.starts_with(part).into(),
                _ => slice.ends_with(part).into(),
            }
        }
        "removeprefix" => {
            text.strip_prefix(bind(args, ["prefix"])?[0].text()?).unwrap_or(text).into()
        }
        "removesuffix" => {
            text.strip_suffix(bind(args, ["suffix"])?[0].text()?).unwrap_or(text).into()
        }
        "index" | "rindex" => {
            let [part] = bind(args, ["sub"])?;
            let found =
                if method == "index" { text.find(part.text()?) } else { text.rfind(part.text()?) };
            text[..found.ok_or_else(|| fault("the text does not hold this part"))?]
                .chars()
                .count()
                .into()
        }
        "ljust" | "rjust" | "center" | "zfill" => {
            let [width, fill] = bind(args, ["width", "fillchar"])?;
            pad(text, method, width.width_or(0)?, fill.text_or(" ")?).into()
        }
        "casefold" => text.to_lowercase().into(),
        "isdecimal" => (!text.is_empty() && text.chars().all(|c| c.is_ascii_digit())).into(),
        "swapcase" => {
            let swap = |c: char| {
                if c.is_uppercase() {
                    c.to_lowercase().to_string()
                } else {
                    c.to_uppercase().to_string()
                }
            };
            text.chars().map(swap).collect::<String>().into()
        }
        // Text stands in for bytes.
        "encode" | "decode" => split(args).map(|_| text.into())?,
        _ => return Err(unknown()),
    })
}

/// The last part keeps the white space inside it.
fn words(mut text: &str, most: usize, from_end: bool) -> Vec<&str> {
    let mut parts = Vec::new();
    loop {
        text = if from_end { text.trim_end() } else { text.trim_start() };
        let cut = match from_end {
            true => text.rsplit_once(char::is_whitespace).map(|(rest, word)| (word, rest)),
            false => text.split_once(char::is_whitespace),
        };
        let Some((word, rest)) = cut.filter(|_| parts.len() + 1 < most) else {
            parts.extend((!text.is_empty()).then_some(text));
            return parts;
        };
        parts.push(word);
        text = rest;
    }
}

pub fn pad(text: &str, method: &str, width: usize, fill: &str) -> String {
    let missing = width.saturating_sub(text.chars().count());
    let before = match method {
        "zfill" => {
            let (sign, digits) = text.split_at(usize::from(text.starts_with(['-', '+'])));
            return format!("{sign}{}{digits}", "0".repeat(missing));
        }
        "ljust" => 0,
        "rjust" => missing,
        _ => missing / 2 + (missing & width & 1),
    };
    let fill = format!("{fill:.1}");
    format!("{}{text}{}", fill.repeat(before), fill.repeat(missing - before))
}
