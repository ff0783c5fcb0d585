//! A companion: a process that lives beside a worker, and talks to it over a socket.
//!
//! It has a supervisor like any command, so its exit is known exactly, a daemon that it leaves
//! cannot hold the run, and it is stopped with the run. What it prints goes to the run's stderr.

use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use brine_messages::limits::SUPERVISOR_STOP;
use brine_messages::v1::{Outcome, Status, Stream};

use super::{Command, Completed, Executor, Launched};
use crate::Result;
use crate::secrets::OutputFilter;
use crate::spec::RunSpec;

/// How long a companion gets to exit by itself once its socket is closed.
const EXIT_WAIT: Duration = Duration::from_secs(2);
/// How much of the end of its output is kept, to explain its death.
const KEPT_OUTPUT: usize = 2048;

/// Dropping it closes the socket, and waits until the process is gone.
pub struct Companion {
    name: String,
    socket: UnixStream,
    cancel: Box<dyn Fn() + Send + Sync>,
    /// Gets the outcome, and the end of the output.
    ended: Mutex<Receiver<(Option<Outcome>, Vec<u8>)>>,
    end: OnceLock<String>,
}

impl Executor {
    /// `name` is what errors call the companion.
    pub fn start_companion(&self, name: &str, command: Command) -> Result<Companion> {
        let executor = self.with_options(Default::default());
        let spec = RunSpec { is_companion: true, ..executor.run_spec(command.spec) };
        let start = || -> std::io::Result<Companion> {
            let (socket, theirs) = UnixStream::pair()?;
            let Launched { cancel, wait } = self.launcher.start_companion(&spec, theirs.into())?;
            let (sender, ended) = channel();
            let ours = socket.try_clone()?;
            std::thread::Builder::new().spawn(move || {
                let mut filter = OutputFilter::default();
                let mut tail = Vec::new();
                let outcome = wait(&mut |chunk| {
                    executor.stream(Stream::Stderr, &filter.push(&chunk.data));
                    tail.extend_from_slice(&chunk.data);
                    tail.drain(..tail.len().saturating_sub(KEPT_OUTPUT));
                });
                executor.stream(Stream::Stderr, &filter.finish());
                let _ = sender.send((outcome, tail));
                // A daemon that the companion has forked may hold the other end open.
                let _ = ours.shutdown(Shutdown::Both);
            })?;
            Ok(Companion {
                name: name.into(),
                socket,
                cancel,
                ended: ended.into(),
                end: OnceLock::new(),
            })
        };
        Ok(start().map_err(|error| format!("The minion cannot start {name}: {error}."))?)
    }
}

impl Companion {
    pub fn socket(&self) -> &UnixStream {
        &self.socket
    }

    /// Has the supervisor stop the process, and all that it has started.
    pub fn cancel(&self) {
        (self.cancel)();
    }

    /// Closes the socket, waits until the process is gone, and says how it has ended. With
    /// `quotes_output`, that includes the last lines that it has printed.
    pub fn end(&self, quotes_output: bool) -> &str {
        self.end.get_or_init(|| {
            let _ = self.socket.shutdown(Shutdown::Both);
            let ended = self.ended.lock().unwrap_or_else(PoisonError::into_inner);
            let (outcome, output) = ended.recv_timeout(EXIT_WAIT).unwrap_or_else(|_| {
                self.cancel();
                ended.recv_timeout(SUPERVISOR_STOP).unwrap_or_default()
            });
            let how = match outcome.as_ref().map(|outcome| (outcome.status(), outcome)) {
                Some((Status::Rejected, outcome)) => return outcome.reason.clone(),
                Some((Status::Killed, outcome)) => format!("was killed with {}", outcome.signal),
                Some((_, Outcome { retcode: Some(code), .. })) => {
                    format!("exited with status {code}")
                }
                Some(_) => "stopped answering, and was stopped".into(),
                None => "has lost its supervisor".into(),
            };
            let stderr = String::from_utf8_lossy(if quotes_output { &output } else { &[] }).into();
            Completed::of(&self.name, stderr).failure_as(&how).reason
        })
    }
}

impl Drop for Companion {
    fn drop(&mut self) {
        self.end(false);
    }
}
