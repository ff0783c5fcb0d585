//! Checks an outcome that a minion reports against the guarantees and the size limits.

use brine_messages::limits::{KIB, MIB, NESTING, RETURN_VALUE};
use brine_messages::v1::{Outcome, Status, Value};
use prost::Message;

use super::lost;

const MAX_REASON: usize = 2000;
const MAX_OUTPUT_REFERENCES: usize = 4;

/// Returns the outcome to store: trimmed to the limits, or `lost` if it contradicts what the master
/// knows. `known` is the run's last status on the master.
pub fn validate_outcome(
    mut outcome: Outcome,
    known: Status,
    cancelled_by: Option<&str>,
) -> Outcome {
    // After a reboot the master may know of a start that the spool has lost.
    if known == Status::Running {
        outcome.ran.get_or_insert(true);
    }
    let status = outcome.status();
    let denies_a_start = known == Status::Running && outcome.ran == Some(false);
    if !status.allows(outcome.ran)
        || denies_a_start
        || matches!(status, Status::Lost | Status::Undelivered | Status::Skipped)
    {
        return lost(
            known,
            "The minion reported an outcome that this master cannot accept: compare their versions.",
        );
    }
    if outcome.value.take_if(|value| !is_valid_value(value)).is_some()
        && status == Status::Succeeded
    {
        outcome.set_status(Status::Failed);
        outcome.reason = format!(
            "The return value is over {} MiB or nested more than {NESTING} deep.",
            RETURN_VALUE / MIB
        );
    }
    if outcome.sealed_value.len() > RETURN_VALUE + KIB {
        outcome.sealed_value.clear();
    }
    // Only the master sets these. A minion could hide its reason in a group, or avoid a retry.
    outcome.common_reason.clear();
    outcome.target_undecided = false;
    outcome.signal = outcome.signal.chars().take(20).collect();
    outcome.salt_library = outcome.salt_library.chars().take(40).collect();
    let reason: String = outcome.reason.chars().take(MAX_REASON).collect();
    outcome.reason = match outcome.status() {
        Status::Succeeded => String::new(),
        Status::Cancelled => {
            format!(
                "Cancelled by {}: {reason}",
                cancelled_by.unwrap_or("a signal to its supervisor")
            )
        }
        _ if reason.is_empty() => "The minion gave no reason.".into(),
        _ => reason,
    };
    outcome
}

/// Whether this return value is small and shallow enough for clients to decode.
pub fn is_valid_value(value: &Value) -> bool {
    value.nesting() <= NESTING
        && value.encoded_len() <= RETURN_VALUE
        && value.output_references() <= MAX_OUTPUT_REFERENCES
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_minion_cannot_take_back_a_start_or_report_an_open_status() {
        assert_eq!(
            validate_outcome(Outcome::rejected("no"), Status::Running, None).status(),
            Status::Lost
        );
        assert_eq!(
            validate_outcome(Outcome::rejected("no"), Status::Starting, None).status(),
            Status::Rejected
        );
        assert_eq!(
            validate_outcome(Outcome::new(Status::Running, Some(true), ""), Status::Running, None)
                .status(),
            Status::Lost
        );
    }

    #[test]
    fn a_value_that_clients_could_not_decode_fails_the_run() {
        let deep = (0..=NESTING).fold(Value::from(true), |inner, _| vec![inner].into());
        let outcome =
            Outcome { value: Some(deep), ..Outcome::new(Status::Succeeded, Some(true), "") };
        let validated = validate_outcome(outcome, Status::Queued, None);
        assert_eq!((validated.status(), validated.value), (Status::Failed, None));
    }
}
