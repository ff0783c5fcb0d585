//! Runs a program with its output in files, so that it never blocks and can be read at any time.

use std::fs;
use std::process::{Child, Command, Stdio};

use brine_sys::{Process, Signal};
use tempfile::NamedTempFile;

use super::{Record, until, until_some};

/// A running program, which is killed when this is dropped.
pub struct Background {
    child: Child,
    pub process: Process,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Background {
    pub fn start(command: &mut Command) -> Self {
        Self::with_stdin(command, Stdio::null())
    }

    pub fn with_stdin(command: &mut Command, stdin: impl Into<Stdio>) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        let child = command
            .stdin(stdin)
            .stdout(stdout.reopen().unwrap())
            .stderr(stderr.reopen().unwrap())
            .spawn()
            .unwrap();
        Self { process: Process::find(child.id() as i32).unwrap(), child, stdout, stderr }
    }

    /// All that the program has written so far: its stdout, and then its stderr.
    pub fn text(&self) -> String {
        [&self.stdout, &self.stderr]
            .map(|file| String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned())
            .concat()
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        until(&format!("it prints {text:?}"), || {
            let alive = self.process.is_alive();
            let found = self.text().contains(text);
            assert!(found || alive, "it ended without printing {text:?}:\n{}", self.text());
            found
        });
    }

    pub fn signal(&self, signal: Signal) {
        self.process.signal(signal);
    }

    #[track_caller]
    pub fn finish(mut self) -> Output {
        let status = until_some("the program ends", || self.child.try_wait().unwrap());
        let bytes = fs::read(&self.stdout).unwrap();
        Output {
            code: status.code(),
            stdout: String::from_utf8_lossy(&bytes).into_owned(),
            stderr: String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into_owned(),
            bytes,
        }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// The exact bytes of stdout.
    pub bytes: Vec<u8>,
}

impl Output {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout: {:.2000}\nstderr: {}", self.stdout, self.stderr);
        self
    }

    /// Asserts that stderr contains the text.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "{text:?} is not in stderr: {}", self.stderr);
        self
    }

    /// Checks that stdout contains the text.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "{text:?} is not in stdout: {}", self.stdout);
        self
    }

    /// The lines of `--out=jsonl`, sorted by minion.
    #[track_caller]
    pub fn records(&self) -> Vec<Record> {
        let mut records: Vec<Record> =
            self.stdout.lines().map(|line| Record(serde_json::from_str(line).unwrap())).collect();
        records.sort_by_key(|record| record["minion"].to_string());
        records
    }

    /// Each minion with its run's status, for example `m1 failed, m2 skipped`.
    #[track_caller]
    pub fn statuses(&self) -> String {
        let pair =
            |record: &Record| format!("{} {}", record.field("minion"), record.field("status"));
        self.records().iter().map(pair).collect::<Vec<_>>().join(", ")
    }

    #[track_caller]
    pub fn record(&self) -> Record {
        let mut records = self.records();
        assert_eq!(records.len(), 1, "stdout: {}\nstderr: {}", self.stdout, self.stderr);
        records.remove(0)
    }
}
