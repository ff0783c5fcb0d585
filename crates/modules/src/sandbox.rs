//! A masterless minion in a temporary folder, for testing functions and states in process.
//!
//! A test gets the helpers of [`TestMinion`], which the fleet harness has too:
//!
//! ```text
//! let sandbox = Sandbox::new();
//! sandbox.converges("file.managed: [name: $W/motd, contents: hello]");
//! sandbox.call(&["file.basename", "/a/b"]).returns("b");
//! ```
//!
//! The sandbox seems to have no program but `/bin/sh` and the files in its own folder, and any
//! other command fails the test. Name each further program with [`Sandbox::script`], which answers
//! in its place, or with [`Sandbox::allow`]. So no provider changes the host's users, services or
//! packages. The file system is the host's, though, and so is whatever a test's own shell runs.
//!
//! Whatever needs a master, a supervisor, a signal or a worker's clean environment is a fleet test.

use std::collections::{HashMap, HashSet};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::{fs, io, panic, thread};

use brine_config::MinionConfig;
use brine_exec::context::{MasterAccess, MinionContext};
use brine_exec::spec::{CommandSpec, RunSpec};
use brine_exec::supervisor::unsupervised;
use brine_exec::{Executor, Launched, Launcher, RunOutput, secrets};
use brine_messages::output;
use brine_messages::v1::{Call, Chunk, Outcome, Stream, Value};
use brine_module_api::{Next, Prepared};
pub use brine_test_kit::{Record, RecordingServer, TestMinion, WebServer, needs, self_signed};
use nix::sys::stat::{Mode, umask};
use serde_json::{Value as Json, json};
use tempfile::TempDir;

use crate::REGISTRY;

/// The minion's id, and the folder that is its `root_dir` and has its config.
const MINION: &str = "m1";
/// The folder in which `find_program` looks.
const PROGRAMS: &str = "bin";
/// As large as the stack of a worker's main thread.
const STACK_SIZE: usize = 8 << 20;

/// Commands know its folder as `$SANDBOX`. The folder is removed when the sandbox is dropped.
pub struct Sandbox {
    folder: TempDir,
    commands: Arc<Commands>,
}

/// What a scripted command prints, and its exit code.
#[derive(Default)]
pub struct Answer {
    pub code: i32,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Answer {
    pub fn prints(stdout: impl Into<Vec<u8>>) -> Self {
        Self { stdout: stdout.into(), ..Self::default() }
    }

    pub fn fails(code: i32, stderr: &str) -> Self {
        Self { code, stderr: stderr.into(), ..Self::default() }
    }
}

impl Sandbox {
    pub fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("brine-sandbox-").tempdir().unwrap();
        let commands = Arc::new(Commands { folder: folder.path().into(), ..Commands::default() });
        let sandbox = Self { folder, commands };
        let dir = sandbox.dir().display();
        let config = format!("id: {MINION}\nroot_dir: {dir}/{MINION}\njob_env: {{SANDBOX: {dir}}}");
        sandbox.write(format!("{MINION}/minion"), &config);
        fs::create_dir(sandbox.path(PROGRAMS)).unwrap();
        sandbox.allow("/bin/sh");
        sandbox
    }

    /// Sets further keys of the minion's config, in YAML.
    pub fn configure(&self, config: &str) {
        self.write(format!("{MINION}/minion.d/test.conf"), config);
    }

    /// Makes this SLS the minion's whole pillar.
    pub fn set_pillar(&self, sls: &str) {
        self.write(format!("{MINION}/srv/pillar/top.sls"), "base: {'*': [all]}");
        self.write(format!("{MINION}/srv/pillar/all.sls"), sls);
    }

    /// Lets the host's real program run. Never allow one that changes users, services or packages.
    pub fn allow(&self, program: &str) {
        self.commands.allowed.lock().unwrap().insert(program.into());
        if let Some(real) = brine_exec::find_program(program).filter(|_| !program.contains('/')) {
            std::os::unix::fs::symlink(real, self.path(PROGRAMS).join(program)).unwrap();
        }
    }

