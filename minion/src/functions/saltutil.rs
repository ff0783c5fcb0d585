//! `saltutil.*`: the minion's own runs, grains and modules.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::time::Duration;

use brine_files::{Landing, extensions};
use brine_process::Process;
use brine_proto::Jid;
use brine_proto::files::{self, At};
use brine_proto::v1::{self, FileName, StopRun, ask, told};
use brine_sls::arguments;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::types::Nothing;
use super::{Prepared, in_worker, module};
use crate::init::file_names;
use crate::worker::line::{Line, unexpected};
use crate::worker::{self, Shell, fetch};
use crate::{grains, runner};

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
    in_worker(move |shell| {
        let stop = StopRun { jid: jid.clone(), by_jid: shell.jid().into() };
        match Line::open(shell.home())?.ask(ask::Body::StopRun(stop))? {
            told::Body::Stopping(true) => {
                Ok(format!("The run of job {jid} is being cancelled.").into())
            }
            told::Body::Stopping(false) => Ok("".into()),
            _ => Err(unexpected()),
        }
    })
}

pub fn find_job(job: Job) -> Result<Prepared, String> {
    let jid = job.jid()?;
    in_worker(move |shell| {
        Ok(other_runs(shell)?.into_iter().find(|run| run["jid"] == jid).unwrap_or(json!({})))
    })
}

pub fn running(_: Nothing) -> Result<Prepared, String> {
    in_worker(|shell| Ok(other_runs(shell)?.into()))
}

fn other_runs(shell: &Shell) -> worker::Result<Vec<Json>> {
    let told::Body::Jobs(running) =
        Line::open(shell.home())?.ask(ask::Body::ListRunning(v1::Nothing {}))?
    else {
        return Err(unexpected());
    };
    let lines: Vec<(i32, String)> =
        Process::all().into_iter().map(|process| (process.pid, process.command_line())).collect();
    let describe = |job: v1::Job| {
        let wanted = format!("{} {}:{}", runner::NAME, job.jid, shell.home().id);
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
    Ok(running.jobs.into_iter().filter(|job| job.jid != shell.jid()).map(describe).collect())
}

pub fn refresh_grains(_: Nothing) -> Result<Prepared, String> {
    in_worker(|shell| refresh(shell).map(|()| true.into()))
}

/// A program that fails keeps what it printed last time, and holds up no other.
fn refresh(shell: &Shell) -> worker::Result<()> {
    let (home, mut failures) = (shell.home(), Vec::new());
    let (folder, path) = (home.cache(grains::PROGRAMS), home.cache(grains::PRINTED));
    let (files, mut printed) = (BTreeSet::from_iter(file_names(&folder)), grains::printed(home));
    printed.retain(|file, _| files.contains(file));
    for file in files {
        let name = format!("{}{file}", extensions::GRAINS);
        match module::ask(shell, &name, &folder.join(&file), |command| {
            command.timeout(GRAINS_TIMEOUT)
        }) {
            Ok(Json::Object(grains)) => drop(printed.insert(file, grains)),
            Ok(_) => failures.push(format!("{name} must print a JSON object.")),
            Err(failure) => failures.push(failure.reason),
        }
    }
    grains::check(
        &grains::core(home).into_iter().chain(printed.values().flat_map(Clone::clone)).collect(),
    )?;
    if !printed.is_empty() || path.exists() {
        files::create_private_dir(&home.cache(""))?;
        let text = json!(printed).to_string();
        Landing::at(&path)
            .and_then(|place| place.write(0o600, |mut file| file.write_all(text.as_bytes())))
            .at("write", &path)?;
    }
    Line::reload_grains(home)?;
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
        shell: &Shell,
        folder: &str,
        fetch: impl Fn(&FileName) -> worker::Result<bool>,
    ) -> worker::Result<Vec<String>> {
        let (entries, mut paths) = (fetch::list(shell.home(), "base", folder)?, Vec::new());
        for (name, module) in entries.iter().filter_map(|entry| extensions::judge(folder, entry)) {
            if !module.obstacle.is_empty() {
                shell.say(&module.obstacle);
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

    fn modules(shell: &Shell) -> worker::Result<Self> {
        let mut synced = Self::default();
        synced.folder(shell, extensions::MODULES, |name| {
            Ok(fetch::cache(shell.home(), name)?.is_new)
        })?;
        Ok(synced)
    }

    fn grains(shell: &Shell) -> worker::Result<Self> {
        let (mut synced, folder) = (Self::default(), shell.home().cache(grains::PROGRAMS));
        let place = |path: &str| folder.join(path.trim_start_matches(extensions::GRAINS));
        let wanted = synced.folder(shell, extensions::GRAINS, |name| {
            fetch::fetch_to(shell.home(), name, &place(&name.path))
        })?;
        for stale in file_names(&folder)
            .map(|file| folder.join(file))
            .filter(|file| !wanted.iter().any(|path| place(path) == *file))
        {
            fs::remove_file(&stale).at("delete", &stale)?;
        }
        refresh(shell).map(|()| synced)
    }
}

pub fn sync_grains(_: Nothing) -> Result<Prepared, String> {
    in_worker(|shell| Ok(Synced::grains(shell)?.changed.into()))
}

pub fn sync_modules(_: Nothing) -> Result<Prepared, String> {
    in_worker(|shell| Ok(Synced::modules(shell)?.changed.into()))
}

pub fn sync_all(_: Nothing) -> Result<Prepared, String> {
    in_worker(|shell| {
        let (modules, grains) = (Synced::modules(shell)?, Synced::grains(shell)?);
        let mut result = json!({"modules": modules.changed, "grains": grains.changed});
        let ignored = [modules.ignored, grains.ignored].concat();
        if !ignored.is_empty() {
            result["ignored"] = ignored.into();
        }
        Ok(result)
    })
}
