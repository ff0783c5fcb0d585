//! Removes from a result what differs on every host, so that results that are alike can be grouped.

use brine_messages::functions;
use brine_messages::states::Key;
use brine_messages::v1::{Outcome, Status, Value};
use brine_sls::python;
use serde_json::Value as Json;

use crate::verdict::Verdict;

/// What a run's outcome is compared by.
pub struct Summary {
    pub reason: String,
    pub value: Option<Json>,
    /// The run is a dry run that has succeeded, and has found something to change.
    pub would_change: bool,
}

pub fn summary(function: &str, outcome: Outcome) -> Summary {
    let has_succeeded = outcome.status() == Status::Succeeded;
    let mut would_change = false;
    let mut reason =
        if outcome.common_reason.is_empty() { outcome.reason } else { outcome.common_reason };
    let mut value = outcome.value.map(Value::into_json);
    if functions::runs_a_command(function) {
        value.as_mut().and_then(|value| value.as_object_mut()?.shift_remove("pid"));
    }
    if functions::applies_states(function) {
        let states = value.iter().filter_map(Json::as_object).flat_map(|states| states.values());
        would_change = has_succeeded && states.map(Verdict::of).any(|it| it == Verdict::Differs);
        value = value.map(summarise_states);
        // A list holds the errors of a tree that did not compile, which the reason only repeats.
        if value.as_ref().is_some_and(Json::is_array) {
            reason = "Nothing was applied.".into();
        }
    }
    Summary { reason, value, would_change }
}

/// Summarises the results of states: a line for each state that was not clean, the warnings, and a
/// count of the clean states. Times and changes are left out, as they differ from host to host.
fn summarise_states(value: Json) -> Json {
    let Json::Object(states) = value else { return value };
    let line = |(key, state): (&String, &Json)| {
        let Key { module, id, function, .. } = Key::parse(key);
        match Verdict::of(state) {
            Verdict::Clean => None,
            Verdict::Failed => Some(format!(
                "Failed: {module}.{function} {id}: {}",
                python::text(&state["comment"])
            )),
            verdict => Some(format!("{verdict}: {module}.{function} {id}")),
        }
    };
    let lines: Vec<String> = states.iter().filter_map(line).collect();
    let clean = format!("Clean: {}", states.len() - lines.len());
    let warnings = states.values().filter_map(|state| state["warnings"].as_array()).flatten();
    [lines, warnings.map(|text| format!("Warning: {}", python::text(text))).collect(), vec![clean]]
        .concat()
        .join("\n")
        .into()
}
