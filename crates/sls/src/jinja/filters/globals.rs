//! Global functions of templates, such as `range` and `namespace`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use minijinja::value::Object;
use minijinja::{ErrorKind, State, Value};

use super::Filter;
use crate::jinja::python::arguments::{bind, positional, split};
use crate::jinja::python::values::{self, Dict};
use crate::jinja::python::{methods, operators, repr};
use crate::jinja::{Result, invalid};

pub const FUNCTIONS: &[(&str, Filter)] = &[
    ("cycler", |_, args| {
        let items =
            split(args).map(|(items, _)| values::tuple(items.into())).and_then(values::own_new)?;
        if args.is_empty() {
            return Err(invalid("a cycler needs values"));
        }
        Ok(Value::from_object(Cycler {
            items: values::items(&items)?,
            position: AtomicUsize::new(0),
        }))
    }),
    ("dict", |_, args| map_of(args, false)),
    ("joiner", |_, args| {
        let separator = bind(args, ["sep"])?[0].or(", ");
        let is_used = AtomicBool::new(false);
        Ok(Value::from_function(move || match is_used.swap(true, Ordering::Relaxed) {
            true => separator.clone(),
            false => "".into(),
        }))
    }),
    ("namespace", |state, args| {
        Value::from_function(minijinja::functions::namespace).call(state, &[map_of(args, false)?])
    }),
    ("odict", |_, args| map_of(args, true)),
    ("raise", |_, args| Err(invalid(repr::text(bind(args, ["msg"])?[0].required()?)?))),
    ("range", |_, args| {
        let [first, second, step] = positional(args, ["start", "stop", "step"])?;
        let (start, stop) = match second.given() {
            Some(_) => (first.integer()?, second.integer()?),
            None => (0, first.integer()?),
        };
        operators::range(start.into(), stop.into(), step.integer_or(1)?.into())
    }),
];

/// A new map, from the arguments that Python's `dict` takes.
fn map_of(args: &[Value], is_ordered: bool) -> Result<Value> {
    let map = Dict::value([], is_ordered);
    methods::update(&map, args).map(|()| map)
}

/// What `cycler(…)` returns.
#[derive(Debug)]
struct Cycler {
    /// Not empty.
    items: Vec<Value>,
    position: AtomicUsize,
}

impl Cycler {
    fn at(&self, position: usize) -> Value {
        self.items[position % self.items.len()].clone()
    }
}

impl Object for Cycler {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        (key.as_str()? == "current").then(|| self.at(self.position.load(Ordering::Relaxed)))
    }

    fn is_true(self: &Arc<Self>) -> bool {
        true
    }

    fn call_method(self: &Arc<Self>, _: &mut State, method: &str, args: &[Value]) -> Result<Value> {
        positional(args, [])?;
        match method {
            "next" => Ok(self.at(self.position.fetch_add(1, Ordering::Relaxed))),
            "reset" => {
                self.position.store(0, Ordering::Relaxed);
                Ok(().into())
            }
            _ => Err(ErrorKind::UnknownMethod.into()),
        }
    }
}
