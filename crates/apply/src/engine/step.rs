//! Runs one state whose requisites allow it: its conditions, its plan, its `mod_watch`, its
//! `check_cmd`, and its retries.

use std::time::Duration;

use brine_module_api::state::common::Retry;
use brine_module_api::state::plan::{Plan, Report, Result, StateError};
use brine_module_api::state::scope::Scope;
use brine_module_api::state::task::Task;
use brine_sls::python;
use nix::sys::stat::{Mode, umask};
use serde_json::json;

use super::progress::Progress;
use super::result::{Finished, NotRun};

pub struct StepRun<'a> {
    pub task: &'a Task,
    pub scope: Scope<'a>,
    pub progress: &'a Progress<'a>,
    /// The plan is shown, and not carried out.
    pub is_dry_run: bool,
    /// In a real run, other states would change the host first. They may provide what this state
    /// finds missing.
    pub precedes_changes: bool,
}

/// How one try of a state has ended.
enum Attempt {
    Ran(Report),
    /// `onlyif`, `unless` or `creates` has kept the state from running, with this comment.
    Skipped(String),
}

impl StepRun<'_> {
    /// Tries the state as often as its `retry` says. The report has the changes of all attempts.
    pub fn run(&self) -> Finished {
        umask(Mode::from_bits_truncate(self.scope.umask));
        let retry = &self.task.common.retry;
        let mut so_far = Report::new(Some(true), "");
        let mut number = 1;
        loop {
            let report = match self.attempt() {
                Ok(Attempt::Ran(report)) => report,
                Ok(Attempt::Skipped(comment)) => {
                    so_far.comment += &comment;
                    return Finished { report: so_far, not_run: Some(NotRun::Condition) };
                }
                Err(error) => self.report_of(error),
            };
            so_far.add(report.changes);
            if self.is_dry_run || report.result == Some(retry.until) || number >= retry.attempts {
                so_far.result = report.result;
                so_far.comment += &report.comment;
                so_far.warnings = report.warnings;
                return Finished { report: so_far, not_run: None };
            }
            so_far.comment += &format!(
                "Attempt {number}: Returned a result of \"{}\", with the following comment: \"{}\"\n",
                python::repr(&report.result.into()),
                report.comment
            );
            self.wait_to_retry(retry);
            number += 1;
        }
    }

    fn wait_to_retry(&self, retry: &Retry) {
        self.scope.executor.exit_if_winding_up();
        self.scope.run.prefetch.borrow_mut().clear();
        let seconds = retry.interval.saturating_add(fastrand::i64(0..=retry.splay));
        std::thread::sleep(Duration::from_secs(seconds.unsigned_abs()));
    }

    fn report_of(&self, error: StateError) -> Report {
        if !(error.is_missing_prerequisite && self.precedes_changes) {
            return Report::new(Some(false), error.reason);
        }
        let comment =
            format!("{}\nIt will fail unless an earlier state provides that.", error.reason);
        Report {
            changes: json!({"unknown": "it depends on an earlier state"}),
            ..Report::new(None, comment)
        }
    }

    fn attempt(&self) -> Result<Attempt> {
        let Self { task, scope, .. } = self;
        let state = task.state.as_ref().map_err(String::clone)?;
        if let Some(comment) = task.common.reason_to_skip(scope)? {
            return Ok(Attempt::Skipped(comment));
        }
        let mut report = if scope.is_listener {
            // A listener calls only `mod_watch`. This is its report if the state has none.
            let comment = format!("{} states do not react to changes.", task.chunk.module);
            Report::new(Some(true), comment)
        } else {
            self.finish(state.plan(scope)?)
        };
        if !scope.changed.is_empty()
            && report.wants_mod_watch.unwrap_or(!report.has_changes())
            && !report.has_failed()
            && let Some(plan) = state.mod_watch(scope)
        {
            let earlier = std::mem::replace(&mut report, self.finish(plan?));
            report.add(earlier.changes);
        }
        if !self.is_dry_run && !task.common.check_cmd.0.is_empty() {
            let passes = task.common.passes_check_cmd(scope);
            report.result = Some(matches!(passes, Ok(true)));
            report.comment = match passes {
                Ok(true) => "check_cmd determined the state succeeded".into(),
                Ok(false) => "check_cmd determined the state failed".into(),
                Err(error) => error.reason,
            };
        }
        Ok(Attempt::Ran(report))
    }

    /// Shows the plan, or carries it out.
    fn finish(&self, plan: Plan) -> Report {
        if self.is_dry_run {
            return plan.show();
        }
        if plan.has_work() {
            self.progress.sync();
            self.scope.run.prefetch.borrow_mut().clear();
        }
        plan.carry_out()
    }
}
