//! Jinja's filters for lists and maps.

use minijinja::{State, Value};

use super::{Filter, only};
use crate::jinja::python::arguments::{Arg, bind, bind_any, split};
use crate::jinja::python::objects::{Generator, View, ViewKind};
use crate::jinja::python::{self, Py, lookup, methods, needs, operators, repr, strings, values};
use crate::jinja::{Result, invalid};

pub const FILTERS: &[(&str, Filter)] = &[
    ("attr", |_, args| {
        let [owner, name] = bind(args, ["obj", "name"])?;
        let owner = owner.required()?;
        // A map's keys are not its attributes.
        match matches!(Py::of(owner), Py::Dict) && !methods::has(owner, name.text()?) {
            true => Ok(Value::UNDEFINED),
            false => lookup::item(owner, &name.text()?.into()),
        }
    }),
    ("batch", |_, args| deferred(batch(args))),
    ("count length", |_, args| python::length(only(args)?).map(Value::from)),
    ("d default", |_, args| {
        let [value, default, boolean] = bind_any(args, ["value", "default_value", "boolean"])?;
        let value = value.required()?;
        if !Py::of(value).is_undefined() {
            values::defined(&boolean.or(false))?;
        }
        let is_missing = Py::of(value).is_undefined() || (boolean.flag(false) && !value.is_true());
        Ok(if is_missing { default.or("") } else { value.clone() })
    }),
    ("dictsort", |_, args| {
        let [map, exact, by, reverse] = bind(args, ["value", "case_sensitive", "by", "reverse"])?;
        let index = ["key", "value"].iter().position(|name| by.or("key").as_str() == Some(name));
        let index = index.ok_or_else(|| invalid("`by` must be key or value"))?;
        let key_of = |pair: &Value| Ok(sort_key(pair.get_item_by_index(index)?, &exact));
        operators::sorted(values::pairs(map.required()?)?, reverse.integer_or(0)? != 0, key_of)
            .map(values::list)
    }),
    ("first", |_, args| values::stream(only(args)?)?.next().unwrap_or(Ok(Value::UNDEFINED))),
    ("groupby", |_, args| group(args)),
    ("items", |_, args| match Py::of(only(args)?).is_undefined() {
        true => Ok(Generator::value([])),
        false => deferred(
            values::pairs(&args[0]).map(|pairs| Generator::value(pairs.into_iter().map(Ok))),
        ),
    }),
    ("join", |state, args| {
        let [items, separator, attribute] = bind(args, ["value", "d", "attribute"])?;
        let separator = separator.or("");
        let parts = items.items()?.into_iter().map(|item| at(item, &attribute, None));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        if python::joins_markup(state, parts.iter().chain([&separator])) {
            return strings::call(&python::escape(&separator)?, "join", &[values::list(parts)]);
        }
        strings::join(parts.iter().map(repr::text), &repr::text(&separator)?).map(Value::from)
    }),
    ("last", |_, args| match Py::of(only(args)?) {
        Py::Generator(_) | Py::View(View { kind: ViewKind::Set, .. }) => {
            Err(needs("a list", &args[0]))
        }
        Py::List | Py::Tuple | Py::Text(_) => lookup::item(&args[0], &(-1).into()),
        _ => Ok(values::items(&args[0])?.pop().unwrap_or_default()),
    }),
    ("list", |_, args| values::items(only(args)?).map(values::list)),
    ("map", |state, args| deferred(map(state, args))),
    ("random", |_, args| match Py::of(only(args)?) {
        Py::Dict => Err(needs("a list or text", &args[0])),
        _ => lookup::item(&args[0], &fastrand::usize(..python::length(&args[0])?.max(1)).into()),
    }),
    ("reject", |state, args| deferred(select(state, args, false, false))),
    ("rejectattr", |state, args| deferred(select(state, args, true, false))),
    ("reverse", |_, args| {
        let reversed = || values::items(&args[0]).map(|items| items.into_iter().rev());
        match Py::of(only(args)?) {
            Py::Text(_) => operators::slice(&args[0], &().into(), &().into(), &(-1).into()),
            Py::Generator(_) | Py::View(View { kind: ViewKind::Set, .. }) => {
                reversed().map(values::list)
            }
            _ => Ok(Generator::value(reversed()?.map(Ok))),
        }
    }),
    ("select", |state, args| deferred(select(state, args, false, true))),
    ("selectattr", |state, args| deferred(select(state, args, true, true))),
    ("slice", |_, args| deferred(columns(args))),
    ("sort", |_, args| sort(args)),
    ("sum", |_, args| {
        let [items, attribute, start] = bind(args, ["iterable", "attribute", "start"])?;
        if matches!(Py::of(&start.or(0)), Py::Text(_)) {
            return Err(invalid("`sum` takes no text: use `join`"));
        }
        let add = |sum: Value, item| operators::binary(&sum, "+", &at(item, &attribute, None)?);
        items.items()?.into_iter().try_fold(start.or(0), add)
    }),
];

