//! `cron.*`

mod table;
mod times;

use std::path::Path;

use brine_module_api::arguments::{Line, Word};
use brine_module_api::state::footprint::Footprint;
use brine_module_api::state::plan::{Plan, Result, State};
use brine_module_api::state::scope::Scope;
use brine_sls::python;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::user::states;
use table::{DISABLED, IDENTIFIER, Job, Table};

const DEFAULT_USER: &str = "root";

/// With none of its own, a job is known by its command.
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

/// Where Debian's, Red Hat's and SUSE's `crontab` keep a user's table.
fn crontab_files(user: &str) -> Vec<Footprint> {
    let folders = ["/var/spool/cron/crontabs", "/var/spool/cron", "/var/spool/cron/tabs"];
    folders.map(|folder| Footprint::Entry(Path::new(folder).join(user))).into()
}

/// Gives a user's crontab a job.
#[derive(Deserialize, JsonSchema)]
pub struct Present {
    #[serde(flatten)]
    job: Identity,
    /// As in a crontab, or for a value that is drawn once, `random` or a range such as `0:10`. Default `*`.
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
    /// A comment above it. Default: the one that it has.
    comment: Option<String>,
    /// Keep it there, and switched off.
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

    /// Whether this is the state's own job, from before the state got an identifier or lost it.
    fn is_former(&self, job: &Job, scope: &Scope) -> bool {
        let command = self.job.command();
        let Some(former) = job.identifier.filter(|_| job.command == command) else { return false };
        // A job with an identifier of its own may belong to a state that is not in this run.
        let would_be_doubled = || {
            self.job.identifier() == command
                && self.times(&job.times).is_ok_and(|times| times == job.times)
        };
        (former == command || would_be_doubled()) && !is_managed(scope, self.job.user(), former)
    }

    /// The comments, of which one has the identifier, and the job's own line.
    fn text(&self, old: Option<&Job>) -> Result<String> {
        let mut comments: Vec<String> = match (&self.comment, old) {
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
        comments[marked] = format!("{words} {IDENTIFIER}{}", self.job.identifier());

        let switch = if self.commented { DISABLED } else { "" };
        let times = self.times(old.map_or(&[], |job| &job.times))?.join(" ");
        Ok(format!("{}\n{switch}{times} {}", comments.join("\n"), self.job.command()))
    }
}

impl State for Present {
    fn footprint(&self, _: &Scope, _: &Path) -> Result<Vec<Footprint>> {
        Ok(crontab_files(self.job.user()))
    }

    fn check(&self) -> std::result::Result<(), String> {
        self.times(&[]).map(drop)
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let table = Table::read(scope, self.job.user())?;
        let jobs = table.jobs();
        let old = (jobs.iter().find(|job| job.identifier == Some(self.job.identifier())))
            .or_else(|| jobs.iter().find(|job| self.job.is(job)))
            .or_else(|| jobs.iter().find(|job| self.is_former(job, scope)));
        let text = self.text(old)?;
        let (new, verb) = match old {
            Some(job) => (table.replaced(std::slice::from_ref(&job.lines), Some(&text)), "updated"),
            None => (table.with_job(&text), "added"),
        };
        table.plan(&new, &format!("Cron {}", self.job.command()), verb, self, scope)
    }
}

#[derive(Deserialize, JsonSchema)]
struct Identity {
    /// The command.
    name: Line,
    /// Default `root`.
    user: Option<Word>,
    /// What the job is known by, so that its command can change. Default: the command.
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

    fn is(&self, job: &Job) -> bool {
        job.identifier.map_or(job.command == self.command(), |own| own == self.identifier())
    }
}

/// Takes a job from a user's crontab.
#[derive(Deserialize, JsonSchema)]
pub struct Absent {
    #[serde(flatten)]
    job: Identity,
    /// Only if it runs at this time, such as `@reboot`.
    special: Option<Word>,
}

impl Absent {
    fn is_meant(&self, job: &Job, scope: &Scope) -> bool {
        self.job.is(job)
            && match (self.special.as_deref(), &job.times[..]) {
                (Some(special), times) => times == [special],
                // Salt leaves such a job, so trees pair this state with a `cron.present` that has `special`.
                (None, [_]) => !is_managed(scope, self.job.user(), self.job.identifier()),
                (None, _) => true,
            }
    }
}

impl State for Absent {
    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let what = format!("Cron {}", self.job.name);
        if states::find(self.job.user())?.is_none() {
            return Ok(Plan::unchanged(format!("{what} already absent")));
        }
        let table = Table::read(scope, self.job.user())?;
        let own = table.jobs().into_iter().filter(|job| self.is_meant(job, scope));
        let new = table.replaced(&own.map(|job| job.lines).collect::<Vec<_>>(), None);
        table.plan(&new, &what, "removed", self, scope)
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

impl State for EnvPresent {
    fn footprint(&self, _: &Scope, _: &Path) -> Result<Vec<Footprint>> {
        Ok(crontab_files(self.user.as_deref().unwrap_or(DEFAULT_USER)))
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let table = Table::read(scope, self.user.as_deref().unwrap_or(DEFAULT_USER))?;
        let value = if self.value.is_empty() { "\"\"" } else { &self.value };
        let line = format!("{}={value}", self.name);
        let (new, verb) = match table.assignments(&self.name) {
            places if places.is_empty() => (table.with_variable(&line), "added"),
            places => (table.replaced(&places, Some(&line)), "updated"),
        };
        table.plan(&new, &format!("Cron env {}", self.name), verb, self, scope)
    }
}

/// Takes a variable from a user's crontab.
#[derive(Deserialize, JsonSchema)]
pub struct EnvAbsent(EnvPresent);

impl State for EnvAbsent {
    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let EnvPresent { name, user, .. } = &self.0;
        let table = Table::read(scope, user.as_deref().unwrap_or(DEFAULT_USER))?;
        let new = table.replaced(&table.assignments(name), None);
        table.plan(&new, &format!("Cron env {name}"), "removed", self, scope)
    }
}
