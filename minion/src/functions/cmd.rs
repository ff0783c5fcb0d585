//! `cmd.*`: one command, with its result in one of several shapes.

use brine_proto::duration::millis;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Prepared;
use super::types::{Environment, LogLevel, Retcodes, Seconds, Umask};
use crate::plan::{Plan, Returns};

#[derive(Deserialize, JsonSchema)]
pub struct Command {
    /// The command. As the first argument it needs no `cmd=`, even if it holds a `=`.
    cmd: String,
    /// The absolute path of the folder to run in. Default: the user's home, or else `/`.
    cwd: Option<String>,
    /// Text for the command's standard input. As in Salt, `\n` in it becomes a line break.
    /// Default: none, so a read gets EOF.
    stdin: Option<String>,
    /// The user to run as, with that user's groups. Default: the minion's.
    runas: Option<String>,
    /// The group to run as. Default: the user's.
    group: Option<String>,
    /// The shell that reads the command. Default `/bin/sh`.
    shell: Option<String>,
    /// If false, the command is split into words and run with no shell. Default true.
    python_shell: Option<bool>,
    /// Variables to add, as a map or a list of maps: `env='{LC_ALL: C}'`.
    #[serde(default)]
    env: Environment,
    /// In octal. Default 022.
    umask: Option<Umask>,
    /// Stop the run after this long, as `--deadline` does. 0 sets no limit of its own.
    timeout: Option<Seconds>,
    /// Exit codes that count as 0.
    #[serde(default)]
    success_retcodes: Retcodes,
    /// Succeed whatever the exit code is, and still report it.
    #[serde(default)]
    ignore_retcode: bool,
    /// Folders to put at the front of `PATH`, with colons between them.
    prepend_path: Option<String>,
    /// Discard the output: it is neither returned, stored nor logged.
    #[serde(default)]
    hide_output: bool,
    /// The level at which the minion logs the command and its output, or `quiet`. Default `debug`.
    output_loglevel: Option<LogLevel>,
    /// Start the command, discard its output, and succeed at once. No deadline or cancel stops it.
    #[serde(default)]
    bg: bool,
    /// Leave `\n` in `stdin` as it is.
    #[serde(default)]
    stdin_raw_newlines: bool,
}

pub fn run(command: Command) -> Result<Prepared, String> {
    command.plan(Returns::Merged)
}

pub fn run_all(command: Command) -> Result<Prepared, String> {
    command.plan(Returns::All)
}

pub fn run_stdout(command: Command) -> Result<Prepared, String> {
    command.plan(Returns::Stdout)
}

pub fn run_stderr(command: Command) -> Result<Prepared, String> {
    command.plan(Returns::Stderr)
}

pub fn retcode(command: Command) -> Result<Prepared, String> {
    command.plan(Returns::Retcode)
}

impl Command {
    fn plan(self, returns: Returns) -> Result<Prepared, String> {
        if let Some(cwd) = self.cwd.as_ref().filter(|cwd| !cwd.starts_with('/')) {
            return Err(format!(
                "The cwd '{cwd:.80}' is not an absolute path; if it is part of the command, put quotes around the whole command."
            ));
        }
        let timeout_ms =
            self.timeout.map(|timeout| millis(timeout.0)).filter(|timeout| *timeout > 0);
        if self.bg && timeout_ms.is_some() {
            return Err(
                "A command with bg=True is left alone, so it cannot have a timeout: remove one."
                    .into(),
            );
        }
        let argv = if self.python_shell.unwrap_or(true) {
            vec![self.shell.unwrap_or_else(|| "/bin/sh".into()), "-c".into(), self.cmd]
        } else {
            split(&self.cmd).ok_or("The command is empty, or has a quote that is never closed.")?
        };
        Ok(Prepared::Run(Plan {
            argv,
            cwd: self.cwd,
            user: self.runas,
            group: self.group,
            env: self.env.0,
            prepend_path: self.prepend_path,
            stdin: self
                .stdin
                .map(|text| if self.stdin_raw_newlines { text } else { text.replace("\\n", "\n") }),
            umask: self.umask.map(|mask| mask.0),
            returns: returns.into(),
            hide_output: self.hide_output,
            background: self.bg,
            success_retcodes: self.success_retcodes.0,
            ignore_retcode: self.ignore_retcode,
            timeout_ms,
            log_level: self.output_loglevel.map_or_else(|| "debug".into(), |level| level.0),
            ..Plan::default()
        }))
    }
}

/// Splits as a shell would, except that `#` starts no comment.
fn split(command: &str) -> Option<Vec<String>> {
    // No argument can hold a NUL, so it can stand in.
    let words = shlex::split(&command.replace('#', "\0"))
        .filter(|words| !words.is_empty() && !command.contains('\0'))?;
    Some(words.iter().map(|word| word.replace('\0', "#")).collect())
}
