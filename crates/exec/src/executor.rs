//! Runs a function's commands, one at a time and each under a supervisor of its own. So each ends
//! when it exits, and what it leaves running lives on.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use brine_messages::duration::millis;
use brine_messages::limits::{GRACE, MIB, PACKAGE_GRACE};
use brine_messages::v1::{Chunk, Outcome, Status, Stream};
use brine_sys::{Isolation, Process, Reaped, reap};

use crate::context::MinionContext;
use crate::secrets::{self, OutputFilter};
use crate::spec::{CommandSpec, Deadline, Returns, RunSpec};
use crate::spool::{self, Record};
use crate::{Failure, Result, supervisor};

/// What a function sees of each stream of a command: its end, if there is more.
const CAPTURED: usize = 16 * MIB;
const BOTH: &[Stream] = &[Stream::Stdout, Stream::Stderr];

/// What a run that changes packages adds to the usual grace. The last `GRACE` of it is for
/// stopping a package manager that has not finished.
pub const TRANSACTION_GRACE: Duration = PACKAGE_GRACE.saturating_sub(GRACE);

struct State {
    supervisor: Option<Process>,
    /// The running command has begun to change packages.
    is_at_work: bool,
    /// Holds on packages are lifted, and must be put back.
    has_lifted_holds: bool,
    /// The run is to stop, and may first finish that work and report it.
    winding_up: bool,
    stopping: bool,
    /// Files to delete if the process must exit in the middle of its work.
    temp_files: Vec<PathBuf>,
}

impl State {
    fn exit(&self) -> ! {
        self.temp_files.iter().for_each(|path| drop(std::fs::remove_file(path)));
        std::process::exit(1)
    }
}

static STATE: Mutex<State> = Mutex::new(State {
    supervisor: None,
    is_at_work: false,
    has_lifted_holds: false,
    winding_up: false,
    stopping: false,
    temp_files: Vec::new(),
});

static STREAMED: AtomicU64 = AtomicU64::new(0);

fn state() -> MutexGuard<'static, State> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Ends this process: at once, or when the command that is running has been stopped. Even SIGTERM
/// leaves dpkg's packages half installed, so a package manager that is at work gets none at first.
pub fn stop() {
    let mut guard = state();
    if guard.is_at_work || guard.has_lifted_holds {
        guard.winding_up = true;
        drop(guard);
        let _ = writeln!(
            io::stderr(),
            "The run is to stop. Its package manager is at work, and gets up to 10 minutes to finish."
        );
        std::thread::sleep(TRANSACTION_GRACE - GRACE);
        guard = state();
    }
    guard.stopping = true;
    match guard.supervisor {
        Some(supervisor) => supervisor.signal(supervisor::CANCEL),
        None => guard.exit(),
    }
}

/// In the `PATH` that this process has, or else the one that commands get.
pub fn find_program(name: &str) -> Option<PathBuf> {
    let own = std::env::var("PATH").unwrap_or_default();
    let folders =
        own.split(':').chain(supervisor::PATH.split(':')).filter(|folder| folder.starts_with('/'));
    folders
        .map(|folder| Path::new(folder).join(name))
        .find(|path| path.metadata().is_ok_and(|it| it.is_file() && it.mode() & 0o111 != 0))
}

#[derive(Clone)]
pub struct Command {
    plan: CommandSpec,
    streams: &'static [Stream],
    signs_of_work: &'static [&'static str],
}

impl Command {
    /// The program, then its arguments. No shell reads them.
    pub fn new(words: impl IntoIterator<Item: Into<String>>) -> Self {
        let plan = CommandSpec {
            returns: Returns::Stdout.into(),
            cwd: Some("/".into()),
            ..CommandSpec::default()
        };
        Self { plan, streams: &[], signs_of_work: &[] }.args(words)
    }

    pub fn args(mut self, words: impl IntoIterator<Item: Into<String>>) -> Self {
        self.plan.argv.extend(words.into_iter().map(Into::into));
        self
    }

    pub fn arg_if(self, wanted: bool, word: &str) -> Self {
        self.args(wanted.then_some(word))
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.plan.env.insert(name.into(), value.into());
        self
    }

