//! Calls a function through its provider.

use std::sync::atomic::Ordering;

use brine_exec::Failure;
use brine_fileserver::python::MODULES;
use brine_messages::v1::{Call, Outcome, Status};
use brine_python::{Answer, Error, Place, Reply, Request};
use brine_sls::{Keywords, arguments, data};
use serde_json::Value as Json;

use super::{CallSite, Kind, Provider, call_of};
use crate::{Prepared, programs};

/// The outcome of a function of Python's.
fn outcome_of(name: &str, answer: Answer) -> Outcome {
    brine_exec::outcome(match answer {
        Ok(Reply { value, retcode: None | Some(0), .. }) => Ok(data::untyped(value)),
        Ok(Reply { value, retcode: Some(retcode), .. }) => Err(Failure {
            reason: format!("{name} has reported a failure, with the exit code {retcode}."),
            value: Some(data::untyped(value)),
            retcode,
        }),
        Err(Error { reason, is_rejected: true }) => return Outcome::rejected(reason),
        Err(Error { reason, .. }) => Err(reason.into()),
    })
}

fn not_available(name: &str, reason: &str) -> String {
    format!("'{name}' is not available: {reason}")
}

/// Builds a call for anything but Python, which alone takes typed keys.
fn untyped_call(name: &str, args: Vec<Json>, keywords: Keywords) -> Call {
    let keywords = keywords.into_iter().map(|(key, value)| (key, data::untyped(value)));
    call_of(name, args.into_iter().map(data::untyped).collect(), keywords.collect())
}

