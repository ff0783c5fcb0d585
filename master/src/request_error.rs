//! How a client's request fails, and the error reply that the client then gets.

use brine_messages::duration::millis;
use brine_messages::limits::LONGEST;
use brine_messages::v1;
use brine_messages::v1::error::Kind;
use brine_store::StoreError;

/// Why a client's request fails.
#[derive(Debug)]
pub enum RequestError {
    Refused(Kind, String),
    Store(StoreError),
}

impl From<StoreError> for RequestError {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

impl RequestError {
    /// The reply to a request whose reads have failed.
    pub fn into_reply(self) -> v1::reply::Body {
        match self {
            Self::Refused(kind, message) => error_reply(kind, message),
            // `InDoubt` makes the client ask again.
            Self::Store(error @ (StoreError::Unavailable { .. } | StoreError::Closed)) => {
                error_reply(Kind::InDoubt, error.to_string())
            }
            Self::Store(error) => error_reply(Kind::Unavailable, error.to_string()),
        }
    }
}

/// For a request that the engine has dropped without an answer.
pub fn unanswered() -> RequestError {
    RequestError::Store(StoreError::Closed)
}

pub fn invalid(cause: impl ToString) -> RequestError {
    RequestError::Refused(Kind::Invalid, cause.to_string())
}

pub fn not_allowed(cause: String) -> RequestError {
    RequestError::Refused(Kind::NotAllowed, format!("not allowed: {cause}"))
}

pub fn no_job(name: impl std::fmt::Display) -> RequestError {
    RequestError::Refused(
        Kind::NotFound,
        format!("there is no job {name}: `brine jobs` lists those that are kept"),
    )
}

pub fn error_reply(kind: Kind, message: impl Into<String>) -> v1::reply::Body {
    v1::reply::Body::Error(v1::Error { kind: kind.into(), message: message.into() })
}

pub fn check_duration(what: &str, length_ms: u64) -> Result<u64, RequestError> {
    let valid = (1..=millis(LONGEST)).contains(&length_ms);
    if valid {
        Ok(length_ms)
    } else {
        Err(invalid(format!("the {what} must be from 1 ms to 10 years")))
    }
}
