//! The minion's functions, as a template calls them.

use std::path::Path;
use std::time::Duration;

use brine_proto::v1::{Call, Entry, Module, Outcome, Status};
use brine_sls::Keywords;
use serde_json::Value as Json;

use crate::functions::{self, Prepared};
use crate::worker::{self, Command, Shell};

const GPG_TIMEOUT: Duration = Duration::from_secs(30);

pub fn is_own(name: &str) -> bool {
    functions::names().any(|own| own == name)
}

/// As in Salt, a command has no shell unless it asks for one, and its exit status is only a value.
pub fn call(
    shell: &Shell,
    name: &str,
    args: Vec<Json>,
    mut keywords: Keywords,
    module: Option<Module>,
) -> Result<Json, String> {
    if name != "cmd.shell" && functions::keywords(name).iter().any(|name| name == "python_shell") {
        keywords.entry("python_shell").or_insert(false.into());
    }
    let outcome = outcome(shell, name, args, keywords, module)?;
    let is_exit_status =
        outcome.status() == Status::Failed && name.starts_with("cmd.") && outcome.value.is_some();
    match outcome.status() == Status::Succeeded || is_exit_status {
        true => Ok(outcome.value.unwrap_or_default().into_json()),
        false => Err(outcome.reason),
    }
}

pub fn outcome(
    shell: &Shell,
    name: &str,
    args: Vec<Json>,
    keywords: Keywords,
    module: Option<Module>,
) -> Result<Outcome, String> {
    let call = Call {
        function: name.into(),
        args: args.into_iter().map(Into::into).collect(),
        kwargs: keywords
            .into_iter()
            .map(|(key, value)| Entry { key, value: Some(value.into()) })
            .collect(),
        ..Call::default()
    };
    Ok(match functions::prepare(&call, module) {
        Prepared::Answer(outcome) => outcome,
        Prepared::Reading(read) => worker::outcome(Ok(read(crate::grains::collect(shell.home())?))),
        Prepared::Run(plan) => shell.nested().hand_over(plan).map_err(|failure| failure.reason)?,
        Prepared::Work(_, work) => work(&shell.nested()),
    })
}

/// For the functions that are nothing but a job.
pub fn check_nesting(name: &str) -> Result<(), String> {
    match name.starts_with("state.") || name == "system.reboot" {
        true => Err("it can only be a job of its own".into()),
        false => Ok(()),
    }
}

pub fn decrypt(shell: &Shell, keydir: &Path, message: &str) -> Result<String, String> {
    if !keydir.is_dir() {
        return Err(format!(
            "there are no keys to decrypt this: {} is no folder, so set gpg_keydir",
            keydir.display()
        ));
    }
    let words = [
        "gpg",
        "--homedir",
        &keydir.to_string_lossy(),
        "--batch",
        "--no-tty",
        "--quiet",
        "--decrypt",
    ];
    let command = Command::new(words).stdin(message.into()).timeout(GPG_TIMEOUT);
    let clear = shell.check(command).inspect(|clear| crate::secrets::learn([clear]));
    clear.map_err(|failure| format!("this cannot be decrypted: {failure}"))
}
