//! The arguments that every state takes, beside its requisites.

use std::path::Path;
use std::sync::OnceLock;

use brine_exec::spec::{CommandSpec, Returns};
use brine_messages::v1::{Outcome, Status};
use brine_sls::{Keywords, data};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use super::plan::{Result, missing_prerequisite};
use super::scope::Scope;
use crate::arguments::{Number, Texts, is_true, merged};
use crate::binder::{self, Parameter};
use crate::types::Umask;

/// The arguments of a state that also apply to the commands of its `onlyif` and `unless`.
pub const CONDITION_OPTIONS: &[&str] =
    &["cwd", "env", "prepend_path", "timeout", "success_retcodes", "shell"];

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Common {
    /// Commands, or maps with `fun` and that function's arguments. The state runs only if all
    /// succeed. They run under `test=True` too.
    onlyif: Conditions,
    /// Commands or function calls, written as for `onlyif`. The state runs only if at least one
    /// fails.
    unless: Conditions,
    /// Paths. The state runs only if at least one does not exist.
    pub creates: Texts,
    /// Commands that run after the state, and decide its result: it succeeds if all of them do.
    pub check_cmd: Texts,
    /// The commands of `onlyif` and `unless` use the state's `cwd`, `env`, `prepend_path`,
    /// `timeout`, `success_retcodes` and `shell`, except for those that are listed here.
    cmd_opts_exclude: Texts,
    /// Try the state again until its result is `until`. Write `True`, or a map with `attempts`
    /// (default 2), `interval` (30 s), `splay` (0 s) and `until` (`True`).
    pub retry: Retry,
    /// Stop the run if this state fails.
    pub failhard: Option<bool>,
    /// The user that runs the state's commands.
    pub runas: Option<String>,
    /// The umask for the state's commands, and for the files that it makes. Default 022.
    pub umask: Option<Umask>,
    /// Publish the state's result as `event.send` does, with the tag
    /// `salt/state_result/JID/ID/NAME`. If this is text and not `True`, it replaces `NAME`.
    pub fire_event: Json,
    /// Hide the state's name, comment and changes, and its commands' output. Its id is still shown.
    pub no_log: bool,
    /// The environment of the state's `salt://` files. Default: that of its SLS.
    pub saltenv: Option<String>,
    /// If the state has changed anything, collect the grains again, for the files that later states
    /// render.
    pub reload_grains: bool,
    /// If the state has changed anything, fetch the pillar again, for the files that later states
    /// render.
    pub reload_pillar: bool,
    /// If the state has changed anything, have each Python module decide again whether it loads.
    /// That also happens after a change by a `pkg` or `pip` state, or to a `.py` file.
    pub reload_modules: bool,
    /// Like `reload_modules`, whether or not the state has changed anything.
    pub force_reload_modules: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "Json")]
pub struct Retry {
    pub attempts: i64,
    pub interval: i64,
    pub splay: i64,
    pub until: bool,
}

impl Default for Retry {
    fn default() -> Self {
        Self { attempts: 1, interval: 30, splay: 0, until: true }
    }
}

impl TryFrom<Json> for Retry {
    type Error = &'static str;

    fn try_from(value: Json) -> std::result::Result<Self, Self::Error> {
        const FORM: &str = "write True, or a map of attempts, interval, splay and until";
        let mut retry = Self { attempts: if value == false { 1 } else { 2 }, ..Self::default() };
        if value.is_string() || value.is_number() {
            return Err(FORM);
        }
        for (key, value) in merged(&value) {
            let number = Number::try_from(brine_sls::python::text(&value))
                .ok()
                .map(|number| number.0)
                .filter(|number| *number >= 0);
            match (key.as_str(), number, value.as_bool()) {
                ("attempts", Some(number), _) => retry.attempts = number,
                ("interval", Some(number), _) => retry.interval = number,
                ("splay", Some(number), _) => retry.splay = number,
                ("until", _, Some(until)) => retry.until = until,
                _ => return Err(FORM),
            }
        }
        Ok(retry)
    }
}

