//! `--daemon`: a small parent process that restarts a service when it exits, as SysV init does not.
//!
//! The respawner reads a [`DaemonSpec`] from its stdin. It writes one [`FirstStart`] to its stdout,
//! for the command that started it, and closes that. SIGTERM stops both the respawner and the
//! service.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::os::fd::AsFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use brine_messages::RequestId;
use brine_sys::files::At;
use brine_sys::{
    Exit as ProcessExit, Isolation, Launch, Process, Reaped, Signal, descriptors, reap, signals,
    tree,
};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signalfd::SignalFd;
use serde::{Deserialize, Serialize};
use tracing::level_filters::LevelFilter;

use super::logging;
use crate::failure::{Exit, Failure};

/// The `argv[0]` that makes the binary run as a respawner.
pub const NAME: &str = "brine-respawner";

/// The pause before a restart doubles from the first to the longest. It is reset once the service
/// has run for more than the longest pause.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// How long the service has to exit after SIGTERM, before it is killed.
const STOP_WAIT: Duration = Duration::from_secs(10);

/// The service that a respawner keeps running.
#[derive(Serialize, Deserialize)]
pub struct DaemonSpec {
    /// The binary's path, and not `/proc/self/exe`, so that a restart after an upgrade runs the new
    /// version.
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
    /// The file for the service's pid. The respawner's own pid goes beside it, in
    /// `NAME.respawner.pid`.
    pub pid_file: PathBuf,
    pub log_file: PathBuf,
}

/// How the service's first start went.
#[derive(Serialize, Deserialize)]
enum FirstStart {
    Ready,
    /// The service has exited, with this cause, and the respawner starts it again.
    Retrying(String),
    /// The respawner has given up, with this cause.
    Failed(String),
}

impl FirstStart {
    /// Sends the report and closes the pipe, unless an earlier report has closed it.
    fn report_to(&self, starter: &mut Option<File>) {
        if let Some(mut pipe) = starter.take()
            && let Ok(json) = serde_json::to_vec(self)
        {
            let _ = pipe.write_all(&json);
        }
    }
}

/// Starts a respawner, and returns once its service is ready or has failed to start.
pub fn start(role: &str, spec: &DaemonSpec) -> Result<(), Failure> {
    let (mut reader, writer) = io::pipe()?;
    let mut launch = Launch::of_self(NAME, Isolation::Session);
    launch.args.push(role.into());
    launch.stdin = Some(
        descriptors::memory_file(
            "brine-daemon-spec",
            &serde_json::to_vec(spec).map_err(io::Error::from)?,
        )?
        .into(),
    );
    launch.stdout = Some(writer.into());
    launch.spawn()?;
    let mut json = Vec::new();
    reader.read_to_end(&mut json)?;
    let plain = |cause: &str| cause.trim().trim_start_matches("error: ").to_owned();
    match serde_json::from_slice(&json) {
        Ok(FirstStart::Ready) => Ok(()),
        Ok(FirstStart::Retrying(cause)) => Err(Failure::new(
            Exit::Failed,
            format!("{}; it is tried again in the background", plain(&cause)),
        )),
        Ok(FirstStart::Failed(cause)) if !cause.is_empty() => {
            Err(Failure::new(Exit::Config, plain(&cause)))
        }
        _ => Err(Failure::new(Exit::Failed, format!("the {role} ended as it started"))),
    }
}

pub fn main() -> ExitCode {
    let Ok((spec, starter)) = descriptors::take_stdio() else { return ExitCode::FAILURE };
    let mut starter = Some(starter);
    match run(spec, &mut starter) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            FirstStart::Failed(failure.message).report_to(&mut starter);
            ExitCode::FAILURE
        }
    }
}

fn run(spec: File, starter: &mut Option<File>) -> Result<(), Failure> {
    let signals = signals::take_over(&[Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGINT])?;
    nix::sys::prctl::set_name(c"brine-respawner").map_err(io::Error::from)?;
    let _mark = tree::leave_run()?;
    // Become a subreaper. If a job has started this respawner, the daemons of later jobs must not
    // be reparented to that job's supervisor.
    tree::adopt_orphans(true)?;
    let spec: DaemonSpec =
        serde_json::from_reader(io::BufReader::new(spec)).map_err(io::Error::from)?;
    logging::start(LevelFilter::WARN, Some(&spec.log_file), None);

    let own_pid_file = spec.pid_file.with_extension("respawner.pid");
    let _lock = lock_pid_file(&own_pid_file)?;
    let address = format!("brine-{}", RequestId::random());
    let notices = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(&address)?)?;
    notices.set_nonblocking(true)?;
    let result =
        Respawner { spec: &spec, signals, notices, address, starter, stopping: false }.serve();
    let _ = [&spec.pid_file, &own_pid_file].map(fs::remove_file);
    result
}

