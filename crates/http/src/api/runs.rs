//! The routes for a job's runs.

use axum::Json;
use brine_frontend::grouping;
use brine_frontend::records::Run;
use brine_messages::functions;
use brine_messages::v1::{self, Follow, ListRuns, Outcome, Value};
use brine_transport::tls::Fingerprint;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::jobs::JobPath;
use super::{Limit, Within, page_size};
use crate::error::Result;
use crate::input::{Path, Query};
use crate::limits::{MAX_INLINE_OUTPUT, MAX_RESPONSE};
use crate::session::Session;

/// The most characters of a brief return value. A longer one is cut, and a hash of the whole is
/// added.
const MAX_BRIEF_CHARS: usize = 1000;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct RunPath {
    #[param(pattern = "^[0-9]{20}$")]
    pub jid: String,
    pub minion: String,
}

/// Rewrites an outcome for `brief=true`. Outcomes that belong in one group are equal afterwards.
/// Returns whether the run is a dry run that has found something to change.
fn shorten(function: &str, minion: &str, outcome: &mut Outcome) -> bool {
    let is_large = outcome.value.as_ref().is_some_and(|value| value.output_references() > 0);
    let value = outcome.value.take().filter(|_| !is_large);
    let grouping::Summary { reason, value, would_change } =
        grouping::summary(function, Outcome { value, ..outcome.clone() });
    let text = value.map(|value| match value {
        serde_json::Value::String(text) => text,
        // The errors of a tree that did not compile.
        serde_json::Value::Array(errors) if functions::applies_states(function) => {
            Vec::from_iter(errors.iter().map(|it| it.as_str().unwrap_or_default())).join("\n")
        }
        other => format!("{other:#}"),
    });
    let short = text.map(|text| match text.char_indices().nth(MAX_BRIEF_CHARS) {
        Some((end, _)) => {
            format!("{}… [{:.8}]", &text[..end], Fingerprint::of(text.as_bytes()).hex())
        }
        None => text,
    });
    // The note has the minion's id, so that results which were not compared are never grouped.
    let note = is_large.then(|| format!("[The output of {minion} is too large to compare.]"));
    outcome.reason = reason;
    outcome.value = short.or(note).as_deref().map(Value::from);
    would_change
}

/// The bytes of output that must be read to compare this run's result with others.
fn output_to_read(run: &v1::Run) -> u64 {
    let value = run.late.as_ref().or(run.outcome.as_ref()).and_then(|it| it.value.as_ref());
    let is_missing = value.is_some_and(|value| value.output_references() > 0);
    if is_missing && run.output_end <= MAX_INLINE_OUTPUT { run.output_end } else { 0 }
}

/// How many of these runs fit in one brief response, given the output that must be read. The first
/// always fits.
fn brief_page_size(runs: &[v1::Run]) -> usize {
    let mut bytes = 0;
    let fits = |run: &&v1::Run| {
        bytes += output_to_read(run);
        bytes <= MAX_RESPONSE as u64
    };
    runs.iter().take_while(fits).count()
}

/// The record of a run for `brief=true`.
fn brief_record(mut run: v1::Run) -> Run {
    let [outcome_would_change, late_would_change] = [&mut run.outcome, &mut run.late]
        .map(|it| it.as_mut().is_some_and(|outcome| shorten(&run.function, &run.minion, outcome)));
    let mut record = Run { would_change: outcome_would_change, ..run.into() };
    if let Some(late) = &mut record.late {
        late.would_change = late_would_change;
    }
    record
}

