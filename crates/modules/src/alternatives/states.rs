//! The states of `alternatives`.

use std::path::Path;

use brine_module_api::arguments::{Number, Word};
use brine_module_api::state::footprint::Footprint;
use brine_module_api::state::plan::{Plan, Result, State, Step, missing_prerequisite};
use brine_module_api::state::scope::Scope;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::provider;

/// Registers a path as an alternative in a group, and makes the group if it is new.
#[derive(Deserialize, JsonSchema)]
pub struct Install {
    #[serde(flatten)]
    choice: Set,
    /// The absolute path of the group's link, such as `/usr/bin/editor`.
    link: Word,
    /// The priority of `path`, as a whole number. The group points at the alternative with the
    /// highest, unless one is chosen with `alternatives.set`.
    priority: Number,
}

impl State for Install {
    fn footprint(&self, _: &Scope, _: &Path) -> Result<Vec<Footprint>> {
        Ok(vec![Footprint::Entry((*self.link).into())])
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let Set { name, path } = &self.choice;
        let link = &*self.link;
        let priority = self.priority.0;
        if provider::is_linked(name, link)
            && provider::status(&scope.executor, name, path)?.priority == Some(priority)
        {
            return Ok(Plan::unchanged(format!(
                "Alternative {path} for {name} is already registered"
            )));
        }
        if !Path::new(&**path).exists() {
            return Err(missing_prerequisite(format!("There is no file {path}.")));
        }
        let command = provider::install_command(name, link, path, priority)?;
        let step = Step::new(
            json!({"name": &**name, "link": link, "path": &**path, "priority": priority}),
            scope.work(command),
        );
        let what = format!("{name} to {path} with priority {priority}");
        Ok(Plan::of(
            step,
            format!("Alternative will be set for {what}"),
            format!("Alternative set for {what}"),
        )
        .confirmed_by(self, scope))
    }
}

/// Points a group at one of its registered alternatives, whatever their priorities are.
#[derive(Deserialize, JsonSchema)]
pub struct Set {
    /// The name of the group of alternatives, such as `editor`.
    name: Word,
    /// The absolute path of the alternative, such as `/usr/bin/vim.basic`.
    path: Word,
}

impl State for Set {
    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let Self { name, path } = self;
        let status = provider::status(&scope.executor, name, path)?;
        if status.priority.is_none() {
            return Err(missing_prerequisite(format!(
                "Alternative {path} for {name} doesn't exist"
            )));
        }
        let is_chosen =
            status.is_manual && provider::current_target(name).as_deref() == Some(&**path);
        let step =
            Step::new(json!({"path": &**path}), scope.work(provider::set_command(name, path)?));
        let plan = Plan::unchanged(format!("Alternative for {name} already set to {path}"));
        Ok(plan
            .or(
                (!is_chosen).then_some(step),
                format!("Alternative for {name} will be set to path {path}"),
                format!("Alternative for {name} set to path {path}"),
            )
            .confirmed_by(self, scope))
    }
}
