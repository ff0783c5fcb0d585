//! Calls a function by its name from within a run: from a template, a state or another function.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use brine_exec::Executor;
use brine_exec::master::fetch;
use brine_fileserver::extensions;
use brine_messages::v1::{self, Call, Entry, FileEntry, Outcome, Status};
use brine_sls::Keywords;
use serde_json::Value as Json;

use crate::{Function, Prepared, Registry};

/// Calls built-in functions, and the programs of `_modules/`.
pub struct Caller {
    registry: &'static Registry,
    executor: Executor,
    /// The listings of `_modules/` that have been fetched, by the prefix of their paths.
    programs: Mutex<HashMap<String, Vec<FileEntry>>>,
}

/// Builds a call whose arguments are all typed values.
pub fn call_of(name: &str, args: Vec<Json>, keywords: Keywords) -> Call {
    let entry = |(key, value): (String, Json)| Entry { key, value: Some(value.into()) };
    Call {
        function: name.into(),
        args: args.into_iter().map(Into::into).collect(),
        kwargs: keywords.into_iter().map(entry).collect(),
        ..Call::default()
    }
}

/// Checks whether a built-in function accepts these arguments, without running it. Any other
/// function passes, as its parameters are not known.
pub fn check_arguments(
    registry: &Registry,
    name: &str,
    args: &[Json],
    keywords: &Keywords,
) -> Result<(), String> {
    let Some(function) = registry.function(name) else { return Ok(()) };
    (function.prepare)(&call_of(name, args.to_vec(), keywords.clone())).map(drop)
}

/// Fails for a function that cannot be called from within a run.
pub fn check_nesting(function: &Function) -> Result<(), String> {
    match function.is_job_only {
        true => Err("it can only be a job of its own".into()),
        false => Ok(()),
    }
}

/// Finds the program that provides a function which is not built in. `entries` is a listing of
/// `_modules/`. The error says why the program cannot run, or what the user may have meant.
pub fn find_program(
    registry: &Registry,
    name: &str,
    entries: &[FileEntry],
) -> Result<v1::Module, String> {
    match extensions::module_of(name, entries) {
        Some(program) if program.unavailable_reason.is_empty() => Ok(program),
        Some(program) => Err(program.unavailable_reason),
        None => Err(registry.function_advice(name)),
    }
}

impl Caller {
    pub fn new(registry: &'static Registry, executor: &Executor) -> Self {
        Self { registry, executor: executor.nested(), programs: Mutex::default() }
    }

    /// Checks that the function exists and may be called from within a run. Returns its program in
    /// `_modules/`, or `None` if it is built in.
    pub fn find(&self, name: &str) -> Result<Option<v1::Module>, String> {
        if let Some(function) = self.registry.function(name) {
            return check_nesting(function).map(|()| None);
        }
        if brine_sls::template_function(name).is_some() {
            return Ok(None);
        }
        let prefix = extensions::module_prefix(name);
        let mut programs = self.programs.lock().unwrap_or_else(PoisonError::into_inner);
        if !programs.contains_key(&prefix) {
            let entries = fetch::list(self.executor.minion(), "base", &prefix);
            programs.insert(prefix.clone(), entries.map_err(|failure| failure.reason)?);
        }
        find_program(self.registry, name, &programs[&prefix]).map(Some)
    }

    /// Calls the function, and returns its value as a template gets it. As in Salt, a command has
    /// no shell unless the caller asks for one, and its failure is a value and not an error.
    pub fn value(
        &self,
        name: &str,
        args: Vec<Json>,
        mut keywords: Keywords,
    ) -> Result<Json, String> {
        let function = self.registry.function(name);
        if let Some(function) = function.filter(|function| !function.has_shell_in_templates)
            && (function.parameters)().iter().any(|parameter| parameter.name == "python_shell")
        {
            keywords.entry("python_shell").or_insert(false.into());
        }
        let outcome = self.outcome(name, args, keywords)?;
        let is_exit_status = outcome.status() == Status::Failed
            && outcome.value.is_some()
            && function.is_some_and(|function| function.is_exit_status_a_value);
        match outcome.status() == Status::Succeeded || is_exit_status {
            true => Ok(outcome.value.unwrap_or_default().into_json()),
            false => Err(outcome.reason),
        }
    }

    /// Calls the function, and returns the whole outcome that it would have as a job.
    pub fn outcome(
        &self,
        name: &str,
        args: Vec<Json>,
        keywords: Keywords,
    ) -> Result<Outcome, String> {
        let program = self.find(name)?;
        Ok(match self.registry.prepare(&call_of(name, args, keywords), program) {
            Prepared::Answer(outcome) => outcome,
            Prepared::Reading(read) => {
                brine_exec::outcome(Ok(read(brine_grains::collect(self.executor.minion())?)))
            }
            Prepared::Run(command) => {
                self.executor.hand_over(command).map_err(|failure| failure.reason)?
            }
            Prepared::Work(_, work) => work(&self.executor),
        })
    }
}
