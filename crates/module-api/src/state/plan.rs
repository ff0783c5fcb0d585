//! What a state returns, and what comes of it.

use std::path::Path;

use brine_exec::Failure;
use brine_sls::pillar::Merging;
use brine_sys::files::FileError;
use serde_json::{Value as Json, json};

use super::footprint::{self, Footprint};
use super::scope::Scope;

pub trait State {
    /// Looks at the host, and changes nothing but caches.
    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>>;

    /// What it does when a state that it watches has changed, and it has nothing else to do.
    fn mod_watch<'a>(&'a self, _: &'a Scope) -> Option<Result<Plan<'a>>> {
        None
    }

    /// Looks for what is wrong among its arguments, before anything is applied.
    fn check(&self) -> std::result::Result<(), String> {
        Ok(())
    }

    /// The paths that it manages, for a state that requires it and cleans the folder `within`. It may
    /// leave out those elsewhere. A state must override this unless its `name` is its only path.
    fn footprint(&self, scope: &Scope, _within: &Path) -> Result<Vec<Footprint>> {
        Ok(footprint::of_name(scope))
    }

    /// The minion's functions that it calls by name.
    fn calls(&self) -> Vec<&str> {
        Vec::new()
    }
}

#[derive(Debug)]
pub struct StateError {
    pub reason: String,
    /// The host lacks something, which under `test=True` an earlier state might have made.
    pub is_missing_prerequisite: bool,
}

pub type Result<T> = std::result::Result<T, StateError>;

pub fn missing_prerequisite(reason: impl ToString) -> StateError {
    StateError { reason: reason.to_string(), is_missing_prerequisite: true }
}

impl From<String> for StateError {
    fn from(reason: String) -> Self {
        Self { reason, is_missing_prerequisite: false }
    }
}

impl From<&str> for StateError {
    fn from(reason: &str) -> Self {
        String::from(reason).into()
    }
}

impl From<Failure> for StateError {
    fn from(failure: Failure) -> Self {
        failure.reason.into()
    }
}

impl From<FileError> for StateError {
    fn from(error: FileError) -> Self {
        let is_missing_prerequisite = error.source.kind() == std::io::ErrorKind::NotFound;
        Self { is_missing_prerequisite, ..Failure::from(error).into() }
    }
}

#[derive(Clone)]
pub struct Report {
    /// `None` stands for changes that were only foreseen.
    pub result: Option<bool>,
    pub comment: String,
    /// A map.
    pub changes: Json,
    pub warnings: Vec<String>,
}

impl Report {
    pub fn new(result: Option<bool>, comment: impl Into<String>) -> Self {
        Self { result, comment: comment.into(), changes: json!({}), warnings: Vec::new() }
    }

    pub fn has_changes(&self) -> bool {
        self.changes.as_object().is_some_and(|changes| !changes.is_empty())
    }

    pub fn add(&mut self, changes: Json) {
        Merging { overwrites: false, merges_lists: true }.merge(&mut self.changes, changes);
    }
}

type Work<'a> = Box<dyn FnOnce(&mut Report) -> Result<()> + 'a>;

pub struct Step<'a> {
    predicted: Json,
    work: Work<'a>,
}

impl<'a> Step<'a> {
    /// The changes are reported only if the work succeeds.
    pub fn new(changes: Json, work: impl FnOnce() -> Result<()> + 'a) -> Self {
        Self::open(changes.clone(), |report| work().map(|()| report.add(changes)))
    }

    /// For work that finds out its changes as it goes, and adds them itself.
    pub fn open(predicted: Json, work: impl FnOnce(&mut Report) -> Result<()> + 'a) -> Self {
        Self { predicted, work: Box::new(work) }
    }

    /// What `test=True` shows, where Salt has other words for it.
    pub fn predicted_as(self, predicted: Json) -> Self {
        Self { predicted, ..self }
    }