/// Locks the respawner's pid file and writes its pid, so that only one respawner runs for a
/// service.
fn lock_pid_file(path: &std::path::Path) -> Result<File, Failure> {
    let open = || {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        File::options().create(true).append(true).open(path)
    };
    let mut file = open().at("create", path).map_err(|error| Failure::new(Exit::Config, error))?;
    if file.try_lock().is_err() {
        return Err(Failure::new(
            Exit::Config,
            format!("it is running already: see {}", path.display()),
        ));
    }
    file.set_len(0)?;
    writeln!(file, "{}", std::process::id())?;
    Ok(file)
}

struct Respawner<'a> {
    spec: &'a DaemonSpec,
    signals: SignalFd,
    /// The service's `NOTIFY_SOCKET`, on which it reports that it is ready.
    notices: UnixDatagram,
    address: String,
    /// The pipe to the command that started the respawner, until the first start has been reported.
    starter: &'a mut Option<File>,
    stopping: bool,
}

impl Respawner<'_> {
    fn serve(mut self) -> Result<(), Failure> {
        let mut pause = FIRST_PAUSE;
        loop {
            let began = Instant::now();
            let (cause, is_bad_config) = self.run_once().unwrap_or_else(|error| {
                (format!("cannot start {}: {error}", self.spec.program.display()), false)
            });
            if self.stopping {
                return Ok(());
            }
            if self.starter.is_some() && is_bad_config {
                return Err(Failure::new(Exit::Config, cause));
            }
            FirstStart::Retrying(cause.clone()).report_to(self.starter);
            let _ = fs::remove_file(&self.spec.pid_file);
            if began.elapsed() > LONGEST_PAUSE {
                pause = FIRST_PAUSE;
            }
            tracing::error!(cause, "the service has ended; starting it again in {pause:?}");
            let restart_at = Instant::now() + pause;
            while Instant::now() < restart_at {
                self.wait_for_event(Some(restart_at));
                if self.stopping {
                    return Ok(());
                }
            }
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    /// Runs the service until it exits. Returns what it wrote to stderr, or else how it ended, and
    /// whether its exit status means bad config.
    fn run_once(&mut self) -> io::Result<(String, bool)> {
        let mut stderr = descriptors::memory_file("brine-stderr", b"")?;
        let mut launch = Launch::new(&self.spec.program, Isolation::Dependent);
        launch.args = self.spec.arguments.clone();
        launch.env.insert("NOTIFY_SOCKET".into(), format!("@{}", self.address).into());
        launch.stderr = Some(stderr.try_clone()?.into());
        let service = launch.spawn()?;
        let _ = fs::write(&self.spec.pid_file, format!("{}\n", service.pid));

        let ending = self.watch(service);
        let mut printed = Vec::new();
        stderr.rewind()?;
        stderr.take(4096).read_to_end(&mut printed)?;
        let cause = match (String::from_utf8_lossy(&printed).trim(), ending) {
            ("", ProcessExit::Code(code)) => format!("it exited with status {code}"),
            ("", ProcessExit::Signal(signal)) => {
                format!("it was killed with {}", signals::name(signal))
            }
            (printed, _) => printed.into(),
        };
        Ok((cause, ending == ProcessExit::Code(Exit::Config as i32)))
    }

    fn watch(&mut self, service: Process) -> ProcessExit {
        let mut kill_at = None;
        loop {
            if let Some((_, ending)) =
                self.wait_for_event(kill_at).into_iter().find(|(pid, _)| *pid == service.pid)
            {
                return ending;
            }
            match kill_at {
                None if self.stopping => {
                    service.signal(Signal::SIGTERM);
                    service.signal(Signal::SIGCONT);
                    kill_at = Some(Instant::now() + STOP_WAIT);
                }
                Some(at) if Instant::now() >= at => {
                    service.signal(Signal::SIGKILL);
                    return ProcessExit::Signal(Signal::SIGKILL as i32);
                }
                _ => {}
            }
        }
    }

    /// Waits for a signal, a notice from the service, or the time `until`. Returns the children
    /// that have exited.
    fn wait_for_event(&mut self, until: Option<Instant>) -> Vec<(i32, ProcessExit)> {
        let mut watched = [self.signals.as_fd(), self.notices.as_fd()]
            .map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        let wait_ms = until
            .map(|until| until.saturating_duration_since(Instant::now()).as_millis() as u16 + 1);
        let _ = poll(&mut watched, wait_ms);
        while self.notices.recv(&mut [0; 64]).is_ok() {
            FirstStart::Ready.report_to(self.starter);
        }
        while let Ok(Some(signal)) = self.signals.read_signal() {
            self.stopping |= signal.ssi_signo != Signal::SIGCHLD as u32;
        }
        std::iter::from_fn(|| match reap() {
            Reaped::Child { pid, exit } => Some((pid, exit)),
            _ => None,
        })
        .collect()
    }
}
