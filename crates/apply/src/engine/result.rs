//! A state's result, in the form that Salt returns.

use std::time::Instant;

use brine_module_api::state::plan::Report;
use brine_module_api::state::task::Task;
use brine_sls::data;
use chrono::{DateTime, Local};
use serde_json::{Value as Json, json};

/// What stands for anything that `no_log` hides.
const HIDDEN: &str = "**********";

/// When a state began.
pub struct Start {
    /// How many states began before it.
    run_number: u32,
    time: DateTime<Local>,
    instant: Instant,
}

impl Start {
    pub fn now(run_number: u32) -> Self {
        Self { run_number, time: Local::now(), instant: Instant::now() }
    }
}

/// What has kept a state from running. Salt marks each with a field of its own.
#[derive(Clone, Copy)]
pub enum NotRun {
    Requisite,
    /// `onlyif`, `unless` or `creates`.
    Condition,
}

/// A step that is over.
pub struct Finished {
    pub report: Report,
    pub not_run: Option<NotRun>,
}

impl Finished {
    /// For a state that its requisites have blocked or skipped.
    pub fn not_run(result: bool, comment: impl Into<String>) -> Self {
        Self { report: Report::new(Some(result), comment), not_run: Some(NotRun::Requisite) }
    }

    /// The result without its warnings, which the event of `fire_event` does not have. `id` is the
    /// task's own, except for a listener.
    pub fn to_json(&self, task: &Task, id: &str, start: &Start) -> Json {
        let report = &self.report;
        let mut result = json!({
            "name": task.chunk.data.get("name"),
            "changes": data::untyped(report.changes.clone()),
            "result": report.result,
            "comment": report.comment,
            "__sls__": task.chunk.sls,
            "__run_num__": start.run_number,
            "start_time": start.time.format("%H:%M:%S%.6f").to_string(),
            "duration": start.instant.elapsed().as_micros() as f64 / 1000.0,
            "__id__": id,
        });
        match self.not_run {
            Some(NotRun::Requisite) => result["__state_ran__"] = false.into(),
            Some(NotRun::Condition) => result["skip_watch"] = true.into(),
            None => {}
        }
        if task.common.no_log {
            result["name"] = HIDDEN.into();
            result["comment"] = HIDDEN.into();
            result["changes"] =
                if report.has_changes() { json!({"hidden": HIDDEN}) } else { json!({}) };
        }
        result
    }
}
