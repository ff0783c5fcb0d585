//! The `cmd` functions. Most run one command, and differ only in the shape of their result.

use std::fs::File;

use brine_exec::master::fetch;
use brine_exec::spec::{CommandSpec, Returns};
use brine_exec::{Executor, find_program};
use brine_messages::duration::millis;
use brine_module_api::programs::check_first_line;
use brine_module_api::types::{Environment, LogLevel, Retcodes, Seconds, Umask};
use brine_module_api::{Prepared, in_worker};
use brine_sys::files::At;
use schemars::JsonSchema;
use serde::Deserialize;

use super::provider::{private_copy, split};

#[derive(Deserialize, JsonSchema)]
pub struct Command {
    /// The command to run. As the first argument it needs no `cmd=`, even if it holds a `=`.
    cmd: String,
    #[serde(flatten)]
    options: Options,
}

#[derive(Clone, Deserialize, JsonSchema)]
struct Options {
    /// The absolute path of the folder to run in. Default: the user's home, or else `/`.
    cwd: Option<String>,
    /// Text for the command's standard input. As in Salt, `\n` in it becomes a line break.
    /// Default: none, so a read gets EOF.
    stdin: Option<String>,
    /// The user to run as, with that user's groups. Default: the minion's own user.
    runas: Option<String>,
    /// The group to run as. Default: the user's primary group.
    group: Option<String>,
    /// The shell that reads the command. Default `/bin/sh`.
    shell: Option<String>,
    /// If false, the command is split into words and run with no shell. Default true, but false in
    /// a template unless the function is `cmd.shell`.
    python_shell: Option<bool>,
    /// Environment variables to add, as a map or a list of maps: `env='{LC_ALL: C}'`.
    #[serde(default)]
    env: Environment,
    /// The command's umask, in octal. Default 022.
    umask: Option<Umask>,
    /// Stop the run after this long, as `--deadline` does: seconds, or a duration with a unit
    /// (`5m`). By default, and with 0, the function sets no limit of its own.
    timeout: Option<Seconds>,
    /// Exit codes that count as 0: one code, or a list such as `[1, 2]`.
    #[serde(default)]
    success_retcodes: Retcodes,
    /// Succeed whatever the exit code is, and still report it. Default false.
    #[serde(default)]
    ignore_retcode: bool,
    /// Folders to put at the front of `PATH`, with colons between them.
    prepend_path: Option<String>,
    /// Discard the output: it is neither returned, stored nor logged. Default false.
    #[serde(default)]
    hide_output: bool,
    /// The level at which the minion logs the command and its output, or `quiet`. Default `debug`.
    output_loglevel: Option<LogLevel>,
    /// Start the command, discard its output, and succeed at once. No deadline or cancel stops it.
    /// `cmd.script` does not support this. Default false.
    #[serde(default)]
    bg: bool,
    /// Leave `\n` in `stdin` as it is, and do not turn it into a line break. Default false.
    #[serde(default)]
    stdin_raw_newlines: bool,
}

pub fn run(command: Command) -> Result<Prepared, String> {
    command.prepare(Returns::Merged)
}

pub fn run_all(command: Command) -> Result<Prepared, String> {
    command.prepare(Returns::All)
}

pub fn run_stdout(command: Command) -> Result<Prepared, String> {
    command.prepare(Returns::Stdout)
}

pub fn run_stderr(command: Command) -> Result<Prepared, String> {
    command.prepare(Returns::Stderr)
}

pub fn retcode(command: Command) -> Result<Prepared, String> {
    command.prepare(Returns::Retcode)
}

#[derive(Deserialize, JsonSchema)]
pub struct Script {
    /// The script to run: `salt://PATH`, or an absolute path on the minion.
    source: String,
    /// The script's arguments, as one text that the shell reads. Default: none.
    #[serde(default)]
    args: String,
    #[serde(flatten)]
    options: Options,
    /// The environment of `file_roots` that has the script. Default `base`.
    saltenv: Option<String>,
}

pub fn script(Script { source, args, options, saltenv }: Script) -> Result<Prepared, String> {
    let name = (!source.starts_with('/'))
        .then(|| fetch::parse(&source, saltenv.as_deref()))
        .transpose()?;
    if options.bg {
        return Err("cmd.script has no bg=True: use cp.get_file, and then cmd.run.".into());
    }
    // Build a stand-in command now, so that wrong options reject the run before the fetch.
    let timeout_ms = options.clone().into_spec(format!("script {args}"), Returns::All)?.timeout_ms;
    let run = move |executor: &Executor| {
        let file = match name {
            Some(name) => fetch::cache(executor.minion(), &name)?.path,
            None => source.clone().into(),
        };
        check_first_line(&file, &source)?;
        let copy = private_copy(
            executor,
            &file,
            File::open(&file).at("read", &file)?,
            options.runas.as_deref(),
        )?;
        let path = copy.to_string_lossy();
        let command = format!("{} {args}", shlex::try_quote(&path).unwrap_or_default());
        // In a job, the run's own supervisor enforces the timeout, which covers the fetch too.
        let timeout_ms = timeout_ms.filter(|_| executor.is_nested());
        executor.hand_over(CommandSpec { timeout_ms, ..options.into_spec(command, Returns::All)? })
    };
    let spec = CommandSpec { timeout_ms, ..CommandSpec::default() };
    Ok(Prepared::work_for_outcome(spec, |executor| {
        run(executor).unwrap_or_else(|failure| brine_exec::outcome(Err(failure)))
    }))
}

#[derive(Deserialize, JsonSchema)]
pub struct Program {
    /// The program: a name to look for in the `PATH` that commands get, or a path.
    cmd: String,
}

pub fn which(Program { cmd }: Program) -> Result<Prepared, String> {
    in_worker(move |_| {
        Ok(find_program(&cmd).map(|path| path.to_string_lossy().into_owned()).into())
    })
}

pub fn has_exec(Program { cmd }: Program) -> Result<Prepared, String> {
    in_worker(move |_| Ok(find_program(&cmd).is_some().into()))
}

impl Command {
    fn prepare(self, returns: Returns) -> Result<Prepared, String> {
        self.options.into_spec(self.cmd, returns).map(Prepared::Run)
    }
}

impl Options {
    /// Checks the options, and builds the command for a supervisor.
    fn into_spec(self, cmd: String, returns: Returns) -> Result<CommandSpec, String> {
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
            vec![self.shell.unwrap_or_else(|| "/bin/sh".into()), "-c".into(), cmd]
        } else {
            split(&cmd)
                .filter(|words| !words.is_empty())
                .ok_or("The command is empty, or has a quote that is never closed.")?
        };
        Ok(CommandSpec {
            argv,
            cwd: self.cwd,
            user: self.runas,
            group: self.group,
            env: self.env.0,
            prepend_path: self.prepend_path,
            stdin: self
                .stdin
                .map(|text| if self.stdin_raw_newlines { text } else { text.replace("\\n", "\n") })
                .map(String::into_bytes),
            umask: self.umask.map(|mask| mask.0),
            returns: returns.into(),
            hide_output: self.hide_output,
            background: self.bg,
            success_retcodes: self.success_retcodes.0,
            ignore_retcode: self.ignore_retcode,
            timeout_ms,
            log_level: self.output_loglevel.map_or_else(|| "debug".into(), |level| level.0),
            ..CommandSpec::default()
        })
    }
}
