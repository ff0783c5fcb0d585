//! The states of `cron`: which job or variable each one means, and what it reports.

use std::path::Path;

use brine_module_api::arguments::{Line, Word};
use brine_module_api::state::footprint::Footprint;
use brine_module_api::state::plan::{Plan, Result, State, Step};
use brine_module_api::state::scope::Scope;
use brine_sls::python;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::provider::{self, Crontab, Job, NewJob, times};
use crate::accounts::users;

const DEFAULT_USER: &str = "root";

/// A job that is given no identifier is identified by its command.
fn identifier_of<'a>(given: Option<&'a str>, command: &'a str) -> &'a str {
    given.filter(|text| !["", "False"].contains(text)).unwrap_or(command).trim()
}

/// Whether a `cron.present` of this run manages the job with that identifier.
fn is_managed(scope: &Scope, user: &str, identifier: &str) -> bool {
    let chunks = scope.tasks.iter().map(|task| &task.chunk);
    chunks.filter(|chunk| chunk.module == "cron" && chunk.function == "present").any(|chunk| {
        let text = |key| chunk.data.get(key).filter(|value| !value.is_null()).map(python::text);
        text("user").as_deref().unwrap_or(DEFAULT_USER) == user
            && identifier_of(text("identifier").as_deref(), &chunk.name) == identifier
    })
}

fn footprint_of(user: &str) -> Vec<Footprint> {
    provider::spool_files(user).map(Footprint::Entry).into()
}

/// What a state does to its job or variable.
#[derive(Clone, Copy)]
enum Change {
    Added,
    Updated,
    Removed,
}

/// The plan that installs `new`, unless it equals `old`. `what` names the job or variable in the
/// comments.
fn plan_install<'a>(
    state: &'a dyn State,
    scope: &'a Scope,
    old: &Crontab,
    new: &Crontab,
    what: &str,
    change: Change,
) -> Result<Plan<'a>> {
    let (verb, outcome) = match change {
        Change::Added => ("added", "present"),
        Change::Updated => ("updated", "present"),
        Change::Removed => ("removed", "absent"),
    };
    if new.has_same_entries(old) {
        return Ok(Plan::unchanged(format!("{what} already {outcome}")));
    }
    let user = new.user();
    let step = Step::new(json!({user: scope.chunk.name}), scope.work(new.install_command()?));
    let done = format!("{what} {verb} in {user}'s crontab");
    Ok(Plan::of(step, format!("{what} is set to be {verb}"), done).confirmed_by(state, scope))
}

/// Adds a job to a user's crontab, or updates it.
#[derive(Deserialize, JsonSchema)]
pub struct Present {
    #[serde(flatten)]
    job: Identity,
    /// The minute, in crontab syntax such as `*/5`. `random`, or a range such as `0:10`, draws a
    /// value once and then keeps it. Default `*`.
    minute: Option<Word>,
    /// The hour, in crontab syntax such as `8-17`. `random`, or a range such as `0:5`, draws a
    /// value once and then keeps it. Default `*`.
    hour: Option<Word>,
    /// The day of the month, in crontab syntax such as `1,15`. `random` (1 to 28), or a range such
    /// as `1:7`, draws a value once and then keeps it. Default `*`.
    daymonth: Option<Word>,
    /// The month, in crontab syntax such as `*/3`. `random`, or a range such as `1:6`, draws a
    /// value once and then keeps it. Default `*`.
    month: Option<Word>,
    /// The day of the week, in crontab syntax such as `1-5` or `MON`. `random`, or a range such as
    /// `1:5`, draws a value once and then keeps it. Default `*`.
    dayweek: Option<Word>,
    /// A schedule in one word, such as `@reboot` or `@daily`. It replaces the five time fields.
    special: Option<Word>,
    /// A comment to write above the job. By default an existing job keeps its comment.
    comment: Option<String>,
    /// Keep the job in the crontab, but commented out so that it does not run. Default false.
    #[serde(default)]
    commented: bool,
}

impl Present {
    fn times(&self, old: &[&str]) -> std::result::Result<Vec<String>, String> {
        if let Some(special) = &self.special {
            return Ok(vec![special.to_string()]);
        }
        let fields = [&self.minute, &self.hour, &self.daymonth, &self.month, &self.dayweek];
        times::resolve(fields.map(|field| field.as_deref().unwrap_or("*")), old)
    }

    /// Whether `job` is this state's own, written before the state's `identifier` was added or
    /// removed.
    fn is_former(&self, job: &Job, scope: &Scope) -> bool {
        let command = self.job.command();
        let Some(former) = job.identifier.filter(|_| job.command == command) else { return false };
        // A job with an explicit identifier may belong to a state that is not in this run. Take it
        // over only if the same command would otherwise run twice at the same times.
        let would_be_doubled = || {
            self.job.identifier() == command
                && self.times(&job.times).is_ok_and(|times| times == job.times)
        };
        (former == command || would_be_doubled()) && !is_managed(scope, self.job.user(), former)
    }

