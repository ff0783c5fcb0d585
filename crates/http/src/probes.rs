//! The routes for health, readiness and metrics.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use prometheus::{TEXT_FORMAT, TextEncoder};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::app::App;
use crate::error::{Code, Error, Result};
use crate::session::Session;

pub fn router() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::new().routes(routes!(health)).routes(routes!(readiness)).routes(routes!(metrics))
}

#[derive(Serialize, ToSchema)]
struct Health {
    /// Always `ok`.
    status: &'static str,
}

/// Check that the master's process answers.
#[utoipa::path(get, path = "/healthz", tag = "monitoring", security(()),
    responses((status = OK, description = "The master's process answers.", body = Health)))]
async fn health() -> Json<Health> {
    Json(Health { status: "ok" })
}

/// Check that the master can take a job now.
#[utoipa::path(get, path = "/readyz", tag = "monitoring", security(()),
    responses((status = OK, description = "The master can take a job. Otherwise the status is 503.", body = Health)))]
async fn readiness(State(app): State<Arc<App>>) -> Result<Json<Health>> {
    // Hide the cause: this route needs no token, and the cause would name the master's files.
    let not_ready = |_| {
        Error::new(
            Code::Unavailable,
            "the master's store is full, stalled or not working: its log has the cause",
        )
    };
    app.master.check(false).await.map_err(not_ready)?;
    Ok(health().await)
}

/// Metrics for Prometheus.
///
/// They need a token, of any access, unless the master listens on loopback.
#[utoipa::path(get, path = "/metrics", tag = "monitoring", security((), ("token" = [])),
    responses((status = OK, description = "In Prometheus's text format.", body = String, content_type = "text/plain")))]
async fn metrics(
    State(app): State<Arc<App>>,
    headers: HeaderMap,
    session: Result<Session>,
) -> Result<impl IntoResponse> {
    // A forwarded request needs a token even on loopback, as a local proxy may pass on anyone's
    // request.
    let is_forwarded = ["forwarded", "x-forwarded-for", "x-real-ip", "via"]
        .iter()
        .any(|it| headers.contains_key(*it));
    if !app.is_on_loopback || is_forwarded {
        session?;
    }
    let _ = app.master.check(true).await;
    app.open_connections.set(app.connections.in_use() as i64);
    app.open_waits.set(app.waits.in_use() as i64);
    let text = TextEncoder::new().encode_to_string(&app.registry.gather());
    Ok(([(CONTENT_TYPE, TEXT_FORMAT)], text.map_err(|error| Error::new(Code::Unavailable, error))?))
}
