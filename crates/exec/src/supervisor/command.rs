//! Starts a run's command: as its user, in its folder, with its environment and its pipes.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::fs::fchown;
use std::path::Path;

use brine_messages::v1::Stream;
use brine_sys::user::Account;
use brine_sys::{Folder, Isolation, Launch, Process, descriptors, host, tree};

use super::pipes::Pipes;
use crate::spec::{CommandSpec, Returns, RunSpec};
use crate::worker_protocol::{self, ReplyFile};

/// The `PATH` that commands get, whatever the minion's own is.
pub const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// A command that has been started.
pub struct RunningCommand {
    pub process: Process,
    pub pipes: Pipes,
    /// If the command is a worker, where its reply will be.
    pub reply_file: Option<ReplyFile>,
    /// On the host's uptime clock.
    pub started_ms: u64,
    /// The host's count of OOM kills at the start, to tell later whether a SIGKILL may be one.
    pub oom_kills_before: Option<u64>,
}

/// An error is the reason for rejecting the run: nothing has started. `socket` is the stdin of a
/// companion.
pub fn start(spec: &RunSpec, socket: Option<OwnedFd>) -> Result<RunningCommand, String> {
    let command = &spec.command;
    let account = Account::resolve(command.user.as_deref(), command.group.as_deref())
        .map_err(|error| error.to_string())?;
    let (mut launch, reply_file) = match (&command.call, command.argv.split_first()) {
        (Some(_), _) => worker_protocol::prepare_launch(spec)
            .map(|(launch, reply_file)| (launch, Some(reply_file)))
            .map_err(|error| format!("The minion cannot start a worker: {error}."))?,
        (None, Some((program, args))) => {
            let args = args.iter().map(Into::into).collect();
            (Launch { args, cgroup: spec.cgroup(), ..Launch::new(program, Isolation::Group) }, None)
        }
        (None, None) => return Err("The command is empty.".into()),
    };
    let program = command.argv.first().map_or(worker_protocol::NAME, String::as_str);
    launch.env = environment(spec, &account);
    launch.umask = command.umask.unwrap_or(launch.umask);
    launch.stdin = launch.stdin.or(socket);
    launch.credentials = account.credentials;
    launch.folder = match &command.cwd {
        Some(cwd) if Path::new(cwd).is_dir() => Folder::Required(cwd.into()),
        Some(cwd) => return Err(format!("The cwd {} is not a folder on this minion.", quote(cwd))),
        None => Folder::Preferred(account.home),
    };
    let pipes = connect_stdio(command, &mut launch)
        .map_err(|error| format!("The minion cannot make a pipe: {error}."))?;

    let started_ms = host::uptime_ms();
    let oom_kills_before = host::oom_kills();
    let process = launch.spawn().map_err(|error| {
        let advice = match (error.kind(), &command.cwd) {
            (ErrorKind::PermissionDenied, Some(cwd)) => {
                format!("; check that {} may run it and enter {}", account.name, quote(cwd))
            }
            (ErrorKind::ArgumentListTooLong, _) => "; pass a long script as stdin= to `sh`".into(),
            _ => String::new(),
        };
        format!("The minion cannot start {}: {error}{advice}.", quote(program))
    })?;
    Ok(RunningCommand { process, pipes, reply_file, started_ms, oom_kills_before })
}

/// Quotes the start of `text`, so that the error fits the space that a spool keeps for its outcome.
fn quote(text: &str) -> String {
    format!("{:?}", text.chars().take(200).collect::<String>())
}

fn environment(spec: &RunSpec, account: &Account) -> BTreeMap<OsString, OsString> {
    let mut env = BTreeMap::<OsString, OsString>::from([
        ("PATH".into(), PATH.into()),
        ("HOME".into(), account.home.clone().into()),
        ("USER".into(), account.name.clone().into()),
        ("LOGNAME".into(), account.name.clone().into()),
        ("SHELL".into(), account.shell.clone().into()),
        ("LANG".into(), "C.UTF-8".into()),
    ]);
    env.extend(spec.command.env.iter().map(|(name, value)| (name.into(), value.into())));
    if let Some(first) = &spec.command.prepend_path {
        let path = env.entry("PATH".into()).or_default();
        *path = [first.into(), path.clone()].join(":".as_ref());
    }
    env.insert(tree::RUN_VARIABLE.into(), spec.run.clone().into());
    env
}

/// Gives the launch its stdin, stdout and stderr.
fn connect_stdio(command: &CommandSpec, launch: &mut Launch) -> io::Result<Pipes> {
    if let Some(bytes) = &command.stdin {
        launch.stdin = Some(descriptors::memory_file("brine-stdin", bytes)?.into());
    }
    let mut pipes = Pipes::default();
    if command.background || command.hide_output {
        return Ok(pipes);
    }
    let owner = launch.credentials.as_ref().map(|ids| (ids.uid.as_raw(), ids.gid.as_raw()));
    let mut open = |stream| -> io::Result<OwnedFd> {
        let (reader, writer) = descriptors::output_pipe()?;
        // Otherwise the command could not open /dev/stdout.
        if let Some((uid, gid)) = owner {
            fchown(&writer, Some(uid), Some(gid))?;
        }
        pipes.add(stream, reader);
        Ok(writer.into())
    };
    let stdout =
        open(if command.returns() == Returns::States { Stream::States } else { Stream::Stdout })?;
    launch.stderr = Some(if command.returns().has_two_pipes() {
        open(Stream::Stderr)?
    } else {
        stdout.try_clone()?
    });
    launch.stdout = Some(stdout);
    Ok(pipes)
}
