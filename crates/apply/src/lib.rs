//! The state engine. It compiles a tree, checks every state's arguments, and then takes the states
//! in the order that the requisite scheduler gives. Each returns a plan, which is shown under
//! `test=True`, and otherwise carried out.

pub mod check;
mod engine;
pub mod jobs;
mod lock;
pub mod needs;
mod program;
mod python_diffs;
mod python_state;
pub mod tree;

use std::collections::HashSet;
use std::path::Path;

use brine_exec::{Executor, Failure, secrets};
use brine_messages::v1::{Outcome, Stream, Value};
use brine_module_api::Registry;
use brine_module_api::calls::CallSite;
use brine_module_api::state::scope::StateRun;
use brine_module_api::state::task::Task;
use brine_sls::states::High;
use brine_sls::yaml::{self, Flow};
use brine_sls::{Error, Errors, InMemory, Keywords, Matches, Tree};
use serde_json::{Value as Json, json};

use check::Checker;
use engine::{Engine, Settings};
use lock::RunLock;
use tree::{Choice, Opened};

/// The most errors or warnings about a tree that one return value lists.
const MAX_ERRORS: usize = 100;

/// Which states to apply.
pub enum Wanted {
    /// All that the top file gives this minion.
    Top,
    /// SLS names, and for `state.sls_id` the one id in them to apply.
    Files(Vec<String>, Option<String>),
    /// One state that is in no file, for `state.single`.
    Single { function: String, name: String, arguments: Keywords },
}

/// The arguments of `state.apply` and its siblings. For a field that is `None`, the minion's config
/// decides.
pub struct Request {
    pub wanted: Wanted,
    pub test: Option<bool>,
    pub saltenv: Option<String>,
    pub pillarenv: Option<String>,
    pub pillar: Option<Keywords>,
    pub exclude: Vec<Json>,
    pub queue: bool,
    pub concurrent: bool,
    pub failhard: Option<bool>,
    pub is_strict: bool,
}

/// Applies states. Their results go to the executor's output as they come, and the outcome's value
/// is a placeholder for that output. If no state began, the value is the list of errors, if any.
pub fn apply(registry: &'static Registry, executor: &Executor, request: Request) -> Outcome {
    lock_and_apply(registry, executor, &request)
        .unwrap_or_else(|failure| brine_exec::outcome(Err(failure)))
}

/// An error means that no state has begun. If a state fails, the outcome says so.
fn lock_and_apply(
    registry: &'static Registry,
    executor: &Executor,
    request: &Request,
) -> brine_exec::Result<Outcome> {
    // States that a Python state applies are part of that state's run.
    let needs_lock = !request.concurrent && !executor.is_in_state_run;
    let _lock = needs_lock.then(|| RunLock::take(executor, request.queue)).transpose()?;
    let mut executor = executor.clone();
    executor.is_in_state_run = true;
    let executor = &executor;
    let config = executor.minion().config()?.opts;
    let flag =
        |given: Option<bool>, key| given.unwrap_or_else(|| config.get(key) == Some(&true.into()));
    let settings = Settings {
        is_test: flag(request.test, "test"),
        failhard: flag(request.failhard, "failhard"),
    };
    let choice = Choice {
        pillarenv: request.pillarenv.clone(),
        pillar: request.pillar.clone(),
        is_test: settings.is_test,
        saltenv: request.saltenv.clone(),
        names_files: matches!(request.wanted, Wanted::Files(..)),
        refreshes_grains: false,
    };
    let Opened { mut tree, caller, saltenv, .. } = tree::open(registry, executor, choice.clone())
        .map_err(|failure| nothing_applied([failure]))?;
    if tree.facts().pillar.get("schedule").is_some() {
        executor.say("warning: the pillar has a `schedule`, and Brine reads only that of the minion's config.");
    }
    let high = gather(&mut tree, &request.wanted, saltenv.as_deref())
        .map_err(|errors| nothing_applied(errors.0))?;
    let tasks =
        check_states(caller.at(&tree.view(saltenv.as_deref().unwrap_or("base"))), high, request)?;

    let run = StateRun::new(caller, executor, tree);
    let result = Engine::new(&run, choice, &tasks, settings).run();
    Ok(Outcome {
        value: Some(Value::output(Stream::States)),
        ..brine_exec::outcome(result.map(|()| Json::Null))
    })
}

