//! The `saltutil` functions, for the minion's own jobs, grains and extensions.

use brine_apply::tree::{self, Choice};
use brine_exec::master::client::{MasterClient, unexpected};
use brine_exec::{Executor, Failure, supervisor};
use brine_messages::Jid;
use brine_messages::v1::{self, StopRun, worker_request, worker_response};
use brine_module_api::arguments::Texts;
use brine_module_api::types::Nothing;
use brine_module_api::{Prepared, in_worker};
use brine_sls::arguments;
use brine_sys::Process;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::python;
use super::sync::{self, Synced};
use crate::REGISTRY;

#[derive(Deserialize, JsonSchema)]
pub struct Job {
    /// The job's id, as `brine jobs` shows it.
    jid: String,
}

impl Job {
    fn jid(self) -> Result<String, String> {
        self.jid.parse::<Jid>().map(|_| self.jid).map_err(|error| format!("{error}."))
    }
}

pub fn kill_job(job: Job) -> Result<Prepared, String> {
    let jid = job.jid()?;
    in_worker(move |executor| {
        let stop = StopRun { jid: jid.clone(), by_jid: executor.jid().into() };
        match MasterClient::open(executor.minion())?.request(worker_request::Body::StopRun(stop))? {
            worker_response::Body::Stopping(true) => {
                Ok(format!("The run of job {jid} is being cancelled.").into())
            }
            worker_response::Body::Stopping(false) => Ok("".into()),
            _ => Err(unexpected()),
        }
    })
}

pub fn find_job(job: Job) -> Result<Prepared, String> {
    let jid = job.jid()?;
    in_worker(move |executor| {
        Ok(other_runs(executor)?.into_iter().find(|run| run["jid"] == jid).unwrap_or(json!({})))
    })
}

pub fn running(_: Nothing) -> Result<Prepared, String> {
    in_worker(|executor| Ok(other_runs(executor)?.into()))
}

/// The jobs that are running on this minion, except the calling one, in Salt's shape.
fn other_runs(executor: &Executor) -> brine_exec::Result<Vec<Json>> {
    let worker_response::Body::Jobs(running) = MasterClient::open(executor.minion())?
        .request(worker_request::Body::ListRunning(v1::Nothing {}))?
    else {
        return Err(unexpected());
    };
    let processes: Vec<(i32, String)> =
        Process::all().into_iter().map(|process| (process.pid, process.command_line())).collect();
    let describe = |job: v1::Job| {
        let supervisor_command =
            format!("{} {}:{}", supervisor::NAME, job.jid, executor.minion().id);
        let call = job.call.unwrap_or_default();
        let target = job.target.unwrap_or_default();
        json!({
            "pid": processes.iter().find(|(_, command)| command.trim() == supervisor_command).map(|(pid, _)| pid),
            "fun": call.function,
            "arg": arguments::as_salt_shows(&call),
            "tgt": target.expression,
            "jid": job.jid,
            "ret": "",
            "tgt_type": target.kind().name(),
            "user": job.user,
        })
    };
    Ok(running.jobs.into_iter().filter(|job| job.jid != executor.jid()).map(describe).collect())
}

#[derive(Deserialize, JsonSchema)]
pub struct RefreshGrains {
    /// Has no effect, as each call gets a fresh pillar.
    #[serde(rename = "refresh_pillar")]
    _refresh_pillar: Option<bool>,
    /// Has no effect, as the pillar has no cache.
    #[serde(rename = "clean_pillar_cache")]
    _clean_pillar_cache: Option<bool>,
}

pub fn refresh_grains(_: RefreshGrains) -> Result<Prepared, String> {
    in_worker(|executor| {
        let of_programs = sync::refresh_grains(executor);
        // Without Python's grains, this works with no master.
        let has_python = !brine_grains::FromPython::read(executor.minion()).digest.is_empty();
        let errors =
            if has_python { python::open(executor, None, true)?.grain_errors } else { Vec::new() };
        with_grain_errors(of_programs.map(|()| true.into()), errors)
    })
}

fn with_grain_errors(
    result: brine_exec::Result<Json>,
    errors: Vec<String>,
) -> brine_exec::Result<Json> {
    if errors.is_empty() {
        return result;
    }
    let reasons = result.as_ref().err().map(ToString::to_string).into_iter().chain(errors);
    Err(Failure { value: result.ok(), ..Vec::from_iter(reasons).join("\n").into() })
}

#[derive(Deserialize, JsonSchema)]
pub struct Sync {
    /// The environment whose Python to fetch, beside those that the top file gives this minion. Of
    /// several, the last counts.
    #[serde(default)]
    saltenv: Texts,
    /// Has no effect, as each run loads its modules anew.
    #[serde(rename = "refresh")]
    _refresh: Option<bool>,
    /// Has no effect, as the pillar has no cache.
    #[serde(rename = "clean_pillar_cache")]
    _clean_pillar_cache: Option<bool>,
}

/// The kinds of module that a minion has, by the names of their folders without the `_`.
const KINDS: [&str; 5] = ["grains", "modules", "renderers", "states", "utils"];

/// Returns a map by kind, or for one kind just its list.
fn sync(Sync { saltenv, .. }: Sync, kinds: &'static [&str]) -> Result<Prepared, String> {
    let saltenv = saltenv.words()?.pop();
    in_worker(move |executor| {
        let opened = python::open(executor, saltenv, kinds.contains(&"grains"))?;
        let mut result = json!({});
        let mut ignored = Vec::new();
        let mut errors = opened.grain_errors.clone();
        for kind in kinds {
            let folder = format!("_{kind}/");
            let mut synced = match *kind {
                "grains" => Synced::grains(executor)?,
                "modules" | "states" => Synced::cached(executor, &folder)?,
                _ => Synced::default(),
            };
            if *kind == "grains" {
                errors.extend(sync::refresh_grains(executor).err().map(|failure| failure.reason));
            }
            synced.changed.extend(python::changed_in(executor, &opened, &folder)?);
            synced.changed.sort();
            result[kind] = synced.changed.into();
            ignored.extend(synced.ignored);
        }
        if !ignored.is_empty() {
            result["ignored"] = ignored.into();
        }
        with_grain_errors(Ok(if let [kind] = kinds { result[kind].take() } else { result }), errors)
    })
}

pub fn sync_all(arguments: Sync) -> Result<Prepared, String> {
    sync(arguments, &KINDS)
}

pub fn sync_grains(arguments: Sync) -> Result<Prepared, String> {
    sync(arguments, &["grains"])
}

pub fn sync_modules(arguments: Sync) -> Result<Prepared, String> {
    sync(arguments, &["modules"])
}

pub fn sync_renderers(arguments: Sync) -> Result<Prepared, String> {
    sync(arguments, &["renderers"])
}

pub fn sync_states(arguments: Sync) -> Result<Prepared, String> {
    sync(arguments, &["states"])
}

pub fn sync_utils(arguments: Sync) -> Result<Prepared, String> {
    sync(arguments, &["utils"])
}

pub fn refresh_modules(_: Nothing) -> Result<Prepared, String> {
    Ok(Prepared::value(true))
}

pub fn refresh_pillar(_: Nothing) -> Result<Prepared, String> {
    in_worker(|executor| tree::open(&REGISTRY, executor, Choice::default()).map(|_| true.into()))
}
