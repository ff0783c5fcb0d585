//! Checks every state and reads its arguments, before any is applied.

use std::collections::{HashMap, HashSet};

use brine_fileserver::extensions;
use brine_messages::v1::FileEntry;
use brine_module_api::arguments::is_true;
use brine_module_api::binder::{self, Parameter};
use brine_module_api::state::common::{Common, OF_COMMANDS};
use brine_module_api::state::plan::State;
use brine_module_api::state::task::{Task, key_of};
use brine_module_api::{Registry, StateFunction, Unknown};
use brine_sls::states::{self, Chunk, High, Link};
use brine_sls::{Error, Errors, Keywords, Tree, data, suggest};
use serde_json::Value as Json;

use crate::program::Program;

/// What the compiler has dealt with, and what changes no result: every state runs in its turn,
/// and Brine has no modules to reload.
const HANDLED: &[&str] = &[
    "state",
    "fun",
    "order",
    "name_order",
    "use",
    "use_in",
    "parallel",
    "reload_modules",
    "aggregate",
    "require",
    "require_any",
    "require_in",
    "watch",
    "watch_any",
    "watch_in",
    "prereq",
    "prereq_in",
    "onfail",
    "onfail_any",
    "onfail_all",
    "onfail_in",
    "onchanges",
    "onchanges_any",
    "onchanges_in",
    "listen",
    "listen_in",
];
/// Salt has these for every state.
const UNSUPPORTED: &[&str] = &["provider", "runas_password", "onfail_stop"];
/// Of a state's id and name together, so that its events have room.
const LONGEST_KEY: usize = 24 * 1024;

pub struct Checker<'a> {
    pub registry: &'a Registry,
    pub tree: &'a Tree,
    /// What `_states/` has.
    pub programs: &'a [FileEntry],
    pub is_strict: bool,
}

/// What is wrong with one state, by how much it matters.
#[derive(Default)]
struct Findings {
    /// It always stops the run.
    unknown: Vec<Error>,
    /// Under `strict=False` the state fails.
    wrong: Vec<Error>,
    /// Under `strict=False` it is a warning.
    doubtful: Vec<Error>,
    warnings: Vec<String>,
}

fn has_slot(value: &Json) -> bool {
    let in_map = value.as_object().into_iter().flat_map(Keywords::values);
    value.as_str().is_some_and(|text| text.starts_with("__slot__:"))
        || value.as_array().into_iter().flatten().chain(in_map).any(has_slot)
}

fn find<'a>(parameters: &'a [Parameter], name: &str) -> Option<&'a Parameter> {
    parameters.iter().find(|parameter| parameter.name == name)
}

