//! Takes the states in their order, and tells of each.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use brine_exec::context::MasterAccess;
use brine_exec::{ExecOptions, Failure};
use brine_messages::states::{Key, Step};
use brine_module_api::state::common::{self, Retry};
use brine_module_api::state::plan::{Plan, Report, Result};
use brine_module_api::state::scope::{Scope, StateRun};
use brine_module_api::state::task::Task;
use brine_sls::{data, python};
use nix::sys::stat::{Mode, umask};
use serde_json::{Value as Json, json};

use crate::progress;
use crate::requisites::{self, Verdict};
use crate::tree::{self, Choice};

const DEFAULT_UMASK: u32 = 0o022;
/// Salt's, for a run in which a state has failed.
const RETCODE: i32 = 2;

#[derive(Clone, Copy)]
pub struct Settings {
    pub is_test: bool,
    pub failhard: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Turn {
    Own,
    /// For a `prereq`. It is never applied, and not reported.
    Trial,
    /// At the end of the run, for `listen`.
    Listener,
}

pub struct Engine<'a> {
    run: &'a StateRun,
    /// For opening the tree again, after `reload_grains` or `reload_pillar`.
    choice: Choice,
    tasks: &'a [Task],
    settings: Settings,
    reports: HashMap<usize, Report>,
    /// By key.
    trials: HashMap<String, Report>,
    begun: u32,
    total: u32,
    failed: Vec<&'a str>,
    /// Some state has foreseen changes, so the host is not as a later one would find it.
    is_behind: bool,
}

impl<'a> Engine<'a> {
    pub fn new(run: &'a StateRun, choice: Choice, tasks: &'a [Task], settings: Settings) -> Self {
        let total =
            tasks.iter().filter(|task| task.is_wanted && !task.chunk.is_trial).count() as u32;
        let (reports, trials, begun, failed, is_behind) = Default::default();
        Self { run, choice, tasks, settings, reports, trials, begun, total, failed, is_behind }
    }

    pub fn run(mut self) -> brine_exec::Result<()> {
        let wanted = || self.tasks.iter().enumerate().filter(|(_, task)| task.is_wanted);
        let planned = |(_, task): (_, &Task)| Step::Planned {
            key: task.key().text(),
            sls: task.chunk.sls.clone(),
        };
        progress::tell(wanted().filter(|(_, task)| !task.chunk.is_trial).map(planned));
        self.run.prefetch.borrow_mut().expect(wanted().flat_map(|(_, task)| task.sources()));
        let order: Vec<_> = wanted().collect();
        let is_whole = order.iter().all(|(at, task)| self.take_turn(*at, task))
            && order.iter().all(|(_, task)| self.listen(task));
        progress::tell([Step::Over]);

        if self.failed.is_empty() {
            return Ok(());
        }
        let named: Vec<String> = self.failed.iter().take(5).map(|id| format!("{id:.80}")).collect();
        let more = if self.failed.len() > named.len() { ", …" } else { "" };
        let mut reason = format!(
            "{} of {} states failed: {}{more}.",
            self.failed.len(),
            self.begun,
            named.join(", ")
        );
        if !is_whole && self.begun < self.total {
            reason += &format!(
                " Because of failhard, the other {} never began.",
                self.total - self.begun
            );
        }
        Err(Failure { retcode: RETCODE, ..reason.into() })
    }

    /// What the results so far mean for a state.
    fn judge(&self, task: &Task) -> Verdict {
        let earlier = task.links.iter().filter_map(|(name, other)| {
            let report = if *name == "prereq" {
                self.trials.get(&self.tasks[*other].key().text())
            } else {
                self.reports.get(other)
            };
            Some((*name, *other, report?))
        });
        requisites::judge(&earlier.collect::<Vec<_>>())
    }

    /// Returns whether the run goes on.
    fn take_turn(&mut self, at: usize, task: &'a Task) -> bool {
        let verdict = self.judge(task);
        if task.chunk.is_trial {
            let (report, _) = self.decide(task, &verdict, Turn::Trial);
            self.trials.insert(task.key().text(), report);
            return true;
        }
        let (report, goes_on) = self.report(task, task.key(), &verdict, Turn::Own);
        self.reports.insert(at, report);
        goes_on
    }

    /// A failed requisite stops a listener, as does a failed state that it listens to: a service
    /// must not restart with a config that is broken or half written.
    fn listen(&mut self, task: &'a Task) -> bool {
        let heard = |test: fn(&Report) -> bool| -> Vec<usize> {
            let states = task.links.iter().filter(|(name, _)| *name == "listen").map(|(_, at)| *at);
            states.filter(|at| self.reports.get(at).is_some_and(test)).collect()
        };
        let changed = heard(Report::has_changes);
        if task.chunk.is_trial || changed.is_empty() {
            return true;
        }
        let mut failed = heard(|report| report.result == Some(false));
        if let Verdict::Blocked(requisites) = self.judge(task) {
            failed.extend(requisites);
        }
        let verdict =
            if failed.is_empty() { Verdict::Run(changed) } else { Verdict::Blocked(failed) };
        let id = format!("listener_{}", task.chunk.id);
        let key = Key { id: &id, function: "mod_watch", ..task.key() };
        self.report(task, key, &verdict, Turn::Listener).1
    }