    pub fn stdin(self, text: String) -> Self {
        self.stdin_bytes(text.into())
    }

    pub fn stdin_bytes(mut self, bytes: Vec<u8>) -> Self {
        self.plan.stdin = Some(bytes);
        self
    }

    pub fn user(mut self, user: Option<&str>) -> Self {
        self.plan.user = user.map(Into::into);
        self
    }

    pub fn cwd(mut self, folder: &str) -> Self {
        self.plan.cwd = Some(folder.into());
        self
    }

    /// Adds the flag and its value, if there is one.
    pub fn option(self, flag: &str, value: Option<impl ToString>) -> Self {
        self.args(value.into_iter().flat_map(|value| [flag.into(), value.to_string()]))
    }

    pub fn timeout(mut self, length: Duration) -> Self {
        self.plan.timeout_ms = Some(millis(length));
        self
    }

    /// Its stderr is the run's as well.
    pub fn errors_streamed(self) -> Self {
        Self { streams: &[Stream::Stderr], ..self }
    }

    /// Its output is the run's as well.
    pub fn streamed(self) -> Self {
        Self { streams: BOTH, ..self }
    }

    /// It changes packages, from when it prints any of these. dnf 5 prints them on stderr.
    pub fn transaction(self, signs_of_work: &'static [&'static str]) -> Self {
        Self { signs_of_work, ..self.streamed() }
    }
}

/// A command that has exited.
pub struct Completed {
    /// The start of its command line.
    name: String,
    pub code: i32,
    pub stdout: String,
    /// The bytes of `stdout`, if they are not UTF-8.
    raw_stdout: Option<Vec<u8>>,
    pub stderr: String,
    /// It was a transaction, and had begun.
    pub was_at_work: bool,
}

impl Completed {
    /// Like [`checked`](Self::checked), for output that is written back, and so must be exact and whole.
    pub fn checked_bytes(mut self) -> Result<Vec<u8>> {
        let name = self.name.clone();
        let raw = self.raw_stdout.take();
        let text = self.checked()?;
        let bytes = raw.unwrap_or(text.into());
        if bytes.len() >= CAPTURED {
            return Err(format!("{name} has printed {} MiB or more.", CAPTURED / MIB).into());
        }
        Ok(bytes)
    }

    /// Its stdout, if it has exited with 0.
    pub fn checked(self) -> Result<String> {
        if self.code == 0 { Ok(self.stdout) } else { Err(self.failure()) }
    }

    /// Quotes its first and last words.
    pub fn failure(&self) -> Failure {
        self.failure_as(&format!("exited with status {}", self.code))
    }

    /// Like [`failure`](Self::failure), with other words for what it did.
    pub fn failure_as(&self, what: &str) -> Failure {
        let text = if self.stderr.trim().is_empty() { &self.stdout } else { &self.stderr };
        let mut lines: Vec<String> = (text.lines().map(str::trim))
            .filter(|line| !line.is_empty())
            .map(|line| secrets::blank(line).chars().take(200).collect())
            .collect();
        if lines.len() > 9 {
            lines.splice(3..lines.len() - 5, ["…".into()]);
        }
        let colon = if lines.is_empty() { "." } else { ": " };
        format!("{} {what}{colon}{}", self.name, lines.join(" ")).into()
    }
}

#[derive(Clone)]
pub struct Executor {
    /// Its commands are a template's, so their output is a value and not the run's.
    is_nested: bool,
    /// The run's own, or a blank one.
    spec: RunSpec,
    options: ExecOptions,
}

/// What holds for all commands of one state.
#[derive(Clone, Default)]
pub struct ExecOptions {
    /// For those that name none.
    pub user: Option<String>,
    pub umask: Option<u32>,
    /// None of their output becomes the run's.
    pub is_secret: bool,
}

impl Executor {
    pub(super) fn of_run(spec: RunSpec) -> Self {
        Self { spec: RunSpec { is_step: true, ..spec }, ..Self::standalone() }
    }

    /// For the CLI, whose commands belong to no run and stream nothing.
    pub fn standalone() -> Self {
        Self { spec: RunSpec::default(), is_nested: false, options: ExecOptions::default() }
    }

    pub fn nested(&self) -> Self {
        Self { is_nested: true, ..self.clone() }
    }

