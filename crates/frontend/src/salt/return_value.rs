//! Fits a run's outcome into Salt's output, which has only a return value for each minion.

use brine_messages::v1::{Outcome, Run, Status, Value};
use serde_json::Value as Json;

/// What is shown under a minion's id. If a run has returned nothing, its status and reason take the
/// place of the value.
pub struct ReturnValue {
    pub value: Json,
    /// The status and reason, if the run did not succeed and `value` doesn't include them.
    pub remark: Option<String>,
}

impl ReturnValue {
    /// Takes the outcome out of the run. For a run that is still open, the value is its status.
    pub fn of_run(run: &mut Run) -> Self {
        let open = match run.current_state.as_str() {
            "" => run.status().name().into(),
            state => format!("{}: {state}", run.status().name()),
        };
        if let Some(lost) = run.outcome.as_mut().filter(|_| !run.current_state.is_empty()) {
            lost.reason +=
                &format!(" The last state known to have begun is {}.", run.current_state);
        }
        run.outcome.take().map_or(Self { value: open.into(), remark: None }, Self::of)
    }

    pub fn of(mut outcome: Outcome) -> Self {
        let status_line = format!("{}: {}", outcome.status().name(), outcome.reason);
        let (value, remark) = match (outcome.value.take().map(Value::into_json), outcome.status()) {
            (value, Status::Succeeded) => (value.unwrap_or_default(), None),
            (None, _) => (status_line.into(), None),
            (Some(Json::Object(nothing)), _) if nothing.is_empty() => (status_line.into(), None),
            // Put the status first, so that output which was cut short is not taken for a whole
            // return value.
            (Some(Json::String(text)), status) if status != Status::Failed => {
                (format!("{status_line}\n{text}").trim_end().into(), None)
            }
            (Some(value), _) => (value, Some(status_line)),
        };
        Self { value, remark }
    }
}
