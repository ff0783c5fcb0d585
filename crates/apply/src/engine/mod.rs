//! Drives the requisite scheduler: takes its steps one at a time, runs each, and reports the
//! result.

mod progress;
mod result;
mod step;

use std::collections::HashMap;

use brine_exec::context::MasterAccess;
use brine_exec::{ExecOptions, Failure};
use brine_messages::states::Key;
use brine_module_api::state::plan::Report;
use brine_module_api::state::scope::{Scope, StateRun};
use brine_module_api::state::task::Task;
use brine_sls::states::Chunk;
use brine_sls::states::schedule::{self, Blocker, Decision, Scheduler, Step, StepKind, StepResult};
use serde_json::{Value as Json, json};

use crate::tree::{self, Choice};
use progress::Progress;
use result::{Finished, Start};
use step::StepRun;

const DEFAULT_UMASK: u32 = 0o022;
/// Salt's exit code for a run in which a state has failed.
const STATE_FAILED_RETCODE: i32 = 2;
/// How many failed states the run's reason names.
const NAMED_FAILURES: usize = 5;

/// Whether a change by this state makes Salt reload its modules unasked.
fn installs_python(chunk: &Chunk) -> bool {
    match (chunk.module.as_str(), chunk.function.as_str()) {
        ("pkg" | "pip", _) | ("file", "recurse") => true,
        ("file", "managed") => {
            [".py", ".pyx", ".pyo", ".pyc", ".so"].iter().any(|it| chunk.name.ends_with(it))
        }
        ("file", "symlink") => chunk.name.contains("bin"),
        _ => false,
    }
}

#[derive(Clone, Copy)]
pub struct Settings {
    pub is_test: bool,
    /// For states that have no `failhard` of their own.
    pub failhard: bool,
}

pub struct Engine<'a> {
    run: &'a StateRun,
    /// For opening the tree again, after `reload_grains` or `reload_pillar`.
    choice: Choice,
    tasks: &'a [Task],
    settings: Settings,
    progress: Progress<'a>,
    /// The comment of each prereq check that has failed, by its index among the tasks.
    failed_prereq_checks: HashMap<usize, String>,
    /// The ids of the states that have failed.
    failed: Vec<&'a str>,
    /// A dry run has predicted changes, so the host is not as later states would find it.
    has_unapplied_changes: bool,
    /// Some state is Python's, and so may ask for the results before it.
    has_python: bool,
}

impl<'a> Engine<'a> {
    pub fn new(run: &'a StateRun, choice: Choice, tasks: &'a [Task], settings: Settings) -> Self {
        Self {
            run,
            choice,
            tasks,
            settings,
            progress: Progress::new(run.executor.output()),
            failed_prereq_checks: HashMap::new(),
            failed: Vec::new(),
            has_unapplied_changes: false,
            has_python: tasks
                .iter()
                .any(|task| task.provider.as_ref().is_some_and(|it| it.place().is_some())),
        }
    }

    /// Fails if any state does. The results themselves go to the run's output.
    pub fn run(mut self) -> brine_exec::Result<()> {
        self.progress.planned(self.tasks.iter().filter(|task| task.is_reported()));
        let wanted = self.tasks.iter().filter(|task| task.is_wanted);
        self.run.prefetch.borrow_mut().expect(wanted.flat_map(Task::sources));

        let mut scheduler = self.scheduler();
        loop {
            let Some(step) = scheduler.ready().next() else { break };
            let report = match step.id.kind {
                StepKind::PrereqCheck => self.check_prereq(&step),
                StepKind::Apply | StepKind::Listener => self.run_and_report(&step),
            };
            let result = StepResult { result: report.result, has_changes: report.has_changes() };
            scheduler.record(step.id, result);
        }
        self.progress.over();
        if self.failed.is_empty() { Ok(()) } else { Err(self.failure(scheduler.is_halted())) }
    }

