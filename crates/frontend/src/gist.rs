//! A result without what differs on every host, so that those which are alike can be grouped.

use brine_messages::states::{self, Key, NOT_BEGUN, RUNNING};
use brine_messages::v1::{Outcome, Value};
use brine_sls::python;
use serde_json::Value as Json;

/// Its reason and its value.
pub fn of(function: &str, outcome: Outcome) -> (String, Option<Json>) {
    let (mut reason, mut value) = (outcome.reason, outcome.value.map(Value::into_json));
    if function.starts_with("cmd.") {
        value.as_mut().and_then(|value| value.as_object_mut()?.shift_remove("pid"));
    }
    if states::are_applied_by(function) {
        value = value.map(digest);
        // The errors are its value too.
        if value.as_ref().is_some_and(Json::is_array) {
            reason = "Nothing was applied.".into();
        }
    }
    match reason.split_once("; it was last seen at") {
        Some((reason, _)) => (format!("{reason}."), value),
        None => (reason, value),
    }
}

pub fn has_changes(state: &Json) -> bool {
    state["changes"].as_object().is_some_and(|changes| !changes.is_empty())
}

/// The result of one state, in a word or two.
pub fn verdict(state: &Json) -> &'static str {
    match (state["status"].as_str(), state["result"].as_bool()) {
        (Some(RUNNING), _) => "Cut short",
        (Some(NOT_BEGUN), _) => "Not begun",
        (Some(_), _) => "Unknown",
        (_, Some(false)) => "Failed",
        (_, None) => "Differs",
        _ if has_changes(state) => "Changed",
        _ => "Clean",
    }
}

/// For `--out=grouped`: the states that were not clean, without what differs from host to host.
fn digest(value: Json) -> Json {
    let Json::Object(states) = value else { return value };
    let line = |(key, state): (&String, &Json)| {
        let Key { module, id, function, .. } = Key::parse(key);
        match verdict(state) {
            "Clean" => None,
            "Failed" => Some(format!(
                "Failed: {module}.{function} {id}: {}",
                python::text(&state["comment"])
            )),
            word => Some(format!("{word}: {module}.{function} {id}")),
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
