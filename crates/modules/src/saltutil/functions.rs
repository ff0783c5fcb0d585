//! `saltutil.*`: the minion's own runs, grains and modules.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::time::Duration;

use brine_apply::tree::{self, Choice};
use brine_exec::master::client::{MasterClient, unexpected};
use brine_exec::master::fetch;
use brine_exec::{Executor, supervisor};
use brine_fileserver::extensions;
use brine_messages::Jid;
use brine_messages::v1::{self, FileName, StopRun, worker_request, worker_response};
use brine_module_api::types::Nothing;
use brine_module_api::{Prepared, in_worker, programs};
use brine_sls::arguments;
use brine_sys::Process;
use brine_sys::files::{self, At, file_names};
use brine_sys::paths::AtomicFile;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::REGISTRY;

/// For each program of `_grains/`.
const GRAINS_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Deserialize, JsonSchema)]
pub struct Job {
    /// The job's id.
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
        match MasterClient::open(executor.minion())?.ask(worker_request::Body::StopRun(stop))? {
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

fn other_runs(executor: &Executor) -> brine_exec::Result<Vec<Json>> {
    let worker_response::Body::Jobs(running) = MasterClient::open(executor.minion())?
        .ask(worker_request::Body::ListRunning(v1::Nothing {}))?
    else {
        return Err(unexpected());
    };
    let lines: Vec<(i32, String)> =
        Process::all().into_iter().map(|process| (process.pid, process.command_line())).collect();
    let describe = |job: v1::Job| {
        let wanted = format!("{} {}:{}", supervisor::NAME, job.jid, executor.minion().id);
        let (call, target) = (job.call.unwrap_or_default(), job.target.unwrap_or_default());
        json!({
            "pid": lines.iter().find(|(_, line)| line.trim() == wanted).map(|(pid, _)| pid),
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
    in_worker(|executor| refresh(executor).map(|()| true.into()))
}

/// A program that fails keeps what it printed last time, and holds up no other.
fn refresh(executor: &Executor) -> brine_exec::Result<()> {
    let (minion, mut failures) = (executor.minion(), Vec::new());
    let (folder, path) =
        (minion.cache(brine_grains::PROGRAMS), minion.cache(brine_grains::PRINTED));
    let (files, mut printed) =
        (BTreeSet::from_iter(file_names(&folder)), brine_grains::printed(minion));
    printed.retain(|file, _| files.contains(file));
    for file in files {
        let name = format!("{}{file}", extensions::GRAINS);
        match programs::ask(executor, &name, &folder.join(&file), |command| {
            command.timeout(GRAINS_TIMEOUT)
        }) {
            Ok(Json::Object(grains)) => drop(printed.insert(file, grains)),
            Ok(_) => failures.push(format!("{name} must print a JSON object.")),
            Err(failure) => failures.push(failure.reason),
        }
    }
    brine_grains::check(
        &brine_grains::core(minion)
            .into_iter()
            .chain(printed.values().flat_map(Clone::clone))
            .collect(),
    )?;
    if !printed.is_empty() || path.exists() {
        files::create_private_dir(&minion.cache(""))?;
        let text = json!(printed).to_string();
        AtomicFile::at(&path)
            .and_then(|place| place.write(0o600, |mut file| file.write_all(text.as_bytes())))
            .at("write", &path)?;
    }
    MasterClient::reload_grains(minion)?;
    if failures.is_empty() { Ok(()) } else { Err(failures.join(" ").into()) }
}

#[derive(Default)]
struct Synced {
    changed: Vec<String>,
    /// Why each other file is left alone.
    ignored: Vec<String>,
}

impl Synced {
    /// `fetch` returns whether the file has changed. Returns the paths of all that can be run.
    fn folder(
        &mut self,
        executor: &Executor,
        folder: &str,
        fetch: impl Fn(&FileName) -> brine_exec::Result<bool>,
    ) -> brine_exec::Result<Vec<String>> {
        let (entries, mut paths) = (fetch::list(executor.minion(), "base", folder)?, Vec::new());
        for (name, module) in entries.iter().filter_map(|entry| extensions::judge(folder, entry)) {
            if !module.obstacle.is_empty() {
                executor.say(&module.obstacle);
                self.ignored.push(module.obstacle);
                continue;
            }
            if fetch(&FileName { saltenv: "base".into(), path: module.path.clone() })? {
                self.changed.push(format!("{}.{name}", folder.trim_matches(['_', '/'])));
            }
            paths.push(module.path);
        }
        Ok(paths)
    }

    fn modules(executor: &Executor) -> brine_exec::Result<Self> {
        let mut synced = Self::default();
        synced.folder(executor, extensions::MODULES, |name| {
            Ok(fetch::cache(executor.minion(), name)?.is_new)
        })?;
        Ok(synced)
    }

    fn grains(executor: &Executor) -> brine_exec::Result<Self> {
        let (mut synced, folder) =
            (Self::default(), executor.minion().cache(brine_grains::PROGRAMS));
        let place = |path: &str| folder.join(path.trim_start_matches(extensions::GRAINS));
        let wanted = synced.folder(executor, extensions::GRAINS, |name| {
            fetch::fetch_to(executor.minion(), name, &place(&name.path))
        })?;
        for stale in file_names(&folder)
            .map(|file| folder.join(file))
            .filter(|file| !wanted.iter().any(|path| place(path) == *file))
        {
            fs::remove_file(&stale).at("delete", &stale)?;
        }
        refresh(executor).map(|()| synced)
    }
}

pub fn sync_grains(_: Nothing) -> Result<Prepared, String> {
    in_worker(|executor| Ok(Synced::grains(executor)?.changed.into()))
}

pub fn sync_modules(_: Nothing) -> Result<Prepared, String> {
    in_worker(|executor| Ok(Synced::modules(executor)?.changed.into()))
}

pub fn sync_all(_: Nothing) -> Result<Prepared, String> {
    in_worker(|executor| {
        let (modules, grains) = (Synced::modules(executor)?, Synced::grains(executor)?);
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
