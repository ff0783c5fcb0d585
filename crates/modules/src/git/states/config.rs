//! The states `git.config_set` and `git.config_unset`.

use std::path::{Path, PathBuf};

use brine_module_api::arguments::{Texts, Word};
use brine_module_api::state::footprint::Footprint;
use brine_module_api::state::plan::{Plan, Result, State, Step};
use brine_module_api::state::scope::Scope;
use brine_module_api::types::HostPath;
use brine_sls::regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::git::provider::{self, Config};

/// The arguments that say which config a state changes.
#[derive(Deserialize, JsonSchema)]
struct ConfigFile {
    /// The absolute path of the repository whose config to change. Give either this or `global`.
    repo: Option<HostPath>,
    /// Change the global config of `user`, and ignore `repo`. Default false.
    #[serde(default)]
    global: bool,
    /// The user to run git as. Default: the minion's user.
    user: Option<Word>,
}

impl ConfigFile {
    fn check(&self) -> std::result::Result<(), String> {
        if self.global || self.repo.is_some() {
            Ok(())
        } else {
            Err("give a repo, or `global: True`".into())
        }
    }

    /// `None` stands for the global config.
    fn repository(&self) -> Result<Option<PathBuf>> {
        Ok(self.repo.as_ref().filter(|_| !self.global).map(HostPath::plain).transpose()?)
    }

    fn open<'a>(&self, scope: &'a Scope) -> Result<Config<'a>> {
        let git = provider::git(self.user.as_deref())?;
        Config::open(&scope.executor, git, self.repository()?.as_deref())
    }
}

/// Sets a key in a repository's git config, or in a user's global one.
#[derive(Deserialize, JsonSchema)]
pub struct ConfigSet {
    /// The key to set, such as `user.email`.
    name: String,
    /// The key's value, which replaces all that it has. Give either this or `multivar`.
    value: Option<String>,
    /// A list of values, for a key that may have several. They replace all that it has.
    multivar: Option<Texts>,
    #[serde(flatten)]
    file: ConfigFile,
}

impl State for ConfigSet {
    fn footprint(&self, _: &Scope, _: &Path) -> Result<Vec<Footprint>> {
        Ok(vec![match self.file.repository()? {
            Some(repository) => Footprint::Tree(repository.join(".git")),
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
        let name = &*self.name;
        let wanted = match &self.value {
            Some(value) => vec![value.clone()],
            None => self.multivar.clone().unwrap_or_default().0,
        };
        let config = self.file.open(scope)?;
        let old = config.values(name)?;
        let step = (old != wanted).then(|| {
            Step::new(json!({"old": old, "new": wanted}), move || config.set(name, &wanted))
        });
        Ok(Plan::unchanged(format!("Key '{name}' is already set"))
            .or(step, format!("Key '{name}' would be set"), format!("Key '{name}' was set"))
            .confirmed_by(self, scope))
    }
}

/// Removes keys from a repository's git config, or from a user's global one.
#[derive(Deserialize, JsonSchema)]
pub struct ConfigUnset {
    /// The keys to remove, as a regular expression that must match the whole key.
    name: String,
    /// A regular expression: only the values in which it matches are removed. Default: all values.
    value_regex: Option<String>,
    /// Allow several different values of one key to be removed. If false and a key has several that
    /// match, the state fails and removes nothing. Default false.
    #[serde(default)]
    all: bool,
    #[serde(flatten)]
    file: ConfigFile,
}

impl State for ConfigUnset {
    fn check(&self) -> std::result::Result<(), String> {
        if let Some(pattern) = &self.value_regex {
            Regex::new(pattern, "")?;
        }
        self.file.check()
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let regex = Regex::new(self.value_regex.as_deref().unwrap_or_default(), "")?;
        let config = self.file.open(scope)?;
        let mut steps = Vec::new();
        let mut seen = Vec::new();
        for entry in config.entries(&self.name)? {
            let key = &entry.key;
            let value = entry.value.as_deref().unwrap_or_default();
            if !regex.is_in(value)? || seen.contains(&entry) {
                continue;
            }
            if !self.all && seen.iter().any(|other| other.key == *key) {
                return Err(format!(
                    "Key '{key}' has several values: add `all: True`, or a value_regex."
                )
                .into());
            }
            steps.push(Step::new(json!({key: [value]}), scope.work(config.unset_command(&entry))));
            seen.push(entry);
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
