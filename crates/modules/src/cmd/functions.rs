//! `cmd.*`: one command, with its result in one of several shapes.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, fchown};
use std::path::Path;

use brine_exec::master::fetch;
use brine_exec::spec::{CommandSpec, Returns};
use brine_exec::{Executor, find_program};
use brine_messages::duration::millis;
use brine_module_api::types::{Environment, LogLevel, Retcodes, Seconds, Umask};
use brine_module_api::{Prepared, in_worker};
use brine_sys::files::{self, At};
use brine_sys::user::Account;
use schemars::JsonSchema;
use serde::Deserialize;
use tempfile::TempPath;

#[derive(Deserialize, JsonSchema)]
pub struct Command {
    /// The command. As the first argument it needs no `cmd=`, even if it holds a `=`.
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

#[derive(Deserialize, JsonSchema)]
pub struct Script {
    /// `salt://PATH`, or an absolute path on the minion.
    source: String,
    /// Its arguments, as one text that the shell reads.
    #[serde(default)]
    args: String,
    #[serde(flatten)]
    options: Options,
    /// The environment of `file_roots`. Default `base`.
    saltenv: Option<String>,
}

pub fn script(Script { source, args, options, saltenv }: Script) -> Result<Prepared, String> {
    let name = (!source.starts_with('/'))
        .then(|| fetch::parse(&source, saltenv.as_deref()))
        .transpose()?;
    if options.bg {
        return Err("cmd.script has no bg=True: use cp.get_file, and then cmd.run.".into());
    }
    let timeout_ms = options.clone().plan(format!("script {args}"), Returns::All)?.timeout_ms;
    let run = move |executor: &Executor| {
        let file = name.map_or(Ok(source.clone().into()), |name| {
            fetch::cache(executor.minion(), &name).map(|cached| cached.path)
        })?;
        brine_module_api::programs::check_first_line(&file, &source)?;
        let copy = private_copy(
            executor,
            &file,
            File::open(&file).at("read", &file)?,
            options.runas.as_deref(),
        )?;
        let path = copy.to_string_lossy();
        let command = format!("{} {args}", shlex::try_quote(&path).unwrap_or_default());
        // In a job, the timeout is the whole run's.
        let timeout_ms = timeout_ms.filter(|_| executor.is_nested());
        executor.hand_over(CommandSpec { timeout_ms, ..options.plan(command, Returns::All)? })
    };
    let plan = CommandSpec { timeout_ms, ..CommandSpec::default() };
    Ok(Prepared::work_for_outcome(plan, |executor| {
        run(executor).unwrap_or_else(|failure| brine_exec::outcome(Err(failure)))
    }))
}

/// A copy that the user can run. Only another user needs it in `/tmp`, where programs often may not run.
pub fn private_copy(
    executor: &Executor,
    name: &Path,
    mut script: impl io::Read,
    user: Option<&str>,
) -> brine_exec::Result<TempPath> {
    let owner = Account::resolve(user, None).map_err(|error| error.to_string())?.credentials;
    let own = Some(executor.minion().cache("scripts"))
        .filter(|folder| owner.is_none() && files::create_private_dir(folder).is_ok());
    let folder = own.unwrap_or_else(std::env::temp_dir);
    let mut copy = tempfile::Builder::new()
        .prefix("brine-script-")
        .tempfile_in(&folder)
        .at("write in", &folder)?;
    executor.delete_if_stopped(copy.path());
    io::copy(&mut script, &mut copy).at("copy", name)?;
    (copy.as_file().set_permissions(Permissions::from_mode(0o500)))
        .and_then(|()| fchown(copy.as_file(), owner.map(|ids| ids.uid.as_raw()), None))
        .at("hand over", copy.path())?;
    Ok(copy.into_temp_path())
}

#[derive(Deserialize, JsonSchema)]
pub struct Program {
    /// A name to look for in the `PATH` that commands get, or a path.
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
    fn plan(self, returns: Returns) -> Result<Prepared, String> {
        self.options.plan(self.cmd, returns).map(Prepared::Run)
    }
}

impl Options {
    fn plan(self, cmd: String, returns: Returns) -> Result<CommandSpec, String> {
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

/// Splits as a shell would, except that `#` starts no comment.
pub fn split(command: &str) -> Option<Vec<String>> {
    // No argument can hold a NUL, so it can stand in.
    let words = shlex::split(&command.replace('#', "\0")).filter(|_| !command.contains('\0'))?;
    Some(words.iter().map(|word| word.replace('\0', "#")).collect())
}