/// For a filter that returns a generator: as in Python, an error is raised only when the generator
/// is read.
fn deferred(generator: Result<Value>) -> Result<Value> {
    Ok(generator.unwrap_or_else(|error| Generator::value([Err(error)])))
}

/// The value at an attribute such as `address.ports.0` of an item. With no attribute, the item
/// itself.
fn at(item: Value, attribute: &Arg, default: Option<&Value>) -> Result<Value> {
    attribute.some().map_or(Ok(item.clone()), |path| follow(item, path, default))
}

fn follow(item: Value, path: &Value, default: Option<&Value>) -> Result<Value> {
    let step = |owner: Value, key: Value| {
        let found = lookup::item(&owner, &key)?;
        Ok(default.filter(|_| Py::of(&found).is_undefined()).cloned().unwrap_or(found))
    };
    match path.as_str() {
        Some(path) => path.split('.').map(lookup::key_of).try_fold(item, step),
        None => step(item, path.clone()),
    }
}

fn sort_key(key: Value, case_sensitive: &Arg) -> Value {
    match Py::of(&key) {
        Py::Text(text) if !case_sensitive.flag(false) => text.to_lowercase().into(),
        _ => key,
    }
}

fn sort(args: &[Value]) -> Result<Value> {
    let [items, reverse, exact, attribute] =
        bind(args, ["value", "reverse", "case_sensitive", "attribute"])?;
    // The key is a tuple, so that items which are equal need no order.
    let key_of = |item: &Value| {
        let parts = match attribute.some().and_then(Value::as_str) {
            Some(paths) => {
                paths.split(',').map(|path| follow(item.clone(), &path.into(), None)).collect()
            }
            None => vec![at(item.clone(), &attribute, None)],
        };
        let parts = parts.into_iter().map(|part| Ok(sort_key(part?, &exact)));
        parts.collect::<Result<_>>().map(values::tuple)
    };
    operators::sorted(items.items()?, reverse.integer_or(0)? != 0, key_of).map(values::list)
}

fn group(args: &[Value]) -> Result<Value> {
    let [items, attribute, default, exact] =
        bind(args, ["value", "attribute", "default", "case_sensitive"])?;
    attribute.required()?;
    let label_of = |item: &Value| at(item.clone(), &attribute, default.some());
    let key_of = |item: &Value| Ok(sort_key(label_of(item)?, &exact));
    let mut groups: Vec<Vec<Value>> = Vec::new();
    for item in operators::sorted(items.items()?, false, key_of)? {
        match groups.last_mut() {
            Some(last) if operators::equal(&key_of(&last[0])?, &key_of(&item)?)? => last.push(item),
            _ => groups.push(vec![item]),
        }
    }
    let pair = |members: Vec<Value>| {
        Ok(View::value(ViewKind::Group, vec![label_of(&members[0])?, values::list(members)]))
    };
    groups
        .into_iter()
        .map(pair)
        .collect::<Result<Vec<_>>>()
        .map(values::list)
        .and_then(values::own_new)
}

/// The items of the filter's value. A false value, such as `None`, has none.
fn items_if_true(args: &[Value]) -> Result<impl Iterator<Item = Result<Value>>> {
    let value = args.first().unwrap_or(&Value::UNDEFINED);
    values::defined(value)?;
    Ok(value.is_true().then(|| values::stream(value)).transpose()?.into_iter().flatten())
}