    /// Also returns whether the run goes on.
    fn report(
        &mut self,
        task: &'a Task,
        key: Key,
        verdict: &Verdict,
        turn: Turn,
    ) -> (Report, bool) {
        self.run.executor.exit_if_winding_up();
        self.begun += 1;
        let (text, number, total) = (key.text(), self.begun, self.total);
        progress::tell([Step::Began { key: text.clone(), number, total }]);
        let (start_time, start) = (chrono::Local::now(), Instant::now());
        let (mut report, flag) = self.decide(task, verdict, turn);
        report.warnings.extend(task.warnings.iter().cloned());
        if report.has_changes()
            && !self.settings.is_test
            && (task.common.reload_grains || task.common.reload_pillar)
            && let Err(failure) = self.reload()
        {
            report = Report {
                result: Some(false),
                comment: format!("{}\n{failure}", report.comment),
                ..report
            };
        }

        let mut result = json!({
            "name": task.chunk.data.get("name"), "changes": data::untyped(report.changes.clone()), "result": report.result,
            "comment": report.comment, "__sls__": task.chunk.sls, "__run_num__": number - 1,
            "start_time": start_time.format("%H:%M:%S%.6f").to_string(),
            "duration": start.elapsed().as_micros() as f64 / 1000.0, "__id__": key.id,
        });
        flag.into_iter().for_each(|(name, value)| result[name] = value.into());
        if task.common.no_log {
            (result["name"], result["comment"]) = (common::hidden(), common::hidden());
            result["changes"] =
                if report.has_changes() { json!({"hidden": common::hidden()}) } else { json!({}) };
        }
        report.warnings.extend(self.fire_event(task, &result));
        if !report.warnings.is_empty() {
            result["warnings"] = report.warnings.clone().into();
        }
        progress::tell_result(&text, number, total, result);

        let has_failed = report.result == Some(false);
        self.failed.extend(has_failed.then_some(&*task.chunk.id));
        self.is_behind |= report.result.is_none();
        let stops = has_failed
            && !self.settings.is_test
            && task.common.failhard.unwrap_or(self.settings.failhard);
        (report, !stops)
    }

    /// Takes the grains and the pillar anew.
    fn reload(&self) -> brine_exec::Result<()> {
        let (tree, _) = tree::open(self.run.registry, &self.run.executor, self.choice.clone())?;
        self.run.tree.replace(tree);
        Ok(())
    }

    /// Returns a warning if it cannot.
    fn fire_event(&self, task: &Task, result: &Json) -> Option<String> {
        let is_wanted = brine_module_api::arguments::is_true(&task.common.fire_event)
            && self.run.executor.minion().master_access() != MasterAccess::Local;
        let scope = is_wanted.then(|| self.scope(task, &[], Turn::Own))?;
        let sent = scope.call(
            "event.send",
            json!({"tag": task.common.event_tag(&scope)?, "data": {"ret": result}}),
        );
        sent.err().map(|fault| format!("Its event was not sent. {}", fault.reason))
    }

