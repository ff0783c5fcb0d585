//! Finds what provides a function, a state, a renderer or a filter, and calls it from within a run.
//!
//! The order of look-up is the tree's Python, then Brine's own, then the tree's programs, and last
//! Salt's library. Python is started only if its index, or a name that nothing else has, calls for
//! that.

mod callbacks;
mod extensions;
mod functions;
mod lookup;

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use brine_config::PythonConfig;
use brine_exec::Executor;
use brine_messages::v1::{self, Call, Entry, FileEntry, PythonTree};
use brine_python::{Bundle, Cache, Python, Settings};
use brine_sls::{Keywords, TreeView};
use serde_json::Value as Json;

use crate::Registry;

/// The folder in a minion's cache that has its Python.
pub const PYTHON_CACHE: &str = "python";

/// Ends the advice on a missing name, on a host that lacks the library.
pub const INSTALL_LIBRARY: &str = "If it is one of Salt's, installing Salt's library supplies it.";

/// Where a [`Caller`] works.
#[derive(Clone)]
pub enum Role {
    Minion,
    Pillar {
        /// `pillar_allow_cmd`, without which no Python and no program runs.
        allows_commands: bool,
        /// On a master, the files that Python may not touch.
        hidden_on_master: Option<Vec<PathBuf>>,
    },
    /// Nothing of the tree is run, so a module is taken at the word of its source.
    Lint {
        is_pillar: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Function,
    State,
    Renderer,
    Filter,
    Test,
    Global,
    ExtPillar,
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Function => "function",
            Self::State => "state",
            Self::Renderer => "renderer",
            Self::Filter => "filter",
            Self::Test => "test",
            Self::Global => "Jinja function",
            Self::ExtPillar => "ext_pillar",
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Provider {
    /// The tree's Python.
    Tree,
    Builtin,
    /// A program of the tree's, by its path in `base`.
    Program(String),
    Library,
}

/// What the templates, states and modules of one run call through.
pub struct Caller {
    pub registry: &'static Registry,
    pub python: Python,
    /// Why the tree that calls has no pillar. Nothing that could read the pillar runs then.
    pub pillar_error: Option<String>,
    role: Role,
    executor: Executor,
    /// The listings of `_modules/` and `_states/`, by the prefix of their paths.
    programs: Mutex<HashMap<String, Vec<FileEntry>>>,
    found: Mutex<BTreeMap<(Kind, String), Provider>>,
    missing: Mutex<BTreeMap<(Kind, String), String>>,
    /// A function that may change the grains has been called, so the tree's are stale.
    has_changed_grains: AtomicBool,
}

/// A [`Caller`], with the tree and the executor of whoever is calling.
#[derive(Clone, Copy)]
pub struct CallSite<'a> {
    pub caller: &'a Caller,
    pub view: &'a TreeView,
    pub executor: &'a Executor,
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Caller {
    /// Fetches the Python of `trees`, of which an earlier one overrides a later one.
    pub fn new(
        registry: &'static Registry,
        executor: &Executor,
        role: Role,
        config: &PythonConfig,
        trees: &[&PythonTree],
    ) -> brine_exec::Result<Self> {
        let minion = executor.minion();
        let cache = Arc::new(Cache::at(minion.cache(PYTHON_CACHE)));
        let bundles = trees.iter().map(|tree| Bundle::fetch(minion, &cache, tree));
        let bundles = bundles.collect::<brine_exec::Result<_>>()?;
        let settings = Settings {
            config: config.clone(),
            is_pillar: matches!(role, Role::Pillar { .. }),
            hidden_on_master: match &role {
                Role::Pillar { hidden_on_master, .. } => hidden_on_master.clone(),
                _ => None,
            },
            runs_tree: !matches!(role, Role::Lint { .. }),
            functions: registry.function_names().collect(),
            states: registry.states().map(|state| state.name).collect(),
        };
        Ok(Self {
            registry,
            python: Python::new(settings, executor, cache, bundles),
            pillar_error: None,
            role,
            executor: executor.nested(),
            programs: Mutex::default(),
            found: Mutex::default(),
            missing: Mutex::default(),
            has_changed_grains: false.into(),
        })
    }

    /// Like [`new`](Self::new), with the Python of the environment `base`.
    pub fn of_base(
        registry: &'static Registry,
        executor: &Executor,
        role: Role,
        config: &PythonConfig,
    ) -> brine_exec::Result<Self> {
        let trees = brine_python::trees_with_python(executor.minion())?;
        let base = Vec::from_iter(trees.iter().filter(|tree| tree.saltenv == "base"));
        Self::new(registry, executor, role, config, &base)
    }

    pub fn at<'a>(&'a self, view: &'a TreeView) -> CallSite<'a> {
        CallSite { caller: self, view, executor: &self.executor }
    }

    /// All that has been looked up and found.
    pub fn found(&self) -> BTreeMap<(Kind, String), Provider> {
        lock(&self.found).clone()
    }

    /// Whether any function that changes grains has been called since the last look.
    pub fn take_grains_change(&self) -> bool {
        self.has_changed_grains.swap(false, Ordering::Relaxed)
    }

    /// The functions and states that were needed and not found, each with advice.
    pub fn missing(&self) -> BTreeMap<(Kind, String), String> {
        lock(&self.missing).clone()
    }

    /// For `reload_modules`: each module decides again whether it loads.
    pub fn reload(&self) {
        lock(&self.found).clear();
        self.python.reload();
    }
}

/// Builds a call whose arguments are all typed values.
pub fn call_of(name: &str, args: Vec<Json>, keywords: Keywords) -> Call {
    let entry = |(key, value): (String, Json)| Entry { key, value: Some(value.into()) };
    Call {
        function: name.into(),
        args: args.into_iter().map(v1::Value::from).collect(),
        kwargs: keywords.into_iter().map(entry).collect(),
        ..Call::default()
    }
}
