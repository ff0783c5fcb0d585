//! `alternatives.*`

use std::path::Path;

use brine_exec::Command;
use brine_module_api::arguments::{Number, Word};
use brine_module_api::state::footprint::Footprint;
use brine_module_api::state::plan::{Plan, Result, State, Step, missing_prerequisite};
use brine_module_api::state::scope::{Scope, program};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

fn tool() -> Result<Command> {
    Ok(program(&["update-alternatives", "alternatives"])?.env("LC_ALL", "C"))
}

/// Also tells whether the choice is a manual one.
fn priority_of(scope: &Scope, name: &str, path: &str) -> Result<(Option<i64>, bool)> {
    let shown = scope.executor.run(tool()?.args(["--display", name]))?.stdout;
    let line = shown.lines().find(|line| {
        line.strip_prefix(path)
            .is_some_and(|rest| rest.starts_with(" - ") && rest.contains("priority"))
    });
    let is_manual = shown
        .lines()
        .next()
        .is_some_and(|first| first.ends_with("manual mode") || first.ends_with("manual."));
    Ok((line.and_then(|line| line.rsplit(' ').next()?.parse().ok()), is_manual))
}

/// Adds a choice to a group of alternatives.
#[derive(Deserialize, JsonSchema)]
pub struct Install {
    #[serde(flatten)]
    choice: Set,
    /// The group's link, such as `/usr/bin/editor`.
    link: Word,
    /// The highest one wins, unless a choice is set.
    priority: Number,
}

impl State for Install {
    fn footprint(&self, _: &Scope, _: &Path) -> Result<Vec<Footprint>> {
        Ok(vec![Footprint::Entry((*self.link).into())])
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let (Set { name, path }, link, priority) = (&self.choice, &*self.link, self.priority.0);
        // update-alternatives only warns if a real file is in the link's place.
        let is_linked = std::fs::read_link(link).is_ok_and(|target| target.ends_with(&**name));
        if is_linked && priority_of(scope, name, path)?.0 == Some(priority) {
            return Ok(Plan::unchanged(format!(
                "Alternative {path} for {name} is already registered"
            )));
        }
        if !std::path::Path::new(&**path).exists() {
            return Err(missing_prerequisite(format!("There is no file {path}.")));
        }
        let command = tool()?.args(["--install", link, name, path, &priority.to_string()]);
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

/// Chooses an alternative, whatever the priorities say.
#[derive(Deserialize, JsonSchema)]
pub struct Set {
    /// The group, such as `editor`.
    name: Word,
    /// The choice, such as `/usr/bin/vim.basic`.
    path: Word,
}

impl State for Set {
    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let Self { name, path } = self;
        let (priority, is_manual) = priority_of(scope, name, path)?;
        priority.ok_or_else(|| {
            missing_prerequisite(format!("Alternative {path} for {name} doesn't exist"))
        })?;
        let is_chosen = is_manual
            && scope.call("alternatives.show_current", json!({"name": &**name}))? == **path;
        let step =
            Step::new(json!({"path": &**path}), scope.work(tool()?.args(["--set", name, path])));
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
