//! The filters, tests and global functions that come from Python.

use minijinja::value::{Rest, ValueOrKwargs};
use minijinja::{Environment, ErrorKind, Value};
use serde_json::Value as Json;

use super::python::arguments::split;
use super::python::values;
use super::{Result, TreeView, wrap};
use crate::{Error, JinjaKind, Keywords};

/// What templates call in place of a filter or a test that Brine lacks. It takes the value, and
/// then the name.
pub const OTHER: &str = "__other";

/// The filters and tests that a template uses in any branch, and that Brine lacks.
pub fn names_left_to_python(template: &str) -> Vec<(JinjaKind, String)> {
    let translated = super::syntax::translate("", template).unwrap_or_default();
    let mark = format!("{OTHER}('");
    let named = |(at, _)| {
        let is_test = ["is ", "not "].iter().any(|word| translated[..at].ends_with(word));
        let name = translated[at + mark.len()..].split('\'').next().unwrap_or_default();
        (if is_test { JinjaKind::Test } else { JinjaKind::Filter }, name.to_owned())
    };
    translated.match_indices(&mark).map(named).collect()
}

/// A call's arguments, for a host.
pub fn to_json(args: &[Value]) -> Result<(Vec<Json>, Keywords)> {
    let (positional, named) = split(args)?;
    let keywords = named.iter().map(|(name, value)| Ok((name.clone(), values::to_json(value)?)));
    Ok((
        positional.iter().map(values::to_json).collect::<Result<_>>()?,
        keywords.collect::<Result<_>>()?,
    ))
}

fn call(view: &TreeView, kind: JinjaKind, name: &str, args: &[Value]) -> Result<Value> {
    let result = match view.context.host.extensions() {
        Some(extensions) => {
            let (args, keywords) = to_json(args)?;
            extensions
                .call_jinja(view, (kind, name), args, keywords)
                .map_err(|it| wrap(Error::new(it)))?
        }
        None => None,
    };
    result.as_ref().map(values::from_json).ok_or_else(|| {
        let (error, word) = match kind {
            JinjaKind::Filter => (ErrorKind::UnknownFilter, "filter"),
            JinjaKind::Test => (ErrorKind::UnknownTest, "test"),
            JinjaKind::Global => (ErrorKind::UnknownFunction, "function"),
        };
        minijinja::Error::new(error, format!("{word} {name} is unknown"))
    })
}

/// With no `name`, the second argument is the name.
fn add(engine: &mut Environment<'static>, view: &TreeView, kind: JinjaKind, name: Option<String>) {
    let view = view.clone();
    let registered = name.clone().unwrap_or(OTHER.into());
    let function = move |args: Rest<ValueOrKwargs>| {
        let mut args = args.into_values();
        let name = match &name {
            Some(name) => name.clone(),
            None if args.len() > 1 => args.remove(1).to_string(),
            None => OTHER.into(),
        };
        call(&view, kind, &name, &args)
    };
    match kind {
        JinjaKind::Filter => engine.add_filter(registered, function),
        JinjaKind::Test => engine.add_test(registered, move |args: Rest<ValueOrKwargs>| {
            function(args).map(|it| it.is_true())
        }),
        JinjaKind::Global => engine.add_function(registered, function),
    }
}

pub fn add_to(engine: &mut Environment<'static>, view: &TreeView) {
    add(engine, view, JinjaKind::Filter, None);
    add(engine, view, JinjaKind::Test, None);
    let of_tree = view.context.host.extensions().map(|it| it.jinja_names());
    for (kind, name) in of_tree.into_iter().flatten() {
        add(engine, view, kind, Some(name));
    }
}
