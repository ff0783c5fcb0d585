//! The filters, tests and functions that [translated](super::syntax) templates call.

use std::collections::HashMap;
use std::sync::Arc;

use minijinja::value::{Kwargs, Object, Rest};
use minijinja::{Environment, State, Value};

use super::fuel::charge;
use super::paths::{join, variables_of_file};
use super::python::arguments::split;
use super::python::objects::{Blank, Module};
use super::python::{Py, escape, joins_markup, lookup, needs, operators, values};
use super::{Result, invalid, serializers};

/// The files that a render has imported without context, by path. As in Jinja, each is rendered
/// once, so that all its importers share its lists and maps.
#[derive(Default)]
struct Imports(HashMap<String, Value>);

/// Passed for an argument that the caller left out, so that the macro's body sets its default.
#[derive(Debug)]
struct Omitted;

impl Object for Omitted {}

pub fn add_to(engine: &mut Environment) {
    engine.add_global("__blank", Value::from_object(Blank));
    engine.add_filter("__binary", |state: &State, left: &Value, operator: &str, right: &Value| {
        if operator == "~" && joins_markup(state, [left, right]) {
            return operators::binary(&escape(left)?, "+", &escape(right)?);
        }
        charge(state, operators::binary(left, operator, right))
    });
    engine.add_filter("__sign", operators::sign);
    engine.add_filter("__compare", |state: &State, chain: Rest<Value>| {
        charge(state, compare(&chain))
    });
    engine.add_filter("__slice", |state: &State, value: &Value, bounds: Rest<Value>| {
        let bound = |index| bounds.get(index).cloned().unwrap_or(().into());
        charge(state, operators::slice(value, &bound(0), &bound(1), &bound(2)))
    });
    engine.add_filter("__item", lookup::item);
    engine.add_filter("__list", |state: &State, items: &Value| charge(state, values::own(items)));
    engine.add_filter("__tuple", |state: &State, items: &Value| {
        charge(state, values::items(items).map(values::tuple).and_then(values::own_new))
    });
    engine.add_filter("__dict", |state: &State, items: &Value| charge(state, dict(items)));
    engine.add_filter("__each", |state: &State, value: &Value| match Py::of(value) {
        Py::List | Py::Generator(_) => Ok(value.clone()),
        _ => charge(state, values::items(value).map(values::tuple)),
    });
    engine.add_filter("__cycle", |each: &Value, choices: Rest<Value>| {
        let index =
            each.get_attr("index0")?.as_usize().and_then(|index| index.checked_rem(choices.len()));
        index
            .map(|index| choices[index].clone())
            .ok_or_else(|| invalid("`loop.cycle` needs values"))
    });

    engine.add_filter(
        "__macro",
        |inner: Value, parameters: Vec<String>, defaults: usize, extras: Vec<String>| {
            Value::from_object(Macro { inner, parameters, defaults, extras })
        },
    );
    engine.add_test("__omitted", |value: &Value| value.downcast_object_ref::<Omitted>().is_some());

    engine.add_filter("__path", |state: &State, name: &Value| match Py::of(name) {
        Py::Text(name) => Ok(join(name, state.name()).into_owned()),
        _ => Err(needs("the name of a file", name)),
    });
    engine.add_function("__tpl_variables", |path: &str| {
        Vec::from(variables_of_file(path).map(|(_, text)| text))
    });
    engine.add_filter("__module", |module: Value| Value::from_object(Module(module)));
    engine.add_function("__remember", |state: &mut State, path: String, module: Value| {
        let Imports(modules) = state.get_or_insert_extension_with(Imports::default);
        modules.insert(path, Value::from_object(Module(module)));
    });
    engine.add_test("__imported", |state: &State, path: &str| remembered(state, path).is_some());
    engine.add_filter("__remembered", remembered);
    engine.add_filter("__parse", serializers::imported);
}

fn remembered(state: &State, path: &str) -> Option<Value> {
    state.get_extension::<Imports>()?.0.get(path).cloned()
}

/// Evaluates a chain of comparisons: `a < b <= c` arrives as `a, '<', b, '<=', c`.
fn compare(chain: &[Value]) -> Result<bool> {
    chain.windows(3).step_by(2).try_fold(true, |all, link| {
        Ok(all && operators::holds(&link[0], link[1].as_str().unwrap_or_default(), &link[2])?)
    })
}

/// Makes a map from a list of alternating keys and values.
fn dict(items: &Value) -> Result<Value> {
    let items = values::items(items)?;
    items.iter().step_by(2).try_for_each(values::check_key)?;
    let entries = items.as_chunks().0.iter().map(|[key, value]| (key.clone(), value.clone()));
    values::own_new(values::dict(entries))
}

/// Wraps one of the engine's macros, so that it takes its arguments as Jinja's do.
#[derive(Debug)]
struct Macro {
    /// The engine's macro. It takes each of `parameters` and `extras`, and has no defaults.
    inner: Value,
    parameters: Vec<String>,
    /// How many of the last parameters have a default.
    defaults: usize,
    /// `varargs` and `kwargs`, if the body reads them.
    extras: Vec<String>,
}

impl Object for Macro {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        match key.as_str()? {
            "arguments" => Some(values::tuple(self.parameters.iter().map(Value::from).collect())),
            name => self.inner.get_attr(name).ok(),
        }
    }

    fn is_true(self: &Arc<Self>) -> bool {
        true
    }

    fn call(self: &Arc<Self>, state: &mut State, args: &[Value]) -> Result<Value> {
        let (mut positional, mut named) = split(args)?;
        let first_optional = self.parameters.len().saturating_sub(self.defaults);
        for name in self.parameters.iter().skip(first_optional.max(positional.len())) {
            if named.iter().all(|(given, _)| given != name) {
                named.push((name.clone(), Value::from_object(Omitted)));
            }
        }
        if self.extras.iter().any(|extra| extra == "kwargs") {
            let is_other = |name: &String| name != "caller" && !self.parameters.contains(name);
            let others = named.extract_if(.., |(name, _)| is_other(name)).collect();
            named.push(("kwargs".into(), values::own_new(values::keywords(others))?));
        }
        if self.extras.iter().any(|extra| extra == "varargs") {
            let others;
            (positional, others) = positional.split_at(positional.len().min(self.parameters.len()));
            named.push(("varargs".into(), values::own_new(values::tuple(others.into()))?));
        }
        self.inner.call(state, &[positional, &[Kwargs::from_iter(named).into()]].concat())
    }
}