impl CallSite<'_> {
    /// Salt's library takes the place of a built-in function that lacks one of the keywords.
    fn for_keywords(&self, name: &str, provider: Provider, keywords: &Keywords) -> Provider {
        let caller = self.caller;
        let lacking = caller.registry.unknown_keywords(name, keywords);
        if provider != Provider::Builtin
            || lacking.is_empty()
            || !caller.library_declares(MODULES, name, &lacking)
        {
            return provider;
        }
        let described = format!("{name} with {}", lacking.join(", "));
        caller.remember(Kind::Function, &described, || Ok(Provider::Library)).unwrap_or(provider)
    }

    /// Checks whether the function takes these arguments, without running it. Any but a built-in
    /// function passes, as its parameters are not known.
    pub fn check_arguments(
        &self,
        name: &str,
        args: &[Json],
        keywords: &Keywords,
    ) -> Result<(), String> {
        let caller = self.caller;
        // In a run, the template engine answers its functions, and binds their arguments itself.
        let is_of_engine = brine_sls::template_function(name).is_some();
        match caller.registry.function(name) {
            Some(function)
                if !is_of_engine
                    && !caller.tree_declares(MODULES, name)
                    && self.for_keywords(name, Provider::Builtin, keywords)
                        == Provider::Builtin =>
            {
                (function.prepare)(&untyped_call(name, args.to_vec(), keywords.clone())).map(drop)
            }
            _ => Ok(()),
        }
    }

    fn in_python(
        &self,
        name: &str,
        place: Place,
        args: &[Json],
        kwargs: &Keywords,
        jid: Option<&str>,
    ) -> Answer {
        self.require_pillar()?;
        self.ask(&Request::Call { name, place, args, kwargs, jid })
    }

    pub(super) fn require_pillar(&self) -> Result<(), Error> {
        self.caller.pillar_error.as_ref().map_or(Ok(()), |reason| Err(Error::rejected(reason)))
    }

    /// Whether the function is one of the template engine's, and the tree has what it needs.
    pub(super) fn is_of_engine(&self, name: &str) -> bool {
        brine_sls::template_function(name).is_some() && self.caller.pillar_error.is_none()
    }

    /// Runs a built-in function or a program.
    fn perform(&self, provider: &Provider, call: &Call) -> Result<Outcome, String> {
        let executor = self.executor;
        let prepared = match provider {
            Provider::Program(path) => {
                let pillar =
                    self.caller.pillar_error.is_none().then(|| self.view.facts().pillar.clone());
                programs::call(path, call, self.view.facts().grains.clone(), pillar)
            }
            _ => self.caller.registry.prepare_builtin(call),
        };
        if self.caller.registry.function(&call.function).is_some_and(|it| it.changes_grains) {
            self.caller.has_changed_grains.store(true, Ordering::Relaxed);
        }
        if !executor.is_nested() && !matches!(prepared, Prepared::Answer(_)) {
            executor.output().begun();
        }
        Ok(match prepared {
            Prepared::Answer(outcome) => outcome,
            Prepared::Reading(read) => brine_exec::outcome(Ok(read(match executor.is_nested() {
                true => brine_grains::collect(executor.minion())?,
                false => self.view.facts().grains.clone(),
            }))),
            Prepared::Run(command) => {
                executor.hand_over(command).map_err(|failure| failure.reason)?
            }
            Prepared::Work(_, work) => work(executor),
        })
    }

    /// Runs a built-in function or a program for a template or a module. As in Salt, a command has
    /// no shell there unless the caller asks for one.
    pub(super) fn perform_for_code(
        &self,
        provider: &Provider,
        name: &str,
        args: Vec<Json>,
        mut keywords: Keywords,
    ) -> Result<Outcome, String> {
        if let Some(function) = self.caller.registry.function(name)
            && !function.has_shell_in_templates
            && (function.parameters)().iter().any(|parameter| parameter.name == "python_shell")
        {
            keywords.entry("python_shell").or_insert(false.into());
        }
        self.perform(provider, &untyped_call(name, args, keywords))
    }

    /// Calls the function, and returns its value as a template gets it. As in Salt, the failure of
    /// a command is a value and not an error.
    pub fn value(&self, name: &str, args: Vec<Json>, keywords: Keywords) -> Result<Json, String> {
        let provider = self.for_keywords(name, self.function(name)?, &keywords);
        if let Some(place) = provider.place() {
            let answer = self.in_python(name, place, &args, &keywords, None);
            return answer.map(|reply| reply.value).map_err(|error| error.reason);
        }
        if self.is_of_engine(name) {
            return self.view.call(name, &args, &keywords).map_err(|error| error.to_string());
        }
        let outcome = self.perform_for_code(&provider, name, args, keywords)?;
        let is_exit_status = outcome.status() == Status::Failed
            && outcome.value.is_some()
            && self.caller.registry.function(name).is_some_and(|it| it.is_exit_status_a_value);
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
        let found = self.function(name).map_err(|reason| not_available(name, &reason))?;
        let provider = self.for_keywords(name, found, &keywords);
        match provider.place() {
            Some(place) => {
                Ok(outcome_of(name, self.in_python(name, place, &args, &keywords, None)))
            }
            None if self.is_of_engine(name) => {
                let value = self.view.call(name, &args, &keywords).map(data::untyped);
                Ok(brine_exec::outcome(value.map_err(|error| error.to_string().into())))
            }
            None => self.perform(&provider, &untyped_call(name, args, keywords)),
        }
    }

    /// Runs a job's own call. The run is rejected until its function begins.
    pub fn job(&self, call: &Call) -> Outcome {
        let name = &call.function;
        let (args, keywords) = arguments::all_untyped(call);
        let provider = match self.function_for_job(name) {
            Ok(provider) => self.for_keywords(name, provider, &keywords),
            Err(reason) => return Outcome::rejected(not_available(name, &reason)),
        };
        match provider.place() {
            Some(place) => outcome_of(
                name,
                self.in_python(name, place, &args, &keywords, Some(self.executor.jid())),
            ),
            None => self
                .perform(&provider, call)
                .unwrap_or_else(|it| brine_exec::outcome(Err(it.into()))),
        }
    }
}
