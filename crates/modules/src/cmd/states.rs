//! The states `cmd.run`, `cmd.wait` and `cmd.script`.

use std::io::Read;
use std::path::Path;

use brine_exec::spec::{CommandSpec, Returns};
use brine_messages::duration::millis;
use brine_messages::v1::Status;
use brine_module_api::arguments::{Texts, is_true, merged};
use brine_module_api::disk::source::{Source, Template};
use brine_module_api::disk::text;
use brine_module_api::programs::check_first_line;
use brine_module_api::state::plan::{Plan, Report, Result, State, Step, missing_prerequisite};
use brine_module_api::state::scope::Scope;
use brine_module_api::types::{Environment, Retcodes, Seconds};
use brine_sls::{Keywords, python};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::provider::{private_copy, split};
use crate::accounts::users;

#[derive(Deserialize, JsonSchema)]
struct Options {
    /// The absolute path of the folder to run in. Default: the user's home.
    cwd: Option<String>,
    /// The group to run as. Default: the primary group of the user that runs the command.
    group: Option<String>,
    /// The shell that reads the command. Default `/bin/sh`.
    shell: Option<String>,
    /// Environment variables to add, as a map or a list of maps.
    #[serde(default)]
    env: Environment,
    /// Folders to put at the front of `PATH`, with colons between them.
    prepend_path: Option<String>,
    /// Text for the command's standard input. Default: none.
    stdin: Option<String>,
    /// Kill the command's processes after this long: seconds, or a duration with a unit (`5m`). The
    /// state then fails, and the run goes on. Default: no limit.
    timeout: Option<Seconds>,
    /// Let the state succeed even if the command is killed at its `timeout`. Default false.
    #[serde(default)]
    ignore_timeout: bool,
    /// Exit codes that count as 0: one code, or a list such as `[1, 2]`.
    #[serde(default)]
    success_retcodes: Retcodes,
    /// A text, or a list of texts. If stdout holds any of them, the state succeeds whatever the
    /// exit code is.
    #[serde(default)]
    success_stdout: Texts,
    /// A text, or a list of texts. If stderr holds any of them, the state succeeds whatever the
    /// exit code is.
    #[serde(default)]
    success_stderr: Texts,
    /// Leave the command's output out of the changes, and do not stream it. Default false.
    #[serde(default)]
    hide_output: bool,
    /// With `quiet`, the command's output is only in the changes, and is not streamed. Other levels
    /// have no effect.
    output_loglevel: Option<String>,
    /// Start the command in the background, and do not wait for it. Default false.
    #[serde(default)]
    bg: bool,
    /// If true, the command says itself whether it has changed anything: its stdout is a JSON
    /// object, or ends in a line such as `changed=yes comment='Done'`. The form `[{test_name:
    /// COMMAND}]` also names a command to run under `test=True`. Default false.
    #[serde(default)]
    stateful: Json,
}

/// How many bytes from the end of stdout, and of stderr, the changes keep.
const MAX_OUTPUT_IN_CHANGES: usize = brine_messages::limits::MIB;

fn shortened(output: &str) -> String {
    let output = output.trim_end();
    match output.ceil_char_boundary(output.len().saturating_sub(MAX_OUTPUT_IN_CHANGES)) {
        0 => output.into(),
        cut => format!("[only the end of the output is kept here]\n{}", &output[cut..]),
    }
}

/// The fields that a stateful command has printed, and the rest of its stdout.
fn parse_stateful_output(stdout: &str) -> Option<(Keywords, &str)> {
    if let Ok(fields) = serde_json::from_str(stdout) {
        return Some((fields, ""));
    }
    let (rest, last) = stdout.rsplit_once('\n').unwrap_or(("", stdout));
    let field =
        |word: &String| word.split_once('=').map(|(name, value)| (name.into(), value.into()));
    Some((shlex::split(last)?.iter().map(field).collect::<Option<_>>()?, rest))
}

/// Replaces the report's comment and changes by those that a stateful command has printed.
fn apply_stateful_output(report: &mut Report) -> Result<()> {
    let stdout = python::text(&report.changes["stdout"]);
    let (mut fields, rest) = parse_stateful_output(&stdout).ok_or(
        "Failed parsing script output! Stdout must be JSON or a line of name=value pairs.",
    )?;
    report.comment = python::text(
        &fields.shift_remove("comment").unwrap_or_else(|| report.changes["stderr"].clone()),
    );
    match python::text(fields.get("changed").unwrap_or(&"no".into())).to_lowercase().as_str() {
        "yes" | "true" | "1" => {
            report.changes["stdout"] = rest.into();
            report.add(fields.into());
        }
        "no" | "false" | "0" => report.changes = json!({}),
        other => return Err(format!("The script says changed={other}: write yes or no.").into()),
    }
    Ok(())
}

