//! The error responses, and the HTTP status of each.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use brine_messages::v1::error::Kind;
use brine_proto::client::ClientError;
use serde::Serialize;
use utoipa::ToSchema;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The kind of error. Only after `in_doubt` may the request have taken effect.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    Malformed,
    NoToken,
    NotAllowed,
    NotFound,
    NoMatch,
    WrongMethod,
    TooSlow,
    Conflict,
    TooLarge,
    WrongMediaType,
    Invalid,
    TooMany,
    Unavailable,
    InDoubt,
}

impl Code {
    pub fn status(self) -> StatusCode {
        match self {
            Self::Malformed => StatusCode::BAD_REQUEST,
            Self::NoToken => StatusCode::UNAUTHORIZED,
            Self::NotAllowed => StatusCode::FORBIDDEN,
            Self::NotFound | Self::NoMatch => StatusCode::NOT_FOUND,
            Self::WrongMethod => StatusCode::METHOD_NOT_ALLOWED,
            Self::TooSlow => StatusCode::REQUEST_TIMEOUT,
            Self::Conflict => StatusCode::CONFLICT,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::WrongMediaType => StatusCode::UNSUPPORTED_MEDIA_TYPE,
            Self::Invalid => StatusCode::UNPROCESSABLE_ENTITY,
            Self::TooMany => StatusCode::TOO_MANY_REQUESTS,
            Self::Unavailable | Self::InDoubt => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Error {
    pub code: Code,
    /// A message for people, with the cause and the fix.
    pub message: String,
}

#[derive(Serialize, ToSchema)]
pub struct Failure {
    pub error: Error,
}

impl Error {
    pub fn new(code: Code, message: impl ToString) -> Self {
        Self { code, message: message.to_string() }
    }

    pub fn malformed(message: impl ToString) -> Self {
        Self::new(Code::Malformed, message)
    }
}

impl From<ClientError> for Error {
    fn from(error: ClientError) -> Self {
        let code = match &error {
            ClientError::Refused(refusal) => match refusal.kind() {
                Kind::Invalid => Code::Invalid,
                Kind::NotFound => Code::NotFound,
                Kind::NoMatch => Code::NoMatch,
                Kind::NotAllowed => Code::NotAllowed,
                Kind::Conflict | Kind::Stale => Code::Conflict,
                Kind::Unavailable => Code::Unavailable,
                Kind::InDoubt => Code::InDoubt,
            },
            _ => Code::InDoubt,
        };
        Self::new(code, error)
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let advice = match self.code {
            Code::NoToken => Some((header::WWW_AUTHENTICATE, "Bearer")),
            Code::TooMany | Code::Unavailable | Code::InDoubt => Some((header::RETRY_AFTER, "1")),
            _ => None,
        };
        let mut response = (self.code.status(), Json(Failure { error: self })).into_response();
        response
            .headers_mut()
            .extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}