    fn scope(&self, task: &'a Task, changed: &[usize], turn: Turn) -> Scope<'a> {
        let (common, chunk) = (&task.common, &task.chunk);
        let mask = common.umask.as_ref().map(|mask| mask.0);
        let required = task
            .links
            .iter()
            .filter(|(name, _)| name.starts_with("require") || name.starts_with("watch"));
        Scope {
            run: self.run,
            executor: self.run.executor.with_options(ExecOptions {
                user: common.runas.clone(),
                umask: mask,
                is_secret: common.no_log,
            }),
            chunk,
            tasks: self.tasks,
            saltenv: task.saltenv(),
            runas: common.runas.as_deref(),
            umask: mask.unwrap_or(DEFAULT_UMASK),
            variables: &task.variables,
            required: required.map(|(_, other)| &self.tasks[*other]).collect(),
            changed: changed.iter().map(|other| &self.tasks[*other].chunk).collect(),
            is_planned_first: turn != Turn::Listener,
        }
    }

    /// A trial has no result of its own, so the state that it blocks must tell why it failed.
    fn failure_of_trial(&self, at: usize) -> Option<String> {
        let task = &self.tasks[at];
        let trial = self.trials.get(&task.key().text())?;
        (trial.result == Some(false) && !self.reports.contains_key(&at) && !task.common.no_log)
            .then(|| format!("\n{} would fail: {}", task.chunk.id, trial.comment))
    }

    /// Also gives the field by which Salt marks a state that was passed over.
    fn decide(
        &self,
        task: &'a Task,
        verdict: &Verdict,
        turn: Turn,
    ) -> (Report, Option<(&'static str, bool)>) {
        let passed_over = |result, comment: String| {
            (Report::new(Some(result), comment), Some(("__state_ran__", false)))
        };
        let changed = match verdict {
            Verdict::Run(changed) => changed,
            Verdict::Needless(comment) => return passed_over(true, (*comment).into()),
            Verdict::Blocked(failed) => {
                let mut names: Vec<String> = failed
                    .iter()
                    .map(|at| &self.tasks[*at].chunk)
                    .map(|chunk| format!("{}.{}", chunk.sls, chunk.id))
                    .collect();
                names.dedup();
                let mut comment = format!("One or more requisite failed: {}", names.join(", "));
                comment.extend(failed.iter().filter_map(|at| self.failure_of_trial(*at)));
                return passed_over(false, comment);
            }
        };
        let (scope, only_shows) =
            (self.scope(task, changed, turn), self.settings.is_test || turn == Turn::Trial);
        umask(Mode::from_bits_truncate(scope.umask));
        let (Retry { attempts, interval, splay, until }, mut earlier) =
            (&task.common.retry, Report::new(None, ""));
        for attempt in 1.. {
            let mut report = match self.attempt(task, &scope, turn, only_shows) {
                Ok(Ok(report)) => report,
                Ok(Err(comment)) => {
                    return (
                        Report {
                            changes: earlier.changes,
                            ..Report::new(Some(true), earlier.comment + &comment)
                        },
                        Some(("skip_watch", true)),
                    );
                }
                Err(fault)
                    if fault.is_missing_prerequisite
                        && (turn == Turn::Trial || (only_shows && self.is_behind)) =>
                {
                    let comment = format!(
                        "{}\nIt will fail unless an earlier state provides that.",
                        fault.reason
                    );
                    Report {
                        changes: json!({"unknown": "it depends on an earlier state"}),
                        ..Report::new(None, comment)
                    }
                }
                Err(fault) => Report::new(Some(false), fault.reason),
            };
            earlier.add(std::mem::take(&mut report.changes));
            if only_shows || report.result == Some(*until) || attempt >= *attempts {
                return (
                    Report {
                        comment: earlier.comment + &report.comment,
                        changes: earlier.changes,
                        ..report
                    },
                    None,
                );
            }
            let result = python::repr(&report.result.into());
            earlier.comment += &format!(
                "Attempt {attempt}: Returned a result of \"{result}\", with the following comment: \"{}\"\n",
                report.comment
            );
            self.run.executor.exit_if_winding_up();
            self.run.prefetch.borrow_mut().forget();
            std::thread::sleep(Duration::from_secs(
                interval.saturating_add(fastrand::i64(0..=*splay)).unsigned_abs(),
            ));
        }
        (earlier, None)
    }

    /// The inner error is the comment of an `onlyif`, `unless` or `creates` that keeps it from running.
    fn attempt(
        &self,
        task: &Task,
        scope: &Scope,
        turn: Turn,
        only_shows: bool,
    ) -> Result<std::result::Result<Report, String>> {
        let state = task.state.as_ref().map_err(String::clone)?;
        if let Some(comment) = task.common.reason_to_skip(scope)? {
            return Ok(Err(comment));
        }
        let finish = |plan: Plan| match (only_shows, plan.has_work()) {
            (true, _) => plan.show(),
            (false, has_work) => {
                if has_work {
                    progress::sync();
                    self.run.prefetch.borrow_mut().forget();
                }
                plan.carry_out()
            }
        };
        let mut report = match turn {
            Turn::Listener => Report::new(
                Some(true),
                format!("{} states do not react to changes.", task.chunk.module),
            ),
            _ => finish(state.plan(scope)?),
        };
        if !scope.changed.is_empty()
            && !report.has_changes()
            && report.result != Some(false)
            && let Some(plan) = state.mod_watch(scope)
        {
            report = finish(plan?);
        }
        if !only_shows && !task.common.check_cmd.0.is_empty() {
            let passes = |all, command: &String| {
                Ok::<_, brine_module_api::state::plan::StateError>(
                    all && common::succeeds(scope, command, Default::default())?,
                )
            };
            let (result, comment) = match task.common.check_cmd.0.iter().try_fold(true, passes) {
                Ok(true) => (true, "check_cmd determined the state succeeded".into()),
                Ok(false) => (false, "check_cmd determined the state failed".into()),
                Err(fault) => (false, fault.reason),
            };
            report = Report { result: Some(result), comment, ..report };
        }
        Ok(Ok(report))
    }
}