impl Options {
    /// Runs a command, and puts its pid, exit code and output in the report's changes.
    fn run(&self, scope: &Scope, command: &str, report: &mut Report) -> Result<()> {
        let spec = CommandSpec {
            argv: vec![self.shell.clone().unwrap_or("/bin/sh".into()), "-c".into(), command.into()],
            cwd: self.cwd.clone(),
            group: self.group.clone(),
            env: self.env.0.clone(),
            prepend_path: self.prepend_path.clone(),
            stdin: self.stdin.clone().map(String::into_bytes),
            returns: Returns::All.into(),
            background: self.bg,
            success_retcodes: self.success_retcodes.0.clone(),
            timeout_ms: self
                .timeout
                .as_ref()
                .map(|timeout| millis(timeout.0))
                .filter(|timeout| *timeout > 0),
            is_of_state: true,
            ..Default::default()
        };
        let is_streamed = !self.hide_output && self.output_loglevel.as_deref() != Some("quiet");
        let (outcome, done) = scope.executor.observe(spec, is_streamed)?;
        let status = outcome.status();
        let Some(value) = outcome.value else { return Err(outcome.reason.into()) };
        report.changes = value.into_json();
        report.changes["stdout"] = shortened(&done.stdout).into();
        report.changes["stderr"] = shortened(&done.stderr).into();
        let has = |texts: &Texts, output: &str| texts.0.iter().any(|text| output.contains(text));
        let has_succeeded = status == Status::Succeeded
            || (status == Status::TimedOut && self.ignore_timeout)
            || has(&self.success_stdout, &done.stdout)
            || has(&self.success_stderr, &done.stderr);
        let stateful_result = if has_succeeded && is_true(&self.stateful) {
            apply_stateful_output(report)
        } else {
            Ok(())
        };
        if self.hide_output && report.has_changes() {
            report.add(json!({"stdout": "", "stderr": ""}));
        }
        match status {
            _ if has_succeeded => stateful_result,
            Status::Failed => Err(report.comment.clone().into()),
            _ => Err(format!("{}\n{}", report.comment, outcome.reason).into()),
        }
    }

    /// Checks the user and the folder, and plans `work` as the one step. Comments call it by
    /// `name`.
    fn plan<'a>(
        &'a self,
        scope: &'a Scope,
        name: &str,
        work: impl FnOnce(&mut Report) -> Result<()> + 'a,
    ) -> Result<Plan<'a>> {
        if let Some(user) = scope.runas {
            users::require(user)?;
        }
        if let Some(cwd) = self.cwd.as_ref().filter(|cwd| !cwd.starts_with('/')) {
            return Err(format!("The cwd \"{cwd}\" must be an absolute path.").into());
        }
        if let Some(cwd) = self.cwd.as_ref().filter(|cwd| !Path::new(cwd).is_dir()) {
            return Err(missing_prerequisite(format!(
                "Desired working directory \"{cwd}\" is not available"
            )));
        }
        let plan = Plan::of(
            Step::reporting(json!({"cmd": name}), work),
            format!("Command \"{name}\" would have been executed"),
            format!("Command \"{name}\" run"),
        );
        let Some(dry_run) = merged(&self.stateful).get("test_name").map(python::text) else {
            return Ok(plan);
        };
        Ok(plan.with_dry_run(move |report| {
            self.run(scope, &dry_run, report)?;
            report.result = (!report.has_changes()).then_some(true);
            Ok(())
        }))
    }
}

/// Runs a command with a shell. That is a change in every run, unless `creates`, `unless`,
/// `onlyif`, `onchanges` or `stateful` says otherwise.
#[derive(Deserialize, JsonSchema)]
pub struct Run {
    /// The command to run.
    name: String,
    #[serde(flatten)]
    options: Options,
}

impl State for Run {
    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        self.options.plan(scope, &self.name, |report| self.options.run(scope, &self.name, report))
    }

    fn mod_watch<'a>(&'a self, scope: &'a Scope) -> Option<Result<Plan<'a>>> {
        // After `plan`, the engine gets here only if a stateful command has run and reported no
        // change. It must not run twice.
        scope.is_listener.then(|| self.plan(scope))
    }
}

/// Runs a command as `cmd.run` does, but only when a watched state has changed.
#[derive(Deserialize, JsonSchema)]
pub struct Wait(Run);

impl State for Wait {
    fn plan<'a>(&'a self, _: &'a Scope) -> Result<Plan<'a>> {
        Ok(Plan::unchanged(""))
    }

    fn mod_watch<'a>(&'a self, scope: &'a Scope) -> Option<Result<Plan<'a>>> {
        Some(self.0.plan(scope))
    }
}

/// Fetches a script, and runs it as `cmd.run` does a command.
#[derive(Deserialize, JsonSchema)]
pub struct Script {
    /// The script's source, followed by its arguments. If `source` is given, that replaces the
    /// first word.
    name: String,
    #[serde(flatten)]
    source: Source,
    /// The script's arguments, instead of those in `name`: a list, or text that is split at spaces
    /// outside quotes. No shell expands them.
    args: Option<Json>,
    #[serde(flatten)]
    template: Template,
    #[serde(flatten)]
    options: Options,
}

impl State for Script {
    fn check(&self) -> std::result::Result<(), String> {
        self.source.check()
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let (first, rest) = self.name.split_once(' ').unwrap_or((&self.name, ""));
        let args = match &self.args {
            Some(Json::Array(items)) => items.iter().map(python::text).collect(),
            other => split(&other.as_ref().map_or(rest.into(), python::text))
                .ok_or("The arguments have a quote that is never closed.")?,
        };
        let found = if self.source.is_given() {
            self.source.find(scope)?
        } else {
            Source::strict(first).find(scope)?
        };
        self.options.plan(scope, &self.name, move |report| {
            let script: Box<dyn Read> = if self.template.is_wanted(false) {
                let source = found.text(scope)?;
                let rendered = self.template.render(scope, Some(&found), &source, json!({}))?;
                Box::new(std::io::Cursor::new(text::encode(&rendered)))
            } else {
                Box::new(found.open(scope)?)
            };
            let copy = private_copy(&scope.executor, found.shown().as_ref(), script, scope.runas)?;
            check_first_line(&copy, &found.shown())?;
            let path = copy.to_string_lossy();
            let command =
                shlex::try_join([&*path].into_iter().chain(args.iter().map(String::as_str)));
            self.options.run(scope, &command.map_err(|_| "An argument holds a NUL.")?, report)
        })
    }

    fn mod_watch<'a>(&'a self, scope: &'a Scope) -> Option<Result<Plan<'a>>> {
        scope.is_listener.then(|| self.plan(scope))
    }
}
