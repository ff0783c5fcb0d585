//! Runs a function's commands, and writes the output of its run.
//!
//! Commands run one at a time. In a worker each has a supervisor of its own, so it is over when it
//! exits, and a daemon that it leaves running lives on. A test gives the executor another
//! [`Launcher`] and another [`RunOutput`], and so runs functions and states in its own process.

mod command;
mod companion;
mod launcher;
mod output;
mod search_path;
mod stopping;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use brine_messages::limits::MIB;
use brine_messages::v1::{Chunk, Outcome, Status, Stream};

use crate::Result;
use crate::context::MinionContext;
use crate::secrets::{self, OutputFilter};
use crate::spec::{CommandSpec, Deadline, Returns, RunSpec};
use command::{BOTH_STREAMS, CAPTURED};
pub use command::{Command, Completed};
pub use companion::Companion;
pub use launcher::{Launched, Launcher};
pub use output::{CapturedStates, RunOutput};
pub use search_path::{find_program, set_search_path_of_thread};
pub use stopping::{TRANSACTION_GRACE, stop};

/// What a function runs its commands through. It also knows the run and the minion.
#[derive(Clone)]
pub struct Executor {
    /// A template or a state has called the function, so a command's output is a return value and
    /// is not copied to the run's output.
    is_nested: bool,
    /// The spec of the run, or a blank one outside any run.
    spec: RunSpec,
    options: ExecOptions,
    launcher: Arc<dyn Launcher>,
    output: Arc<dyn RunOutput>,
    /// How many bytes the commands of a state run have offered to its output.
    streamed: Arc<AtomicU64>,
    library_use: Arc<Mutex<LibraryUse>>,
    /// The variables that Python has set, or with `None` unset, for the rest of the run.
    env_changes: Arc<Mutex<BTreeMap<String, Option<String>>>>,
    /// How many Python processes are waiting for this work, each inside the one before.
    pub module_depth: usize,
    /// This work is part of a run of states, which has the minion's lock if it wants that.
    pub is_in_state_run: bool,
}

/// What Salt's library has done for a run.
#[derive(Clone, Default)]
pub struct LibraryUse {
    /// Salt's version. Empty until the first use.
    pub version: String,
    pub count: u64,
}

/// Settings that apply to all commands of one state.
#[derive(Clone, Default)]
pub struct ExecOptions {
    /// The user for commands that name none.
    pub user: Option<String>,
    /// The umask for commands that set none.
    pub umask: Option<u32>,
    /// No output of the commands is copied to the run's output.
    pub is_secret: bool,
}

impl Executor {
    /// The executor of the run that `spec` describes.
    pub fn new(spec: RunSpec, launcher: Arc<dyn Launcher>, output: Arc<dyn RunOutput>) -> Self {
        Self {
            is_nested: false,
            spec: RunSpec { is_worker_command: true, ..spec },
            options: ExecOptions::default(),
            launcher,
            output,
            streamed: Arc::default(),
            library_use: Arc::default(),
            env_changes: Arc::default(),
            module_depth: 0,
            is_in_state_run: false,
        }
    }

    /// A worker's executor.
    pub(crate) fn of_run(spec: RunSpec) -> Self {
        Self::new(spec, Arc::new(launcher::Supervised), Arc::new(output::Stdio))
    }

    /// For the CLI, whose commands belong to no run and stream nothing.
    pub fn standalone() -> Self {
        Self { spec: RunSpec::default(), ..Self::of_run(RunSpec::default()) }
    }

    /// Gives a [standalone](Self::standalone) executor a tree and a cache.
    pub fn with_minion(mut self, minion: MinionContext) -> Self {
        self.spec.minion = minion;
        self
    }

    /// The executor for a function that applies states for a caller, and not as the job.
    pub fn capturing_states(&self) -> (Self, Arc<CapturedStates>) {
        let captured =
            Arc::new(CapturedStates { outer: self.output.clone(), chunks: Mutex::default() });
        (Self { output: captured.clone(), ..self.clone() }, captured)
    }

    /// As in Salt, what a module puts in `os.environ` holds for the run's later commands.
    pub fn change_env(&self, changes: BTreeMap<String, Option<String>>) {
        self.env_changes.lock().unwrap_or_else(PoisonError::into_inner).extend(changes);
    }