    fn scheduler(&self) -> Scheduler<'a> {
        let Settings { is_test, failhard } = self.settings;
        let states = self.tasks.iter().map(|task| schedule::State {
            chunk: &task.chunk,
            links: &task.links,
            is_wanted: task.is_wanted,
            failhard: !is_test && task.common.failhard.unwrap_or(failhard),
        });
        Scheduler::new(states.collect())
    }

    fn failure(&self, is_halted: bool) -> Failure {
        let named: Vec<String> =
            self.failed.iter().take(NAMED_FAILURES).map(|id| format!("{id:.80}")).collect();
        let more = if self.failed.len() > named.len() { ", …" } else { "" };
        let Progress { begun, total, .. } = self.progress;
        let mut reason =
            format!("{} of {begun} states failed: {}{more}.", self.failed.len(), named.join(", "));
        if is_halted && begun < total {
            reason += &format!(" Because of failhard, the other {} never began.", total - begun);
        }
        Failure { retcode: STATE_FAILED_RETCODE, ..reason.into() }
    }

    fn check_prereq(&mut self, step: &Step) -> Report {
        let report = self.run_step(step).report;
        if report.has_failed() {
            self.failed_prereq_checks.insert(step.id.state, report.comment.clone());
        }
        report
    }

    fn run_and_report(&mut self, step: &Step) -> Report {
        let task = &self.tasks[step.id.state];
        let listener_id;
        let key = if step.id.kind == StepKind::Listener {
            listener_id = format!("listener_{}", task.chunk.id);
            Key { id: &listener_id, function: "mod_watch", ..task.key() }
        } else {
            task.key()
        };
        self.run.executor.exit_if_winding_up();
        let start = Start::now(self.progress.began(&key));
        let library_uses = self.run.executor.library_use().count;
        let mut finished = self.run_step(step);
        let library_use = self.run.executor.library_use();
        finished.report.warnings.extend(task.warnings.iter().cloned());
        self.reload_if_asked(task, &mut finished.report);

        let mut result = finished.to_json(task, key.id, &start);
        let mut report = finished.report;
        report.warnings.extend(self.fire_event(task, &result).err());
        if !report.warnings.is_empty() {
            result["warnings"] = report.warnings.clone().into();
        }
        if library_use.count > library_uses {
            result["salt_library"] = library_use.version.into();
        }
        if self.has_python {
            self.run.results.borrow_mut().insert(key.text(), result.clone());
        }
        self.progress.ended(&key, result);

        if report.has_failed() {
            self.failed.push(&task.chunk.id);
        }
        self.has_unapplied_changes |= report.result.is_none();
        report
    }

    fn run_step(&self, step: &Step) -> Finished {
        let changed = match &step.decision {
            Decision::Run { changed } => changed,
            Decision::Skip(reason) => return Finished::not_run(true, reason.comment()),
            Decision::Blocked(blockers) => {
                return Finished::not_run(false, self.blocked_comment(blockers));
            }
        };
        let task = &self.tasks[step.id.state];
        let is_prereq_check = step.id.kind == StepKind::PrereqCheck;
        let is_test = self.settings.is_test;
        let step_run = StepRun {
            task,
            scope: self.scope(task, changed, step.id.kind),
            progress: &self.progress,
            is_dry_run: is_test || is_prereq_check,
            precedes_changes: is_prereq_check || (is_test && self.has_unapplied_changes),
        };
        step_run.run()
    }

    fn blocked_comment(&self, blockers: &[Blocker]) -> String {
        let mut names: Vec<String> = blockers
            .iter()
            .map(|blocker| &self.tasks[blocker.state].chunk)
            .map(|chunk| format!("{}.{}", chunk.sls, chunk.id))
            .collect();
        names.dedup();
        let mut comment = format!("One or more requisite failed: {}", names.join(", "));
        // A prereq check has no result of its own, so the state that it blocks says why it failed.
        for blocker in blockers {
            let task = &self.tasks[blocker.state];
            let cause = blocker.prereq_check.and_then(|at| self.failed_prereq_checks.get(&at));
            if let Some(cause) = cause.filter(|_| !task.common.no_log) {
                comment += &format!("\n{} would fail: {cause}", task.chunk.id);
            }
        }
        comment
    }

    /// For `reload_modules`, `reload_grains` and `reload_pillar`. Either of the last two reloads both
    /// the grains and the pillar, and so does a state that has set a grain. If that fails, so does the state.
    fn reload_if_asked(&self, task: &Task, report: &mut Report) {
        let may_add_modules = task.common.reload_modules || installs_python(&task.chunk);
        if task.common.force_reload_modules || (may_add_modules && report.has_changes()) {
            self.run.caller.reload();
        }
        let is_asked =
            (task.common.reload_grains || task.common.reload_pillar) && report.has_changes();
        if !(self.run.caller.take_grains_change() || is_asked) || self.settings.is_test {
            return;
        }
        let view = self.run.tree.borrow().view(task.saltenv());
        match tree::reopen(&self.run.caller, &view, &self.run.executor, &self.choice) {
            Ok(tree) => *self.run.tree.borrow_mut() = tree,
            Err(failure) => {
                report.result = Some(false);
                report.comment += &format!("\n{failure}");
            }
        }
    }

    /// Sends the result as an event, if the state has `fire_event`. The error is a warning.
    fn fire_event(&self, task: &'a Task, result: &Json) -> Result<(), String> {
        let has_master = self.run.executor.minion().master_access() != MasterAccess::Local;
        if !task.common.fires_event() || !has_master {
            return Ok(());
        }
        let scope = self.scope(task, &[], StepKind::Apply);
        let event = json!({"tag": task.common.event_tag(&scope), "data": {"ret": result}});
        match scope.call("event.send", event) {
            Ok(_) => Ok(()),
            Err(error) => Err(format!("Its event was not sent. {}", error.reason)),
        }
    }

    fn scope(&self, task: &'a Task, changed: &[usize], kind: StepKind) -> Scope<'a> {
        let common = &task.common;
        let umask = common.umask.as_ref().map(|mask| mask.0);
        let required = task.links.iter().filter(|link| link.requisite.is_requirement());
        Scope {
            run: self.run,
            executor: self.run.executor.with_options(ExecOptions {
                user: common.runas.clone(),
                umask,
                is_secret: common.no_log,
            }),
            chunk: &task.chunk,
            tasks: self.tasks,
            saltenv: task.saltenv(),
            runas: common.runas.as_deref(),
            umask: umask.unwrap_or(DEFAULT_UMASK),
            variables: &task.variables,
            required: required.map(|link| &self.tasks[link.target]).collect(),
            changed: changed.iter().map(|state| &self.tasks[*state].chunk).collect(),
            is_listener: kind == StepKind::Listener,
        }
    }
}
