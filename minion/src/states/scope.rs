//! What a state can reach.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use brine_proto::v1::{Outcome, Status};
use brine_sls::states::Chunk;
use brine_sls::{Keywords, Tree};
use serde_json::Value as Json;

use super::check::Task;
use super::disk::source::Foresight;
use super::plan::{Result, lack};
use crate::init::Init;
use crate::packages::{Inventory, Stamp};
use crate::trees::{self, Choice};
use crate::worker::{self, Command, Shell, find_program};

/// What all states of a run share.
pub struct Host {
    pub shell: Shell,
    pub tree: RefCell<Tree>,
    choice: Choice,
    /// What is installed, for as long as the package manager's files keep that stamp.
    pub packages: RefCell<Option<(Stamp, Rc<Inventory>)>>,
    /// The package lists have been fetched since the run began, or since a repository changed.
    pub is_refreshed: Cell<bool>,
    pub init: OnceCell<Init>,
    pub foresight: RefCell<Foresight>,
}

impl Host {
    pub fn new(shell: &Shell, tree: Tree, choice: Choice) -> Self {
        let (packages, is_refreshed, init, foresight) = Default::default();
        Self {
            shell: shell.nested(),
            tree: tree.into(),
            choice,
            packages,
            is_refreshed,
            init,
            foresight,
        }
    }

    /// Takes the grains and the pillar anew.
    pub fn reload(&self) -> worker::Result<()> {
        trees::open(&self.shell, self.choice.clone()).map(|(tree, _)| drop(self.tree.replace(tree)))
    }
}

pub struct Scope<'a> {
    pub host: &'a Host,
    /// It heeds the state's `runas`, `umask` and `no_log`.
    pub shell: Shell,
    pub chunk: &'a Chunk,
    /// Every state of the run, this one too.
    pub run: &'a [Task],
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
    pub has_had_turn: bool,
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
        if brine_sls::template_functions().any(|name| name == function) {
            let value = self.host.tree.borrow_mut().call(function, &args, &keywords);
            return Ok(worker::outcome(value.map_err(|error| error.to_string().into())));
        }
        Ok(trees::outcome(&self.shell, function, args, keywords)?)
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
        Ok(self.shell.check(command)?)
    }

    /// For a step that is one command.
    pub fn work(&self, command: Command) -> impl FnOnce() -> Result<()> {
        move || self.check(command).map(drop)
    }

    /// `extra` goes over the state's other arguments, as variables.
    pub fn render(&self, saltenv: &str, path: &str, text: &str, extra: Keywords) -> Result<String> {
        let variables = self.variables.clone().into_iter().chain(extra).collect();
        let rendered = self.host.tree.borrow_mut().render_file(saltenv, path, text, &variables);
        Ok(rendered.map_err(|error| error.to_string())?)
    }
}

/// The first of these that the host has.
pub fn program(names: &[&str]) -> Result<Command> {
    let found = names.iter().find(|name| find_program(name).is_some());
    let name = found.ok_or_else(|| {
        lack(format!("This needs the program {}, which the host lacks.", names.join(" or ")))
    })?;
    Ok(Command::new([*name]))
}