    pub fn note_library_use(&self, version: String) {
        let mut used = self.library_use.lock().unwrap_or_else(PoisonError::into_inner);
        *used = LibraryUse { version, count: used.count + 1 };
    }

    pub fn library_use(&self) -> LibraryUse {
        self.library_use.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Whether the output of commands is hidden, as for a state with `no_log`.
    pub fn is_secret(&self) -> bool {
        self.options.is_secret
    }

    /// The executor for functions that a template, a state or another function calls.
    pub fn nested(&self) -> Self {
        Self { is_nested: true, ..self.clone() }
    }

    pub fn with_options(&self, options: ExecOptions) -> Self {
        Self { options, ..self.clone() }
    }

    /// Ends the process if a stop has been waiting for a package manager to finish.
    pub fn exit_if_winding_up(&self) {
        stopping::exit_if_winding_up();
    }

    /// For `work` that lifts holds on packages. A stop waits for it as for a transaction, so that
    /// it can put the holds back.
    pub fn with_holds_lifted<T>(&self, work: impl FnOnce() -> T) -> T {
        stopping::set_holds_lifted(true);
        let result = work();
        stopping::set_holds_lifted(false);
        result
    }

    pub fn is_nested(&self) -> bool {
        self.is_nested
    }

    pub fn minion(&self) -> &MinionContext {
        &self.spec.minion
    }

    /// The job's id. `brine call` has no job, and gets `call-PID-TIME`.
    pub fn jid(&self) -> &str {
        self.spec.run.split(':').next().unwrap_or_default()
    }

    /// Where the run's output goes. What is written there directly has no secrets blanked.
    pub fn output(&self) -> &dyn RunOutput {
        &*self.output
    }

    /// Names a temp file to delete if the run is stopped, when no destructor runs.
    pub fn delete_if_stopped(&self, path: &Path) {
        stopping::add_temp_file(path);
    }

    /// Adds a line to the run's stderr, for whoever follows the run.
    pub fn say(&self, line: &str) {
        self.stream(Stream::Stderr, (secrets::blank(line) + "\n").as_bytes());
    }

    fn stream(&self, stream: Stream, data: &[u8]) {
        if data.is_empty() || !self.spec.is_worker_command || self.options.is_secret {
            return;
        }
        if self.spec.command.returns() != Returns::States {
            return self.output.write(stream, data);
        }
        // In a state run, stdout carries the results, and half of `max_output` is kept for them.
        let room = self.spec.max_output / 2;
        let size = data.len() as u64;
        let before = self.streamed.fetch_add(size, Ordering::Relaxed);
        if before + size <= room {
            self.output.write(Stream::Stderr, data);
        } else if before <= room {
            self.output.write(Stream::Stderr, b"\n[further output of commands is left out]\n");
        }
    }

    /// Like [`check`](Self::check), for a command whose output is secret: no error quotes it.
    pub fn run_unquoted(&self, command: Command) -> std::result::Result<String, String> {
        let (outcome, done) = self.execute(command).map_err(|failure| failure.reason)?;
        match (outcome.retcode, outcome.status()) {
            (Some(0), _) => Ok(done.stdout),
            (Some(code), _) => Err(format!("exited with status {code}: run it by hand to see why")),
            (None, Status::Killed) => Err(format!("was killed with {}", outcome.signal)),
            (None, Status::TimedOut) => Err("took too long, and was stopped".into()),
            (None, _) => Err(format!("did not run: {}", outcome.reason)),
        }
    }

    /// Runs the command and returns its stdout. Any exit status but 0 is a failure.
    pub fn check(&self, command: Command) -> Result<String> {
        self.run(command)?.checked()
    }

    /// Fails only if the command could not start, or did not exit by itself.
    pub fn run(&self, command: Command) -> Result<Completed> {
        let (outcome, done) = self.execute(command)?;
        match (outcome.retcode, outcome.status()) {
            (Some(code), _) => Ok(Completed { code, ..done }),
            (None, Status::Killed) => {
                Err(done.failure_as(&format!("was killed with {}", outcome.signal)))
            }
            (None, Status::TimedOut) => Err(done.failure_as("took too long, and was stopped")),
            (None, _) => Err(outcome.reason.into()),
        }
    }

    /// Runs a command whose output and outcome are those of the whole function.
    pub fn hand_over(&self, spec: CommandSpec) -> Result<Outcome> {
        let (mut outcome, done) = self.observe(spec, !self.is_nested)?;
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

    /// Runs a command that the operator has written. However it ends, the outcome says so: only a
    /// failure to launch it is an error.
    pub fn observe(&self, spec: CommandSpec, is_streamed: bool) -> Result<(Outcome, Completed)> {
        let streams = if is_streamed { BOTH_STREAMS } else { &[] };
        self.execute(Command { spec, streams, transaction_signs: &[] })
    }

    fn execute(&self, command: Command) -> Result<(Outcome, Completed)> {
        let Command { spec, streams, transaction_signs } = command;
        let name = spec.argv.first().cloned().unwrap_or_default();
        if !transaction_signs.is_empty() && stopping::is_winding_up() {
            return Err("The run is to stop, so it starts no further transaction.".into());
        }
        let mut stdout = Capture::default();
        let mut stderr = Capture::default();
        let mut was_at_work = false;
        let mut on_output = |chunk: Chunk| {
            let stream = chunk.stream();
            let capture = if stream == Stream::Stderr { &mut stderr } else { &mut stdout };
            capture.bytes.extend_from_slice(&chunk.data);
            if has_sign(&capture.bytes, chunk.data.len(), transaction_signs) {
                was_at_work = true;
                stopping::transaction_began();
            }
            if streams.contains(&stream) {
                self.stream(stream, &capture.filter.push(&chunk.data));
            }
            if capture.bytes.len() > CAPTURED + MIB {
                capture.bytes.drain(..capture.bytes.len() - CAPTURED);
            }
        };
        let outcome = self
            .launcher
            .run(&self.run_spec(spec), &mut on_output)
            .map_err(|error| format!("The minion cannot start {name}: {error}."))?;
        self.stream(Stream::Stdout, &stdout.filter.finish());
        self.stream(Stream::Stderr, &stderr.filter.finish());
        stopping::command_ended();

        // The command may still be running. If this worker exits without a reply, the run's own
        // supervisor stops that command.
        let Some(outcome) = outcome else {
            eprintln!("the supervisor of {name} has died");
            stopping::exit();
        };
        let text = String::from_utf8_lossy(&stdout.bytes).into_owned();
        let done = Completed {
            name,
            code: 0,
            raw_stdout: (stdout.bytes != text.as_bytes()).then_some(stdout.bytes),
            stdout: text,
            stderr: String::from_utf8_lossy(&stderr.bytes).into_owned(),
            was_at_work,
        };
        Ok((outcome, done))
    }

    /// Adds the defaults of the run and of the state to one command.
    fn run_spec(&self, mut command: CommandSpec) -> RunSpec {
        let mut env = self.spec.command.env.clone();
        for (name, value) in self.env_changes.lock().unwrap_or_else(PoisonError::into_inner).clone()
        {
            match value {
                Some(value) => env.insert(name, value),
                None => env.remove(&name),
            };
        }
        command.add_env(&env);
        command.user = command.user.or_else(|| self.options.user.clone());
        command.umask = command.umask.or(self.options.umask);
        let deadline = command.timeout_ms.map(Deadline::from_now);
        RunSpec { command, deadline, max_output: u64::MAX, ..self.spec.clone() }
    }
}

/// One stream of a running command.
#[derive(Default)]
struct Capture {
    bytes: Vec<u8>,
    /// Blanks secrets in what is copied to the run's output.
    filter: OutputFilter,
}

/// Whether one of the texts that show a [transaction](Command::transaction) ends in the last
/// `fresh` bytes of a stream. It may have begun before them, and the stream's start counts as a
/// line break.
fn has_sign(stream: &[u8], fresh: usize, signs: &[&str]) -> bool {
    signs.iter().any(|sign| {
        let recent = &stream[stream.len().saturating_sub(fresh + sign.len())..];
        String::from_utf8_lossy(recent).contains(sign)
            || stream.starts_with(sign.trim_start().as_bytes())
    })
}