/// Prepares a call of a filter or a test on `item`. `args` are its name and its further arguments.
fn with_item(args: &[Value], item: Value) -> Result<(&str, Vec<Value>)> {
    let name = args.first().and_then(Value::as_str);
    let name = name.ok_or_else(|| invalid("the name of a filter or a test is missing"))?;
    Ok((name, [item].into_iter().chain(args[1..].iter().cloned()).collect()))
}

fn map(state: &mut State, args: &[Value]) -> Result<Value> {
    let items = items_if_true(args)?;
    let by_attribute = split(args)?.0.len() == 1;
    let mut change = |item: Value| {
        if by_attribute {
            let [attribute, default] = bind(&args[1..], ["attribute", "default"])?;
            return attribute.required().and_then(|_| at(item, &attribute, default.some()));
        }
        let (name, args) = with_item(&args[1..], item)?;
        let (name, args) = own_or_other(name, super::has_filter, args);
        state.apply_filter(name, &args)
    };
    Ok(Generator::value(items.map(|item| change(item?))))
}

/// `select`, `reject` and their `attr` forms: keeps the items for which the test gives `wanted`.
fn select(state: &mut State, args: &[Value], by_attribute: bool, wanted: bool) -> Result<Value> {
    let items = items_if_true(args)?;
    let test = args.get(1 + usize::from(by_attribute)..).unwrap_or_default();
    let mut passes = |item: &Value| {
        let path = by_attribute
            .then(|| args.get(1).ok_or_else(|| invalid("the attribute is missing")))
            .transpose()?;
        let tested = path.map_or(Ok(item.clone()), |path| follow(item.clone(), path, None))?;
        let is_undefined = tested.is_undefined();
        let result = match test {
            [] => values::defined(&tested).map(|()| tested.is_true()),
            _ => with_item(test, tested)
                .map(|(name, args)| own_or_other(name, super::has_test, args))
                .and_then(|(name, args)| state.perform_test(name, &args)),
        };
        result.map_err(|error| match path.filter(|_| is_undefined) {
            Some(path) => invalid(format!(
                "an item has no `{path}`: first take those that do, with `selectattr('{path}', 'defined')`"
            )),
            None => error,
        })
    };
    let keep = |item: Result<Value>| {
        item.and_then(|item| Ok((passes(&item)? == wanted).then_some(item))).transpose()
    };
    Ok(Generator::value(items.filter_map(keep)))
}

fn batch(args: &[Value]) -> Result<Value> {
    let [items, size, fill] = bind_any(args, ["value", "linecount", "fill_with"])?;
    let size =
        usize::try_from(size.integer()?).ok().filter(|size| (1..=values::MAX_ITEMS).contains(size));
    let size = size.ok_or_else(|| invalid("a batch must have from 1 to 2 million items"))?;
    let filled = |batch: &[Value]| {
        let filling = fill.some().into_iter().cycle().take(size - batch.len());
        values::own_new(values::list(batch.iter().chain(filling).cloned()))
    };
    Ok(Generator::value(items.items()?.chunks(size).map(filled)))
}

/// The filter `slice`. The first columns get the items that are left over.
fn columns(args: &[Value]) -> Result<Value> {
    let [items, count, fill] = bind_any(args, ["value", "slices", "fill_with"])?;
    let items = items.items()?;
    let count = count.integer()?.try_into().unwrap_or(0_usize);
    if count == 0 || count > values::MAX_ITEMS {
        return Err(invalid("there must be from 1 to 2 million slices"));
    }
    let size = items.len() / count;
    let left_over = items.len() % count;
    let start = |column: usize| column * size + column.min(left_over);
    Ok(Generator::value((0..count).map(|column| {
        let filling = fill.some().filter(|_| column >= left_over);
        let members = items[start(column)..start(column + 1)].iter().chain(filling);
        values::own_new(values::list(members.cloned()))
    })))
}

/// The filter or test to call for `name`. One that Brine lacks is left to Python.
fn own_or_other(name: &str, is_own: fn(&str) -> bool, mut args: Vec<Value>) -> (&str, Vec<Value>) {
    if is_own(name) {
        return (name, args);
    }
    args.insert(1, name.into());
    (crate::jinja::extensions::OTHER, args)
}
