//! Listing, showing and cancelling jobs.

use axum::Json;
use brine_frontend::records::Job;
use brine_messages::duration::moment;
use brine_messages::v1::{self, JobFilter, ListJobs, Status};
use serde::{Deserialize, Serialize};
use utoipa::openapi::{ObjectBuilder, Type};
use utoipa::{IntoParams, ToSchema};

use super::{Limit, page_size};
use crate::error::{Code, Error, Result};
use crate::input::{Path, Query};
use crate::session::Session;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct JobPath {
    #[param(pattern = "^[0-9]{20}$")]
    pub jid: String,
}

pub fn record(job: v1::Job) -> Job {
    job.into()
}

fn statuses() -> ObjectBuilder {
    let names = Status::all().map(Status::name).collect::<Vec<_>>().join("|");
    ObjectBuilder::new()
        .schema_type(Type::String)
        .pattern(Some(format!("^({names})(,({names}))*$")))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    /// Only jobs with a run on a minion whose id matches this glob.
    minion: Option<String>,
    /// Only jobs whose function matches this glob.
    function: Option<String>,
    /// Only jobs whose submitter matches this glob.
    user: Option<String>,
    /// Only jobs with a run that has one of these statuses, with commas between them. With
    /// `minion`, only that minion's run counts. A `lost` run with a late outcome has that outcome's
    /// status.
    #[param(schema_with = statuses, required = false)]
    status: Option<String>,
    /// Only jobs from this time on: a time in UTC (`2026-01-31T12:00:00Z`), or how long ago (`2h`).
    since: Option<String>,
    /// Only jobs up to this time, written as for `since`.
    until: Option<String>,
    /// The `next` of the previous page.
    #[param(pattern = "^[0-9]{20}$")]
    before: Option<String>,
    /// The most jobs on a page.
    #[param(value_type = Option<u32>, minimum = 1, maximum = 1000, default = 100)]
    limit: Limit,
}

#[derive(Serialize, ToSchema)]
pub struct Jobs {
    jobs: Vec<Job>,
    /// The `before` for the next page. Null on the last page. With a filter, any page may be short
    /// or empty.
    next: Option<String>,
    /// True if the token may read only its own jobs, so that there may be others.
    partial: bool,
}

/// List jobs, newest first.
#[utoipa::path(get, path = "/jobs", tag = "jobs", params(Filter),
    responses((status = OK, description = "One page.", body = Jobs)))]
pub async fn list_jobs(session: Session, Query(query): Query<Filter>) -> Result<Json<Jobs>> {
    let status = |name: &str| {
        let names = || Status::all().map(Status::name).collect::<Vec<_>>().join(", ");
        let unknown =
            || Error::malformed(format!("there is no status {name:.40}: there are {}", names()));
        Status::named(name).map(i32::from).ok_or_else(unknown)
    };
    let time = |name, text: Option<String>| {
        let wrong = |error| Error::new(Code::Invalid, format!("`{name}` is wrong: {error}"));
        text.as_deref().map(moment).transpose().map_err(wrong)
    };
    let filter = JobFilter {
        minion: query.minion.unwrap_or_default(),
        function: query.function.unwrap_or_default(),
        user: query.user.unwrap_or_default(),
        statuses: query
            .status
            .iter()
            .flat_map(|all| all.split(','))
            .map(status)
            .collect::<Result<_>>()?,
        since_at_ms: time("since", query.since)?,
        until_at_ms: time("until", query.until)?,
    };
    let before =
        query.before.map(|jid| jid.parse::<brine_messages::Jid>().map(|_| jid)).transpose();
    let before = before.map_err(Error::malformed)?.unwrap_or_default();
    let list = ListJobs { before, limit: page_size(query.limit), filter: Some(filter) };
    let page = session.client().list_jobs(list).await?;
    let jobs = page.jobs.into_iter().map(record).collect();
    Ok(Json(Jobs { jobs, next: page.more.then_some(page.next), partial: page.partial }))
}

/// Show a job, with a count of its runs by status.
#[utoipa::path(get, path = "/jobs/{jid}", tag = "jobs", params(JobPath),
    responses((status = OK, description = "The job.", body = Job)))]
pub async fn show_job(session: Session, Path(path): Path<JobPath>) -> Result<Json<Job>> {
    Ok(Json(record(session.client().job(&path.jid).await?)))
}

/// Cancel a job's runs that have not ended.
///
/// The response comes once the cancellation is stored, and the runs end after that. A job that has
/// already ended is not changed.
#[utoipa::path(post, path = "/jobs/{jid}/cancel", tag = "jobs", params(JobPath),
    responses((status = OK, description = "The job.", body = Job)))]
pub async fn cancel_job(session: Session, Path(path): Path<JobPath>) -> Result<Json<Job>> {
    Ok(Json(record(session.client().cancel(&path.jid).await?)))
}
