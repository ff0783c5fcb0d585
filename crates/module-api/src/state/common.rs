//! The arguments that every state takes, beside its requisites.

use std::path::Path;
use std::sync::OnceLock;

use brine_messages::v1::Status;
use brine_sls::{Keywords, data};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::plan::{Result, missing_prerequisite};
use super::scope::Scope;
use crate::arguments::{Number, Texts, is_true, merged};
use crate::binder::{self, Parameter};
use crate::types::Umask;

/// A state's arguments that its `onlyif` and `unless` use too.
pub const OF_COMMANDS: &[&str] =
    &["cwd", "env", "prepend_path", "timeout", "success_retcodes", "shell"];

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Common {
    /// Commands, or maps with `fun` and its arguments. The state runs only if all succeed. They run under `test=True` too.
    onlyif: Conditions,
    /// The same. The state runs only if one fails.
    unless: Conditions,
    /// Paths. The state runs only if one is missing.
    pub creates: Texts,
    /// Commands that run afterwards. Their success is the state's.
    pub check_cmd: Texts,
    /// Those of `cwd`, `env`, `prepend_path`, `timeout`, `success_retcodes` and `shell` that `onlyif` and `unless` are not to take from the state.
    cmd_opts_exclude: Texts,
    /// `True`, or a map with `attempts` (2), `interval` (30 s), `splay` (0) and `until` (`True`).
    pub retry: Retry,
    /// Stop the run if this state fails.
    pub failhard: Option<bool>,
    /// The user that runs its commands.
    pub runas: Option<String>,
    /// For its commands, and for the files that it makes. Default 022.
    pub umask: Option<Umask>,
    /// Publish its result as `event.send` does, with the tag `salt/state_result/JID/ID/NAME`. Text takes the place of `NAME`.
    pub fire_event: Json,
    /// Hide its name, comment and changes, and its commands' output. Its id stays.
    pub no_log: bool,
    /// The environment of its `salt://` files. Default: that of its SLS.
    pub saltenv: Option<String>,
    /// Collect the grains anew if it has changed anything, for the files that later states render.
    pub reload_grains: bool,
    /// The same for the pillar.
    pub reload_pillar: bool,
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

enum Condition {
    Fixed(bool),
    Command(String),
    Call { function: String, args: Vec<Json>, keywords: Keywords, part: Option<String> },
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
                part: keywords.shift_remove("get_return").as_ref().map(brine_sls::python::text),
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

/// Whether it exits with 0. It is a lack if it cannot start.
pub fn succeeds(scope: &Scope, command: &str, mut options: Keywords) -> Result<bool> {
    options.insert("cmd".into(), command.into());
    let outcome = scope
        .outcome("cmd.retcode", Vec::new(), options)
        .map_err(|fault| missing_prerequisite(fault.reason))?;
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
            Self::Call { function, args, keywords, part } => {
                let outcome = scope.outcome(function, args.clone(), keywords.clone())?;
                let (status, value) =
                    (outcome.status(), outcome.value.map(|value| value.into_json()));
                match (status, value) {
                    (Status::Succeeded, value) => {
                        let value = value.unwrap_or_default();
                        Ok(part
                            .as_ref()
                            .map_or(Some(&value), |part| data::traverse(&value, part, ":"))
                            .is_some_and(is_true))
                    }
                    (Status::Failed, Some(_)) => Ok(false),
                    _ => {
                        Err(format!("The check {function} gave no answer. {}", outcome.reason)
                            .into())
                    }
                }
            }
        }
    }
}

impl Common {
    pub fn parameters() -> &'static [Parameter] {
        static PARAMETERS: OnceLock<Vec<Parameter>> = OnceLock::new();
        PARAMETERS.get_or_init(|| binder::describe(Self::json_schema).1)
    }

    pub fn has_commands(&self) -> bool {
        !self.onlyif.0.is_empty() || !self.unless.0.is_empty()
    }

    pub fn calls(&self) -> impl Iterator<Item = &str> {
        self.onlyif.0.iter().chain(&self.unless.0).filter_map(|condition| match condition {
            Condition::Call { function, .. } => Some(function.as_str()),
            _ => None,
        })
    }

    /// The comment, if the state is not to run.
    pub fn reason_to_skip(&self, scope: &Scope) -> Result<Option<String>> {
        let is_wanted = |name: &&&str| !self.cmd_opts_exclude.0.iter().any(|other| other == **name);
        // The `shell` of a user is not one for commands.
        let is_own = |name: &&&str| scope.chunk.module != "user" || **name != "shell";
        let given = OF_COMMANDS
            .iter()
            .filter(is_wanted)
            .filter(is_own)
            .filter_map(|name| Some((*name, scope.chunk.data.get(*name)?.clone())));
        let options = super::scope::keywords(given.collect());
        let all_hold = |conditions: &Conditions| {
            conditions
                .0
                .iter()
                .try_fold(true, |all, condition| Ok(all && condition.holds(scope, &options)?))
        };
        let cannot_start = |fault: &super::plan::StateError| fault.is_missing_prerequisite;
        match all_hold(&self.onlyif) {
            Err(fault) if cannot_start(&fault) => {
                return Ok(Some(format!("onlyif condition is false: {}", fault.reason)));
            }
            Ok(false) => return Ok(Some("onlyif condition is false".into())),
            other => other?,
        };
        if !self.unless.0.is_empty() && all_hold(&self.unless)? {
            return Ok(Some("unless condition is true".into()));
        }
        Ok(match &self.creates.0[..] {
            paths if paths.is_empty() || !paths.iter().all(|path| Path::new(path).exists()) => None,
            [path] => Some(format!("{path} exists")),
            _ => Some("All files in creates exist".into()),
        })
    }

    /// The tag of `fire_event`, with `_` for what a tag cannot hold.
    pub fn event_tag(&self, scope: &Scope) -> Option<String> {
        let name = self.fire_event.as_str().unwrap_or(if self.no_log {
            &scope.chunk.id
        } else {
            &scope.chunk.name
        });
        let name = brine_exec::secrets::blank(name);
        let tag = format!(
            "salt/state_result/{}/{}/{name}",
            scope.executor.jid(),
            scope.executor.minion().id
        );
        is_true(&self.fire_event).then(|| {
            tag.chars().take(256).map(|c| if c.is_ascii_graphic() { c } else { '_' }).collect()
        })
    }
}

/// What stands for anything that `no_log` hides.
pub fn hidden() -> Json {
    json!("**********")
}
