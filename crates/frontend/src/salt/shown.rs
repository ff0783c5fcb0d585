use brine_messages::v1::{Outcome, Run, Status, Value};
use serde_json::Value as Json;

/// What stands under a minion's id, where Salt has only a return value.
pub struct Shown {
    pub value: Json,
    /// The status and reason, if the run did not succeed and the value doesn't say so.
    pub remark: Option<String>,
}

impl Shown {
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
        let verdict = format!("{}: {}", outcome.status().name(), outcome.reason);
        let (value, remark) = match (outcome.value.take().map(Value::into_json), outcome.status()) {
            (value, Status::Succeeded) => (value.unwrap_or_default(), None),
            (None, _) => (verdict.into(), None),
            (Some(Json::Object(nothing)), _) if nothing.is_empty() => (verdict.into(), None),
            // Output that was cut short must not pass for a whole return value.
            (Some(Json::String(text)), status) if status != Status::Failed => {
                (format!("{verdict}\n{text}").trim_end().into(), None)
            }
            (Some(value), _) => (value, Some(verdict)),
        };
        Self { value, remark }
    }
}
