//! Runs a job whose function may be the tree's or Salt's, and not Brine's own.

use std::time::Duration;

use brine_exec::context::{MasterAccess, MinionContext};
use brine_exec::master::client::MasterClient;
use brine_exec::master::fetch;
use brine_exec::{Executor, Result};
use brine_fileserver::extensions;
use brine_fileserver::python::MODULES;
use brine_grains::FromPython;
use brine_messages::v1::{Call, Module, Outcome, worker_request, worker_response};
use brine_module_api::calls::{CallSite, Caller, PYTHON_CACHE, Role};
use brine_module_api::{Prepared, Registry};
use brine_sls::arguments;

use crate::tree::{self, Choice};

/// How long `brine call` waits for the master to say what `_modules/` has.
const LOOK_UP_LIMIT: Duration = Duration::from_secs(2);

/// What `_modules/` has for the function of a `brine call`. A job gets that with its offer.
pub fn find_module(registry: &Registry, minion: &MinionContext, call: &Call) -> Option<Module> {
    let name = &call.function;
    let ask = |request| MasterClient::open(minion)?.request_once(request, LOOK_UP_LIMIT);
    let look_closer = || Some(Module { may_be_python: true, ..Module::default() });
    let found = match ask(worker_request::Body::FindModule(name.clone())) {
        Ok(worker_response::Body::Module(module)) => Some(module),
        Ok(_) => None,
        // A built-in function works without the master, unless the tree is known to replace it.
        Err(_)
            if registry.is_builtin(name)
                && !brine_python::was_declared(&minion.cache(PYTHON_CACHE), name) =>
        {
            None
        }
        Err(_) => look_closer(),
    };
    // With no minion running, only a worker that opens the tree gets the grains of its Python.
    let reads_grains = minion.master_access() == MasterAccess::Local
        && matches!(registry.prepare_builtin(call), Prepared::Reading(_));
    let has_python = || {
        !FromPython::read(minion).digest.is_empty()
            || fetch::list(minion, "base", extensions::GRAINS)
                .is_ok_and(|all| all.iter().any(|it| it.path.ends_with(".py")))
    };
    if reads_grains && has_python() { look_closer() } else { found }
}

/// Unless `is_in_tree`, only Salt's library can have the function. Until the function begins, any
/// failure rejects the run.
pub fn run(
    registry: &'static Registry,
    executor: &Executor,
    call: &Call,
    is_in_tree: bool,
) -> Outcome {
    let run = || -> Result<Outcome> {
        if !is_in_tree && let Some(rejection) = reject_unless_in_library(registry, executor, call)?
        {
            return Ok(rejection);
        }
        let opened = tree::open_leniently(registry, executor, Choice::default())?;
        let view = opened.tree.view(opened.saltenv.as_deref().unwrap_or("base"));
        Ok(CallSite { caller: &opened.caller, view: &view, executor }.job(call))
    };
    run().unwrap_or_else(|failure| Outcome::rejected(failure.reason))
}

/// This comes first, so that a misspelt job does not have the master render every minion's pillar.
fn reject_unless_in_library(
    registry: &'static Registry,
    executor: &Executor,
    call: &Call,
) -> Result<Option<Outcome>> {
    let name = &call.function;
    let caller =
        Caller::new(registry, executor, Role::Minion, &executor.minion().config()?.python, &[])?;
    if caller.library_declares(
        MODULES,
        name,
        &registry.unknown_keywords(name, &arguments::all_untyped(call).1),
    ) {
        return Ok(None);
    }
    let Prepared::Answer(mut rejection) = registry.prepare_builtin(call) else { return Ok(None) };
    if !registry.is_builtin(name) {
        rejection.reason = caller.advice_on_missing(name, rejection.reason);
    }
    Ok(Some(rejection))
}