    /// The lines to write in place of `old`, or for a new job.
    fn text(&self, old: Option<&Job>) -> Result<String> {
        let job = NewJob {
            command: self.job.command(),
            identifier: self.job.identifier(),
            times: self.times(old.map_or(&[], |job| &job.times))?,
            comment: self.comment.as_deref(),
            is_disabled: self.commented,
        };
        Ok(job.text(old))
    }
}

impl State for Present {
    fn footprint(&self, _: &Scope, _: &Path) -> Result<Vec<Footprint>> {
        Ok(footprint_of(self.job.user()))
    }

    fn check(&self) -> std::result::Result<(), String> {
        self.times(&[]).map(drop)
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let crontab = Crontab::read(&scope.executor, self.job.user())?;
        let jobs = crontab.jobs();
        let old = (jobs.iter().find(|job| job.identifier == Some(self.job.identifier())))
            .or_else(|| jobs.iter().find(|job| self.job.matches(job)))
            .or_else(|| jobs.iter().find(|job| self.is_former(job, scope)));
        let text = self.text(old)?;
        let (new, change) = match old {
            Some(job) => {
                (crontab.replaced(std::slice::from_ref(&job.lines), Some(&text)), Change::Updated)
            }
            None => (crontab.with_job(&text), Change::Added),
        };
        plan_install(self, scope, &crontab, &new, &format!("Cron {}", self.job.command()), change)
    }
}

/// The arguments that say which job a state means.
#[derive(Deserialize, JsonSchema)]
struct Identity {
    /// The command that the job runs, on one line.
    name: Line,
    /// The user whose crontab has the job. Default `root`.
    user: Option<Word>,
    /// The name by which the job is recognised in the crontab, so that its command can change.
    /// Default: the command.
    identifier: Option<Line>,
}

impl Identity {
    fn user(&self) -> &str {
        self.user.as_deref().unwrap_or(DEFAULT_USER)
    }

    fn command(&self) -> &str {
        self.name.trim()
    }

    fn identifier(&self) -> &str {
        identifier_of(self.identifier.as_deref(), &self.name)
    }

    /// A job in the crontab that has no identifier is matched by its command.
    fn matches(&self, job: &Job) -> bool {
        job.identifier.map_or(job.command == self.command(), |own| own == self.identifier())
    }
}

/// Removes a job from a user's crontab.
#[derive(Deserialize, JsonSchema)]
pub struct Absent {
    #[serde(flatten)]
    job: Identity,
    /// Remove the job only if it has this one-word schedule, such as `@reboot`.
    special: Option<Word>,
}

impl Absent {
    fn should_remove(&self, job: &Job, scope: &Scope) -> bool {
        self.job.matches(job)
            && match (self.special.as_deref(), &job.times[..]) {
                (Some(special), times) => times == [special],
                // Without `special`, Salt leaves a job that has a one-word schedule. Trees rely on
                // that, and pair this state with a `cron.present` that has `special`.
                (None, [_]) => !is_managed(scope, self.job.user(), self.job.identifier()),
                (None, _) => true,
            }
    }
}

impl State for Absent {
    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let what = format!("Cron {}", self.job.name);
        if users::find(self.job.user())?.is_none() {
            return Ok(Plan::unchanged(format!("{what} already absent")));
        }
        let crontab = Crontab::read(&scope.executor, self.job.user())?;
        let jobs = crontab.jobs().into_iter().filter(|job| self.should_remove(job, scope));
        let new = crontab.replaced(&jobs.map(|job| job.lines).collect::<Vec<_>>(), None);
        plan_install(self, scope, &crontab, &new, &what, Change::Removed)
    }
}

/// Sets an environment variable in a user's crontab.
#[derive(Deserialize, JsonSchema)]
pub struct EnvPresent {
    /// The name of the environment variable.
    name: Word,
    /// The value that `cron.env_present` gives the variable, on one line. Default: empty.
    #[serde(default)]
    value: Line,
    /// The user whose crontab has the variable. Default `root`.
    user: Option<Word>,
}

impl State for EnvPresent {
    fn footprint(&self, _: &Scope, _: &Path) -> Result<Vec<Footprint>> {
        Ok(footprint_of(self.user.as_deref().unwrap_or(DEFAULT_USER)))
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let crontab = Crontab::read(&scope.executor, self.user.as_deref().unwrap_or(DEFAULT_USER))?;
        let value = if self.value.is_empty() { "\"\"" } else { &self.value };
        let line = format!("{}={value}", self.name);
        let (new, change) = match crontab.assignments(&self.name) {
            old if old.is_empty() => (crontab.with_variable(&line), Change::Added),
            old => (crontab.replaced(&old, Some(&line)), Change::Updated),
        };
        plan_install(self, scope, &crontab, &new, &format!("Cron env {}", self.name), change)
    }
}

/// Removes an environment variable from a user's crontab.
#[derive(Deserialize, JsonSchema)]
pub struct EnvAbsent(EnvPresent);

impl State for EnvAbsent {
    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let EnvPresent { name, user, .. } = &self.0;
        let crontab = Crontab::read(&scope.executor, user.as_deref().unwrap_or(DEFAULT_USER))?;
        let new = crontab.replaced(&crontab.assignments(name), None);
        plan_install(self, scope, &crontab, &new, &format!("Cron env {name}"), Change::Removed)
    }
}
