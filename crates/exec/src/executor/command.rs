//! A command that a function wants run, and what it has printed once it has exited.

use std::time::Duration;

use brine_messages::duration::millis;
use brine_messages::limits::MIB;
use brine_messages::v1::Stream;

use crate::spec::{CommandSpec, Returns};
use crate::{Failure, Result, secrets};

/// How much of each stream of a command a function sees. Of a longer stream, it sees the end.
pub(super) const CAPTURED: usize = 16 * MIB;
pub(super) const BOTH_STREAMS: &[Stream] = &[Stream::Stdout, Stream::Stderr];

/// Builds a command for an [`Executor`](super::Executor).
#[derive(Clone)]
pub struct Command {
    pub(super) spec: CommandSpec,
    /// The streams that are copied to the run's output.
    pub(super) streams: &'static [Stream],
    /// Output which shows that a package manager has begun to change packages.
    pub(super) transaction_signs: &'static [&'static str],
}

impl Command {
    /// The program, then its arguments. No shell reads them.
    pub fn new(words: impl IntoIterator<Item: Into<String>>) -> Self {
        let spec = CommandSpec {
            returns: Returns::Stdout.into(),
            cwd: Some("/".into()),
            ..CommandSpec::default()
        };
        Self { spec, streams: &[], transaction_signs: &[] }.args(words)
    }

    pub fn args(mut self, words: impl IntoIterator<Item: Into<String>>) -> Self {
        self.spec.argv.extend(words.into_iter().map(Into::into));
        self
    }

    pub fn arg_if(self, wanted: bool, word: &str) -> Self {
        self.args(wanted.then_some(word))
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.spec.env.insert(name.into(), value.into());
        self
    }

    pub fn stdin(self, text: String) -> Self {
        self.stdin_bytes(text.into())
    }

    pub fn stdin_bytes(mut self, bytes: Vec<u8>) -> Self {
        self.spec.stdin = Some(bytes);
        self
    }

    pub fn user(mut self, user: Option<&str>) -> Self {
        self.spec.user = user.map(Into::into);
        self
    }

    pub fn cwd(mut self, folder: &str) -> Self {
        self.spec.cwd = Some(folder.into());
        self
    }

    /// Adds the flag and its value, if there is one.
    pub fn option(self, flag: &str, value: Option<impl ToString>) -> Self {
        self.args(value.into_iter().flat_map(|value| [flag.into(), value.to_string()]))
    }

    pub fn timeout(mut self, length: Duration) -> Self {
        self.spec.timeout_ms = Some(millis(length));
        self
    }

    /// Copies the command's stderr to the run's output as it comes.
    pub fn errors_streamed(self) -> Self {
        Self { streams: &[Stream::Stderr], ..self }
    }

    /// Copies the command's stdout and stderr to the run's output as they come.
    pub fn streamed(self) -> Self {
        Self { streams: BOTH_STREAMS, ..self }
    }

    /// Marks a package manager's command. Once it has printed any of these signs it is changing
    /// packages, and a stop waits for it. Both streams count, as dnf 5 prints them on stderr.
    pub fn transaction(self, transaction_signs: &'static [&'static str]) -> Self {
        Self { transaction_signs, ..self.streamed() }
    }
}

/// A command that has exited.
pub struct Completed {
    /// The program, as errors name it.
    pub(super) name: String,
    pub code: i32,
    pub stdout: String,
    /// The bytes of `stdout`, if they are not UTF-8.
    pub(super) raw_stdout: Option<Vec<u8>>,
    pub stderr: String,
    /// The command was a [transaction](Command::transaction), and had begun to change packages.
    pub was_at_work: bool,
}

impl Completed {
    /// For a process of which only some output is known.
    pub(super) fn of(name: &str, stderr: String) -> Self {
        let stdout = String::new();
        Self { name: name.into(), code: 0, stdout, raw_stdout: None, stderr, was_at_work: false }
    }

    /// Like [`checked`](Self::checked), for output that is written back, and so must be exact and
    /// whole.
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

    /// The command's stdout, if it has exited with 0.
    pub fn checked(self) -> Result<String> {
        if self.code == 0 { Ok(self.stdout) } else { Err(self.failure()) }
    }

    /// An error with the exit status, and the first and last lines that the command has printed.
    pub fn failure(&self) -> Failure {
        self.failure_as(&format!("exited with status {}", self.code))
    }

    /// Like [`failure`](Self::failure), with `what` in place of "exited with status N".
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
