//! A user's crontab. Its marks are Salt's, so that the entries which Salt has made are known again.

use std::ops::Range;

use brine_exec::Command;
use brine_module_api::disk::Text;
use brine_module_api::state::plan::{Plan, Result, State, Step};
use brine_module_api::state::scope::{Scope, program};
use serde_json::json;

use crate::user::states;

const HEADING: &str = "# Lines below here are managed by Salt, do not edit";
pub const IDENTIFIER: &str = "SALT_CRON_IDENTIFIER:";
pub const DISABLED: &str = "#DISABLED#";

#[derive(Clone)]
pub struct Table {
    user: String,
    /// The lines above the heading, and the heading.
    foreign: Vec<u8>,
    /// The lines below it.
    text: Text,
}

/// A job, with the comments above it.
pub struct Job<'a> {
    pub lines: Range<usize>,
    pub comments: Vec<&'a str>,
    pub identifier: Option<&'a str>,
    /// Five fields, or one word such as `@reboot`.
    pub times: Vec<&'a str>,
    pub command: &'a str,
}

fn variable_of(line: &str) -> Option<&str> {
    line.split_once('=')
        .map(|(name, _)| name.trim())
        .filter(|name| !name.contains([' ', '\t', '#']))
}

/// A job's times and its command.
fn split_job(mut rest: &str) -> (Vec<&str>, &str) {
    let count = if rest.starts_with('@') { 1 } else { 5 };
    let take_word = |_| {
        let (word, after) = rest.split_once([' ', '\t']).unwrap_or((rest, ""));
        rest = after.trim_start();
        word
    };
    ((0..count).map(take_word).collect(), rest)
}

/// The command, if this comment is a job that someone has put a `#` before.
fn commented_command(comment: &str) -> Option<&str> {
    let (times, command) = split_job(comment.trim_start_matches(['#', ' ', '\t']).trim_end());
    let is_time = |word: &&str| word.starts_with(|c: char| c.is_ascii_digit() || "*@".contains(c));
    (times.iter().take(3).all(is_time) && !command.is_empty()).then_some(command)
}

/// How many of the comments above a job belong to earlier jobs, which were commented out or deleted
/// by hand. A commented line with the job's own command is only its former schedule.
fn count_leftovers(comments: &[&str], command: &str) -> usize {
    let last_marker = comments.iter().rposition(|comment| comment.contains(IDENTIFIER));
    let (mut count, mut is_marked) = (0, false);
    for (at, comment) in comments.iter().enumerate() {
        let has_marker = comment.contains(IDENTIFIER);
        is_marked |= has_marker;
        let is_earlier = Some(at) < last_marker;
        if has_marker && is_earlier {
            count = at + 1;
        } else if is_marked
            && !has_marker
            && commented_command(comment).is_some_and(|old| is_earlier || old != command)
        {
            (count, is_marked) = (at + 1, false);
        }
    }
    count
}

fn crontab(user: &str) -> Result<Command> {
    let is_own = states::require(user)?.uid.as_raw() == brine_sys::user::current_uid();
    Ok(program(&["crontab"])?.env("LC_ALL", "C").option("-u", (!is_own).then_some(user)))
}

fn list(scope: &Scope, user: &str) -> Result<Vec<u8>> {
    let done = scope.executor.run(crontab(user)?.args(["-l"]))?;
    if done.stderr.contains("no crontab for") {
        return Ok(Vec::new());
    }
    // Debian's `crontab -l` prints a CR as `\r`. Its editor gets the true bytes.
    let is_exact = !done.stdout.contains("\\r");
    let listed = done.checked_bytes()?;
    if is_exact {
        return Ok(listed);
    }
    let show = crontab(user)?.args(["-e"]).env("VISUAL", "cat").env("EDITOR", "cat");
    let edited = scope.executor.run(show)?.checked_bytes().unwrap_or_default();
    let escaped = edited.split(|byte| *byte == b'\r').collect::<Vec<_>>().join(&b"\\r"[..]);
    Ok(if escaped == listed { edited } else { listed })
}

/// crontab refuses a last line that has no ending.
fn end_last_line(bytes: &mut Vec<u8>) {
    if bytes.last().is_some_and(|byte| *byte != b'\n') {
        bytes.push(b'\n');
    }
}

impl Table {
    pub fn read(scope: &Scope, user: &str) -> Result<Self> {
        let mut listed = list(scope, user)?;
        end_last_line(&mut listed);
        let lines: Vec<&[u8]> = listed.split_inclusive(|byte| *byte == b'\n').collect();
        let heading = lines.iter().position(|line| line.trim_ascii_end() == HEADING.as_bytes());
        let (foreign, managed) = match heading {
            Some(at) => (lines[..=at].concat(), lines[at + 1..].concat()),
            None => ([&listed, HEADING.as_bytes(), b"\n"].concat(), Vec::new()),
        };
        let text = Text::decode(&managed[..], format!("The crontab of {user}").as_ref())?;
        Ok(Self { user: user.into(), foreign, text })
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
            let mut comments = std::mem::take(&mut comments);
            if rest.is_empty() || variable_of(rest).is_some() {
                continue;
            }
            let (times, command) = split_job(rest);
            comments.drain(..count_leftovers(&comments, command));
            let identifier =
                comments.iter().find_map(|comment| Some(comment.split_once(IDENTIFIER)?.1.trim()));
            let lines = at - comments.len()..at + 1;
            jobs.push(Job { lines, comments, identifier, times, command });
        }
        jobs
    }

    /// The lines that set a variable.
    pub fn assignments(&self, name: &str) -> Vec<Range<usize>> {
        let own = self.text.lines().enumerate().filter(|(_, line)| variable_of(line) == Some(name));
        own.map(|(at, _)| at..at + 1).collect()
    }

    /// Puts `new` in place of each of these ranges, which are in order.
    pub fn replaced(&self, places: &[Range<usize>], new: Option<&str>) -> Self {
        let mut table = self.clone();
        places.iter().rev().for_each(|lines| table.text.splice(lines.clone(), new));
        table
    }

    pub fn with_job(&self, job: &str) -> Self {
        let mut table = self.clone();
        table.text.extend([job]);
        table
    }

    /// It goes before the jobs, so that all of them get it.
    pub fn with_variable(&self, assignment: &str) -> Self {
        let at = self.text.lines().take_while(|line| variable_of(line).is_some()).count();
        let mut table = self.clone();
        table.text.insert(at, assignment);
        table
    }

    /// `what` names the entry in the comments, and `verb` says what happens to it.
    pub fn plan<'a>(
        &self,
        new: &Self,
        what: &str,
        verb: &str,
        state: &'a dyn State,
        scope: &'a Scope,
    ) -> Result<Plan<'a>> {
        if new.text == self.text {
            let word = if verb == "removed" { "absent" } else { "present" };
            return Ok(Plan::unchanged(format!("{what} already {word}")));
        }
        let bytes = [self.foreign.clone(), new.text.to_bytes()].concat();
        let install = crontab(&self.user)?.args(["-"]).stdin_bytes(bytes);
        let step = Step::new(json!({&self.user: scope.chunk.name}), scope.work(install));
        let done = format!("{what} {verb} in {}'s crontab", self.user);
        Ok(Plan::of(step, format!("{what} is set to be {verb}"), done).confirmed_by(state, scope))
    }
}
