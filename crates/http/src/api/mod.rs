//! `/api/v1`, and its OpenAPI document. The document is generated from the routes' declarations,
//! and the `///` comments on routes and their types are its descriptions.

mod events;
mod fleet;
mod jobs;
mod output;
mod retries;
mod runs;
mod submission;

use std::sync::Arc;

use axum::body::Bytes;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use axum::{Json, Router};
use brine_frontend::records;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{self, Content, Ref, ResponseBuilder};
use utoipa::{OpenApi, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::app::App;
use crate::error::Failure;
use crate::session::Session;

#[derive(OpenApi)]
#[openapi(
    info(title = "Brine", description = "Runs jobs on a fleet, and tells how each run ended. `brine token create NAME` on the master makes a token."),
    components(schemas(Failure)),
    security(("token" = []))
)]
struct Document;

/// The error responses that the document lists for every operation: the status, and its
/// description.
const FAILURES: [(&str, &str); 10] = [
    ("400", "`malformed`: the request does not have the form that this document gives."),
    ("401", "`no_token`: the token is missing, unknown, revoked or expired."),
    ("403", "`not_allowed`: the token's access does not cover this."),
    ("404", "`not_found`, or `no_match` for a target."),
    ("408", "`too_slow`: the body did not come in time."),
    (
        "409",
        "`conflict`: the Idempotency-Key was used for another job, no run is left to retry, or what the request expects has changed.",
    ),
    ("413", "`too_large`"),
    ("415", "`wrong_media_type`"),
    (
        "422",
        "`invalid`: the request has the right form, but a value that cannot be used, such as a broken regular expression.",
    ),
    (
        "429",
        "`too_many`: a rate limit or a limit on streams is reached. `Retry-After` says when to try again.",
    ),
];
const OUTAGE: (&str, &str) = (
    "503",
    "`unavailable`: nothing was done. `in_doubt`: the request may have taken effect, so repeat it with the same Idempotency-Key.",
);

pub fn router(others: OpenApiRouter<Arc<App>>) -> Router<Arc<App>> {
    let api = OpenApiRouter::new()
        .routes(routes!(submission::submit_job, jobs::list_jobs))
        .routes(routes!(jobs::show_job))
        .routes(routes!(jobs::cancel_job))
        .routes(routes!(retries::plan_retry, retries::retry_job))
        .routes(routes!(runs::follow_job))
        .routes(routes!(runs::list_runs))
        .routes(routes!(runs::show_run))
        .routes(routes!(output::read_output))
        .routes(routes!(output::download_output))
        .routes(routes!(submission::preview_target))
        .routes(routes!(fleet::list_minions))
        .routes(routes!(fleet::show_minion))
        .routes(routes!(fleet::list_keys, fleet::change_keys))
        .routes(routes!(events::stream_events))
        .routes(routes!(whoami));
    let (router, document) = OpenApiRouter::with_openapi(Document::openapi())
        .nest("/api/v1", api)
        .merge(others)
        .split_for_parts();
    let mut document = json!(with_shared_parts(document));
    bound_integers(&mut document);
    let document = Bytes::from(document.to_string());
    router.route(
        "/api/v1/openapi.json",
        get(async move || ([(CONTENT_TYPE, "application/json")], document)),
    )
}

/// Adds what all operations share: the bearer token scheme, and the error responses.
fn with_shared_parts(mut document: openapi::OpenApi) -> openapi::OpenApi {
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    let operations =
        document.paths.paths.values_mut().flat_map(|it| it.get.iter_mut().chain(&mut it.post));
    for operation in operations {
        let has_body = operation.request_body.is_some();
        let applies = |(status, _): &(&str, _)| has_body || !["408", "413", "415"].contains(status);
        for (status, meaning) in FAILURES.into_iter().filter(applies).chain([OUTAGE]) {
            let body = Content::new(Some(Ref::from_schema_name("Failure")));
            let response =
                ResponseBuilder::new().description(meaning).content("application/json", body);
            operation.responses.responses.insert(status.into(), response.into());
        }
    }
    document
}

/// Replaces the `format` of each unsigned integer with a `maximum`. utoipa gives it the format of a
/// signed integer, whose range is only half as large.
fn bound_integers(schema: &mut Value) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(bound_integers),
        Value::Object(fields) => {
            let max = match fields.get("format").and_then(Value::as_str) {
                Some("int32") => Some(u32::MAX.into()),
                Some("int64") => Some(u64::MAX),
                _ => None,
            };
            if let Some(max) = max.filter(|_| fields.contains_key("minimum")) {
                fields.shift_remove("format");
                fields.entry("maximum").or_insert(max.into());
            }
            fields.values_mut().for_each(bound_integers);
        }
        _ => {}
    }
}

/// A query parameter that must be a number from `MIN` to `MAX`. The parameter's own attributes must
/// state the same bounds for the document.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "u64")]
struct Within<const MIN: u64, const MAX: u64>(u64);

impl<const MIN: u64, const MAX: u64> TryFrom<u64> for Within<MIN, MAX> {
    type Error = String;

    fn try_from(number: u64) -> Result<Self, String> {
        let fits = (MIN..=MAX).contains(&number);
        fits.then_some(Self(number)).ok_or_else(|| format!("write a number from {MIN} to {MAX}"))
    }
}

type Limit = Option<Within<1, 1000>>;

fn page_size(limit: Limit) -> u32 {
    limit.map_or(100, |Within(limit)| limit as u32)
}

#[derive(Serialize, ToSchema)]
struct Holder {
    #[serde(flatten)]
    token: records::Token,
    /// The master's version.
    version: &'static str,
}

/// Show the token that this request was made with.
#[utoipa::path(get, path = "/whoami", tag = "access",
    responses((status = OK, description = "The token, without its secret.", body = Holder)))]
async fn whoami(session: Session) -> Json<Holder> {
    Json(Holder { token: session.token.into(), version: brine_messages::VERSION })
}
