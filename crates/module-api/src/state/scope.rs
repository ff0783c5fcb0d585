//! What a state is given: its executor, the tree, and the states around it.

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use brine_exec::{Command, Executor, find_program};
use brine_messages::v1::{Outcome, Status};
use brine_python::Request;
use brine_sls::states::Chunk;
use brine_sls::{Keywords, Tree};
use serde_json::Value as Json;

use super::plan::{Result, missing_prerequisite};
use super::prefetch::Prefetch;
use super::task::Task;
use crate::calls::{CallSite, Caller};

/// What all states of one run share.
pub struct StateRun {
    pub caller: Arc<Caller>,
    pub executor: Executor,
    pub tree: RefCell<Tree>,
    pub prefetch: RefCell<Prefetch>,
    /// The result of each state so far, by its key. They are kept only for Python's states.
    pub results: RefCell<Keywords>,
    caches: RefCell<HashMap<TypeId, Rc<dyn Any>>>,
}

impl StateRun {
    pub fn new(caller: Arc<Caller>, executor: &Executor, tree: Tree) -> Self {
        Self {
            caller,
            results: RefCell::default(),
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
    /// Applies the state's `runas`, `umask` and `no_log` to each command.
    pub executor: Executor,
    pub chunk: &'a Chunk,
    /// Every state of the run, this one too.
    pub tasks: &'a [Task],
    pub saltenv: &'a str,
    pub runas: Option<&'a str>,
    pub umask: u32,
    /// The arguments that the state does not know, as variables for its template.
    pub variables: &'a Keywords,
    /// The states that this one requires or watches.
    pub required: Vec<&'a Task>,
    /// The states that this one watches or listens to, and that have changed.
    pub changed: Vec<&'a Chunk>,
    /// True for a step of `listen`, which calls only `mod_watch`. In any other step, `plan` runs
    /// before `mod_watch`.
    pub is_listener: bool,
}

/// The entries of a map as keyword arguments, without those that are null.
pub fn keywords(map: Json) -> Keywords {
    let Json::Object(mut keywords) = map else { return Keywords::new() };
    keywords.retain(|_, value| !value.is_null());
    keywords
}

impl Scope<'_> {
    /// Calls any function by its name, and returns its whole outcome.
    pub fn outcome(&self, function: &str, args: Vec<Json>, keywords: Keywords) -> Result<Outcome> {
        Ok(self.with_site(|site| site.outcome(function, args, keywords))?)
    }

    /// Lets `work` call Python or functions, with this state's environment and executor.
    pub fn with_site<T>(&self, work: impl FnOnce(CallSite) -> T) -> T {
        let view = self.run.tree.borrow().view(self.saltenv);
        work(CallSite { caller: &self.run.caller, view: &view, executor: &self.executor })
    }

    /// Calls a function with a map of arguments, and returns its value if it succeeds.
    pub fn call(&self, function: &str, arguments: Json) -> Result<Json> {
        match self.outcome(function, Vec::new(), keywords(arguments))? {
            outcome if outcome.status() == Status::Succeeded => {
                Ok(outcome.value.unwrap_or_default().into_json())
            }
            outcome => Err(outcome.reason.into()),
        }
    }

    /// Runs the command and returns its stdout. Any exit status but 0 is a failure.
    pub fn check(&self, command: Command) -> Result<String> {
        Ok(self.executor.check(command)?)
    }

    /// The work of a step that is one command.
    pub fn work(&self, command: Command) -> impl FnOnce() -> Result<()> {
        move || self.check(command).map(drop)
    }

    /// Renders a file with `template: py`, whose `run` must return the text. See
    /// [`render`](Self::render).
    pub fn render_python(
        &self,
        saltenv: &str,
        path: &str,
        text: &str,
        extra: Keywords,
    ) -> Result<String> {
        let mut variables: Keywords = self.variables.clone().into_iter().chain(extra).collect();
        let context = variables.clone();
        variables.entry("context").or_insert(context.into());
        let request = Request::Render {
            name: "py",
            place: None,
            arguments: "",
            input: text.into(),
            source: text,
            path,
            sls: &self.chunk.sls,
            saltenv,
            variables: &variables,
        };
        match self.with_site(|site| site.ask(&request)).map_err(|error| error.reason)?.value {
            Json::String(text) => Ok(text),
            _ => Err(format!("The function run() of {path} must return text.").into()),
        }
    }

    /// Renders a file's template. Its variables are the state's, and `extra`, which wins over
    /// those.
    pub fn render(&self, saltenv: &str, path: &str, text: &str, extra: Keywords) -> Result<String> {
        let variables = self.variables.clone().into_iter().chain(extra).collect();
        let rendered = self.run.tree.borrow_mut().render_file(saltenv, path, text, &variables);
        Ok(rendered.map_err(|error| error.to_string())?)
    }
}

/// A command for the first of these programs that the host has.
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
