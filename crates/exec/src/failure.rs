//! How a function fails, and the outcome that its result becomes.

use brine_messages::limits::{MIB, RETURN_VALUE};
use brine_messages::v1::{Outcome, Status, Value};
use brine_sys::files::FileError;
use prost::Message;
use serde_json::Value as Json;

/// Why a function did not succeed.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub struct Failure {
    pub reason: String,
    /// The return value, if the function has one despite failing.
    pub value: Option<Json>,
    pub retcode: i32,
}

impl From<String> for Failure {
    fn from(reason: String) -> Self {
        Self { reason, value: None, retcode: 1 }
    }
}

impl From<&str> for Failure {
    fn from(reason: &str) -> Self {
        String::from(reason).into()
    }
}

impl From<FileError> for Failure {
    fn from(FileError { action, path, source }: FileError) -> Self {
        format!("The minion cannot {action} {}: {source}.", path.display()).into()
    }
}

pub type Result<T> = std::result::Result<T, Failure>;

/// The outcome of a run whose function has returned `result`. A value that is too large to send
/// makes the run fail.
pub fn outcome(result: Result<Json>) -> Outcome {
    let finished = match result {
        Ok(value) => Outcome {
            value: Some(Value::from(value)),
            retcode: Some(0),
            ..Outcome::new(Status::Succeeded, Some(true), "")
        },
        Err(Failure { reason, value, retcode }) => Outcome {
            value: value.map(Value::from),
            retcode: Some(retcode),
            ..Outcome::new(Status::Failed, Some(true), reason)
        },
    };
    if finished.value.as_ref().is_some_and(|value| value.encoded_len() > RETURN_VALUE) {
        let reason = format!("The return value is over {} MiB.", RETURN_VALUE / MIB);
        return outcome(Err(reason.into()));
    }
    finished
}