    /// With its changes under a key.
    pub fn under(self, key: String) -> Self {
        Self::open(json!({&key: self.predicted}), move |report| {
            let mut own = Report::new(Some(true), "");
            (self.work)(&mut own).map(|()| report.add(json!({key: own.changes})))
        })
    }
}

pub struct Plan<'a> {
    /// The comment if there are no steps.
    unchanged: String,
    predicted: String,
    done: String,
    steps: Vec<Step<'a>>,
    dry_run: Option<Work<'a>>,
    warnings: Vec<String>,
}

impl<'a> Plan<'a> {
    pub fn unchanged(comment: impl Into<String>) -> Self {
        let (predicted, done, steps, dry_run, warnings) = Default::default();
        Self { unchanged: comment.into(), predicted, done, steps, dry_run, warnings }
    }

    /// The comments are for `test=True`, and for afterwards.
    pub fn of(step: Step<'a>, predicted: impl Into<String>, done: impl Into<String>) -> Self {
        Self::unchanged("").or([step], predicted, done)
    }

    /// Adds steps, if there are any, with their comments.
    pub fn or(
        mut self,
        steps: impl IntoIterator<Item = Step<'a>>,
        predicted: impl Into<String>,
        done: impl Into<String>,
    ) -> Self {
        let before = self.steps.len();
        self.steps.extend(steps);
        if self.steps.len() > before {
            for (comment, more) in
                [(&mut self.predicted, predicted.into()), (&mut self.done, done.into())]
            {
                *comment = format!("{comment}\n{more}").trim().into();
            }
        }
        self
    }

    /// For a plan that can tell more by running something that changes nothing.
    pub fn with_dry_run(self, work: impl FnOnce(&mut Report) -> Result<()> + 'a) -> Self {
        Self { dry_run: Some(Box::new(work)), ..self }
    }

    /// After the work, plans `state` again, and fails if that still finds something to do. Programs
    /// can exit with 0 although they have not done what they were asked.
    pub fn confirmed_by(mut self, state: &'a dyn State, scope: &'a Scope) -> Self {
        let confirm = move |report: &mut Report| {
            let again = state.plan(scope)?;
            if !again.has_work() {
                return Ok(());
            }
            let left = again.show().changes;
            if let Some(changes) = report.changes.as_object_mut() {
                changes.retain(|key, _| left.get(key).is_none());
            }
            Err(format!("Its commands have succeeded, yet this is still to change: {left}").into())
        };
        if self.has_work() {
            self.steps.push(Step::open(json!({}), confirm));
        }
        self
    }

    /// For a plan that can do only part of what is wanted. `test=True` foresees the failure.
    pub fn then_fail(mut self, reason: String) -> Self {
        let predicted = reason.clone();
        self.steps.push(Step::new(json!({}), || Err(reason.into())));
        self.with_dry_run(|_| Err(predicted.into()))
    }

    pub fn warn(mut self, warnings: impl IntoIterator<Item = String>) -> Self {
        self.warnings.extend(warnings);
        self
    }

    pub fn has_work(&self) -> bool {
        !self.steps.is_empty()
    }

    pub fn show(self) -> Report {
        let (result, comment) =
            if self.has_work() { (None, self.predicted) } else { (Some(true), self.unchanged) };
        let mut report = Report { warnings: self.warnings, ..Report::new(result, comment) };
        self.steps.into_iter().for_each(|step| report.add(step.predicted));
        perform(self.dry_run, report)
    }

    pub fn carry_out(self) -> Report {
        let comment = if self.has_work() { self.done } else { self.unchanged };
        let report = Report { warnings: self.warnings, ..Report::new(Some(true), comment) };
        perform(self.steps.into_iter().map(|step| step.work), report)
    }
}

/// It stops at the first failure, and keeps the changes up to there.
fn perform<'a>(all: impl IntoIterator<Item = Work<'a>>, mut report: Report) -> Report {
    match all.into_iter().try_for_each(|work| work(&mut report)) {
        Ok(()) => report,
        Err(fault) => Report { result: Some(false), comment: fault.reason, ..report },
    }
}