    pub fn with_options(&self, options: ExecOptions) -> Self {
        Self { options, ..self.clone() }
    }

    /// Ends the process if the run was to stop once its package manager had finished.
    pub fn exit_if_winding_up(&self) {
        let state = state();
        if state.winding_up {
            state.exit();
        }
    }

    /// A stop waits for `work` as it does for a transaction, so that it can put the holds back.
    pub fn with_holds_lifted<T>(&self, work: impl FnOnce() -> T) -> T {
        state().has_lifted_holds = true;
        let result = work();
        state().has_lifted_holds = false;
        result
    }

    pub fn is_nested(&self) -> bool {
        self.is_nested
    }

    pub fn minion(&self) -> &MinionContext {
        &self.spec.minion
    }

    /// For a call, something that is not a jid.
    pub fn jid(&self) -> &str {
        self.spec.run.split(':').next().unwrap_or_default()
    }

    pub fn delete_if_stopped(&self, path: &Path) {
        state().temp_files.push(path.into());
    }

    /// Tells whoever follows the run.
    pub fn say(&self, line: &str) {
        self.stream(&Chunk::of(Stream::Stderr, secrets::blank(line) + "\n"));
    }

    fn stream(&self, chunk: &Chunk) {
        let _ = match chunk.stream() {
            _ if chunk.data.is_empty() || !self.spec.is_step || self.options.is_secret => Ok(()),
            // Its stdout has the results, for which half of `max_output` is kept.
            _ if self.spec.command.returns() == Returns::States => {
                let (size, room) = (chunk.data.len() as u64, self.spec.max_output / 2);
                match STREAMED.fetch_add(size, Ordering::Relaxed) {
                    before if before + size <= room => io::stderr().write_all(&chunk.data),
                    before if before <= room => {
                        writeln!(io::stderr(), "\n[further output of commands is left out]")
                    }
                    _ => Ok(()),
                }
            }
            Stream::Stdout => {
                io::stdout().write_all(&chunk.data).and_then(|()| io::stdout().flush())
            }
            _ => io::stderr().write_all(&chunk.data),
        };
    }

    /// Like [`check`](Self::check), for a command whose output is secret: no error quotes it.
    pub fn run_unquoted(&self, command: Command) -> std::result::Result<String, String> {
        let (outcome, done) = self.step(command).map_err(|failure| failure.reason)?;
        match (outcome.retcode, outcome.status()) {
            (Some(0), _) => Ok(done.stdout),
            (Some(code), _) => Err(format!("exited with status {code}: run it by hand to see why")),
            (None, Status::Killed) => Err(format!("was killed with {}", outcome.signal)),
            (None, Status::TimedOut) => Err("took too long, and was stopped".into()),
            (None, _) => Err(format!("did not run: {}", outcome.reason)),
        }
    }

    /// Its stdout. Any exit status but 0 is a failure.
    pub fn check(&self, command: Command) -> Result<String> {
        self.run(command)?.checked()
    }

    /// Fails only if the command could not start, or did not exit by itself.
    pub fn run(&self, command: Command) -> Result<Completed> {
        let (outcome, done) = self.step(command)?;
        match (outcome.retcode, outcome.status()) {
            (Some(code), _) => Ok(Completed { code, ..done }),
            (None, Status::Killed) => {
                Err(done.failure_as(&format!("was killed with {}", outcome.signal)))
            }
            (None, Status::TimedOut) => Err(done.failure_as("took too long, and was stopped")),
            (None, _) => Err(outcome.reason.into()),
        }
    }

    /// Runs a command whose output and outcome are those of the whole run.
    pub fn hand_over(&self, plan: CommandSpec) -> Result<Outcome> {
        let streams = if self.is_nested { &[] } else { BOTH };
        let (mut outcome, done) = self.step(Command { plan, streams, signs_of_work: &[] })?;
        if outcome.status() == Status::Rejected {
            return Err(outcome.reason.into());
        }
        if let Some(value) = outcome.value.as_mut().filter(|_| self.is_nested) {
            value.fill_output(&|stream| {
                if stream == Stream::Stdout { &done.stdout } else { &done.stderr }.trim_end().into()
            });
        }
        Ok(outcome)
    }

