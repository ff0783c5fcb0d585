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
    /// What it has to show all the same.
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

pub fn outcome(result: Result<Json>) -> Outcome {
    let (status, reason, value, retcode) = match result {
        Ok(value) => (Status::Succeeded, String::new(), Some(value), 0),
        Err(Failure { reason, value, retcode }) => (Status::Failed, reason, value, retcode),
    };
    let value = value.map(Value::from);
    if value.as_ref().is_some_and(|value| value.encoded_len() > RETURN_VALUE) {
        return outcome(
            Err(format!("The return value is over {} MiB.", RETURN_VALUE / MIB).into()),
        );
    }
    Outcome { value, retcode: Some(retcode), ..Outcome::new(status, Some(true), reason) }
}
