//! Compiles SLS files to states in their order of execution.
//!
//! [`High`] has the declarations as they were written. [`High::resolve`] applies `extend`, the
//! `_in` requisites, `use` and `exclude`, and [`High::low`] turns the result into ordered
//! [`Chunk`]s. [`links`] resolves their requisites, and [`schedule`] decides during a run which
//! state runs next.

mod extend;
mod gather;
mod links;
mod low;
mod order;
mod partial;
mod requisite;
pub mod schedule;

use indexmap::IndexMap;
use serde_json::{Value as Json, json};

use crate::render::Location;
pub use links::links;
pub use low::Chunk;
pub use requisite::{Link, Requisite};

/// Salt's "high data": the declarations of a set of SLS files, by id.
#[derive(Clone, Default)]
pub struct High {
    declarations: IndexMap<String, Declaration>,
    /// The entries under `extend`, each with the id or name that it refers to.
    extensions: Vec<(String, Declaration)>,
    /// The items under `exclude`.
    exclusions: Vec<Json>,
}

/// The states that are declared under one id.
#[derive(Clone)]
struct Declaration {
    sls: String,
    saltenv: String,
    /// The chain of SLS files that led to this one through `include`, the nearest first.
    included_from: Vec<String>,
    /// Each state's list of arguments, by its module.
    states: IndexMap<String, Vec<Arg>>,
    place: Location,
}

/// One item of a state's list: the function's name, or a map of arguments.
#[derive(Clone)]
struct Arg {
    value: Json,
    place: Location,
}

impl Arg {
    fn named(name: &str, value: Json, place: &Location) -> Self {
        Self { value: Json::from_iter([(name, value)]), place: place.clone() }
    }

    fn entry(&self) -> Option<(&str, &Json)> {
        self.value.as_object()?.iter().next().map(|(name, value)| (name.as_str(), value))
    }

    fn name(&self) -> Option<&str> {
        self.entry().map(|(name, _)| name)
    }
}

impl Declaration {
    fn to_json(&self) -> Json {
        let states = self.states.iter().map(|(module, args)| {
            (module.as_str(), args.iter().map(|arg| arg.value.clone()).collect::<Json>())
        });
        let included_from = (!self.included_from.is_empty())
            .then(|| ("__sls_included_from__", json!(self.included_from)));
        states
            .chain([("__sls__", json!(self.sls)), ("__env__", json!(self.saltenv))])
            .chain(included_from)
            .collect()
    }
}

impl High {
    /// The function of each state, such as `file.managed`.
    pub fn functions(&self) -> impl Iterator<Item = String> {
        let states = self.declarations.values().flat_map(|body| &body.states);
        states.filter_map(|(module, args)| {
            Some(format!("{module}.{}", args.iter().find_map(|arg| arg.value.as_str())?))
        })
    }

    /// A warning for each `order` that has no effect.
    pub fn order_warnings(&self) -> impl Iterator<Item = String> {
        let args = self.declarations.values().flat_map(|body| body.states.values().flatten());
        let is_ignored = |arg: &&Arg| {
            matches!(arg.entry(), Some(("order", order))
                if !order.is_number() && order != "first" && order != "last")
        };
        args.filter(is_ignored).map(|arg| {
            let error = arg.place.error("this `order` is not a number, `first` or `last`");
            error.hint("so the state comes after those with a number").without_text().to_string()
        })
    }

    /// Adds items of `exclude`. Each is `{sls: GLOB}` or `{id: ID}`, as in an SLS.
    pub fn add_exclusions(&mut self, items: impl IntoIterator<Item = Json>) {
        self.exclusions.extend(items);
    }

    /// The declarations in the form that `state.show_sls` returns.
    pub fn to_json(&self) -> Json {
        let mut all: Json =
            self.declarations.iter().map(|(id, body)| (id, body.to_json())).collect();
        if !self.extensions.is_empty() {
            all["__extend__"] =
                self.extensions.iter().map(|(id, body)| json!({id: body.to_json()})).collect();
        }
        if !self.exclusions.is_empty() {
            all["__exclude__"] = json!(self.exclusions);
        }
        all
    }
}
