//! Reads, edits and installs a user's crontab, through the `crontab` program.
//!
//! Only the lines below Salt's heading are managed. The heading and the markers are Salt's own, so
//! that the entries which Salt has made are recognised.

mod job;
pub mod times;

use std::ops::Range;
use std::path::{Path, PathBuf};

use brine_exec::{Command, Executor};
use brine_module_api::disk::Text;
use brine_module_api::state::plan::Result;
use brine_module_api::state::scope::program;

use crate::accounts::users;
use job::DISABLED;
pub use job::{Job, NewJob};

const HEADING: &str = "# Lines below here are managed by Salt, do not edit";

#[derive(Clone)]
pub struct Crontab {
    user: String,
    /// The lines above the heading, and the heading itself. They are written back byte for byte.
    unmanaged: Vec<u8>,
    /// The lines below the heading.
    text: Text,
}

/// Where the `crontab` programs of Debian, Red Hat and SUSE keep a user's crontab.
pub fn spool_files(user: &str) -> [PathBuf; 3] {
    let folders = ["/var/spool/cron/crontabs", "/var/spool/cron", "/var/spool/cron/tabs"];
    folders.map(|folder| Path::new(folder).join(user))
}

/// The name of the variable that this line sets, if it sets one.
fn variable_of(line: &str) -> Option<&str> {
    line.split_once('=')
        .map(|(name, _)| name.trim())
        .filter(|name| !name.contains([' ', '\t', '#']))
}

fn crontab(user: &str) -> Result<Command> {
    let is_own = users::require(user)?.uid.as_raw() == brine_sys::user::current_uid();
    Ok(program(&["crontab"])?.env("LC_ALL", "C").option("-u", (!is_own).then_some(user)))
}

/// The exact bytes of a user's crontab, which are none if the user has no crontab.
fn list(executor: &Executor, user: &str) -> Result<Vec<u8>> {
    let done = executor.run(crontab(user)?.args(["-l"]))?;
    if done.stderr.contains("no crontab for") {
        return Ok(Vec::new());
    }
    // Debian's `crontab -l` prints a CR as `\r`, but `crontab -e` hands its editor the true bytes.
    let is_exact = !done.stdout.contains("\\r");
    let listed = done.checked_bytes()?;
    if is_exact {
        return Ok(listed);
    }
    let show = crontab(user)?.args(["-e"]).env("VISUAL", "cat").env("EDITOR", "cat");
    let edited = executor.run(show)?.checked_bytes().unwrap_or_default();
    let escaped = edited.split(|byte| *byte == b'\r').collect::<Vec<_>>().join(&b"\\r"[..]);
    Ok(if escaped == listed { edited } else { listed })
}

/// crontab refuses a last line that has no ending.
fn end_last_line(bytes: &mut Vec<u8>) {
    if bytes.last().is_some_and(|byte| *byte != b'\n') {
        bytes.push(b'\n');
    }
}

impl Crontab {
    pub fn read(executor: &Executor, user: &str) -> Result<Self> {
        let mut listed = list(executor, user)?;
        end_last_line(&mut listed);
        let lines: Vec<&[u8]> = listed.split_inclusive(|byte| *byte == b'\n').collect();
        let heading = lines.iter().position(|line| line.trim_ascii_end() == HEADING.as_bytes());
        let (unmanaged, managed) = match heading {
            Some(at) => (lines[..=at].concat(), lines[at + 1..].concat()),
            None => ([&listed, HEADING.as_bytes(), b"\n"].concat(), Vec::new()),
        };
        let text = Text::decode(&managed[..], format!("The crontab of {user}").as_ref())?;
        Ok(Self { user: user.into(), unmanaged, text })
    }

    pub fn user(&self) -> &str {
        &self.user
    }

    pub fn jobs(&self) -> Vec<Job<'_>> {
        let mut jobs = Vec::new();
        let mut comments = Vec::new();
        for (at, line) in self.text.lines().enumerate() {
            let rest = line.trim_start_matches(DISABLED).trim();
            if rest.starts_with('#') {
                comments.push(line);
                continue;
            }
            let comments = std::mem::take(&mut comments);
            if rest.is_empty() || variable_of(rest).is_some() {
                continue;
            }
            jobs.push(Job::parse(at, rest, comments));
        }
        jobs
    }

    /// The lines that set this variable.
    pub fn assignments(&self, name: &str) -> Vec<Range<usize>> {
        let own = self.text.lines().enumerate().filter(|(_, line)| variable_of(line) == Some(name));
        own.map(|(at, _)| at..at + 1).collect()
    }

    /// A copy with `new` in place of each of these ranges of lines, which must be in order. `None`
    /// deletes them.
    pub fn replaced(&self, ranges: &[Range<usize>], new: Option<&str>) -> Self {
        let mut crontab = self.clone();
        for lines in ranges.iter().rev() {
            crontab.text.splice(lines.clone(), new);
        }
        crontab
    }

    /// A copy with the lines of a job at its end.
    pub fn with_job(&self, job: &str) -> Self {
        let mut crontab = self.clone();
        crontab.text.extend([job]);
        crontab
    }

    /// A copy with an assignment before the jobs, so that all of them get the variable.
    pub fn with_variable(&self, assignment: &str) -> Self {
        let at = self.text.lines().take_while(|line| variable_of(line).is_some()).count();
        let mut crontab = self.clone();
        crontab.text.insert(at, assignment);
        crontab
    }

    pub fn has_same_entries(&self, other: &Self) -> bool {
        self.text == other.text
    }

    /// The command that makes this the user's crontab.
    pub fn install_command(&self) -> Result<Command> {
        let bytes = [self.unmanaged.clone(), self.text.to_bytes()].concat();
        Ok(crontab(&self.user)?.args(["-"]).stdin_bytes(bytes))
    }
}