/// One item of `onlyif` or `unless`.
enum Condition {
    Fixed(bool),
    Command(String),
    Call {
        function: String,
        args: Vec<Json>,
        keywords: Keywords,
        /// The path to the part of the return value that must be true.
        get_return: Option<String>,
    },
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(try_from = "Json")]
struct Conditions(#[schemars(with = "Json")] Vec<Condition>);

impl TryFrom<Json> for Conditions {
    type Error = &'static str;

    fn try_from(value: Json) -> std::result::Result<Self, Self::Error> {
        let read = |item| match item {
            Json::Bool(flag) => Some(Condition::Fixed(flag)),
            Json::String(command) => Some(Condition::Command(command)),
            Json::Object(mut keywords) => Some(Condition::Call {
                function: keywords.shift_remove("fun")?.as_str()?.into(),
                args: keywords
                    .shift_remove("args")
                    .map_or(Some(Vec::new()), |args| args.as_array().cloned())?,
                get_return: keywords
                    .shift_remove("get_return")
                    .as_ref()
                    .map(brine_sls::python::text),
                keywords,
            }),
            _ => None,
        };
        let items = if let Json::Array(items) = value { items } else { vec![value] };
        items
            .into_iter()
            .map(read)
            .collect::<Option<_>>()
            .map(Self)
            .ok_or("write commands, or maps with `fun`; a command that has `: ` in it needs quotes")
    }
}

/// Whether a command of `onlyif` or `unless` exits with 0. If it cannot start, the error is a
/// missing prerequisite. `options` are as the SLS has them, so `cmd.retcode` must bind them.
fn succeeds(scope: &Scope, command: &str, mut options: Keywords) -> Result<bool> {
    options.insert("cmd".into(), command.into());
    let outcome = scope
        .outcome("cmd.retcode", Vec::new(), options)
        .map_err(|error| missing_prerequisite(error.reason))?;
    has_succeeded(command, &outcome)
}

/// A command that was killed, or has timed out, has neither succeeded nor failed.
fn has_succeeded(command: &str, outcome: &Outcome) -> Result<bool> {
    match outcome.status() {
        Status::Succeeded => Ok(true),
        Status::Failed => Ok(false),
        _ => Err(format!("The check `{command:.80}` gave no answer. {}", outcome.reason).into()),
    }
}

impl Condition {
    fn holds(&self, scope: &Scope, options: &Keywords) -> Result<bool> {
        match self {
            Self::Fixed(flag) => Ok(*flag),
            Self::Command(command) => succeeds(scope, command, options.clone()),
            Self::Call { function, args, keywords, get_return } => {
                let outcome = scope.outcome(function, args.clone(), keywords.clone())?;
                match outcome.status() {
                    Status::Succeeded => {
                        let value = outcome.value.map(|it| it.into_json()).unwrap_or_default();
                        Ok(match get_return {
                            Some(path) => data::traverse(&value, path, ":").is_some_and(is_true),
                            None => is_true(&value),
                        })
                    }
                    Status::Failed if outcome.value.is_some() => Ok(false),
                    _ => {
                        Err(format!("The check {function} gave no answer. {}", outcome.reason)
                            .into())
                    }
                }
            }
        }
    }
}

impl Conditions {
    /// Stops at the first that does not hold.
    fn all_hold(&self, scope: &Scope, options: &Keywords) -> Result<bool> {
        for condition in &self.0 {
            if !condition.holds(scope, options)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Common {
    pub fn parameters() -> &'static [Parameter] {
        static PARAMETERS: OnceLock<Vec<Parameter>> = OnceLock::new();
        PARAMETERS.get_or_init(|| binder::describe(Self::json_schema).1)
    }

    /// Whether the state has an `onlyif` or an `unless`.
    pub fn has_commands(&self) -> bool {
        !self.onlyif.0.is_empty() || !self.unless.0.is_empty()
    }

    /// The functions that `onlyif` and `unless` call.
    pub fn calls(&self) -> impl Iterator<Item = &str> {
        self.onlyif.0.iter().chain(&self.unless.0).filter_map(|condition| match condition {
            Condition::Call { function, .. } => Some(function.as_str()),
            _ => None,
        })
    }

    /// The state's arguments that the commands of its conditions get.
    fn condition_options(&self, scope: &Scope) -> Keywords {
        let mut options = Keywords::new();
        for name in CONDITION_OPTIONS.iter().copied() {
            let is_excluded = self.cmd_opts_exclude.0.iter().any(|excluded| excluded == name);
            // In `user.present`, `shell` is the account's login shell.
            let is_login_shell = scope.chunk.module == "user" && name == "shell";
            let value = scope.chunk.data.get(name).filter(|value| !value.is_null());
            if let Some(value) = value.filter(|_| !is_excluded && !is_login_shell) {
                options.insert(name.into(), value.clone());
            }
        }
        options
    }

    /// Tests `onlyif`, `unless` and `creates`. Returns the state's comment if it is not to run.
    pub fn reason_to_skip(&self, scope: &Scope) -> Result<Option<String>> {
        let options = self.condition_options(scope);
        match self.onlyif.all_hold(scope, &options) {
            Ok(true) => {}
            Ok(false) => return Ok(Some("onlyif condition is false".into())),
            Err(error) if error.is_missing_prerequisite => {
                return Ok(Some(format!("onlyif condition is false: {}", error.reason)));
            }
            Err(error) => return Err(error),
        }
        if !self.unless.0.is_empty() && self.unless.all_hold(scope, &options)? {
            return Ok(Some("unless condition is true".into()));
        }
        Ok(match &self.creates.0[..] {
            paths if paths.is_empty() || !paths.iter().all(|path| Path::new(path).exists()) => None,
            [path] => Some(format!("{path} exists")),
            _ => Some("All files in creates exist".into()),
        })
    }

    /// Whether all commands of `check_cmd` succeed. It stops at the first that does not.
    pub fn passes_check_cmd(&self, scope: &Scope) -> Result<bool> {
        for command in &self.check_cmd.0 {
            let outcome =
                scope.executor.hand_over(CommandSpec::shell(command, Returns::Retcode))?;
            if !has_succeeded(command, &outcome)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn fires_event(&self) -> bool {
        is_true(&self.fire_event)
    }

    /// The tag for `fire_event`, with `_` in place of each character that a tag cannot hold.
    pub fn event_tag(&self, scope: &Scope) -> String {
        let default_name = if self.no_log { &scope.chunk.id } else { &scope.chunk.name };
        let name = brine_exec::secrets::blank(self.fire_event.as_str().unwrap_or(default_name));
        let tag = format!(
            "salt/state_result/{}/{}/{name}",
            scope.executor.jid(),
            scope.executor.minion().id
        );
        tag.chars().take(256).map(|c| if c.is_ascii_graphic() { c } else { '_' }).collect()
    }
}
