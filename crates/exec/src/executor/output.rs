//! Where a run's output goes: what its commands print, and the progress of its states.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use brine_messages::v1::{Chunk, Stream};
use brine_sys::descriptors;
use nix::poll::{PollFd, PollFlags, poll};

/// How often a worker checks whether its supervisor has emptied the pipe.
const POLL_INTERVAL: Duration = Duration::from_micros(200);

/// The sink for a run's streams. A worker writes to its supervisor, and a test collects the bytes.
pub trait RunOutput: Send + Sync {
    fn write(&self, stream: Stream, data: &[u8]);

    /// Returns once all that was written to [`Stream::States`] is on the disk.
    fn sync_states(&self);

    /// Reports that a run which [may be rejected](crate::spec::CommandSpec::may_reject) is not.
    fn begun(&self) {}
}

/// Keeps the results of states that a function applies for its caller, and passes the rest on.
pub struct CapturedStates {
    pub(super) outer: Arc<dyn RunOutput>,
    pub(super) chunks: Mutex<Vec<Chunk>>,
}

impl CapturedStates {
    pub fn take(&self) -> Vec<Chunk> {
        std::mem::take(&mut self.chunks.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl RunOutput for CapturedStates {
    fn write(&self, stream: Stream, data: &[u8]) {
        match stream {
            Stream::States => (self.chunks.lock().unwrap_or_else(PoisonError::into_inner))
                .push(Chunk::of(stream, data.to_vec())),
            _ => self.outer.write(stream, data),
        }
    }

    fn sync_states(&self) {}
}

/// This process's stdout and stderr, which the run's supervisor reads. In a state run, stdout is
/// the stream `states`.
pub(super) struct Stdio;

fn write_stdout(data: &[u8]) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(data)?;
    stdout.flush()
}

impl RunOutput for Stdio {
    fn write(&self, stream: Stream, data: &[u8]) {
        let written = match stream {
            Stream::Stdout | Stream::States => write_stdout(data),
            _ => io::stderr().write_all(data),
        };
        // With its supervisor gone, no state that this worker applied would be on record.
        if written.is_err() && stream == Stream::States {
            std::process::exit(1);
        }
    }

    fn begun(&self) {
        let _ = nix::sys::signal::kill(nix::unistd::getppid(), crate::supervisor::BEGUN);
    }

    fn sync_states(&self) {
        let stdout = io::stdout();
        // The supervisor syncs at the first empty line, and reads the second only afterwards.
        for _ in 0..2 {
            self.write(Stream::States, b"\n");
            while descriptors::bytes_waiting(&stdout) > 0 {
                let is_reader_gone =
                    poll(&mut [PollFd::new(stdout.as_fd(), PollFlags::empty())], 0u8) == Ok(1);
                if is_reader_gone {
                    std::process::exit(1);
                }
                std::thread::sleep(POLL_INTERVAL);
            }
        }
    }
}
