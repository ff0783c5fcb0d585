//! Jinja's tests: what may follow `is` in a template.

use minijinja::value::ValueKind;
use minijinja::{State, Value};

use super::{filter_names, only, regex, test_names};
use crate::jinja::Result;
use crate::jinja::python::arguments::{bind, bind_any};
use crate::jinja::python::objects::Module;
use crate::jinja::python::{Py, operators, repr, strings, values};

type Test = fn(&mut State, &[Value]) -> Result<bool>;

pub const TESTS: &[(&str, Test)] = &[
    ("boolean", |_, args| Ok(only(args)?.kind() == ValueKind::Bool)),
    ("callable", |_, args| {
        let value = only(args)?;
        let is_function =
            matches!(Py::of(value), Py::Other) && value.downcast_object_ref::<Module>().is_none();
        Ok(is_function || Py::of(value).is_undefined())
    }),
    ("defined", |_, args| Ok(!type_of(args)?.is_undefined())),
    ("divisibleby", |_, args| {
        let [value, divisor] = bind(args, ["value", "num"])?;
        leaves(value.required()?, divisor.required()?, 0)
    }),
    ("eq equalto ==", |_, args| compare(args, "==", "other")),
    ("escaped", |_, args| Ok(only(args)?.is_safe())),
    ("even", |_, args| leaves(only(args)?, &2.into(), 0)),
    ("false", |_, args| Ok(only(args)?.kind() == ValueKind::Bool && !args[0].is_true())),
    ("filter", |_, args| is_named(only(args)?, filter_names())),
    ("float", |_, args| Ok(matches!(type_of(args)?, Py::Float(_)))),
    ("ge >=", |_, args| compare(args, ">=", "other")),
    ("gt greaterthan >", |_, args| compare(args, ">", "other")),
    ("in", |_, args| compare(args, "in", "seq")),
    ("integer", |_, args| Ok(only(args)?.kind() == ValueKind::Number && args[0].is_integer())),
    ("iterable", |_, args| values::defined(only(args)?).and(type_of(args)).map(Py::is_iterable)),
    ("le <=", |_, args| compare(args, "<=", "other")),
    ("list", |_, args| Ok(matches!(type_of(args)?, Py::List))),
    ("lower", |_, args| strings::has_form(&repr::text(only(args)?)?, "islower")),
    ("lt lessthan <", |_, args| compare(args, "<", "other")),
    ("mapping", |_, args| Ok(matches!(type_of(args)?, Py::Dict))),
    ("match", |state, args| Ok(!regex::search(state, args, true)?.is_none())),
    ("ne !=", |_, args| compare(args, "!=", "other")),
    ("none", |_, args| Ok(only(args)?.is_none())),
    ("number", |_, args| Ok(type_of(args)?.real().is_some())),
    ("odd", |_, args| leaves(only(args)?, &2.into(), 1)),
    ("sameas", |_, args| {
        let [value, other] = bind_any(args, ["value", "other"])?;
        let value = value.required()?;
        let other = other.required()?;
        Ok(!value.is_undefined() && minijinja::tests::is_sameas(value, other))
    }),
    ("sequence", |_, args| match type_of(args)? {
        Py::View(view) => Ok(view.is_indexed()),
        Py::Generator(_) => Ok(false),
        other => Ok(other.is_iterable()),
    }),
    ("string", |_, args| Ok(matches!(type_of(args)?, Py::Text(_)))),
    ("test", |_, args| is_named(only(args)?, test_names())),
    ("true", |_, args| Ok(only(args)?.kind() == ValueKind::Bool && args[0].is_true())),
    ("undefined", |_, args| Ok(type_of(args)?.is_undefined())),
    ("upper", |_, args| strings::has_form(&repr::text(only(args)?)?, "isupper")),
];

fn type_of(args: &[Value]) -> Result<Py<'_>> {
    only(args).map(Py::of)
}

fn compare(args: &[Value], operator: &str, name: &'static str) -> Result<bool> {
    let [left, right] = bind_any(args, ["value", name])?;
    operators::holds(left.required()?, operator, right.required()?)
}

/// Whether dividing `value` by `divisor` leaves this remainder.
fn leaves(value: &Value, divisor: &Value, remainder: i64) -> Result<bool> {
    operators::equal(&operators::binary(value, "%", divisor)?, &remainder.into())
}

fn is_named(name: &Value, mut names: impl Iterator<Item = &'static str>) -> Result<bool> {
    values::check_key(name).map(|()| names.any(|own| name.as_str() == Some(own)))
}
