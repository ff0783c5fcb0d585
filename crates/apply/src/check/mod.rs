//! Checks every state and reads its arguments, before any is applied.

mod arguments;
mod findings;
mod selection;

use std::collections::{HashMap, HashSet};

use brine_fileserver::extensions;
use brine_messages::v1::FileEntry;
use brine_module_api::Registry;
use brine_module_api::state::plan::State;
use brine_module_api::state::task::{Task, key_of};
use brine_sls::states::{self, Chunk, High, Link};
use brine_sls::{Error, Errors, Keywords, Tree};

use crate::program::Program;
use arguments::Reader;
use findings::Findings;

/// The limit on a state's id and name together, so that its events have room for its result.
const LONGEST_KEY: usize = 24 * 1024;

/// Turns compiled states into tasks. `brine lint` uses it too.
pub struct Checker<'a> {
    pub registry: &'a Registry,
    pub tree: &'a Tree,
    /// The files in `_states/`.
    pub programs: &'a [FileEntry],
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
        let has_mod_watch = |module: &str| {
            self.registry.has_mod_watch(module)
                || extensions::program_of(extensions::STATES, module, self.programs).is_some()
        };
        let chunks = high.resolve()?.low_with(has_mod_watch)?;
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
        let mut tasks = Vec::new();
        let mut errors = Vec::new();
        // The chunks of one state's `names` have the same errors.
        let mut seen = HashSet::new();
        // `no_log` replaces a state's name with a number. This has each such number, by the state's
        // real key.
        let mut hidden = HashMap::new();
        for linked in chunks {
            let Checked { mut task, errors: found } = self.check(linked);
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

    fn check(&self, Linked { chunk, links, is_wanted }: Linked) -> Checked {
        let function = format!("{}.{}", chunk.module, chunk.function);
        let declaration = self.registry.state(&function);
        let mut reader = Reader::new(&chunk, &function, declaration);
        let (common, own_arguments) = reader.read_common();
        let state = match declaration {
            Some(declaration) => reader.read_state(declaration, &common, own_arguments),
            None => match self.program(&chunk, &function, own_arguments) {
                Ok(program) => Some(program),
                Err(error) => {
                    reader.findings.fatal.push(error);
                    None
                }
            },
        };
        let Reader { mut findings, variables, is_secret, .. } = reader;

        for name in common.calls().chain(state.iter().flat_map(|state| state.calls())) {
            if let Err(advice) = self.tree.find_function(name) {
                let error = chunk.error(name, format!("the function {name} is not available"));
                findings.fatal.push(error.hint(advice));
            }
        }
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
        let task = Task { name, chunk, links, common, state, variables, warnings, is_wanted };
        Checked { task, errors: fatal }
    }

    /// The program in `_states/` for a state that is not built in.
    fn program(
        &self,
        chunk: &Chunk,
        function: &str,
        arguments: Keywords,
    ) -> Result<Box<dyn State>, Error> {
        let hint = match extensions::program_of(extensions::STATES, &chunk.module, self.programs) {
            Some(module) if module.unavailable_reason.is_empty() => {
                return Ok(Box::new(Program { path: module.path, arguments }));
            }
            Some(module) => module.unavailable_reason,
            None => self.registry.state_advice(function),
        };
        Err(chunk.error("", format!("Brine has no state {function}")).hint(hint))
    }
}