impl Checker<'_> {
    /// In their order. With `only`, just the states of that id and their requisites are wanted.
    pub fn tasks(&self, high: High, only: Option<&str>) -> Result<Vec<Task>, Errors> {
        let is_program = |module: &str| {
            extensions::program_of(extensions::STATES, module, self.programs).is_some()
        };
        let chunks = high.resolve()?.low_with(is_program)?;
        let links = states::links(&chunks)?;
        let wanted = match only {
            Some(id) => with_requisites(id, &chunks, &links)?,
            None => vec![true; chunks.len()],
        };
        self.all(chunks.into_iter().zip(links).zip(wanted))
    }

    /// For states that may rely on files which are not among them. No requisite is looked at.
    pub fn unordered(&self, high: &High) -> Result<Vec<Task>, Errors> {
        self.all(high.chunks()?.into_iter().map(|chunk| ((chunk, Vec::new()), true)))
    }

    fn all(
        &self,
        chunks: impl Iterator<Item = ((Chunk, Vec<Link>), bool)>,
    ) -> Result<Vec<Task>, Errors> {
        let (mut tasks, mut errors, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        let mut hidden = HashMap::new();
        for ((chunk, links), is_wanted) in chunks {
            let (mut task, found) = self.task(chunk);
            if task.common.no_log && task.chunk.name != task.chunk.id {
                let (number, key) = (hidden.len() + 1, task.key().text());
                task.name = format!("(hidden {})", hidden.entry(key).or_insert(number));
            }
            errors
                .extend(found.into_iter().filter(|error| is_wanted && seen.insert(error.clone())));
            tasks.push(Task { links, is_wanted, ..task });
        }
        if errors.is_empty() { Ok(tasks) } else { Err(Errors(errors)) }
    }

    /// Also gives the errors that stop the run.
    fn task(&self, chunk: Chunk) -> (Task, Vec<Error>) {
        let (function, mut found) =
            (format!("{}.{}", chunk.module, chunk.function), Findings::default());
        let declaration = self.registry.state(&function);
        let own = declaration.map_or(&[][..], |declaration| &(declaration.describe)().1);

        let (mut for_all, mut rest) = (Keywords::new(), Keywords::new());
        for (name, value) in &chunk.data {
            match find(Common::parameters(), name) {
                _ if name.starts_with("__") || HANDLED.contains(&name.as_str()) => {}
                Some(parameter) if find(own, name).is_none() => for_all.extend(
                    (!value.is_null()).then(|| (name.clone(), parameter.adapt(value.clone()))),
                ),
                _ => drop(rest.insert(name.clone(), value.clone())),
            }
            if has_slot(value) {
                found.wrong.push(
                    chunk
                        .error(name, "Brine has no slots")
                        .hint("call the function in the template, or in the state's own command"),
                );
            }
        }
        let is_secret = chunk.data.get("no_log").is_some_and(is_true);
        // A cause may quote the value.
        let told = |cause: String| if is_secret { "no_log hides why".into() } else { cause };
        let wrong = |(name, cause): (String, String)| {
            let cause = told(cause);
            chunk.error(&name, format!("the argument `{name}` of {function} is wrong: {cause}"))
        };
        let common: Common = binder::fill(Common::parameters(), &for_all)
            .map_err(|fault| found.wrong.push(wrong(fault)))
            .unwrap_or_default();

        let mut variables = Keywords::new();
        let state = match declaration {
            Some(declaration) => {
                let bound =
                    sort_arguments(&chunk, declaration, &common, rest, &mut variables, &mut found);
                let state = match own
                    .iter()
                    .find(|parameter| parameter.required && !bound.contains_key(&parameter.name))
                {
                    Some(missing) => Err(chunk
                        .error("", format!("{function} needs the argument `{}`", missing.name))),
                    None => (declaration.read)(own, &bound).map_err(wrong),
                };
                let checked = |state: Box<dyn State>| {
                    state
                        .check()
                        .map(|()| state)
                        .map_err(|cause| chunk.error("", format!("{function}: {}", told(cause))))
                };
                state.and_then(checked).map_err(|error| found.wrong.push(error)).ok()
            }
            None => self
                .program(&chunk, &function, rest)
                .map_err(|error| found.unknown.push(error))
                .ok(),
        };
        for name in common.calls().chain(state.iter().flat_map(|state| state.calls())) {
            if let Err(advice) = self.tree.find_function(name) {
                found.unknown.push(
                    chunk.error(name, format!("the function {name} is not available")).hint(advice),
                );
            }
        }
        if key_of(&chunk).text().len() > LONGEST_KEY {
            found.unknown.push(
                chunk
                    .error("name", "the id and the name are over 24 KiB")
                    .hint("put a long command in a file, for cmd.script"),
            );
        }

        let Findings { unknown, wrong, doubtful, mut warnings } = found;
        let [mut unknown, wrong, doubtful] = [unknown, wrong, doubtful].map(|errors| {
            Vec::from_iter(
                errors
                    .into_iter()
                    .map(|error| if is_secret { error.without_text() } else { error }),
            )
        });
        let state =
            state.filter(|_| wrong.is_empty()).ok_or_else(|| Errors(wrong.clone()).to_string());
        match self.is_strict {
            true => unknown.extend(doubtful.into_iter().chain(wrong)),
            false => {
                warnings.extend(doubtful.into_iter().map(|error| error.without_text().to_string()))
            }
        }
        (
            Task {
                name: chunk.name.clone(),
                chunk,
                links: Vec::new(),
                common,
                state,
                variables,
                warnings,
                is_wanted: true,
            },
            unknown,
        )
    }

    fn program(
        &self,
        chunk: &Chunk,
        function: &str,
        arguments: Keywords,
    ) -> Result<Box<dyn State>, Error> {
        let hint = match extensions::program_of(extensions::STATES, &chunk.module, self.programs) {
            Some(module) if module.obstacle.is_empty() => {
                return Ok(Box::new(Program { path: module.path, arguments }));
            }
            Some(module) => module.obstacle,
            None => self.registry.state_advice(function),
        };
        Err(chunk.error("", format!("Brine has no state {function}")).hint(hint))
    }
}

