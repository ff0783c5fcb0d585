//! Jinja2's own filters and tests, where minijinja's differ. Most of those let `None` or an
//! undefined value pass.

use minijinja::value::{Kwargs, Rest, ValueKind, ValueOrKwargs};
use minijinja::{Environment, State, Value, filters};

use super::arguments::{bind, bind_any, split};
use super::filters::Filter;
use super::{MAX_OUTPUT, Result, fault, methods, operators, values};

/// Tests that an undefined value cannot take.
const COMPARISONS: &[&str] = &[
    "eq", "equalto", "==", "ne", "!=", "lt", "<", "le", "<=", "gt", ">", "ge", ">=", "in", "match",
];

const FILTERS: &[(&str, Filter)] = &[
    ("center", |_, args| {
        let [value, width] = bind(args, ["value", "width"])?;
        Ok(methods::pad(&values::text(value.required()?)?, "center", width.width_or(80)?, " ")
            .into())
    }),
    ("d", default),
    ("default", default),
    ("dictsort", |state, args| {
        by_name(
            state,
            args,
            Value::from_function(filters::dictsort),
            &["case_sensitive", "by", "reverse"],
        )
    }),
    ("float", |state, args| number(state, args, Value::from_function(filters::float), 0.0.into())),
    ("format", |state, args| {
        operators::check_widths(args.first().and_then(Value::as_str).unwrap_or_default())?;
        args.iter().try_for_each(values::defined)?;
        Value::from_function(filters::format).call(state, args)
    }),
    ("indent", indent),
    ("int", |state, args| number(state, args, Value::from_function(filters::int), 0.into())),
    ("join", |state, args| {
        items_of(args)?.iter().try_for_each(values::defined)?;
        Value::from_function(filters::join).call(state, args)
    }),
    ("rejectattr", |state, args| {
        by_attribute(state, args, Value::from_function(filters::rejectattr))
    }),
    ("selectattr", |state, args| {
        by_attribute(state, args, Value::from_function(filters::selectattr))
    }),
    ("sort", |state, args| {
        by_name(
            state,
            args,
            Value::from_function(filters::sort),
            &["reverse", "case_sensitive", "attribute"],
        )
    }),
    ("truncate", |state, args| {
        by_name(
            state,
            args,
            Value::from_function(minijinja_contrib::filters::truncate),
            &["length", "killwords", "end", "leeway"],
        )
    }),
    ("wordwrap", |state, args| {
        by_name(
            state,
            args,
            Value::from_function(minijinja_contrib::filters::wordwrap),
            &["width", "break_long_words", "wrapstring"],
        )
    }),
];

pub fn add_to(engine: &mut Environment) {
    for (name, filter) in FILTERS {
        engine.add_filter(*name, |state: &mut State, args: Rest<ValueOrKwargs>| {
            filter(state, &args.into_values())
        });
    }
    engine.add_filter("list", |value: &Value| values::own(&values::items(value)?.into()));
    engine.add_test("callable", |value: &Value| {
        value.as_object().is_some() && !values::is_container(value)
    });
    engine
        .add_test("iterable", |value: &Value| values::defined(value).map(|()| is_sequence(value)));
    engine.add_test("number", |value: &Value| {
        matches!(value.kind(), ValueKind::Number | ValueKind::Bool)
    });
    engine.add_test("sequence", is_sequence);
}

fn is_sequence(value: &Value) -> bool {
    values::is_container(value) || value.kind() == ValueKind::String
}

fn items_of(args: &[Value]) -> Result<Vec<Value>> {
    values::items(args.first().unwrap_or(&Value::UNDEFINED))
}

/// Calls a filter of the engine's that takes by name what Jinja2 also takes by position.
fn by_name(state: &mut State, args: &[Value], filter: Value, names: &[&str]) -> Result<Value> {
    let (positional, mut named) = split(args)?;
    let (value, rest) = positional.split_first().ok_or_else(|| fault("the value is missing"))?;
    values::defined(value)?;
    named.extend(names.iter().map(|name| name.to_string()).zip(rest.iter().cloned()));
    values::own(&filter.call(state, &[value.clone(), Kwargs::from_iter(named).into()])?)
}

/// An item that lacks the attribute is an error, unless the test is about that.
fn by_attribute(state: &mut State, args: &[Value], filter: Value) -> Result<Value> {
    let needs_value =
        args.get(2).and_then(Value::as_str).is_none_or(|test| COMPARISONS.contains(&test));
    let path =
        args.get(1).and_then(Value::as_str).filter(|path| needs_value && !path.contains('.'));
    if let Some(path) = path {
        let lacks = |item: &Value| {
            item.kind() == ValueKind::Map
                && item.get_attr(path).is_ok_and(|value| value.is_undefined())
        };
        if items_of(args)?.iter().any(lacks) {
            return Err(fault(format!(
                "an item has no `{path}`: first take those that do, with `selectattr('{path}', 'defined')`"
            )));
        }
    }
    filter.call(state, args)
}

/// What is no number gives the default, and not an error.
fn number(state: &mut State, args: &[Value], filter: Value, zero: Value) -> Result<Value> {
    let [value, default, base] = bind(args, ["value", "default", "base"])?;
    let value =
        value.text().map_or(value.required()?.clone(), |text| text.trim().replace('_', "").into());
    let args = [value, default.or(zero)].into_iter().chain(base.some().cloned());
    filter.call(state, &args.collect::<Vec<_>>())
}

fn default(_: &mut State, args: &[Value]) -> Result<Value> {
    let [value, default, boolean] = bind_any(args, ["value", "default_value", "boolean"])?;
    let value = value.required()?;
    let is_missing = value.is_undefined() || (boolean.flag(false) && !value.is_true());
    Ok(if is_missing { default.or("") } else { value.clone() })
}

fn indent(_: &mut State, args: &[Value]) -> Result<Value> {
    let [text, width, first, blank, old_first] =
        bind(args, ["s", "width", "first", "blank", "indentfirst"])?;
    let (text, margin) = (values::text(text.required()?)? + "\n", " ".repeat(width.width_or(4)?));
    if text.lines().count() * margin.len() > MAX_OUTPUT {
        return Err(fault("the indented text is over 64 MiB"));
    }
    let lines = text.lines().enumerate().map(|(index, line)| {
        let is_indented = if index == 0 {
            old_first.flag(first.flag(false))
        } else {
            blank.flag(false) || !line.is_empty()
        };
        [if is_indented { &margin } else { "" }, line].concat()
    });
    Ok(lines.collect::<Vec<_>>().join("\n").into())
}
