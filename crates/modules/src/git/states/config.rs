//! `git.config_set` and `git.config_unset`

use std::path::Path;

use brine_exec::Command;
use brine_module_api::arguments::{Texts, Word};
use brine_module_api::disk;
use brine_module_api::state::footprint::Footprint;
use brine_module_api::state::plan::{Plan, Result, State, Step, missing_prerequisite};
use brine_module_api::state::scope::Scope;
use brine_module_api::types::HostPath;
use brine_sls::regex::{self, Regex};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::git;

#[derive(Deserialize, JsonSchema)]
struct File {
    /// The repository whose config it is.
    repo: Option<HostPath>,
    /// In its place, the user's own config.
    #[serde(default)]
    global: bool,
    /// The user that runs git.
    user: Option<Word>,
}

impl File {
    fn check(&self) -> std::result::Result<(), String> {
        if self.global || self.repo.is_some() {
            Ok(())
        } else {
            Err("give a repo, or `global: True`".into())
        }
    }

    fn command(&self) -> Result<Command> {
        let git = git(self.user.as_deref())?;
        match self.repo.as_ref().filter(|_| !self.global).map(HostPath::plain).transpose()? {
            Some(repo) if disk::is_folder(&repo)? => {
                Ok(git.args(["-C", &disk::name(&repo), "config", "--local"]))
            }
            Some(repo) => {
                Err(missing_prerequisite(format!("There is no repository {}.", repo.display())))
            }
            None => Ok(git.args(["config", "--global"])),
        }
    }

    /// The keys and values that a query prints. With none, git exits with 1.
    fn ask(&self, scope: &Scope, query: [&str; 3]) -> Result<Vec<String>> {
        let done = scope.executor.run(self.command()?.args(["--null"]).args(query))?;
        Ok(if done.code == 1 && done.stderr.is_empty() {
            Vec::new()
        } else {
            done.checked()?.split_terminator('\0').map(String::from).collect()
        })
    }
}

/// Sets a key of git's config.
#[derive(Deserialize, JsonSchema)]
pub struct ConfigSet {
    /// For example `user.email`.
    name: String,
    /// Its one value.
    value: Option<String>,
    /// In its place, a list.
    multivar: Option<Texts>,
    #[serde(flatten)]
    file: File,
}

impl State for ConfigSet {
    fn footprint(&self, _: &Scope, _: &Path) -> Result<Vec<Footprint>> {
        Ok(vec![match self.file.repo.as_ref().filter(|_| !self.file.global) {
            Some(repo) => Footprint::Tree(repo.plain()?.join(".git")),
            None => {
                let home = format!("~{}", self.file.user.as_deref().unwrap_or_default());
                Footprint::Entry(HostPath::try_from(home)?.plain()?.join(".gitconfig"))
            }
        }])
    }

    fn check(&self) -> std::result::Result<(), String> {
        if self.value.is_some() == self.multivar.as_ref().is_some_and(|values| !values.0.is_empty())
        {
            Err("give either value or multivar".into())
        } else {
            self.file.check()
        }
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let (name, wanted) = (
            &*self.name,
            self.value
                .clone()
                .map_or_else(|| self.multivar.clone().unwrap_or_default().0, |value| vec![value]),
        );
        let (old, command) =
            (self.file.ask(scope, ["--get-all", "--", name])?, self.file.command()?);
        let step = (old != wanted).then(|| {
            Step::new(json!({"old": old, "new": wanted}), move || {
                let set = |(index, value): (usize, &String)| {
                    scope
                        .check(command.clone().args([
                            if index == 0 { "--replace-all" } else { "--add" },
                            "--",
                            name,
                            value,
                        ]))
                        .map(drop)
                };
                wanted.iter().enumerate().try_for_each(set)
            })
        });
        Ok(Plan::unchanged(format!("Key '{name}' is already set"))
            .or(step, format!("Key '{name}' would be set"), format!("Key '{name}' was set"))
            .confirmed_by(self, scope))
    }
}

/// Removes keys from git's config.
#[derive(Deserialize, JsonSchema)]
pub struct ConfigUnset {
    /// A regular expression for the whole key.
    name: String,
    /// Only the values that match this one.
    value_regex: Option<String>,
    /// Without it, a key with several such values is a failure.
    #[serde(default)]
    all: bool,
    #[serde(flatten)]
    file: File,
}

impl State for ConfigUnset {
    fn check(&self) -> std::result::Result<(), String> {
        self.value_regex
            .iter()
            .try_for_each(|pattern| Regex::new(pattern, "").map(drop))
            .and(self.file.check())
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let (regex, mut steps, mut seen) = (
            Regex::new(self.value_regex.as_deref().unwrap_or_default(), "")?,
            Vec::new(),
            Vec::new(),
        );
        let entries =
            self.file.ask(scope, ["--get-regexp", "--", &format!("^({})$", self.name)])?;
        for entry in &entries {
            let (key, value) = entry.split_once('\n').unwrap_or((entry, ""));
            // A key that is written with no `=` has no value, and only a negated pattern finds it.
            let pattern = match entry.contains('\n') {
                true => format!("^{}$", regex::escape(value)),
                false => "!^".into(),
            };
            if !regex.is_in(value)? || seen.contains(&(key, entry)) {
                continue;
            }
            if !self.all && seen.iter().any(|(other, _)| *other == key) {
                return Err(format!(
                    "Key '{key}' has several values: add `all: True`, or a value_regex."
                )
                .into());
            }
            seen.push((key, entry));
            let command = self.file.command()?.args(["--unset-all", "--", key, &pattern]);
            steps.push(Step::new(json!({key: [value]}), scope.work(command)));
        }
        let count = steps.len();
        Ok(Plan::unchanged("No matching keys are set")
            .or(
                steps,
                format!("{count} value(s) would be unset"),
                format!("{count} value(s) were unset"),
            )
            .confirmed_by(self, scope))
    }
}
