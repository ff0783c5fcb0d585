//! A state that the tree's Python or Salt's library provides. It has no plan: as in Salt, it is
//! called once, and is itself to heed `test`.

use brine_fileserver::python::STATES;
use brine_module_api::calls::CallSite;
use brine_module_api::state::plan::{Plan, Report, Result, State, missing_prerequisite};
use brine_module_api::state::scope::Scope;
use brine_python::{Answer, Callback, Error, Place, Presence, Reply, Request};
use brine_sls::Keywords;
use brine_sls::states::Chunk;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::check::read_alone;
use crate::python_diffs;

pub struct PythonState {
    /// Where to look first. If the tree's module declines to load, the library is next.
    pub place: Place,
}

#[derive(Deserialize)]
struct Returned {
    result: Option<bool>,
    comment: String,
    changes: Keywords,
    warnings: Vec<String>,
    wants_mod_watch: Option<bool>,
}

fn function_of(chunk: &Chunk) -> String {
    format!("{}.{}", chunk.module, chunk.function)
}

impl PythonState {
    /// Loads the state's module. That is left until now, as an earlier state may have installed
    /// what it needs.
    fn load(&self, site: CallSite, function: &str) -> Result<Place> {
        let in_tree = if self.place == Place::Tree {
            site.in_tree(STATES, function)
        } else {
            Presence::Missing
        };
        let in_library = match in_tree {
            Presence::Available => return Ok(Place::Tree),
            Presence::Broken(_) => Presence::Missing,
            _ => site.in_library(STATES, function),
        };
        let reason = match (in_tree, in_library) {
            (_, Presence::Available) => return Ok(Place::Library),
            (Presence::Unavailable(reason) | Presence::Broken(reason), _)
            | (_, Presence::Unavailable(reason) | Presence::Broken(reason)) => reason,
            _ => return Err(format!("No module has the state {function}.").into()),
        };
        Err(missing_prerequisite(format!("The state {function} is not available: {reason}")))
    }

    fn plan_for<'a>(&self, scope: &'a Scope, place: Place, is_watch: bool) -> Plan<'a> {
        Plan::opaque(move |test| {
            let request = Request::State {
                name: &function_of(scope.chunk),
                place,
                low: &scope.chunk.data,
                test,
                watched: is_watch.then(|| scope.changed.iter().map(|chunk| &chunk.data).collect()),
                saltenv: scope.saltenv,
                umask: scope.umask,
            };
            python_diffs::mark_file(scope.chunk);
            let answer = scope
                .with_site(|site| site.ask_with(&request, None, &|it| answer(scope, site, it)));
            let returned = serde_json::from_value(answer.map_err(|error| error.reason)?.value);
            let Returned { result, comment, changes, warnings, wants_mod_watch } =
                returned.map_err(|it| it.to_string())?;
            let mut changes = changes.into();
            python_diffs::mark_file(scope.chunk);
            python_diffs::protect(&mut changes, scope.chunk.name.as_ref());
            Ok(Report { result, comment, changes, warnings, wants_mod_watch })
        })
    }
}

impl State for PythonState {
    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let place = scope.with_site(|site| self.load(site, &function_of(scope.chunk)))?;
        Ok(self.plan_for(scope, place, false))
    }

    fn mod_watch<'a>(&'a self, scope: &'a Scope) -> Option<Result<Plan<'a>>> {
        let plan = scope.with_site(|site| {
            let place = self.load(site, &function_of(scope.chunk))?;
            let name = format!("{}.mod_watch", scope.chunk.module);
            let reacts = site.in_tree(STATES, &name) == Presence::Available
                || (place == Place::Library
                    && site.in_library(STATES, &name) == Presence::Available);
            Ok(reacts.then(|| self.plan_for(scope, place, true)))
        });
        plan.transpose()
    }
}

fn answer(scope: &Scope, site: CallSite, callback: Callback) -> Answer {
    match callback {
        Callback::State { name, kwargs, test } => apply_builtin(scope, &name, kwargs, test),
        Callback::Results => Ok(Reply::of(scope.run.results.borrow().clone())),
        Callback::LowState => {
            let tasks = scope.tasks.iter().filter(|task| task.is_reported());
            Ok(Reply::of(Json::from_iter(tasks.map(|task| task.chunk.data.clone()))))
        }
        other => site.answer(other),
    }
}

/// `__states__[function](**arguments)`, for a state that is built in.
fn apply_builtin(scope: &Scope, function: &str, arguments: Keywords, is_test: bool) -> Answer {
    let declaration = scope.run.caller.registry.state(function);
    let (declaration, (module, name)) = declaration
        .zip(function.split_once('.'))
        .ok_or(Error::rejected("there is no such state"))?;
    let mut chunk = scope.chunk.clone();
    chunk.name =
        brine_sls::python::text(arguments.get("name").ok_or(Error::rejected("it needs a `name`"))?);
    (chunk.module, chunk.function, chunk.data) = (module.into(), name.into(), arguments);
    let (state, common, variables) = read_alone(&chunk, declaration).map_err(Error::rejected)?;
    let runas = common.runas.as_deref().or(scope.runas);
    let executor = scope.executor.with_options(brine_exec::ExecOptions {
        user: runas.map(String::from),
        umask: Some(common.umask.as_ref().map_or(scope.umask, |mask| mask.0)),
        is_secret: scope.executor.is_secret(),
    });
    let scope = Scope {
        executor,
        runas,
        chunk: &chunk,
        variables: &variables,
        required: scope.required.clone(),
        changed: Vec::new(),
        is_listener: false,
        ..*scope
    };
    let apply = || -> Result<Report> {
        if let Some(comment) = common.reason_to_skip(&scope)? {
            return Ok(Report::new(Some(true), comment));
        }
        let plan = state.plan(&scope)?;
        Ok(if is_test { plan.show() } else { plan.carry_out() })
    };
    let Report { result, comment, changes, .. } =
        apply().unwrap_or_else(|it| Report::new(Some(false), it.reason));
    scope.run.prefetch.borrow_mut().clear();
    Ok(Reply::of(
        json!({"name": chunk.name, "result": result, "comment": comment, "changes": changes}),
    ))
}
