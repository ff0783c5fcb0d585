//! The run spec: what a supervisor is to run. It reaches the supervisor in a file in memory, so
//! that secrets stay off the disk.

use std::collections::BTreeMap;

use brine_messages::v1::{Call, Module, Stream, Value};
use brine_sys::cgroup::Cgroup;

use crate::context::MinionContext;

/// A command, and how its exit and output become an outcome. Most fields are arguments of
/// `cmd.run`.
#[derive(Clone, PartialEq, prost::Message)]
pub struct CommandSpec {
    /// The program, then its arguments.
    #[prost(string, repeated, tag = "1")]
    pub argv: Vec<String>,
    #[prost(string, optional, tag = "2")]
    pub cwd: Option<String>,
    #[prost(string, optional, tag = "3")]
    pub user: Option<String>,
    #[prost(string, optional, tag = "4")]
    pub group: Option<String>,
    #[prost(btree_map = "string, string", tag = "5")]
    pub env: BTreeMap<String, String>,
    #[prost(string, optional, tag = "6")]
    pub prepend_path: Option<String>,
    #[prost(bytes = "vec", optional, tag = "7")]
    pub stdin: Option<Vec<u8>>,
    #[prost(uint32, optional, tag = "8")]
    pub umask: Option<u32>,
    #[prost(enumeration = "Returns", tag = "9")]
    pub returns: i32,
    #[prost(bool, tag = "10")]
    pub hide_output: bool,
    /// Start the command, and succeed at once without waiting for it (`bg=True`).
    #[prost(bool, tag = "11")]
    pub background: bool,
    /// Exit codes that count as 0.
    #[prost(int32, repeated, tag = "12")]
    pub success_retcodes: Vec<i32>,
    #[prost(bool, tag = "13")]
    pub ignore_retcode: bool,
    #[prost(uint64, optional, tag = "14")]
    pub timeout_ms: Option<u64>,
    /// The name of the level at which the minion logs the command and its output.
    #[prost(string, tag = "15")]
    pub log_level: String,
    /// If set, `argv` is not used: the command is a worker, which runs this call.
    #[prost(message, optional, tag = "16")]
    pub call: Option<Call>,
    /// Added to the time that the run gets to stop, before SIGKILL.
    #[prost(uint64, tag = "17")]
    pub extra_grace_ms: u64,
    /// A program and its arguments, started after the master has stored the run's success. This is
    /// for actions such as a reboot, which would otherwise cut off the outcome.
    #[prost(string, repeated, tag = "18")]
    pub afterwards: Vec<String>,
    /// The file in `_modules/` that implements `call`, if the function is not built in.
    #[prost(message, optional, tag = "19")]
    pub module: Option<Module>,
    /// The command is that of a `cmd` state. Its timeout fails only that state, so the outcome
    /// must not say that the run has passed its deadline.
    #[prost(bool, tag = "20")]
    pub is_of_state: bool,
    /// The worker must first find out whether there is such a function. So the run has not started,
    /// and can still be rejected, until the worker signals [`BEGUN`](crate::supervisor::BEGUN).
    #[prost(bool, tag = "21")]
    pub may_reject: bool,
}

impl CommandSpec {
    /// A command that `/bin/sh` reads, with the defaults of `cmd.run`.
    pub fn shell(command: &str, returns: Returns) -> Self {
        let argv = ["/bin/sh", "-c", command].map(String::from).into();
        Self { argv, returns: returns.into(), ..Self::default() }
    }

    /// Adds the variables that the command does not set itself.
    pub fn add_env(&mut self, variables: &BTreeMap<String, String>) {
        for (name, value) in variables {
            self.env.entry(name.clone()).or_insert_with(|| value.clone());
        }
    }
}

/// A command, with everything else that its supervisor needs.
#[derive(Clone, PartialEq, prost::Message)]
pub struct RunSpec {
    #[prost(message, required, tag = "1")]
    pub command: CommandSpec,
    /// The run's name: `JID:MINION`.
    #[prost(string, tag = "2")]
    pub run: String,
    #[prost(message, optional, tag = "3")]
    pub deadline: Option<Deadline>,
    /// How many bytes of output are spooled as they come. Of the rest, only the tail is kept.
    #[prost(uint64, tag = "4")]
    pub max_output: u64,
    /// The folder of the cgroup that is delegated to the minion.
    #[prost(string, optional, tag = "5")]
    pub cgroups: Option<String>,
    /// The command was started by a worker, so the run goes on after the command has ended.
    #[prost(bool, tag = "6")]
    pub is_worker_command: bool,
    #[prost(message, required, tag = "7")]
    pub minion: MinionContext,
    /// The command is a [`Companion`](crate::Companion). Its stdin is a socket, which its
    /// supervisor gets as stderr.
    #[prost(bool, tag = "8")]
    pub is_companion: bool,
}

impl RunSpec {
    /// The cgroup for the run's commands, if the minion has one delegated to it.
    pub fn cgroup(&self) -> Option<Cgroup> {
        self.cgroups.as_ref().map(|folder| Cgroup::of_run(folder, &self.run))
    }
}

/// When a run must have ended.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub struct Deadline {
    /// On the host's uptime clock.
    #[prost(uint64, tag = "1")]
    pub at_ms: u64,
    /// How long the run was given, for messages.
    #[prost(uint64, tag = "2")]
    pub length_ms: u64,
}

impl Deadline {
    pub fn from_now(length_ms: u64) -> Self {
        Self { at_ms: brine_sys::host::uptime_ms().saturating_add(length_ms), length_ms }
    }
}

/// What a run returns as its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum Returns {
    /// Stdout and stderr together, read through one pipe so that they keep their order.
    Merged = 0,
    Stdout = 1,
    Stderr = 2,
    /// A map with the pid, the exit code and both streams, as from `cmd.run_all`.
    All = 3,
    Retcode = 4,
    /// `true`, if the command succeeds.
    True = 5,
    /// The value in the worker's reply.
    Reply = 6,
    /// The results of states, from the worker's stdout.
    States = 7,
}

impl Returns {
    /// Whether stdout and stderr are read separately.
    pub fn has_two_pipes(self) -> bool {
        matches!(self, Self::Stdout | Self::Stderr | Self::All | Self::Reply | Self::States)
    }

    /// The return value, with placeholders for output. `retcode` is negative for a signal, as in
    /// Salt, and `None` if the command has not ended by itself.
    pub fn value(self, pid: i32, retcode: Option<i32>) -> Option<Value> {
        let code = retcode.map(|code| Value::from(i64::from(code)));
        match self {
            Self::Merged | Self::Stdout => Some(Value::output(Stream::Stdout)),
            Self::Stderr => Some(Value::output(Stream::Stderr)),
            Self::Retcode => code,
            Self::Reply => None,
            Self::States => Some(Value::output(Stream::States)),
            Self::True => (retcode == Some(0)).then(|| true.into()),
            Self::All => Some(Value::map([
                ("pid", i64::from(pid).into()),
                ("retcode", code.unwrap_or_default()),
                ("stdout", Value::output(Stream::Stdout)),
                ("stderr", Value::output(Stream::Stderr)),
            ])),
        }
    }
}
