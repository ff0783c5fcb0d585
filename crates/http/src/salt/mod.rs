//! salt-api's routes, in the shapes of its CherryPy server.

mod access;
mod body;
mod clients;
mod events;
mod low;
mod resources;

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};

use crate::app::App;
use crate::error::{Code, Error};

pub fn router() -> Router<Arc<App>> {
    Router::new()
        .route("/", get(resources::welcome).post(resources::execute))
        .route("/run", get(resources::welcome).post(resources::run))
        .route("/login", get(access::invite).post(access::login))
        .route("/token", post(access::token))
        .route("/logout", post(access::logout))
        .route("/jobs", get(resources::jobs))
        .route("/jobs/", get(resources::jobs))
        .route("/jobs/{jid}", get(resources::job))
        .route("/minions", get(resources::minions).post(resources::start))
        .route("/minions/", get(resources::minions).post(resources::start))
        .route("/minions/{glob}", get(resources::some_minions))
        .route("/events", get(events::stream))
}

/// An error that is sent with the status that salt-api's clients expect, where that differs from
/// Brine's own.
struct SaltApiError(Error);

type Result<T> = std::result::Result<T, SaltApiError>;

impl<E: Into<Error>> From<E> for SaltApiError {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for SaltApiError {
    fn into_response(self) -> Response {
        match self.0.code {
            Code::NotAllowed => (StatusCode::UNAUTHORIZED, self.0).into_response(),
            Code::Invalid => (StatusCode::BAD_REQUEST, self.0).into_response(),
            _ => self.0.into_response(),
        }
    }
}
