//! Checks every state and reads its arguments, before any is applied.

mod arguments;
mod findings;
mod library;
mod selection;

use std::collections::{HashMap, HashSet};

use brine_fileserver::python::STATES;
use brine_module_api::StateFunction;
use brine_module_api::calls::{CallSite, Provider};
use brine_module_api::state::common::Common;
use brine_module_api::state::plan::State;
use brine_module_api::state::task::{Task, key_of};
use brine_python::Place;
use brine_sls::states::{self, Chunk, High, Link};
use brine_sls::{Error, Errors, Keywords};

use crate::program::Program;
use crate::python_state::PythonState;
use arguments::Reader;
use findings::Findings;
use library::Surroundings;

/// The limit on a state's id and name together, so that its events have room for its result.
const LONGEST_KEY: usize = 24 * 1024;

/// Turns compiled states into tasks. `brine lint` uses it too.
pub struct Checker<'a> {
    pub site: CallSite<'a>,
    /// False under `strict=False`.
    pub is_strict: bool,
}

/// A chunk with its part in the run.
struct Linked {
    chunk: Chunk,
    links: Vec<Link>,
    is_wanted: bool,
}

/// A task, and the errors in it that keep the whole run from starting.
struct Checked {
    task: Task,
    errors: Vec<Error>,
}

