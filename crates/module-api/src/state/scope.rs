//! What a state can reach.

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use brine_exec::{Command, Executor, find_program};
use brine_messages::v1::{Outcome, Status};
use brine_sls::states::Chunk;
use brine_sls::{Keywords, Tree};
use serde_json::Value as Json;

use super::plan::{Result, missing_prerequisite};
use super::prefetch::Prefetch;
use super::task::Task;
use crate::Registry;
use crate::calls::Caller;

/// What all states of one run share.
pub struct StateRun {
    pub registry: &'static Registry,
    pub executor: Executor,
    pub tree: RefCell<Tree>,
    pub prefetch: RefCell<Prefetch>,
    caches: RefCell<HashMap<TypeId, Rc<dyn Any>>>,
}

impl StateRun {
    pub fn new(registry: &'static Registry, executor: &Executor, tree: Tree) -> Self {
        Self {
            registry,
            executor: executor.nested(),
            tree: tree.into(),
            prefetch: RefCell::default(),
            caches: RefCell::default(),
        }
    }

    /// The run's one value of this type. A module keeps in it what its states need not look up
    /// again, such as the installed packages.
    pub fn cache<T: Any + Default>(&self) -> Rc<T> {
        let mut caches = self.caches.borrow_mut();
        let cache = caches.entry(TypeId::of::<T>()).or_insert_with(|| Rc::new(T::default()));
        cache.clone().downcast().expect("it is stored under its own type")
    }
}

/// What one state can reach while it plans and works.
pub struct Scope<'a> {
    pub run: &'a StateRun,
    /// It heeds the state's `runas`, `umask` and `no_log`.
    pub executor: Executor,
    pub chunk: &'a Chunk,
    /// Every state of the run, this one too.
    pub tasks: &'a [Task],
    pub saltenv: &'a str,
    pub runas: Option<&'a str>,
    pub umask: u32,
    /// Arguments that are variables for its template.
    pub variables: &'a Keywords,
    /// The states that it requires or watches.
    pub required: Vec<&'a Task>,
    /// Those that it watches, and that have changed.
    pub changed: Vec<&'a Chunk>,
    /// Its own plan comes before any reaction, as it does not for `listen`.
    pub is_planned_first: bool,
}

/// Without those that are null.
pub fn keywords(map: Json) -> Keywords {
    let Json::Object(mut keywords) = map else { return Keywords::new() };
    keywords.retain(|_, value| !value.is_null());
    keywords
}

impl Scope<'_> {
    /// Of any function of the minion's.
    pub fn outcome(&self, function: &str, args: Vec<Json>, keywords: Keywords) -> Result<Outcome> {
        // The tree has the run's own pillar.
        if brine_sls::template_function(function).is_some() {
            let value = self.run.tree.borrow_mut().call(function, &args, &keywords);
            return Ok(brine_exec::outcome(value.map_err(|error| error.to_string().into())));
        }
        Ok(Caller::new(self.run.registry, &self.executor).outcome(function, args, keywords)?)
    }

    pub fn call(&self, function: &str, arguments: Json) -> Result<Json> {
        match self.outcome(function, Vec::new(), keywords(arguments))? {
            outcome if outcome.status() == Status::Succeeded => {
                Ok(outcome.value.unwrap_or_default().into_json())
            }
            outcome => Err(outcome.reason.into()),
        }
    }

    /// Its stdout. Any exit status but 0 is a failure.
    pub fn check(&self, command: Command) -> Result<String> {
        Ok(self.executor.check(command)?)
    }

    /// For a step that is one command.
    pub fn work(&self, command: Command) -> impl FnOnce() -> Result<()> {
        move || self.check(command).map(drop)
    }

    /// `extra` goes over the state's other arguments, as variables.
    pub fn render(&self, saltenv: &str, path: &str, text: &str, extra: Keywords) -> Result<String> {
        let variables = self.variables.clone().into_iter().chain(extra).collect();
        let rendered = self.run.tree.borrow_mut().render_file(saltenv, path, text, &variables);
        Ok(rendered.map_err(|error| error.to_string())?)
    }
}

/// The first of these that the host has.
pub fn program(names: &[&str]) -> Result<Command> {
    let found = names.iter().find(|name| find_program(name).is_some());
    let name = found.ok_or_else(|| {
        missing_prerequisite(format!(
            "This needs the program {}, which the host lacks.",
            names.join(" or ")
        ))
    })?;
    Ok(Command::new([*name]))
}