/// The failure for a tree that does not compile. As in Salt, the return value is a list of texts.
fn nothing_applied(errors: impl IntoIterator<Item: ToString>) -> Failure {
    let errors = errors.into_iter().take(MAX_ERRORS);
    let errors: Vec<String> = errors.map(|it| secrets::blank_error(&it.to_string())).collect();
    let reason = format!("Nothing was applied. {}", errors.join("\n"));
    Failure { value: Some(errors.into()), ..reason.into() }
}

/// Applies the request's `exclude`, and checks the states that remain.
fn check_states(
    site: CallSite,
    mut high: High,
    request: &Request,
) -> brine_exec::Result<Vec<Task>> {
    let unmatched = request.exclude.iter().filter(|item| !high.exclusion_matches(item));
    let warnings: Vec<String> = unmatched
        .map(|item| format!("exclude={item} matches no state of this run"))
        .chain(high.order_warnings())
        .take(MAX_ERRORS)
        .collect();
    high.add_exclusions(request.exclude.iter().cloned());
    let only = if let Wanted::Files(_, id) = &request.wanted { id.as_deref() } else { None };
    let checker = Checker { site, is_strict: request.is_strict };
    let mut tasks = checker.tasks(high, only).map_err(|errors| nothing_applied(errors.0))?;
    learn_secrets(&tasks);
    // A return value has room for warnings only in a state's result, so the first state gets these.
    if let Some(first) = tasks.iter_mut().find(|task| task.is_reported()) {
        first.warnings.extend(warnings);
    }
    Ok(tasks)
}

/// Learns the secrets among the states' arguments. One such as `private_key` may hold the path of a
/// file that the host has or that a state makes, and that is no secret.
fn learn_secrets(tasks: &[Task]) {
    let names: HashSet<&str> = tasks.iter().map(|task| task.chunk.name.as_str()).collect();
    let is_file =
        |path: &str| path.starts_with('/') && (names.contains(path) || Path::new(path).is_file());
    let is_key_file = |name: &str, value: &Json| {
        name.ends_with("private_key") && value.as_str().is_some_and(is_file)
    };
    for task in tasks {
        secrets::learn_named(
            task.chunk.data.iter().filter(|(name, value)| !is_key_file(name, value)),
        );
    }
}

/// Renders the wanted states.
fn gather(tree: &mut Tree, wanted: &Wanted, saltenv: Option<&str>) -> Result<High, Errors> {
    match wanted {
        Wanted::Top => match tree.top(saltenv)? {
            matches if matches.is_empty() => {
                let error = Error::new(format!("no top file gives {} any state", tree.facts().id));
                Err(error.hint("match it in top.sls, or name an SLS: state.apply NAME").into())
            }
            matches => tree.high(&matches),
        },
        Wanted::Files(names, _) => {
            tree.high(&Matches::named(saltenv.unwrap_or("base"), names.clone()))
        }
        // The state is written out as an SLS, so that it is compiled and checked like any other.
        Wanted::Single { function, name, arguments } => {
            let own = [("name", Some(name.as_str())), ("saltenv", saltenv)];
            let own = own.into_iter().filter_map(|(key, value)| Some(json!({key: value?})));
            let list: Json =
                arguments.iter().map(|(key, value)| json!({key: value})).chain(own).collect();
            let state = json!({name: {function: list}});
            let text = format!("#!yaml\n{}", yaml::emit_in_order(&state, Flow::Never));
            let files = InMemory(vec![("single.sls".into(), text.into())]);
            files
                .into_tree(tree.facts().id.clone())
                .high(&Matches::named("base", ["single".into()]))
        }
    }
}
