//! Sends requests to Python, and answers what its modules ask of Brine meanwhile.

use std::sync::atomic::Ordering;
use std::time::Duration;

use brine_exec::master::fetch;
use brine_messages::output;
use brine_messages::v1::{FileName, Status};
use brine_python::{Answer, Asker, Callback, Error, Reply, Request};
use brine_sls::{Keywords, python};
use serde_json::{Value as Json, json};

use super::{CallSite, Provider};

/// Modules may give a command as a list of words, and Brine's `cmd` functions take a line.
fn join_command(command: &mut Json) {
    if let Some(words) = command.as_array() {
        let words: Vec<String> = words.iter().map(python::text).collect();
        if let Ok(line) = shlex::try_join(words.iter().map(String::as_str)) {
            *command = line.into();
        }
    }
}

impl CallSite<'_> {
    pub fn ask(&self, request: &Request) -> Answer {
        self.ask_with(request, None, &|callback| self.answer(callback))
    }

    /// Like [`ask`](Self::ask), for a caller that answers more callbacks, or limits the time.
    pub fn ask_with(
        &self,
        request: &Request,
        time_limit: Option<Duration>,
        on_callback: &dyn Fn(Callback) -> Answer,
    ) -> Answer {
        let is_secret = self.executor.is_secret();
        self.caller
            .python
            .ask(Asker { view: Some(self.view), is_secret, time_limit, on_callback }, request)
    }

    pub fn answer(&self, callback: Callback) -> Answer {
        let minion = self.executor.minion();
        match callback {
            Callback::Begun => {
                self.executor.output().begun();
                Ok(Reply::of(()))
            }
            Callback::Function { name, args, kwargs, test } => {
                self.call_for_module(&name, args, kwargs, test)
            }
            Callback::HasProgram { name } => {
                Ok(Reply::of(matches!(self.own_function(&name), Ok(Some(Provider::Program(_))))))
            }
            Callback::State { .. } | Callback::Results | Callback::LowState => Err(String::from(
                "only a state can use `__states__`, `__running__` and `__lowstate__`",
            )
            .into()),
            Callback::FindFile { saltenv, path } => {
                let facts = fetch::find(minion, &FileName { saltenv, path })?;
                Ok(Reply::of(facts.map(|it| json!({"sha256": hex::encode(it.sha256), "mode": it.mode.unwrap_or(0o644), "size": it.size}))))
            }
            Callback::FetchFile { saltenv, path } => Ok(Reply::of(
                fetch::cache(minion, &FileName { saltenv, path })?.path.to_string_lossy(),
            )),
            Callback::ListFiles { saltenv, prefix } => {
                let entries = fetch::list(minion, &saltenv, &prefix)?;
                let paths = |is_folder| {
                    Vec::from_iter(
                        entries.iter().filter(|it| it.is_folder == is_folder).map(|it| &it.path),
                    )
                };
                Ok(Reply::of(json!({"files": paths(false), "folders": paths(true)})))
            }
        }
    }

    /// `__salt__[name](…)`, once Python has found that the tree has no such function. Unlike a
    /// template, a module may apply states. In a dry run, those are a dry run too.
    fn call_for_module(
        &self,
        name: &str,
        mut args: Vec<Json>,
        mut keywords: Keywords,
        is_test: bool,
    ) -> Answer {
        let caller = self.caller;
        let provider = self.own_function(name).map_err(Error::rejected)?;
        let provider =
            provider.ok_or_else(|| Error::rejected(caller.registry.function_advice(name)))?;
        let declared = caller.registry.function(name);
        // The template engine has the grains that the tree was opened with.
        let is_stale = name.starts_with("grains.")
            && caller.has_changed_grains.load(Ordering::Relaxed)
            && declared.is_some();
        if self.is_of_engine(name) && !is_stale {
            let value = self.view.call(name, &args, &keywords);
            return value.map(Reply::of).map_err(Error::rejected);
        }
        if is_test
            && declared.is_some_and(|it| {
                it.is_job_only && (it.parameters)().iter().any(|it| it.name == "test")
            })
        {
            let test = keywords.entry("test").or_insert(Json::Null);
            *test = test.as_bool().unwrap_or(true).into();
        }
        if brine_messages::functions::runs_a_command(name) {
            args.first_mut().or(keywords.get_mut("cmd")).map(join_command);
        }

        let (mut executor, states) = self.executor.nested().capturing_states();
        executor.module_depth += 1;
        let site = CallSite { executor: &executor, ..*self };
        let outcome = site.perform_for_code(&provider, name, args, keywords)?;
        match (outcome.status(), outcome.value) {
            (Status::Rejected, _) => Err(Error::rejected(outcome.reason)),
            (Status::Succeeded, value) | (Status::Failed, value @ Some(_)) => {
                let mut value = value.unwrap_or_default();
                let states = states.take();
                value.fill_output(&|stream| output::value(&states, stream));
                let grains = declared
                    .is_some_and(|it| it.changes_grains)
                    .then(|| brine_grains::collect(executor.minion()));
                Ok(Reply {
                    value: value.into_json(),
                    retcode: outcome.retcode,
                    grains: grains.transpose()?,
                })
            }
            _ => Err(outcome.reason.into()),
        }
    }
}