    /// Runs a command of the operator's own, however it ends.
    pub fn observe(&self, plan: CommandSpec, is_streamed: bool) -> Result<(Outcome, Completed)> {
        self.step(Command {
            plan,
            streams: if is_streamed { BOTH } else { &[] },
            signs_of_work: &[],
        })
    }

    fn step(
        &self,
        Command { mut plan, streams, signs_of_work }: Command,
    ) -> Result<(Outcome, Completed)> {
        let name = plan.argv.first().cloned().unwrap_or_default();
        if !signs_of_work.is_empty() && state().winding_up {
            return Err(
                String::from("The run is to stop, so it starts no further transaction.").into()
            );
        }
        plan.add_env(&self.spec.command.env);
        plan.user = plan.user.or_else(|| self.options.user.clone());
        plan.umask = plan.umask.or(self.options.umask);
        let deadline = plan.timeout_ms.map(Deadline::from_now);
        let spec = RunSpec { command: plan, deadline, max_output: u64::MAX, ..self.spec.clone() };
        let records =
            launch(&spec).map_err(|error| format!("The minion cannot start {name}: {error}."))?;
        let (outcome, captured) = self.collect(&records, streams, signs_of_work);

        let mut state = state();
        state.supervisor = None;
        let was_at_work = std::mem::take(&mut state.is_at_work);
        if state.stopping {
            state.exit();
        }
        while let Reaped::Child { .. } = reap() {}
        // The command may still be running. With no reply, the run's own supervisor stops it.
        let Some(outcome) = outcome else {
            eprintln!("the supervisor of {name} has died");
            state.exit();
        };
        let [stdout, stderr] =
            captured.each_ref().map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        let raw_stdout = captured.into_iter().next().filter(|bytes| bytes != stdout.as_bytes());
        Ok((outcome, Completed { name, code: 0, stdout, raw_stdout, stderr, was_at_work }))
    }

    fn collect(
        &self,
        records: &File,
        streams: &[Stream],
        signs_of_work: &[&str],
    ) -> (Option<Outcome>, [Vec<u8>; 2]) {
        let mut captured: [Vec<u8>; 2] = Default::default();
        let mut filters: [OutputFilter; 2] = Default::default();
        let outcome = loop {
            match spool::read(|buffer, _| { records }.read_exact(buffer), 0) {
                Some((Record::Output(chunk), _)) => {
                    let index = usize::from(chunk.stream() == Stream::Stderr);
                    let kept = &mut captured[index];
                    kept.extend_from_slice(&chunk.data);
                    if has_sign(kept, chunk.data.len(), signs_of_work) {
                        state().is_at_work = true;
                    }
                    if streams.contains(&chunk.stream()) {
                        self.stream(&Chunk::of(chunk.stream(), filters[index].push(&chunk.data)));
                    }
                    if kept.len() > CAPTURED + MIB {
                        kept.drain(..kept.len() - CAPTURED);
                    }
                }
                Some((Record::Ended(outcome), _)) => break Some(outcome),
                Some(_) => {}
                None => break None,
            }
        };
        for (stream, filter) in BOTH.iter().zip(filters) {
            self.stream(&Chunk::of(*stream, filter.finish()));
        }
        (outcome, captured)
    }
}

/// Whether a sign ends in the last `fresh` bytes of a stream. It may have begun before them, and
/// the stream's start counts as a line break.
fn has_sign(stream: &[u8], fresh: usize, signs: &[&str]) -> bool {
    signs.iter().any(|sign| {
        let recent = &stream[stream.len().saturating_sub(fresh + sign.len())..];
        String::from_utf8_lossy(recent).contains(sign)
            || stream.starts_with(sign.trim_start().as_bytes())
    })
}

/// Returns the pipe on which the supervisor's records come.
fn launch(spec: &RunSpec) -> io::Result<File> {
    let (reader, writer) = io::pipe()?;
    let mut state = state();
    // If this process dies, so does the supervisor, and its command falls to the run's own supervisor.
    state.supervisor =
        Some(supervisor::launch(spec, OwnedFd::from(writer).into(), Isolation::Dependent)?);
    Ok(OwnedFd::from(reader).into())
}
