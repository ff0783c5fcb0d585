//! What a runner is to do. It reaches the runner in memory, so secrets stay off the disk.

use std::collections::BTreeMap;

use brine_proto::v1::{Stream, Value};

/// A command, and how to judge it.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Plan {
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
    #[prost(string, optional, tag = "7")]
    pub stdin: Option<String>,
    #[prost(uint32, optional, tag = "8")]
    pub umask: Option<u32>,
    #[prost(enumeration = "Returns", tag = "9")]
    pub returns: i32,
    #[prost(bool, tag = "10")]
    pub hide_output: bool,
    /// Start the command, and leave it.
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
}

/// A plan, with all else that its runner needs.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Order {
    #[prost(message, required, tag = "1")]
    pub plan: Plan,
    /// `JID:MINION`.
    #[prost(string, tag = "2")]
    pub run: String,
    #[prost(message, optional, tag = "3")]
    pub deadline: Option<Deadline>,
    #[prost(uint64, tag = "4")]
    pub max_output: u64,
}

#[derive(Clone, Copy, PartialEq, prost::Message)]
pub struct Deadline {
    /// On the host's uptime clock.
    #[prost(uint64, tag = "1")]
    pub at_ms: u64,
    #[prost(uint64, tag = "2")]
    pub length_ms: u64,
}

/// The shape of a run's return value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum Returns {
    /// Both streams, through one pipe.
    Merged = 0,
    Stdout = 1,
    Stderr = 2,
    All = 3,
    Retcode = 4,
    /// `true`, if the command succeeds.
    True = 5,
}

impl Returns {
    pub fn has_two_pipes(self) -> bool {
        matches!(self, Self::Stdout | Self::Stderr | Self::All)
    }

    /// `retcode` is negative for a signal, as in Salt, and `None` if the command has not ended
    /// by itself.
    pub fn value(self, pid: i32, retcode: Option<i32>) -> Option<Value> {
        let code = retcode.map(|code| Value::from(i64::from(code)));
        match self {
            Self::Merged | Self::Stdout => Some(Value::output(Stream::Stdout)),
            Self::Stderr => Some(Value::output(Stream::Stderr)),
            Self::Retcode => code,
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
