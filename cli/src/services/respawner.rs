//! `--daemon`: a small parent that starts a service again when it ends, as SysV init does not.
//!
//! Its stdin holds the [`Charge`]. On its stdout it says how the first start went, and closes it.
//! SIGTERM stops both processes.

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
    Exit as Ending, Isolation, Launch, Process, Reaped, Signal, descriptors, reap, signals, tree,
};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signalfd::SignalFd;
use serde::{Deserialize, Serialize};
use tracing::level_filters::LevelFilter;

use super::logging;
use crate::failure::{Exit, Failure};

/// The first argument by which the binary knows that it is to be a respawner.
pub const NAME: &str = "brine-respawner";
const READY: &str = "ready";
const RETRYING: &str = "; it is tried again in the background";
/// The pause before a new start doubles, for as long as the service ends sooner than the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const STOP_WAIT: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub struct Charge {
    /// By its path, so that a new start after an upgrade runs the new version.
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
    /// For the service's pid. The respawner's own goes beside it, in `NAME.respawner.pid`.
    pub pid_file: PathBuf,
    pub log_file: PathBuf,
}

/// Returns once the service is ready.
pub fn start(role: &str, charge: &Charge) -> Result<(), Failure> {
    let (mut news, writer) = io::pipe()?;
    let mut launch = Launch::of_self(NAME, Isolation::Session);
    launch.args.push(role.into());
    launch.stdin = Some(
        descriptors::memory_file(
            "brine-charge",
            &serde_json::to_vec(charge).map_err(io::Error::from)?,
        )?
        .into(),
    );
    launch.stdout = Some(writer.into());
    launch.spawn()?;
    let mut text = String::new();
    news.read_to_string(&mut text)?;
    match text.trim().trim_start_matches("error: ") {
        READY => Ok(()),
        "" => Err(Failure::new(Exit::Failed, format!("the {role} ended as it started"))),
        message if message.ends_with(RETRYING) => Err(Failure::new(Exit::Failed, message)),
        message => Err(Failure::new(Exit::Config, message)),
    }
}

pub fn main() -> ExitCode {
    let Ok((charge, starter)) = descriptors::take_stdio() else { return ExitCode::FAILURE };
    let mut starter = Some(starter);
    match run(charge, &mut starter) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            starter.map(|mut starter| starter.write_all(failure.message.as_bytes()));
            ExitCode::FAILURE
        }
    }
}

fn run(charge: File, starter: &mut Option<File>) -> Result<(), Failure> {
    let signals = signals::take_over(&[Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGINT])?;
    nix::sys::prctl::set_name(c"brine-respawner").map_err(io::Error::from)?;
    let _mark = tree::leave_run()?;
    // If a run has started this, the daemons of later runs must not fall to that run's supervisor.
    tree::adopt_orphans(true)?;
    let charge: Charge =
        serde_json::from_reader(io::BufReader::new(charge)).map_err(io::Error::from)?;
    logging::start(LevelFilter::WARN, Some(&charge.log_file), None);

    let own_pid_file = charge.pid_file.with_extension("respawner.pid");
    let _lock = claim(&own_pid_file)?;
    let address = format!("brine-{}", RequestId::random());
    let notices = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(&address)?)?;
    notices.set_nonblocking(true)?;
    let result =
        Respawner { charge: &charge, signals, notices, address, starter, stopping: false }.serve();
    let _ = [&charge.pid_file, &own_pid_file].map(fs::remove_file);
    result
}

fn claim(path: &std::path::Path) -> Result<File, Failure> {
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
    charge: &'a Charge,
    signals: SignalFd,
    notices: UnixDatagram,
    address: String,
    /// Until the service has been ready once.
    starter: &'a mut Option<File>,
    stopping: bool,
}

impl Respawner<'_> {
    fn serve(mut self) -> Result<(), Failure> {
        let mut pause = FIRST_PAUSE;
        loop {
            let began = Instant::now();
            let (cause, is_bad_config) = self.run_once().unwrap_or_else(|error| {
                (format!("cannot start {}: {error}", self.charge.program.display()), false)
            });
            if self.stopping {
                return Ok(());
            }
            if self.starter.is_some() && is_bad_config {
                return Err(Failure::new(Exit::Config, cause));
            }
            self.starter.take().map(|mut starter| write!(starter, "{cause}{RETRYING}"));
            let _ = fs::remove_file(&self.charge.pid_file);
            pause = if began.elapsed() > LONGEST_PAUSE { FIRST_PAUSE } else { pause };
            tracing::error!(cause, "the service has ended; starting it again in {pause:?}");
            let again_at = Instant::now() + pause;
            while Instant::now() < again_at {
                self.attend(Some(again_at));
                if self.stopping {
                    return Ok(());
                }
            }
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    /// Returns the service's last words, or else how it ended, and whether it blames its config.
    fn run_once(&mut self) -> io::Result<(String, bool)> {
        let mut stderr = descriptors::memory_file("brine-stderr", b"")?;
        let mut launch = Launch::new(&self.charge.program, Isolation::Dependent);
        launch.args = self.charge.arguments.clone();
        launch.env.insert("NOTIFY_SOCKET".into(), format!("@{}", self.address).into());
        launch.stderr = Some(stderr.try_clone()?.into());
        let service = launch.spawn()?;
        let _ = fs::write(&self.charge.pid_file, format!("{}\n", service.pid));

        let ending = self.watch(service);
        let mut words = Vec::new();
        stderr.rewind()?;
        stderr.take(4096).read_to_end(&mut words)?;
        let cause = match (String::from_utf8_lossy(&words).trim(), ending) {
            ("", Ending::Code(code)) => format!("it exited with status {code}"),
            ("", Ending::Signal(signal)) => format!("it was killed with {}", signals::name(signal)),
            (words, _) => words.into(),
        };
        Ok((cause, ending == Ending::Code(Exit::Config as i32)))
    }

    fn watch(&mut self, service: Process) -> Ending {
        let mut kill_at = None;
        loop {
            if let Some((_, ending)) =
                self.attend(kill_at).into_iter().find(|(pid, _)| *pid == service.pid)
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
                    return Ending::Signal(Signal::SIGKILL as i32);
                }
                _ => {}
            }
        }
    }

    /// Waits for a signal or a notice. Returns the children that have ended.
    fn attend(&mut self, until: Option<Instant>) -> Vec<(i32, Ending)> {
        let mut watched = [self.signals.as_fd(), self.notices.as_fd()]
            .map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        let wait_ms = until
            .map(|until| until.saturating_duration_since(Instant::now()).as_millis() as u16 + 1);
        let _ = poll(&mut watched, wait_ms);
        while self.notices.recv(&mut [0; 64]).is_ok() {
            self.starter.take().map(|mut starter| starter.write_all(READY.as_bytes()));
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