/// Returns those that the state's struct takes.
fn sort_arguments(
    chunk: &Chunk,
    declaration: &StateFunction,
    common: &Common,
    given: Keywords,
    variables: &mut Keywords,
    found: &mut Findings,
) -> Keywords {
    let (function, own) = (declaration.name, &(declaration.describe)().1);
    let is_templated = given.get("template").is_some_and(is_true);
    let (mut bound, mut others) = (Keywords::new(), Keywords::new());
    let names: Vec<String> = given.keys().cloned().collect();
    for (name, value) in given {
        let known = || {
            own.iter()
                .chain(Common::parameters())
                .map(|parameter| parameter.name.as_str())
                .chain(HANDLED[2..].iter().copied())
                .chain(declaration.fixed_arguments().map(|(name, _)| name))
        };
        if let Some(parameter) = find(own, &name).filter(|parameter| !parameter.takes_others()) {
            bound.extend((!value.is_null()).then(|| (name, parameter.adapt(value))));
        } else if declaration.unknown == Unknown::Taken {
            others.extend((name != "name").then(|| (name, data::untyped(value))));
        } else if let Some((_, when_off)) = declaration
            .fixed_arguments()
            .chain(UNSUPPORTED.iter().map(|name| (*name, false)))
            .find(|(own, _)| *own == name)
        {
            let error = chunk.error(
                &name,
                format!("Brine does not support the argument `{name}` of {function}"),
            );
            found.doubtful.extend(
                (!value.is_null() && is_true(&value) != when_off).then(|| {
                    error.hint("remove it, or apply with strict=False to go on without it")
                }),
            );
        } else if name == "name"
            || name.starts_with("win_")
            || declaration.ignored.contains(&name.as_str())
            || (common.has_commands() && OF_COMMANDS.contains(&name.as_str()))
        {
            // None of these is a mistake.
        } else {
            let error = chunk.error(&name, format!("{function} has no argument `{name}`"));
            // Beside `user`, `users` is no slip of the pen.
            let is_possible =
                |meant: &&str| *meant != "use" && !names.iter().any(|name| name == meant);
            match (suggest::closest(&name, known().filter(is_possible)), declaration.unknown) {
                (None, _) if name == "user" && chunk.module == "cmd" => {
                    found.warnings.push(format!(
                        "{}: as in Salt, `user` has no effect on a command: write `runas`",
                        chunk.place_of(&name)
                    ))
                }
                (Some(meant), _) => {
                    found.doubtful.push(error.hint(format!("did you mean `{meant}`?")))
                }
                (None, Unknown::Refused) => found
                    .wrong
                    .push(error.hint(format!("`brine doc {function}` lists its arguments"))),
                (None, Unknown::Variables) if is_templated => {}
                (None, _) => found.warnings.push(format!(
                    "{}: {function} has no argument `{name}`, so it has no effect",
                    chunk.place_of(&name)
                )),
            }
            variables.insert(name, value);
        }
    }
    bound.extend(
        own.iter()
            .find(|parameter| parameter.takes_others())
            .map(|parameter| (parameter.name.clone(), others.into())),
    );
    bound
}

fn with_requisites(id: &str, chunks: &[Chunk], links: &[Vec<Link>]) -> Result<Vec<bool>, Error> {
    let mut pending: Vec<usize> = (0..chunks.len()).filter(|at| chunks[*at].id == id).collect();
    if pending.is_empty() {
        let meant = suggest::closest(id, chunks.iter().map(|chunk| chunk.id.as_str()));
        let hint = meant.map_or("state.show_sls lists the ids".into(), |meant| {
            format!("did you mean `{meant}`?")
        });
        return Err(Error::new(format!("these files have no state with the id `{id}`")).hint(hint));
    }
    let mut wanted = vec![false; chunks.len()];
    while let Some(at) = pending.pop() {
        if !std::mem::replace(&mut wanted[at], true) {
            for (name, other) in links[at].iter().filter(|(name, _)| *name != "listen") {
                // Of a `prereq`, only the trial is needed.
                let is_trial = |trial: &usize| {
                    chunks[*trial].is_trial
                        && key_of(&chunks[*trial]).text() == key_of(&chunks[*other]).text()
                };
                pending.extend(if *name == "prereq" {
                    (0..chunks.len()).find(is_trial)
                } else {
                    Some(*other)
                });
            }
        }
    }
    Ok(wanted)
}
