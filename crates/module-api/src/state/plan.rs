//! The [`State`] trait, the [`Plan`] that a state returns, and the [`Report`] that comes of a plan.

use std::path::Path;

use brine_exec::Failure;
use brine_sls::pillar::Merging;
use brine_sys::files::FileError;
use serde_json::{Value as Json, json};

use super::footprint::{self, Footprint};
use super::scope::Scope;

/// Implemented by the struct of a state's arguments.
pub trait State {
    /// Compares the host with the arguments, and returns the steps that would make them agree. The
    /// engine calls it under `test=True` too, so it must change nothing but caches.
    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>>;

    /// Salt's `mod_watch`. The engine calls it when a watched state has changed and `plan` has
    /// changed nothing, and for `listen`. `None` means that the state does not react. Declare a
    /// state that overrides this with [`with_mod_watch`](crate::StateFunction::with_mod_watch).
    fn mod_watch<'a>(&'a self, _: &'a Scope) -> Option<Result<Plan<'a>>> {
        None
    }

    /// Checks the arguments against one another. The engine calls it for all states before it
    /// applies any, and so does `brine lint`, so it must not depend on the host.
    fn check(&self) -> std::result::Result<(), String> {
        Ok(())
    }

    /// The paths that this state manages. A state that requires this one asks for them before it
    /// cleans the folder `within`, so paths outside that folder may be left out. A state must
    /// override this unless its `name` is its only path.
    fn footprint(&self, scope: &Scope, _within: &Path) -> Result<Vec<Footprint>> {
        Ok(footprint::of_name(scope))
    }

    /// The calls that this state makes by name. If a function does not exist, or does not take the
    /// arguments, nothing is applied.
    fn calls(&self) -> Vec<NamedCall<'_>> {
        Vec::new()
    }
}

pub struct NamedCall<'a> {
    pub function: &'a str,
    pub args: Vec<Json>,
    pub keywords: brine_sls::Keywords,
}

/// Why a state has failed. The reason becomes its comment.
#[derive(Debug)]
pub struct StateError {
    pub reason: String,
    /// The host lacks something that an earlier state may provide. In a dry run, which applies no
    /// earlier state, that is not yet a failure.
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

/// What a state has done, or in a dry run would do.
#[derive(Clone)]
pub struct Report {
    /// Salt's `result`: `None` if a dry run predicts changes.
    pub result: Option<bool>,
    pub comment: String,
    /// Always a map.
    pub changes: Json,
    pub warnings: Vec<String>,
    /// Whether `mod_watch` is to follow, if a watched state has changed. By default it does unless
    /// this state has changes of its own.
    pub wants_mod_watch: Option<bool>,
}

impl Report {
    pub fn new(result: Option<bool>, comment: impl Into<String>) -> Self {
        Self {
            result,
            comment: comment.into(),
            changes: json!({}),
            warnings: Vec::new(),
            wants_mod_watch: None,
        }
    }

    pub fn has_failed(&self) -> bool {
        self.result == Some(false)
    }

    pub fn has_changes(&self) -> bool {
        self.changes.as_object().is_some_and(|changes| !changes.is_empty())
    }

    /// Merges more changes into the report's.
    pub fn add(&mut self, changes: Json) {
        Merging { overwrites: false, merges_lists: true }.merge(&mut self.changes, changes);
    }
}

type Work<'a> = Box<dyn FnOnce(&mut Report) -> Result<()> + 'a>;

/// One change to the host.
pub struct Step<'a> {
    /// The changes that a dry run shows.
    predicted: Json,
    work: Work<'a>,
}

impl<'a> Step<'a> {
    /// The changes are reported only if the work succeeds.
    pub fn new(changes: Json, work: impl FnOnce() -> Result<()> + 'a) -> Self {
        Self::reporting(changes.clone(), |report| work().map(|()| report.add(changes)))
    }

    /// For work that learns its changes as it goes, and adds them to the report itself.
    pub fn reporting(predicted: Json, work: impl FnOnce(&mut Report) -> Result<()> + 'a) -> Self {
        Self { predicted, work: Box::new(work) }
    }

    /// Sets the changes that a dry run shows, where Salt words those differently from the changes
    /// of a real run.
    pub fn predicted_as(self, predicted: Json) -> Self {
        Self { predicted, ..self }
    }

    /// Nests the step's changes under `key`.
    pub fn under(self, key: String) -> Self {
        Self::reporting(json!({&key: self.predicted}), move |report| {
            let mut own = Report::new(Some(true), "");
            (self.work)(&mut own).map(|()| report.add(json!({key: own.changes})))
        })
    }
}

/// The steps that a state would take, and its comment for each way in which that can go.
pub struct Plan<'a> {
    /// The comment if there are no steps.
    unchanged: String,
    /// The comment of a dry run.
    predicted: String,
    /// The comment once all steps have succeeded.
    done: String,
    steps: Vec<Step<'a>>,
    dry_run: Option<Work<'a>>,
    warnings: Vec<String>,
}

impl<'a> Plan<'a> {
    /// A plan with no steps.
    pub fn unchanged(comment: impl Into<String>) -> Self {
        Self {
            unchanged: comment.into(),
            predicted: String::new(),
            done: String::new(),
            steps: Vec::new(),
            dry_run: None,
            warnings: Vec::new(),
        }
    }

    /// A plan of one step. `predicted` is the comment of a dry run, and `done` that of a real one.
    pub fn of(step: Step<'a>, predicted: impl Into<String>, done: impl Into<String>) -> Self {
        Self::unchanged("").or([step], predicted, done)
    }

    /// For a state that cannot plan. `apply` is called once, and is told whether that is a dry run.
    pub fn opaque(apply: impl Fn(bool) -> Result<Report> + Copy + 'a) -> Self {
        let work =
            move |is_dry_run| move |report: &mut Report| apply(is_dry_run).map(|own| *report = own);
        Self::of(Step::reporting(json!({}), work(false)), "", "").with_dry_run(work(true))
    }

    /// Adds steps, if there are any, with their comments. So `Plan::unchanged(…).or(steps, …)` has
    /// the first comment only if there are no steps.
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

    /// Adds work that only a dry run does, to report more. That work must change nothing.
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
            self.steps.push(Step::reporting(json!({}), confirm));
        }
        self
    }

    /// For a plan that can do only part of what is wanted. A dry run predicts the failure.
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

    /// The report of a dry run.
    pub fn show(self) -> Report {
        let mut report = if self.has_work() {
            Report::new(None, self.predicted)
        } else {
            Report::new(Some(true), self.unchanged)
        };
        report.warnings = self.warnings;
        for step in self.steps {
            report.add(step.predicted);
        }
        perform(self.dry_run, report)
    }

    pub fn carry_out(self) -> Report {
        let comment = if self.has_work() { self.done } else { self.unchanged };
        let report = Report { warnings: self.warnings, ..Report::new(Some(true), comment) };
        perform(self.steps.into_iter().map(|step| step.work), report)
    }
}

/// Stops at the first failure. The report keeps the changes that were made up to there.
fn perform<'a>(all: impl IntoIterator<Item = Work<'a>>, mut report: Report) -> Report {
    match all.into_iter().try_for_each(|work| work(&mut report)) {
        Ok(()) => report,
        Err(error) => Report { result: Some(false), comment: error.reason, ..report },
    }
}
