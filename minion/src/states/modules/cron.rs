//! `cron.*`. The marks in a crontab are Salt's, so that its entries are known again.

use std::ops::Range;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::user;
use crate::states::arguments::{Line, Word};
use crate::states::disk::text;
use crate::states::plan::{Plan, Result, State, Step};
use crate::states::scope::{Scope, program};
use crate::worker::Command;

const HEADING: &str = "# Lines below here are managed by Salt, do not edit";
const IDENTIFIER: &str = "SALT_CRON_IDENTIFIER:";
const DISABLED: &str = "#DISABLED#";

struct Table {
    user: String,
    /// Up to the heading. They are not touched.
    foreign: Vec<String>,
    lines: Vec<String>,
}

/// A job, with the comments above it.
struct Job<'a> {
    lines: Range<usize>,
    identifier: Option<&'a str>,
    times: Vec<&'a str>,
    command: &'a str,
}

fn variable_of(line: &str) -> Option<&str> {
    line.split_once('=')
        .map(|(name, _)| name.trim())
        .filter(|name| !name.contains([' ', '\t', '#']))
}

impl Table {
    fn command(user: &str) -> Result<Command> {
        let is_own = user::require(user)?.uid.as_raw() == brine_process::user::current_uid();
        Ok(program(&["crontab"])?.env("LC_ALL", "C").option("-u", (!is_own).then_some(user)))
    }

    fn read(scope: &Scope, user: &Option<Word>) -> Result<Self> {
        let user = user.as_deref().unwrap_or("root");
        let done = scope.shell.run(Self::command(user)?.args(["-l"]))?;
        let text =
            if done.stderr.contains("no crontab for") { String::new() } else { done.checked()? };
        let mut all = text.lines().map(String::from);
        Ok(Self {
            user: user.into(),
            foreign: all.by_ref().take_while(|line| line != HEADING).collect(),
            lines: all.collect(),
        })
    }

    fn jobs(&self) -> Vec<Job<'_>> {
        let (mut jobs, mut start) = (Vec::new(), 0);
        for (at, line) in self.lines.iter().enumerate() {
            let mut rest = line.trim_start_matches(DISABLED).trim();
            if rest.starts_with('#') {
                continue;
            }
            if !rest.is_empty() && variable_of(rest).is_none() {
                let take_word = |_| {
                    let (word, after) = rest.split_once([' ', '\t']).unwrap_or((rest, ""));
                    rest = after.trim_start();
                    word
                };
                let times =
                    (0..if line.trim_start_matches(DISABLED).starts_with('@') { 1 } else { 5 })
                        .map(take_word)
                        .collect();
                let identifier = self.lines[start..at]
                    .iter()
                    .find_map(|comment| Some(comment.split_once(IDENTIFIER)?.1.trim()));
                jobs.push(Job { lines: start..at + 1, identifier, times, command: rest });
            }
            start = at + 1;
        }
        jobs
    }

    /// One with no identifier is known by its command.
    fn find(&self, identifier: &str, command: &str) -> Option<Job<'_>> {
        let mut jobs = self.jobs();
        let by_command =
            || jobs.iter().position(|job| job.identifier.is_none() && job.command == command);
        jobs.iter()
            .position(|job| job.identifier == Some(identifier))
            .or_else(by_command)
            .map(|at| jobs.swap_remove(at))
    }

    /// Puts `new` in place of some lines. `what` names it in the comments.
    fn plan<'a>(
        mut self,
        scope: &'a Scope,
        place: Range<usize>,
        new: Vec<String>,
        what: String,
    ) -> Result<Plan<'a>> {
        let verb = match (place.is_empty(), new.is_empty()) {
            _ if self.lines[place.clone()] == new => {
                return Ok(Plan::settled(format!(
                    "{what} already {}",
                    if new.is_empty() { "absent" } else { "present" }
                )));
            }
            (true, _) => "added",
            (_, true) => "removed",
            _ => "updated",
        };
        self.lines.splice(place, new);
        let text = text::of_lines(
            self.foreign
                .iter()
                .map(String::as_str)
                .chain([HEADING])
                .chain(self.lines.iter().map(String::as_str)),
        );
        let step = Step::new(
            json!({&self.user: scope.chunk.name}),
            scope.work(Self::command(&self.user)?.args(["-"]).stdin(text)),
        );
        Ok(Plan::of(
            step,
            format!("{what} is set to be {verb}"),
            format!("{what} {verb} in {}'s crontab", self.user),
        ))
    }
}