impl Checker<'_> {
    /// The tasks in their order of execution. With `only`, just the states of that id and their
    /// requisites are wanted.
    pub fn tasks(&self, high: High, only: Option<&str>) -> Result<Vec<Task>, Errors> {
        let chunks = high.resolve()?.low_with(|module| self.site.caller.has_mod_watch(module))?;
        let links = states::links(&chunks)?;
        let wanted = match only {
            Some(id) => selection::with_requisites(id, &chunks, &links)?,
            None => vec![true; chunks.len()],
        };
        let all = chunks.into_iter().zip(links).zip(wanted);
        self.check_all(all.map(|((chunk, links), is_wanted)| Linked { chunk, links, is_wanted }))
    }

    /// The tasks in the order of their declarations, with no look at their requisites. It is for an
    /// SLS that may rely on others which are not part of `high`.
    pub fn unordered(&self, high: &High) -> Result<Vec<Task>, Errors> {
        let chunks = high.chunks()?.into_iter();
        self.check_all(chunks.map(|chunk| Linked { chunk, links: Vec::new(), is_wanted: true }))
    }

    fn check_all(&self, chunks: impl Iterator<Item = Linked>) -> Result<Vec<Task>, Errors> {
        let chunks = Vec::from_iter(chunks);
        let surroundings = Surroundings::of(self.site, chunks.iter().map(|linked| &linked.chunk));
        let mut tasks = Vec::new();
        let mut errors = Vec::new();
        // The chunks of one state's `names` have the same errors.
        let mut seen = HashSet::new();
        // `no_log` replaces a state's name with a number. This has each such number, by the state's
        // real key.
        let mut hidden = HashMap::new();
        for linked in chunks {
            let Checked { mut task, errors: found } = self.check(linked, &surroundings);
            if task.common.no_log && task.chunk.name != task.chunk.id {
                let next = hidden.len() + 1;
                task.name = format!("(hidden {})", hidden.entry(task.key().text()).or_insert(next));
            }
            if task.is_wanted {
                errors.extend(found.into_iter().filter(|error| seen.insert(error.clone())));
            }
            tasks.push(task);
        }
        if errors.is_empty() { Ok(tasks) } else { Err(Errors(errors)) }
    }

    fn check(
        &self,
        Linked { chunk, links, is_wanted }: Linked,
        surroundings: &Surroundings,
    ) -> Checked {
        let function = format!("{}.{}", chunk.module, chunk.function);
        let found = self.site.state(&function);
        let declaration = self.site.caller.registry.state(&function);
        let mut reader = Reader::new(&chunk, &function, declaration);
        let (common, arguments) = reader.read_common();
        let mut provider = found.clone().ok();
        let mut lacking = None;
        let state: Option<Box<dyn State>> = match (found, declaration) {
            (Ok(Provider::Builtin), Some(declaration)) => {
                let of_common = reader.findings.clone();
                let state = reader.read_state(declaration, &common, arguments);
                lacking = self.leave_to_library(&mut reader, declaration, surroundings);
                if lacking.is_some() {
                    reader.findings = of_common;
                    provider = Some(Provider::Library);
                    Some(Box::new(PythonState { place: Place::Library }))
                } else {
                    state
                }
            }
            (Ok(Provider::Program(path)), _) => Some(Box::new(Program { path, arguments })),
            (Ok(other), _) => other.place().map(|place| Box::new(PythonState { place }) as _),
            (Err(advice), _) => {
                reader
                    .findings
                    .fatal
                    .push(chunk.error("", format!("Brine has no state {function}")).hint(advice));
                None
            }
        };
        self.check_calls(&mut reader, &common, state.as_deref());
        let Reader { mut findings, variables, is_secret, .. } = reader;
        if key_of(&chunk).text().len() > LONGEST_KEY {
            let error = chunk.error("name", "the id and the name are over 24 KiB");
            findings.fatal.push(error.hint("put a long command in a file, for cmd.script"));
        }
        if is_secret {
            findings.hide_quoted_lines();
        }

        let state = match state {
            Some(state) if findings.invalid.is_empty() => Ok(state),
            _ => Err(Errors(findings.invalid.clone()).to_string()),
        };
        findings.apply_strictness(self.is_strict);
        let Findings { fatal, warnings, .. } = findings;
        let name = chunk.name.clone();
        let task = Task {
            name,
            chunk,
            links,
            common,
            state,
            provider,
            lacking,
            variables,
            warnings,
            is_wanted,
        };
        Checked { task, errors: fatal }
    }

    /// If Salt's library has what the built-in state lacks for this chunk, names that.
    fn leave_to_library(
        &self,
        reader: &mut Reader,
        declaration: &StateFunction,
        surroundings: &Surroundings,
    ) -> Option<String> {
        let (chunk, function) = (reader.chunk, declaration.name);
        let overridden = surroundings.overridden_function(chunk);
        let mut lacking = [&reader.unsupported[..], &reader.refused].concat();
        lacking.extend(surroundings.lacking(chunk, declaration));
        let is_of_salt = !lacking.is_empty() && reader.refused.is_empty();
        lacking.extend(overridden.map(|name| format!("the tree's own {name}")));
        if lacking.is_empty() {
            return None;
        }
        if self.site.caller.library_declares(STATES, function, &reader.refused) {
            return Some(lacking.join(", "));
        }
        if is_of_salt {
            let Findings { invalid, doubtful, .. } = &mut reader.findings;
            for error in invalid.iter_mut().chain(doubtful) {
                *error = std::mem::take(error)
                    .with_further_hint("installing Salt's library supplies it");
            }
        }
        reader.findings.warnings.extend(overridden.map(|name| {
            format!("Brine's {function} does not call the tree's own {name}. Salt's would, if its library were installed")
        }));
        None
    }

    /// Checks the functions that the state and its conditions call by name.
    fn check_calls(&self, reader: &mut Reader, common: &Common, state: Option<&dyn State>) {
        let calls = state.map(State::calls).unwrap_or_default();
        for name in common.calls().chain(calls.iter().map(|call| call.function)) {
            if let Err(advice) = self.site.declared_function(name) {
                let error =
                    reader.chunk.error(name, format!("the function {name} is not available"));
                reader.findings.fatal.push(error.hint(advice));
            }
        }
        for call in calls {
            if let Err(cause) = self.site.check_arguments(call.function, &call.args, &call.keywords)
            {
                reader.findings.invalid.push(reader.wrong_state(cause));
            }
        }
    }
}

/// Reads the arguments of a built-in state that a Python state calls. Returns the state, its common
/// arguments, and the variables for its template.
pub(crate) fn read_alone(
    chunk: &Chunk,
    declaration: &StateFunction,
) -> Result<(Box<dyn State>, Common, Keywords), String> {
    let mut reader = Reader::new(chunk, declaration.name, Some(declaration));
    let (common, arguments) = reader.read_common();
    let state = reader.read_state(declaration, &common, arguments);
    reader.findings.apply_strictness(true);
    match state {
        Some(state) if reader.findings.fatal.is_empty() => Ok((state, common, reader.variables)),
        _ => Err(Errors(reader.findings.fatal.into_iter().map(Error::without_text).collect())
            .to_string()),
    }
}
