//! `cmd.*`

use std::io::Read;
use std::path::Path;

use brine_exec::spec::{self, Returns};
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

use super::functions::{private_copy, split};

#[derive(Deserialize, JsonSchema)]
struct Options {
    /// The folder to run in. Default: the user's home.
    cwd: Option<String>,
    /// The group to run as. Default: that of `runas`.
    group: Option<String>,
    /// Default `/bin/sh`.
    shell: Option<String>,
    /// Variables to add, as a map or a list of maps.
    #[serde(default)]
    env: Environment,
    /// Folders to put at the front of `PATH`.
    prepend_path: Option<String>,
    /// Text for its standard input.
    stdin: Option<String>,
    /// Kill its processes after this long. The state fails, and the run goes on.
    timeout: Option<Seconds>,
    /// The state succeeds even then.
    #[serde(default)]
    ignore_timeout: bool,
    /// Exit codes that count as 0.
    #[serde(default)]
    success_retcodes: Retcodes,
    /// It succeeds if its stdout has one of these.
    #[serde(default)]
    success_stdout: Texts,
    /// The same for stderr.
    #[serde(default)]
    success_stderr: Texts,
    /// Leave its output out of the changes.
    #[serde(default)]
    hide_output: bool,
    /// With `quiet`, its output is only in the changes, and is not streamed.
    output_loglevel: Option<String>,
    /// Start it, and leave it.
    #[serde(default)]
    bg: bool,
    /// Its stdout is JSON, or ends in a line such as `changed=yes comment='Done'`. `[{test_name: COMMAND}]` also names what to run under `test=True`.
    #[serde(default)]
    stateful: Json,
}

/// Of each stream in the changes.
const KEPT: usize = brine_messages::limits::MIB;

fn shortened(output: &str) -> String {
    let output = output.trim_end();
    match output.ceil_char_boundary(output.len().saturating_sub(KEPT)) {
        0 => output.into(),
        cut => format!("[only the end of the output is kept here]\n{}", &output[cut..]),
    }
}

/// The fields that a stateful command has printed, and the rest of its stdout.
fn read_state(stdout: &str) -> Option<(Keywords, &str)> {
    if let Ok(fields) = serde_json::from_str(stdout) {
        return Some((fields, ""));
    }
    let (rest, last) = stdout.rsplit_once('\n').unwrap_or(("", stdout));
    let field =
        |word: &String| word.split_once('=').map(|(name, value)| (name.into(), value.into()));
    Some((shlex::split(last)?.iter().map(field).collect::<Option<_>>()?, rest))
}

fn reinterpret(report: &mut Report) -> Result<()> {
    let stdout = python::text(&report.changes["stdout"]);
    let (mut fields, rest) = read_state(&stdout).ok_or(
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
    fn run(&self, scope: &Scope, command: &str, report: &mut Report) -> Result<()> {
        let plan = spec::CommandSpec {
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
            ..Default::default()
        };
        let is_streamed = !self.hide_output && self.output_loglevel.as_deref() != Some("quiet");
        let (outcome, done) = scope.executor.observe(plan, is_streamed)?;
        let status = outcome.status();
        let Some(value) = outcome.value else { return Err(outcome.reason.into()) };
        report.changes = value.into_json();
        report.changes["stdout"] = shortened(&done.stdout).into();
        report.changes["stderr"] = shortened(&done.stderr).into();
        let has = |signs: &Texts, output: &str| signs.0.iter().any(|sign| output.contains(sign));
        let is_good = status == Status::Succeeded
            || (status == Status::TimedOut && self.ignore_timeout)
            || has(&self.success_stdout, &done.stdout)
            || has(&self.success_stderr, &done.stderr);
        let understood =
            if is_good && is_true(&self.stateful) { reinterpret(report) } else { Ok(()) };
        if self.hide_output && report.has_changes() {
            report.add(json!({"stdout": "", "stderr": ""}));
        }
        match status {
            _ if is_good => understood,
            Status::Failed => Err(report.comment.clone().into()),
            Status::TimedOut => Err(format!(
                "{}\n{}",
                report.comment,
                outcome.reason.replace("The run passed its deadline", "It passed its timeout")
            )
            .into()),
            _ => Err(format!("{}\n{}", report.comment, outcome.reason).into()),
        }
    }

    fn plan<'a>(
        &'a self,
        scope: &'a Scope,
        name: &str,
        work: impl FnOnce(&mut Report) -> Result<()> + 'a,
    ) -> Result<Plan<'a>> {
        scope.runas.map(crate::user::states::require).transpose()?;
        if let Some(cwd) = self.cwd.as_ref().filter(|cwd| !cwd.starts_with('/')) {
            return Err(format!("The cwd \"{cwd}\" must be an absolute path.").into());
        }
        if let Some(cwd) = self.cwd.as_ref().filter(|cwd| !Path::new(cwd).is_dir()) {
            return Err(missing_prerequisite(format!(
                "Desired working directory \"{cwd}\" is not available"
            )));
        }
        let plan = Plan::of(
            Step::open(json!({"cmd": name}), work),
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

/// Runs a command with a shell. That is a change in every run, unless `creates`, `unless`, `onlyif`, `onchanges` or `stateful` says otherwise.
#[derive(Deserialize, JsonSchema)]
pub struct Run {
    /// The command.
    name: String,
    #[serde(flatten)]
    options: Options,
}

impl State for Run {
    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        self.options.plan(scope, &self.name, |report| self.options.run(scope, &self.name, report))
    }

    fn mod_watch<'a>(&'a self, scope: &'a Scope) -> Option<Result<Plan<'a>>> {
        // A stateful command has run already, and has said that nothing changed.
        (!scope.is_planned_first).then(|| self.plan(scope))
    }
}

/// Runs a command only when a state that it watches has changed.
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
    /// The source, unless that is given. What follows its first word are arguments.
    name: String,
    #[serde(flatten)]
    source: Source,
    /// Its arguments: a list, or text that is split at spaces outside quotes. No shell reads them.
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
            let script: Box<dyn Read> = match self.template.is_wanted(false) {
                true => Box::new(std::io::Cursor::new(text::encode(&self.template.render(
                    scope,
                    Some(&found),
                    &found.text(scope)?,
                    json!({}),
                )?))),
                false => Box::new(found.open(scope)?),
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
        (!scope.is_planned_first).then(|| self.plan(scope))
    }
}