    /// Makes the program seem installed, and has `answer` reply to each command that starts with
    /// it. A later script for the same program replaces this one.
    pub fn script(
        &self,
        program: &str,
        answer: impl FnMut(&CommandSpec) -> Answer + Send + 'static,
    ) {
        self.commands.scripts.lock().unwrap().insert(program.into(), Box::new(answer));
        if !program.contains('/') {
            // It may be a link to the real program, which a write would follow.
            let stand_in = self.path(PROGRAMS).join(program);
            let _ = fs::remove_file(&stand_in);
            self.write(stand_in, "#!/bin/false\n");
        }
    }

    /// The scripted commands since the last look, each with spaces between its words.
    pub fn take_commands(&self) -> Vec<String> {
        std::mem::take(&mut self.commands.log.lock().unwrap())
    }

    /// Calls a function with the words of a command line, as `brine call --local` would.
    pub fn call(&self, words: &[&str]) -> Record {
        let call = Call {
            function: words[0].into(),
            words: words[1..].iter().map(|word| word.to_string()).collect(),
            ..Call::default()
        };
        let output = Arc::new(Collected::default());
        let mut outcome = self.as_worker(|| self.perform(&call, output.clone()));
        if let Some(value) = &mut outcome.value {
            let chunks = output.0.lock().unwrap();
            value.fill_output(&|stream| output::value(&chunks, stream));
        }
        Record(json!({
            "status": outcome.status().name(),
            "ran": outcome.ran,
            "retcode": outcome.retcode,
            "reason": Some(outcome.reason).filter(|reason| !reason.is_empty()),
            "salt_library": Some(outcome.salt_library).filter(|version| !version.is_empty()),
            "return": outcome.value.map(Value::into_json),
        }))
    }

    /// Like [`call`](Self::call), for a call that must succeed. Returns its value.
    #[track_caller]
    pub fn value(&self, words: &[&str]) -> Json {
        self.call(words).is("succeeded", true).0["return"].take()
    }

    /// Gives `work` an executor, for a test that calls a provider directly.
    pub fn with_executor<T: Send>(&self, work: impl FnOnce(&Executor) -> T + Send) -> T {
        self.as_worker(|| work(&self.executor(CommandSpec::default(), Arc::default())))
    }

    /// Runs `work` on a thread that has, like a worker process, its own secrets, umask and `PATH`.
    fn as_worker<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        static SHARED_UMASK: Mutex<()> = Mutex::new(());
        let isolated = || {
            secrets::isolate_thread();
            brine_exec::web::ignore_proxies_on_thread();
            brine_exec::set_search_path_of_thread(self.path(PROGRAMS).display().to_string());
            // Where threads must share their umask, calls run one at a time.
            let _exclusive = brine_sys::thread::unshare_umask()
                .is_err()
                .then(|| SHARED_UMASK.lock().unwrap_or_else(PoisonError::into_inner));
            let before = umask(Mode::from_bits_truncate(0o022));
            let result = work();
            umask(before);
            result
        };
        thread::scope(|scope| {
            let builder = thread::Builder::new().stack_size(STACK_SIZE);
            let worker = builder.spawn_scoped(scope, isolated).unwrap();
            worker.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
        })
    }

    fn config(&self) -> MinionConfig {
        MinionConfig::load_for_call(&self.path(MINION)).unwrap()
    }

    fn minion(&self) -> MinionContext {
        MinionContext::new(&self.config(), &MINION.parse().unwrap(), MasterAccess::Local).unwrap()
    }

    /// The executor of a run whose supervisor would have the settings in `command`.
    fn executor(&self, mut command: CommandSpec, output: Arc<Collected>) -> Executor {
        command.add_env(&self.config().job_env);
        let spec = RunSpec {
            command,
            run: format!("call-{}-0:{MINION}", std::process::id()),
            max_output: u64::MAX,
            minion: self.minion(),
            ..RunSpec::default()
        };
        Executor::new(spec, self.commands.clone(), output)
    }

    fn perform(&self, call: &Call, output: Arc<Collected>) -> Outcome {
        let minion = self.minion();
        let executor = |command| self.executor(command, output);
        match REGISTRY.prepare(call, brine_apply::jobs::find_module(&REGISTRY, &minion, call)) {
            Prepared::Work(command, work) => {
                let executor = executor(command);
                secrets::learn_call(&REGISTRY.secrets_to_blank(call), false);
                let outcome = work(&executor);
                let salt_library = executor.library_use().version;
                secrets::protect(&minion, executor.jid(), Outcome { salt_library, ..outcome })
            }
            prepared => match prepared.into_next(|| brine_grains::collect(&minion).unwrap()) {
                Next::Answer(outcome) => outcome,
                Next::Run(command) => executor(command.clone()).observe(command, true).unwrap().0,
            },
        }
    }
}

