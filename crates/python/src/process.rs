//! A running Python host, and the socket to it.

use std::io::{self, Write};
use std::path::Path;
use std::time::Instant;

use brine_exec::{Command, Companion, Executor, find_program};
use brine_messages::limits::MIB;
use brine_transport::framing::{Framing, Header};
use serde_json::Value as Json;

const FRAMES: Framing = Framing { header: Header::LittleEndian, limit: 64 * MIB };
/// The interpreter of Salt's own packages.
const OF_SALT: &str = "/opt/saltstack/salt/bin/python3";

/// The interpreter that the config names, or else Salt's own, or else `python3`.
pub fn find_interpreter(configured: Option<&str>) -> Result<String, String> {
    let find = |name: &str| Some(find_program(name)?.to_string_lossy().into_owned());
    match configured {
        Some(name) => find(name)
            .ok_or_else(|| format!("This needs Python, and the config's `python` names {name}, which is no program of this host.")),
        None => find(OF_SALT).or_else(|| find("python3")).ok_or_else(|| {
            "This needs Python, and this host has none: install python3, or set `python` in the config."
                .into()
        }),
    }
}

pub struct Process(Companion);

impl Process {
    pub fn start(executor: &Executor, interpreter: &str, host: &Path) -> Result<Self, String> {
        let command = Command::new([interpreter, &*host.to_string_lossy()]);
        executor.start_companion("Python", command).map(Self).map_err(|failure| failure.reason)
    }

    pub fn send(&self, message: &Json) -> io::Result<()> {
        let mut frame = Vec::new();
        FRAMES.append_with(&mut frame, 0, |out| out.extend(message.to_string().as_bytes()));
        self.0.socket().write_all(&frame)
    }

    /// Fails with `WouldBlock` at the deadline.
    pub fn receive(&self, deadline: Option<Instant>) -> io::Result<Json> {
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        if left.is_some_and(|left| left.is_zero()) {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        self.0.socket().set_read_timeout(left)?;
        Ok(serde_json::from_slice(&FRAMES.read(self.0.socket())?)?)
    }

    /// Ends the process after `error`, and says what has become of it.
    pub fn end(&self, error: &io::Error, quotes_output: bool) -> String {
        let reason = match error.kind() {
            io::ErrorKind::WouldBlock => "Python took too long, and was stopped.".into(),
            io::ErrorKind::InvalidData => {
                format!("A module has written to Python's socket: {error}.")
            }
            _ => return self.0.end(quotes_output).into(),
        };
        self.0.cancel();
        self.0.end(false);
        reason
    }
}
