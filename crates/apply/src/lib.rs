//! The state engine. It compiles a tree, checks every state's arguments, and then takes the states
//! in order: each returns a plan, which is shown under `test=True`, and otherwise carried out.

pub mod check;
mod engine;
mod lock;
mod program;
mod progress;
mod requisites;
pub mod tree;

use brine_exec::master::fetch;
use brine_exec::{Executor, Failure, secrets};
use brine_fileserver::extensions;
use brine_messages::v1::{Outcome, Stream, Value};
use brine_module_api::Registry;
use brine_module_api::state::scope::StateRun;
use brine_sls::states::High;
use brine_sls::yaml::{self, Flow};
use brine_sls::{Error, Errors, InMemory, Keywords, Matches, Tree};
use serde_json::{Value as Json, json};

use check::Checker;
use engine::{Engine, Settings};
use tree::Choice;

/// Errors in one return value.
const MAX_ERRORS: usize = 100;

pub enum Wanted {
    Top,
    /// SLS names, and perhaps the one id to apply.
    Files(Vec<String>, Option<String>),
    Single {
        function: String,
        name: String,
        arguments: Keywords,
    },
}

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

pub fn apply(registry: &'static Registry, executor: &Executor, request: Request) -> Outcome {
    match run(registry, executor, request) {
        Ok(verdict) => Outcome {
            value: Some(Value::output(Stream::States)),
            ..brine_exec::outcome(verdict.map(|()| Json::Null))
        },
        Err(failure) => brine_exec::outcome(Err(failure)),
    }
}

/// As in Salt, the return value is then a list of texts.
fn refusal(errors: impl IntoIterator<Item: ToString>) -> Failure {
    let errors = errors.into_iter().take(MAX_ERRORS);
    let errors: Vec<String> = errors.map(|it| secrets::blank_error(&it.to_string())).collect();
    let reason = format!("Nothing was applied. {}", errors.join("\n"));
    Failure { value: Some(errors.into()), ..reason.into() }
}

/// The outer error is from before any state.
fn run(
    registry: &'static Registry,
    executor: &Executor,
    request: Request,
) -> brine_exec::Result<brine_exec::Result<()>> {
    let _lock = (!request.concurrent).then(|| lock::take(executor, request.queue)).transpose()?;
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
    };
    let (mut tree, saltenv) =
        tree::open(registry, executor, choice.clone()).map_err(|failure| refusal([failure]))?;

    if tree.facts().pillar.get("schedule").is_some() {
        executor.say("warning: the pillar has a `schedule`, and Brine reads only that of the minion's config.");
    }
    let mut high = gather(&mut tree, &request.wanted, saltenv.as_deref())
        .map_err(|errors| refusal(errors.0))?;
    let in_vain = request.exclude.iter().filter(|item| !high.has_excluded(item));
    let in_vain = in_vain.map(|item| format!("exclude={item} matches no state of this run"));
    let warnings: Vec<String> = in_vain.chain(high.idle_orders()).take(MAX_ERRORS).collect();
    high.leave_out(request.exclude);
    let programs = match high.functions().all(|function| registry.state(&function).is_some()) {
        true => Vec::new(),
        false => fetch::list(executor.minion(), "base", extensions::STATES)?,
    };
    let only = if let Wanted::Files(_, id) = &request.wanted { id.as_deref() } else { None };
    let checker =
        Checker { registry, tree: &tree, programs: &programs, is_strict: request.is_strict };
    let mut tasks = checker.tasks(high, only).map_err(|errors| refusal(errors.0))?;
    tasks.iter().for_each(|task| secrets::learn_named(&task.chunk.data));
    // Only a state's result has a place for warnings.
    if let Some(first) = tasks.iter_mut().find(|task| task.is_wanted && !task.chunk.is_trial) {
        first.warnings.extend(warnings);
    }
    let run = StateRun::new(registry, executor, tree);
    Ok(Engine::new(&run, choice, &tasks, settings).run())
}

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