impl TestMinion for Sandbox {
    fn dir(&self) -> &Path {
        self.folder.path()
    }

    fn file_root(&self) -> PathBuf {
        self.path(MINION).join("srv/salt")
    }

    fn call_function(&self, words: &[&str]) -> Record {
        self.call(words)
    }
}

type Script = Box<dyn FnMut(&CommandSpec) -> Answer + Send>;

/// The sandbox's launcher.
#[derive(Default)]
struct Commands {
    folder: PathBuf,
    allowed: Mutex<HashSet<String>>,
    scripts: Mutex<HashMap<String, Script>>,
    log: Mutex<Vec<String>>,
}

impl Launcher for Commands {
    fn run(&self, spec: &RunSpec, on_output: &mut dyn FnMut(Chunk)) -> io::Result<Option<Outcome>> {
        let argv = &spec.command.argv;
        if let Some(script) = self.scripts.lock().unwrap().get_mut(&argv[0]) {
            self.log.lock().unwrap().push(argv.join(" "));
            let answer = script(&spec.command);
            let is_merged = !spec.command.returns().has_two_pipes();
            on_output(Chunk::of(Stream::Stdout, answer.stdout));
            on_output(Chunk::of(
                if is_merged { Stream::Stdout } else { Stream::Stderr },
                answer.stderr,
            ));
            return Ok(Some(unsupervised::exited_with(spec, answer.code)));
        }
        let is_allowed = Path::new(&argv[0]).starts_with(&self.folder)
            || self.allowed.lock().unwrap().contains(&argv[0]);
        assert!(is_allowed, "the test has neither scripted nor allowed this command: {argv:?}");
        let spawning = brine_test_kit::spawn_lock();
        Ok(Some(unsupervised::run(spec, move || drop(spawning), on_output)))
    }

    /// The only companion is Python, which the sandbox has only if the test has provided it.
    fn start_companion(&self, spec: &RunSpec, socket: OwnedFd) -> io::Result<Launched> {
        let _spawning = brine_test_kit::spawn_lock();
        unsupervised::start_companion(spec, socket)
    }
}

/// The output of one call.
#[derive(Default)]
struct Collected(Mutex<Vec<Chunk>>);

impl RunOutput for Collected {
    fn write(&self, stream: Stream, data: &[u8]) {
        self.0.lock().unwrap().push(Chunk::of(stream, data.to_vec()));
    }

    fn sync_states(&self) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "neither scripted nor allowed")]
    fn a_command_that_the_test_has_not_named_does_not_run() {
        Sandbox::new().call(&["cmd.run", "true", "python_shell=False"]);
    }

    #[test]
    fn a_program_is_installed_once_it_is_scripted() {
        let sandbox = Sandbox::new();
        sandbox.call(&["cmd.has_exec", "date"]).returns(false);
        sandbox.script("date", |_| Answer::prints("noon\n"));
        sandbox.call(&["cmd.has_exec", "date"]).returns(true);
        sandbox.call(&["cmd.run", "date -u", "python_shell=False"]).returns("noon");
        assert_eq!(sandbox.take_commands(), ["date -u"]);
    }

    #[test]
    fn a_call_leaves_no_secret_and_no_umask_behind() {
        let sandbox = Sandbox::new();
        let own_umask = sandbox.shell("umask");
        let sls = "it: {cmd.run: [name: echo hunter22, umask: '077']}";
        let printed =
            |words: &[&str]| sandbox.apply(sls, words).state("it")["changes"]["stdout"].clone();
        assert_ne!(printed(&["pillar={password: hunter22}"]), "hunter22");
        assert_eq!(printed(&[]), "hunter22");
        assert_eq!(sandbox.shell("umask"), own_umask);
    }
}
