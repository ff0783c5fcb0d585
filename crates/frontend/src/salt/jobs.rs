//! The `jobs.*` runners, and jobs and runs in Salt's shapes.

use brine_messages::v1::target::Kind;
use brine_messages::v1::{Job, JobFilter, Run, Status};
use brine_proto::client::Client;
use brine_sls::arguments;
use brine_sls::pattern::Pattern;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value as Json, json};

use super::Result;
use super::arguments::{Moment, Parsed};
use super::return_value::ReturnValue;

/// `list_jobs` and `active` read only this many of the newest jobs.
const MAX_LISTED: usize = 100_000;
const MONTHS: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

#[derive(Deserialize, JsonSchema)]
pub struct ListJob {
    /// The job's jid, or its request id.
    pub jid: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct LookupJid {
    /// The job's jid, or its request id.
    jid: String,
    /// Also list the minions whose runs have not ended.
    #[serde(default)]
    missing: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct ListJobs {
    /// Only the jobs whose function matches this glob.
    search_function: Option<String>,
    /// Only the jobs whose target matches this glob.
    search_target: Option<Parsed<Pattern>>,
    /// Only the jobs since this time in UTC, or this long ago.
    start_time: Option<Parsed<Moment>>,
    /// Only the jobs until this time.
    end_time: Option<Parsed<Moment>>,
}

/// Salt's `StartTime` for a jid, for example `2026, Jan 31 12:00:00.000000`.
pub fn start_time(jid: &str) -> String {
    let part = |range| jid.get(range).unwrap_or_default();
    let month = part(4..6)
        .parse::<usize>()
        .ok()
        .and_then(|month| MONTHS.get(month.checked_sub(1)?))
        .unwrap_or(&"");
    format!(
        "{}, {month} {} {}:{}:{}.{}",
        part(0..4),
        part(6..8),
        part(8..10),
        part(10..12),
        part(12..14),
        part(14..20)
    )
}

/// Salt's `tgt` and `tgt_type` for a job. A list target is a JSON list of ids.
pub fn target(job: &Job) -> (Json, String) {
    let target = job.target.clone().unwrap_or_default();
    let expression = if target.kind() == Kind::List {
        target.expression.split(',').collect()
    } else {
        target.expression.as_str().into()
    };
    (expression, target.kind().name())
}

fn describe(job: &Job) -> Json {
    let call = job.call.clone().unwrap_or_default();
    let (expression, kind) = target(job);
    json!({
        "Function": call.function,
        "Arguments": arguments::as_salt_shows(&call),
        "Target": expression,
        "Target-type": kind,
        "User": job.user,
        "StartTime": start_time(&job.jid),
    })
}

/// A run's `return`, `retcode` and `success`. If a lost run has a late outcome, that one is used.
pub fn result(mut run: Run) -> Json {
    run.outcome = run.late.take().or(run.outcome);
    let (retcode, success) = run
        .outcome
        .as_ref()
        .map_or((None, false), |outcome| (outcome.retcode, outcome.status() == Status::Succeeded));
    json!({"return": ReturnValue::of_run(&mut run).value, "retcode": retcode.unwrap_or((!success).into()), "success": success})
}

pub(super) async fn list_jobs(
    client: &mut Client,
    given: &ListJobs,
    warn: fn(&str),
) -> Result<Json> {
    let filter = JobFilter {
        function: given.search_function.clone().unwrap_or_default(),
        since_at_ms: given.start_time.as_ref().map(|Parsed(time)| time.0),
        until_at_ms: given.end_time.as_ref().map(|Parsed(time)| time.0),
        ..JobFilter::default()
    };
    let is_wanted = |job: &&Job| {
        let mut parts = job.target.iter().flat_map(|target| target.expression.split(','));
        given
            .search_target
            .as_ref()
            .is_none_or(|Parsed(pattern)| parts.any(|part| pattern.matches(part).unwrap_or(false)))
    };
    let jobs = client.find_jobs(&filter, "", MAX_LISTED).await?;
    if jobs.len() == MAX_LISTED {
        warn(&format!("only the latest {MAX_LISTED} jobs are listed; for others, give end_time="));
    }
    Ok(jobs.iter().rev().filter(is_wanted).map(|job| (&job.jid, describe(job))).collect())
}

pub async fn active(client: &mut Client) -> Result<Json> {
    let open = JobFilter {
        statuses: Status::all().filter(|status| status.is_open()).map(i32::from).collect(),
        ..JobFilter::default()
    };
    let mut active = Map::new();
    for job in client.find_jobs(&open, "", MAX_LISTED).await?.iter().rev() {
        let runs = client.all_runs(&job.jid).await?;
        let mut entry = describe(job);
        let minions = |open: bool| {
            runs.iter()
                .filter(move |run| run.status().is_open() == open)
                .map(|run| run.minion.as_str())
        };
        // Salt gives a pid for each running minion. Brine's master doesn't know it, so it is null.
        entry["Running"] = minions(true).map(|minion| json!({minion: null})).collect();
        entry["Returned"] = minions(false).collect();
        active.insert(job.jid.clone(), entry);
    }
    Ok(active.into())
}

/// The ids of all of a job's minions, and the [`result`] of each run that has ended. `open_too`
/// adds the runs that have not.
async fn results(
    client: &mut Client,
    jid: &str,
    open_too: bool,
) -> Result<(Vec<String>, Map<String, Json>)> {
    let mut minions = Vec::new();
    let mut results = Map::new();
    for mut run in client.all_runs(jid).await? {
        minions.push(run.minion.clone());
        if open_too || !run.status().is_open() {
            client.fill_output(&mut run).await?;
            results.insert(run.minion.clone(), result(run));
        }
    }
    Ok((minions, results))
}

pub(super) async fn lookup_jid(client: &mut Client, given: &LookupJid) -> Result<Json> {
    let jid = client.job(&given.jid).await?.jid;
    let (_, results) = results(client, &jid, given.missing).await?;
    Ok(results.into_iter().map(|(minion, mut result)| (minion, result["return"].take())).collect())
}

pub async fn list_job(client: &mut Client, name: &str) -> Result<Json> {
    let job = client.job(name).await?;
    let (minions, results) = results(client, &job.jid, false).await?;
    let mut entry = describe(&job);
    entry["jid"] = job.jid.into();
    entry["Minions"] = minions.into();
    entry["Result"] = results.into();
    Ok(entry)
}
