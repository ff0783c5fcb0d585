//! The operator's own states: programs in `_states/`, which take JSON and answer in it.

use brine_exec::master::fetch;
use brine_messages::v1::FileName;
use brine_module_api::programs;
use brine_module_api::state::plan::{Plan, Result, State, Step};
use brine_module_api::state::scope::Scope;
use brine_sls::{Keywords, data};
use serde::Deserialize;
use serde_json::{Value as Json, json};

/// A state that a program provides. Its plan is the program's reply to `"test": true`.
pub struct Program {
    /// In the environment `base`.
    pub path: String,
    pub arguments: Keywords,
}

#[derive(Deserialize)]
struct Reply {
    /// The key is required, though its value may be null.
    #[serde(deserialize_with = "Option::deserialize")]
    result: Option<bool>,
    #[serde(default)]
    comment: String,
    #[serde(default)]
    changes: Keywords,
}

impl Program {
    /// Runs the program once. `is_watch` asks for its `mod_watch`.
    fn run(&self, scope: &Scope, is_test: bool, is_watch: bool) -> Result<Reply> {
        let program = fetch::cache(
            scope.executor.minion(),
            &FileName { saltenv: "base".into(), path: self.path.clone() },
        )?
        .path;
        let function = &scope.chunk.function;
        let mut kwargs = self.arguments.clone();
        let request = json!({
            "function": function,
            "name": kwargs.shift_remove("name"),
            "kwargs": data::untyped(kwargs.into()),
            "test": is_test,
            "watch": is_watch,
            "grains": scope.run.tree.borrow().facts().grains,
            "pillar": scope.run.tree.borrow().facts().pillar,
        });
        let reply: Json = programs::run(&scope.executor, &self.path, &program, |command| {
            command.args([function]).stdin(format!("{request}\n"))
        })?;
        Ok(serde_json::from_value(reply).map_err(|error| {
            format!("{} must print a map with result, comment and changes: {error}.", self.path)
        })?)
    }

    fn plan_for<'a>(&'a self, scope: &'a Scope, is_watch: bool) -> Result<Plan<'a>> {
        let Reply { result, comment, changes } = self.run(scope, true, is_watch)?;
        match result {
            Some(false) => return Err(comment.into()),
            Some(true) if changes.is_empty() => return Ok(Plan::unchanged(comment)),
            Some(true) => return Err(format!("{} reports changes though it got \"test\": true. It must then change nothing, and answer with a result of null.", self.path).into()),
            None => {}
        }
        let step = Step::reporting(changes.into(), move |report| {
            let reply = self.run(scope, false, is_watch)?;
            report.changes = reply.changes.into();
            report.comment = reply.comment;
            if reply.result == Some(true) { Ok(()) } else { Err(report.comment.clone().into()) }
        });
        Ok(Plan::of(step, comment, ""))
    }
}

impl State for Program {
    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        self.plan_for(scope, false)
    }

    fn mod_watch<'a>(&'a self, scope: &'a Scope) -> Option<Result<Plan<'a>>> {
        Some(self.plan_for(scope, true))
    }
}
