//! Jobs on a fleet, through the real CLI.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use super::{Background, Fleet, Output, Record, binary, until, until_some};

impl Fleet {
    /// A shell command that waits until the test calls [`open_gate`](Self::open_gate).
    pub const GATE: &str = r#"until [ -e "$FLEET/gate" ]; do sleep 0.02; done"#;

    pub fn open_gate(&self) {
        fs::write(self.path("gate"), "").unwrap();
    }

    pub fn cli(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(binary());
        command
            .env("BRINE_CONFIG_DIR", self.path(self.front))
            .env_remove("SUDO_USER")
            .env_remove("NO_COLOR")
            .args(arguments);
        command
    }

    pub fn background(&self, arguments: &[&str]) -> Background {
        Background::start(&mut self.cli(arguments))
    }

    #[track_caller]
    pub fn brine(&self, arguments: &[&str]) -> Output {
        self.background(arguments).finish()
    }

    /// Runs a job on one minion, with a delivery wait that is long enough for a busy machine.
    #[track_caller]
    pub fn call(&self, arguments: &[&str]) -> Record {
        self.outcome(&[&["-t", "100"], arguments].concat())
    }

    #[track_caller]
    pub fn run(&self, minion: &str, command: &str) -> Record {
        self.call(&[minion, "cmd.run", command])
    }

    /// Submits a job without waiting for it, and returns its jid.
    #[track_caller]
    pub fn submit(&self, arguments: &[&str]) -> String {
        let output = self.brine(&[&["--async", "-t", "100"], arguments].concat()).exits(0);
        output.stdout.trim().strip_prefix("Executed command with job ID: ").unwrap().into()
    }

    /// Submits a command, waits until the master has its first output, and returns the jid.
    #[track_caller]
    pub fn begin(&self, minion: &str, command: &str) -> String {
        let jid = self.submit(&[minion, "cmd.run", command]);
        until("the run prints something", || !self.output(&jid, minion).is_empty());
        jid
    }

    #[track_caller]
    pub fn attach(&self, jid: &str) -> Record {
        self.outcome(&["jobs", "attach", jid])
    }

    #[track_caller]
    fn outcome(&self, arguments: &[&str]) -> Record {
        let output = self.brine(&[&["--out=jsonl"], arguments].concat());
        let record = output.record();
        output.exits(i32::from(record["status"] != "succeeded"));
        record
    }

    #[track_caller]
    pub fn show(&self, jid: &str) -> Record {
        self.brine(&["jobs", "show", jid, "--out=jsonl"]).exits(0).record()
    }

    /// Waits for the late outcome of a lost run.
    #[track_caller]
    pub fn late(&self, jid: &str) -> Record {
        until_some("the late outcome arrives", || {
            Some(Record(self.show(jid)["late"].clone())).filter(|late| !late.is_null())
        })
    }

    #[track_caller]
    pub fn output(&self, jid: &str, minion: &str) -> String {
        self.brine(&["jobs", "output", jid, minion]).exits(0).stdout
    }

    /// The only folder in the master's `file_roots`.
    pub fn file_root(&self) -> PathBuf {
        self.path("master/srv/salt")
    }

    /// The binary under another name, such as `salt-run`.
    pub fn tool(&self, name: &str, arguments: &[&str]) -> Command {
        let mut command = self.cli(arguments);
        command.arg0(name);
        command
    }
}
