//! The routes for repeating a job on the minions where it has not succeeded.

use axum::Json;
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use brine_frontend::records::Job;
use brine_frontend::retry;
use brine_messages::v1::error::Kind;
use brine_messages::v1::{self, Submit};
use brine_transport::tls::Fingerprint;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::jobs::JobPath;
use super::submission::{Idempotency, created};
use crate::error::{Code, Error, Result};
use crate::input::{Path, Query};
use crate::session::Session;

#[derive(Serialize, ToSchema)]
pub struct RetryPlan {
    /// The minions on which every attempt has ended without success.
    minions: Vec<String>,
    /// The minions on which no attempt has succeeded, but one is still open or is `lost`. `force`
    /// includes them.
    unfinished: Vec<String>,
    /// Identifies `minions`, for the retry's `plan_digest`.
    digest: String,
    /// Identifies both lists together, for the `plan_digest` of a retry with `force`.
    forced_digest: String,
}

/// Identifies the minions to which the plan would send the job.
fn digest(plan: &v1::RetryPlan, force: bool) -> String {
    Fingerprint::of(retry::minions(plan, force).join(",").as_bytes()).hex()
}

/// List the minions to which a retry would go. Nothing is sent.
///
/// A minion is left out if the job has succeeded there in any attempt: the first job, or any retry.
#[utoipa::path(get, path = "/jobs/{jid}/retry", tag = "jobs", params(JobPath),
    responses((status = OK, description = "The plan.", body = RetryPlan)))]
pub async fn plan_retry(session: Session, Path(path): Path<JobPath>) -> Result<Json<RetryPlan>> {
    let plan = session.client().plan_retry(&path.jid).await?;
    Ok(Json(RetryPlan {
        digest: digest(&plan, false),
        forced_digest: digest(&plan, true),
        unfinished: plan.unfinished.into_iter().map(|run| run.minion).collect(),
        minions: plan.minions,
    }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct RetryQuery {
    /// Include runs that are open or `lost`, and so may still be going.
    #[serde(default)]
    force: bool,
    /// A digest from the retry's plan. If the retry would now go to other minions, nothing is sent
    /// and the status is 409.
    plan_digest: Option<String>,
}

/// Submit the same job for the minions on which no attempt has succeeded.
#[utoipa::path(post, path = "/jobs/{jid}/retry", tag = "jobs", params(JobPath, RetryQuery, Idempotency),
    responses((status = CREATED, description = "The new job.", body = Job)))]
pub async fn retry_job(
    session: Session,
    headers: HeaderMap,
    Path(JobPath { jid }): Path<JobPath>,
    Query(RetryQuery { force, plan_digest }): Query<RetryQuery>,
) -> Result<impl IntoResponse> {
    let request_id = Idempotency::of(&headers)?.request_id(&session, &jid);
    let mut client = session.streaming_client();
    // Look for an earlier request with this key before planning: a new plan could have other
    // minions by now, and the master would refuse it as a different job.
    match client.job(&request_id).await {
        Err(error) if error.is(Kind::NotFound) => {}
        earlier => return Ok(created(earlier?)),
    }
    let plan = client.plan_retry(&jid).await?;
    let conflict = |message: String| Err(Error::new(Code::Conflict, message));
    if plan_digest.is_some_and(|seen| seen != digest(&plan, force)) {
        return conflict("the runs have changed since the plan, so nothing was sent".into());
    }
    match (retry::submission(&plan, force), plan.unfinished.len()) {
        (Some(submit), _) => Ok(created(client.submit(Submit { request_id, ..submit }).await?)),
        (None, 0) => conflict("the job has succeeded on every minion, so nothing was sent".into()),
        (None, left) => conflict(format!(
            "only runs that may still be going are left ({left}), so nothing was sent: force=true includes them"
        )),
    }
}
