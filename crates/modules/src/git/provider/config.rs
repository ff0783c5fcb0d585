//! Reads and changes the config of one repository, or a user's global config.

use std::path::Path;

use brine_exec::{Command, Executor};
use brine_module_api::disk;
use brine_module_api::state::plan::{Result, missing_prerequisite};
use brine_sls::regex;

pub struct Config<'a> {
    executor: &'a Executor,
    /// `git config`, with the option that selects the file.
    command: Command,
}

/// One line of a config. A key that has several values has several entries.
#[derive(PartialEq)]
pub struct Entry {
    pub key: String,
    /// `None` for a key that is written with no `=`.
    pub value: Option<String>,
}

impl<'a> Config<'a> {
    /// The config of `repository`, or with `None` the global config of the user that `git` runs as.
    pub fn open(executor: &'a Executor, git: Command, repository: Option<&Path>) -> Result<Self> {
        let command = match repository {
            Some(folder) if disk::is_folder(folder)? => {
                git.args(["-C", &disk::name(folder), "config", "--local"])
            }
            Some(folder) => {
                return Err(missing_prerequisite(format!(
                    "There is no repository {}.",
                    folder.display()
                )));
            }
            None => git.args(["config", "--global"]),
        };
        Ok(Self { executor, command })
    }

    fn query(&self, option: &str, key: &str) -> Result<Vec<String>> {
        let done = self.executor.run(self.command.clone().args(["--null", option, "--", key]))?;
        // git exits with 1 if it finds nothing.
        if done.code == 1 && done.stderr.is_empty() {
            return Ok(Vec::new());
        }
        Ok(done.checked()?.split_terminator('\0').map(String::from).collect())
    }

    pub fn values(&self, key: &str) -> Result<Vec<String>> {
        self.query("--get-all", key)
    }

    /// The entries whose whole key matches a regular expression.
    pub fn entries(&self, key_pattern: &str) -> Result<Vec<Entry>> {
        let parse = |record: String| match record.split_once('\n') {
            Some((key, value)) => Entry { key: key.into(), value: Some(value.into()) },
            None => Entry { key: record, value: None },
        };
        Ok(self
            .query("--get-regexp", &format!("^({key_pattern})$"))?
            .into_iter()
            .map(parse)
            .collect())
    }

    /// Replaces all values of a key. `values` must not be empty.
    pub fn set(&self, key: &str, values: &[String]) -> Result<()> {
        for (index, value) in values.iter().enumerate() {
            let option = if index == 0 { "--replace-all" } else { "--add" };
            self.executor.check(self.command.clone().args([option, "--", key, value]))?;
        }
        Ok(())
    }

    /// The command that removes this entry, and any that are equal to it.
    pub fn unset_command(&self, entry: &Entry) -> Command {
        let pattern = match &entry.value {
            Some(value) => format!("^{}$", regex::escape(value)),
            // Only a negated pattern finds a key that has no value.
            None => "!^".into(),
        };
        self.command.clone().args(["--unset-all", "--", &entry.key, &pattern])
    }
}