async fn records(session: &Session, runs: Vec<v1::Run>, brief: bool) -> Result<Vec<Run>> {
    if !brief {
        return Ok(runs.into_iter().map(Run::from).collect());
    }
    let mut client = session.streaming_client();
    let mut records = Vec::new();
    for mut run in runs {
        if output_to_read(&run) > 0 {
            client.fill_output(&mut run).await?;
        }
        records.push(brief_record(run));
    }
    Ok(records)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Page {
    /// The `next` of the previous page.
    after: Option<String>,
    /// The most runs on a page.
    #[param(value_type = Option<u32>, minimum = 1, maximum = 1000, default = 100)]
    limit: Limit,
    /// Make each `return` a short text for people, which is the same for results that are alike.
    #[serde(default)]
    brief: bool,
}

#[derive(Serialize, ToSchema)]
pub struct Runs {
    runs: Vec<Run>,
    /// The `after` for the next page. Null on the last page.
    next: Option<String>,
}

/// List a job's runs as they stand now, in order of minion id.
#[utoipa::path(get, path = "/jobs/{jid}/runs", tag = "runs", params(JobPath, Page),
    responses((status = OK, description = "One page.", body = Runs)))]
pub async fn list_runs(
    session: Session,
    Path(JobPath { jid }): Path<JobPath>,
    Query(Page { after, limit, brief }): Query<Page>,
) -> Result<Json<Runs>> {
    let list = ListRuns {
        jid,
        after: after.unwrap_or_default(),
        limit: page_size(limit),
        ..Default::default()
    };
    let mut page = session.client().list_runs(list).await?;
    if brief {
        let size = brief_page_size(&page.runs);
        page.more |= size < page.runs.len();
        page.runs.truncate(size);
    }
    let next = page.runs.last().filter(|_| page.more).map(|run| run.minion.clone());
    Ok(Json(Runs { runs: records(&session, page.runs, brief).await?, next }))
}

/// Show one run, with up to 8 MiB of output in its return value.
#[utoipa::path(get, path = "/jobs/{jid}/runs/{minion}", tag = "runs", params(RunPath),
    responses((status = OK, description = "The run.", body = Run)))]
pub async fn show_run(session: Session, Path(path): Path<RunPath>) -> Result<Json<Run>> {
    let mut client = session.client();
    let mut run = client.run(&path.jid, &path.minion).await?;
    if run.output_end <= MAX_INLINE_OUTPUT {
        client.fill_output(&mut run).await?;
    }
    Ok(Json(run.into()))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct ChangesQuery {
    /// The `cursor` of the previous response. It stays valid across a restart of the master.
    #[serde(default)]
    cursor: u64,
    /// How many milliseconds to wait for a change.
    #[param(value_type = Option<u32>, maximum = 60000, default = 0)]
    wait_ms: Option<Within<0, 60_000>>,
    /// Also return runs that have started or printed something, and not only those that have ended.
    #[serde(default)]
    open: bool,
    /// Make each `return` a short text for people, which is the same for results that are alike.
    #[serde(default)]
    brief: bool,
}

#[derive(Serialize, ToSchema)]
pub struct Changes {
    /// The runs that have changed, in the order of their latest change. At most 1,000.
    runs: Vec<Run>,
    cursor: u64,
    /// True once every run has ended and has been returned.
    done: bool,
}

/// Wait for a job's runs to change. Repeat the request with each new `cursor` until `done` is true,
/// and no change is missed.
#[utoipa::path(get, path = "/jobs/{jid}/changes", tag = "runs", params(JobPath, ChangesQuery),
    responses((status = OK, description = "What has changed, which is nothing if the wait ran out.", body = Changes)))]
pub async fn follow_job(
    session: Session,
    Path(JobPath { jid }): Path<JobPath>,
    Query(ChangesQuery { cursor, wait_ms, open, brief }): Query<ChangesQuery>,
) -> Result<Json<Changes>> {
    let _permit = session.permit()?;
    let wait_ms = wait_ms.map_or(0, |Within(wait)| wait);
    let mut follow = Follow { jid, cursor, wait_ms, open_runs: open, ..Default::default() };
    let mut progress = session.client().progress(follow.clone()).await?;
    let size = brief_page_size(&progress.runs);
    if brief && size < progress.runs.len() {
        // Request the page again with a lower limit, as only the master can give the cursor for a
        // shorter page.
        follow.limit = size as u32;
        progress = session.client().progress(follow).await?;
    }
    let v1::Progress { runs, cursor, done, .. } = progress;
    Ok(Json(Changes { runs: records(&session, runs, brief).await?, cursor, done }))
}