/// Gives a user's crontab a job.
#[derive(Deserialize, JsonSchema)]
pub struct Present {
    #[serde(flatten)]
    job: Absent,
    /// As in a crontab, or `random` for a value that is drawn once. Default `*`.
    minute: Option<Word>,
    /// The same.
    hour: Option<Word>,
    /// The same.
    daymonth: Option<Word>,
    /// The same.
    month: Option<Word>,
    /// The same.
    dayweek: Option<Word>,
    /// In place of those, a word such as `@reboot`.
    special: Option<Word>,
    /// A comment above it.
    comment: Option<String>,
    /// Keep it there, and switched off.
    #[serde(default)]
    commented: bool,
}

impl Present {
    fn times(&self, had: &[&str]) -> String {
        let fields = [
            (&self.minute, 0..=59),
            (&self.hour, 0..=23),
            (&self.daymonth, 1..=28),
            (&self.month, 1..=12),
            (&self.dayweek, 0..=6),
        ];
        let field =
            |(at, (given, range)): (usize, (&Option<Word>, std::ops::RangeInclusive<u8>))| {
                match given.as_deref().unwrap_or("*") {
                    "random" => had
                        .get(at)
                        .and_then(|had| had.parse().ok())
                        .unwrap_or_else(|| fastrand::u8(range))
                        .to_string(),
                    other => other.into(),
                }
            };
        self.special.as_deref().map_or_else(
            || fields.into_iter().enumerate().map(field).collect::<Vec<_>>().join(" "),
            String::from,
        )
    }
}

impl State for Present {
    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let (table, name, identifier) =
            (Table::read(scope, &self.job.user)?, self.job.name.trim(), self.job.identifier());
        let old = table.find(identifier, name);
        let comment = self
            .comment
            .as_deref()
            .map(|text| format!(" {}", text.trim_end().replace('\n', "\n# ")))
            .unwrap_or_default();
        let times = self.times(old.as_ref().map_or(&[], |job| &job.times));
        let text = format!(
            "#{comment} {IDENTIFIER}{identifier}\n{}{times} {name}",
            if self.commented { DISABLED } else { "" }
        );
        let place = old.map_or(table.lines.len()..table.lines.len(), |job| job.lines);
        table.plan(scope, place, text.lines().map(String::from).collect(), format!("Cron {name}"))
    }
}

/// Takes a job from a user's crontab.
#[derive(Deserialize, JsonSchema)]
pub struct Absent {
    /// The command.
    name: Line,
    /// Default `root`.
    user: Option<Word>,
    /// What the job is known by, so that its command can change. Default: the command.
    identifier: Option<Line>,
}

impl Absent {
    fn identifier(&self) -> &str {
        self.identifier
            .as_deref()
            .filter(|text| !["", "False"].contains(text))
            .unwrap_or(&self.name)
            .trim()
    }
}

impl State for Absent {
    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        if user::find(self.user.as_deref().unwrap_or("root"))?.is_none() {
            return Ok(Plan::settled(format!("Cron {} already absent", self.name)));
        }
        let table = Table::read(scope, &self.user)?;
        let place = table.find(self.identifier(), self.name.trim()).map_or(0..0, |job| job.lines);
        table.plan(scope, place, Vec::new(), format!("Cron {}", self.name))
    }
}

/// Gives a user's crontab a variable.
#[derive(Deserialize, JsonSchema)]
pub struct EnvPresent {
    /// The variable.
    name: Word,
    /// Its value.
    #[serde(default)]
    value: Line,
    /// Default `root`.
    user: Option<Word>,
}

impl EnvPresent {
    fn plan_for<'a>(&self, scope: &'a Scope, line: Option<String>) -> Result<Plan<'a>> {
        let table = Table::read(scope, &self.user)?;
        // A new one goes before the jobs, so that all of them get it.
        let end = table.lines.iter().take_while(|line| variable_of(line).is_some()).count();
        let place = table
            .lines
            .iter()
            .position(|line| variable_of(line) == Some(&self.name))
            .map_or(end..end, |at| at..at + 1);
        table.plan(scope, place, line.into_iter().collect(), format!("Cron env {}", self.name))
    }
}

impl State for EnvPresent {
    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        self.plan_for(
            scope,
            Some(format!(
                "{}={}",
                self.name,
                if self.value.is_empty() { "\"\"" } else { &self.value }
            )),
        )
    }
}

/// Takes a variable from a user's crontab.
#[derive(Deserialize, JsonSchema)]
pub struct EnvAbsent(EnvPresent);

impl State for EnvAbsent {
    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        self.0.plan_for(scope, None)
    }
}
