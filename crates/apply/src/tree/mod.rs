//! Opens the state tree that a minion compiles, with its grains, pillar, `opts` and Python. The
//! files come from the master, or under `--local` from the minion's own `file_roots`.

mod host;
mod inputs;
mod python_grains;

use std::sync::Arc;

use brine_exec::context::MasterAccess;
use brine_exec::{Executor, Result};
use brine_grains::FromPython;
use brine_messages::v1::PythonTree;
use brine_module_api::Registry;
use brine_module_api::calls::{Caller, Role};
use brine_sls::{Keywords, Tree};

use inputs::Inputs;

/// What a call says about its environment and its pillar.
#[derive(Clone, Default)]
pub struct Choice {
    /// What templates see as `opts.test`.
    pub is_test: bool,
    pub saltenv: Option<String>,
    /// The call names SLS files. As in Salt, `opts.saltenv` is then `base` by default, not `None`.
    pub names_files: bool,
    pub pillarenv: Option<String>,
    /// The call's `pillar=`, which is merged over the rendered pillar.
    pub pillar: Option<Keywords>,
    /// Run the Python of `_grains/`, even if it has not changed since it last ran.
    pub refreshes_grains: bool,
}

pub struct Opened {
    pub tree: Tree,
    pub caller: Arc<Caller>,
    /// The `saltenv` that the call, or else the minion's config, names.
    pub saltenv: Option<String>,
    /// What has gone wrong in the Python of `_grains/`, if that has run.
    pub grain_errors: Vec<String>,
}

/// Fails if the pillar does not render.
pub fn open(registry: &'static Registry, executor: &Executor, choice: Choice) -> Result<Opened> {
    let opened = open_leniently(registry, executor, choice)?;
    match &opened.caller.pillar_error {
        Some(reason) => Err(reason.as_str().into()),
        None => Ok(opened),
    }
}

/// Like [`open`], for work that may not need the pillar. If that does not render, the tree has an
/// empty one, and its [`Caller::pillar_error`] says why.
pub fn open_leniently(
    registry: &'static Registry,
    executor: &Executor,
    choice: Choice,
) -> Result<Opened> {
    let minion = executor.minion();
    let stored = FromPython::read(minion);
    let mut inputs = Inputs::load(registry, executor, &choice, &stored)?;
    let mut caller = Arc::new(new_caller(registry, executor, &inputs, &choice)?);
    let mut grain_errors = Vec::new();

    // With no minion running, nothing else would ever refresh the grains.
    let is_due = choice.refreshes_grains || minion.master_access() == MasterAccess::Local;
    let digest = python_grains::digest(&caller);
    // A module that has this tree opened has just had its grains, and may be one of them.
    let may_run = executor.module_depth == 0 || choice.refreshes_grains;
    if may_run && (digest != stored.digest || (is_due && !digest.is_empty())) {
        let view = inputs.clone().into_tree(executor, &caller).view("base");
        let fresh = python_grains::collect(caller.at(&view), digest, &stored, &mut grain_errors);
        // A look at another environment must not change how the minion is targeted.
        if choice.saltenv.is_none() || choice.refreshes_grains {
            python_grains::store(minion, &fresh, &stored)?;
        }
        if fresh.by_path != stored.by_path {
            // The pillar and the top file may depend on the new grains.
            inputs = Inputs::load(registry, executor, &choice, &fresh)?;
            caller = Arc::new(new_caller(registry, executor, &inputs, &choice)?);
        }
    }
    if !choice.refreshes_grains {
        grain_errors.iter().for_each(|error| executor.say(&format!("warning: {error}")));
    }
    let saltenv = inputs.saltenv.clone();
    Ok(Opened { tree: inputs.into_tree(executor, &caller), caller, saltenv, grain_errors })
}

/// Opens the tree again during a run, with fresh grains and pillar, and the same Python.
pub fn reopen(
    caller: &Arc<Caller>,
    view: &brine_sls::TreeView,
    executor: &Executor,
    choice: &Choice,
) -> Result<Tree> {
    let stored = FromPython::read(executor.minion());
    let mut errors = Vec::new();
    let fresh = python_grains::collect(
        caller.at(view),
        python_grains::digest(caller),
        &stored,
        &mut errors,
    );
    errors.iter().for_each(|error| executor.say(&format!("warning: {error}")));
    if choice.saltenv.is_none() {
        python_grains::store(executor.minion(), &fresh, &stored)?;
    }
    let inputs = Inputs::load(caller.registry, executor, choice, &fresh)?;
    match &inputs.pillar_error {
        Some(reason) => Err(reason.as_str().into()),
        None => Ok(inputs.into_tree(executor, caller)),
    }
}

/// A run gets the Python of its own environment, and of those that the top file gives the minion.
/// So a branch that someone has pushed as an environment does not become root on every host.
fn new_caller(
    registry: &'static Registry,
    executor: &Executor,
    inputs: &Inputs,
    choice: &Choice,
) -> Result<Caller> {
    let with_python_of = |environments: &[&str]| {
        let mut trees: Vec<&PythonTree> = Vec::new();
        for saltenv in environments {
            let tree = inputs.python.iter().find(|tree| tree.saltenv == *saltenv);
            trees.extend(tree.filter(|tree| !trees.contains(tree)));
        }
        let mut caller =
            Caller::new(registry, executor, Role::Minion, &inputs.config.python, &trees)?;
        caller.pillar_error = inputs.pillar_error.clone();
        Ok(caller)
    };
    let configured = inputs.config.opts.get("saltenv").and_then(|it| it.as_str());
    let default = configured.unwrap_or("base");
    let own = choice.saltenv.as_deref().unwrap_or(default);
    if inputs.python.iter().all(|tree| tree.saltenv == own) {
        return with_python_of(&[own]);
    }
    // A top file that does not render is the error of a run that needs it, and of no other.
    let mut tree = inputs.clone().into_tree(executor, &Arc::new(with_python_of(&[default])?));
    let matches = tree.top(configured).ok();
    let mut environments = Vec::from_iter(matches.iter().flat_map(|it| it.environments()));
    // As in Salt, a later environment of the top file overrides an earlier one.
    environments.extend(choice.saltenv.as_deref());
    environments.reverse();
    if choice.saltenv.is_none() || environments.len() == 1 {
        environments.push(default);
    }
    with_python_of(&environments)
}
