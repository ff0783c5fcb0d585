//! The `saltutil` functions, for the minion's own jobs, grains and extensions.

use brine_apply::tree::{self, Choice};
use brine_exec::master::client::{MasterClient, unexpected};
use brine_exec::{Executor, supervisor};
use brine_messages::Jid;
use brine_messages::v1::{self, StopRun, worker_request, worker_response};
use brine_module_api::types::Nothing;
use brine_module_api::{Prepared, in_worker};
use brine_sls::arguments;
use brine_sys::Process;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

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

pub fn refresh_grains(_: Nothing) -> Result<Prepared, String> {
    in_worker(|executor| sync::refresh_grains(executor).map(|()| true.into()))
}

pub fn sync_grains(_: Nothing) -> Result<Prepared, String> {
    in_worker(|executor| Ok(Synced::grains(executor)?.changed.into()))
}

pub fn sync_modules(_: Nothing) -> Result<Prepared, String> {
    in_worker(|executor| Ok(Synced::modules(executor)?.changed.into()))
}

pub fn sync_all(_: Nothing) -> Result<Prepared, String> {
    in_worker(|executor| {
        let modules = Synced::modules(executor)?;
        let grains = Synced::grains(executor)?;
        let mut result = json!({"modules": modules.changed, "grains": grains.changed});
        let ignored = [modules.ignored, grains.ignored].concat();
        if !ignored.is_empty() {
            result["ignored"] = ignored.into();
        }
        Ok(result)
    })
}

pub fn refresh_pillar(_: Nothing) -> Result<Prepared, String> {
    in_worker(|executor| tree::open(&REGISTRY, executor, Choice::default()).map(|_| true.into()))
}
