//! Reads and writes one job of a crontab, with the comments above it.

use std::ops::Range;

/// In a comment above a job, this comes before the job's identifier.
const IDENTIFIER: &str = "SALT_CRON_IDENTIFIER:";
/// Salt puts this before the line of a job that is switched off.
pub const DISABLED: &str = "#DISABLED#";

/// A job that a crontab has.
pub struct Job<'a> {
    /// The lines of its comments and its own line, counted from 0 below the heading.
    pub lines: Range<usize>,
    pub comments: Vec<&'a str>,
    pub identifier: Option<&'a str>,
    /// Five fields, or one word such as `@reboot`.
    pub times: Vec<&'a str>,
    pub command: &'a str,
}

/// A job as it is to be written.
pub struct NewJob<'a> {
    pub command: &'a str,
    pub identifier: &'a str,
    pub times: Vec<String>,
    /// `None` keeps the comments of the job that this one replaces.
    pub comment: Option<&'a str>,
    pub is_disabled: bool,
}

/// Splits a job's line into its times and its command.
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
/// by hand. A commented line with the job's own command is its former schedule, and so is no
/// leftover.
fn count_leftovers(comments: &[&str], command: &str) -> usize {
    let last_marker = comments.iter().rposition(|comment| comment.contains(IDENTIFIER));
    let mut count = 0;
    let mut is_marked = false;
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
            count = at + 1;
            is_marked = false;
        }
    }
    count
}

impl<'a> Job<'a> {
    /// `line` is line number `at` without [`DISABLED`], and `comments` are the lines just above it.
    pub(super) fn parse(at: usize, line: &'a str, mut comments: Vec<&'a str>) -> Self {
        let (times, command) = split_job(line);
        comments.drain(..count_leftovers(&comments, command));
        let identifier =
            comments.iter().find_map(|comment| Some(comment.split_once(IDENTIFIER)?.1.trim()));
        let lines = at - comments.len()..at + 1;
        Self { lines, comments, identifier, times, command }
    }
}

impl NewJob<'_> {
    /// The comments, of which one has the identifier, and then the job's own line.
    pub fn text(&self, old: Option<&Job>) -> String {
        let mut comments: Vec<String> = match (self.comment, old) {
            (Some(comment), _) => {
                comment.trim_end().lines().map(|line| format!("# {line}")).collect()
            }
            (None, old) => {
                old.iter().flat_map(|job| &job.comments).map(|line| line.to_string()).collect()
            }
        };
        if comments.is_empty() {
            comments.push("#".into());
        }
        let marked = comments.iter().position(|line| line.contains(IDENTIFIER));
        let marked = marked.unwrap_or(comments.len() - 1);
        let words = comments[marked].split(IDENTIFIER).next().unwrap_or_default().trim_end();
        comments[marked] = format!("{words} {IDENTIFIER}{}", self.identifier);

        let switch = if self.is_disabled { DISABLED } else { "" };
        format!("{}\n{switch}{} {}", comments.join("\n"), self.times.join(" "), self.command)
    }
}
