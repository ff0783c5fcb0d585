//! Fetches the programs of a tree, and runs those of `_grains/` to refresh the grains.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::time::Duration;

use brine_exec::master::client::MasterClient;
use brine_exec::master::fetch;
use brine_exec::{Command, Executor};
use brine_fileserver::extensions;
use brine_messages::v1::FileName;
use brine_module_api::programs;
use brine_sys::files::{self, At, file_names};
use brine_sys::paths::AtomicFile;
use serde_json::{Value as Json, json};

/// How long each program of `_grains/` may run.
const GRAINS_TIMEOUT: Duration = Duration::from_secs(30);

/// Runs the cached programs of `_grains/`, stores what they print, and has the minion reload its
/// grains. A program that fails keeps its earlier grains, and does not stop the others.
pub fn refresh_grains(executor: &Executor) -> brine_exec::Result<()> {
    let minion = executor.minion();
    let folder = minion.cache(brine_grains::PROGRAMS_DIR);
    let path = minion.cache(brine_grains::PROGRAM_OUTPUT_FILE);
    let files = BTreeSet::from_iter(file_names(&folder));
    let mut failures = Vec::new();
    let mut printed = brine_grains::printed(minion);
    printed.retain(|file, _| files.contains(file));
    for file in files {
        let name = format!("{}{file}", extensions::GRAINS);
        let with_timeout = |command: Command| command.timeout(GRAINS_TIMEOUT);
        match programs::run(executor, &name, &folder.join(&file), with_timeout) {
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
            .and_then(|atomic| atomic.write(0o600, |mut file| file.write_all(text.as_bytes())))
            .at("write", &path)?;
    }
    MasterClient::reload_grains(minion)?;
    if failures.is_empty() { Ok(()) } else { Err(failures.join(" ").into()) }
}

/// The result of fetching one folder of programs.
#[derive(Default)]
pub struct Synced {
    /// The programs that are new or have changed, as `modules.NAME` or `grains.NAME`.
    pub changed: Vec<String>,
    /// For each file that cannot be run, the reason.
    pub ignored: Vec<String>,
}

impl Synced {
    /// Fetches each program of a folder through `fetch`, which returns whether the file has
    /// changed. Returns the programs' paths on the master.
    fn folder(
        &mut self,
        executor: &Executor,
        folder: &str,
        fetch: impl Fn(&FileName) -> brine_exec::Result<bool>,
    ) -> brine_exec::Result<Vec<String>> {
        let entries = fetch::list(executor.minion(), "base", folder)?;
        let mut paths = Vec::new();
        for (name, module) in entries.iter().filter_map(|entry| extensions::classify(folder, entry))
        {
            if !module.unavailable_reason.is_empty() {
                executor.say(&module.unavailable_reason);
                self.ignored.push(module.unavailable_reason);
                continue;
            }
            if fetch(&FileName { saltenv: "base".into(), path: module.path.clone() })? {
                self.changed.push(format!("{}.{name}", folder.trim_matches(['_', '/'])));
            }
            paths.push(module.path);
        }
        Ok(paths)
    }

    /// For the programs that a run would fetch into the cache anyway.
    pub fn cached(executor: &Executor, folder: &str) -> brine_exec::Result<Self> {
        let mut synced = Self::default();
        synced.folder(
            executor,
            folder,
            |name| Ok(fetch::cache(executor.minion(), name)?.is_new),
        )?;
        Ok(synced)
    }

    /// Also deletes the programs that the master no longer has.
    pub fn grains(executor: &Executor) -> brine_exec::Result<Self> {
        let mut synced = Self::default();
        let folder = executor.minion().cache(brine_grains::PROGRAMS_DIR);
        let local_path = |path: &str| folder.join(path.trim_start_matches(extensions::GRAINS));
        let wanted = synced.folder(executor, extensions::GRAINS, |name| {
            fetch::fetch_to(executor.minion(), name, &local_path(&name.path))
        })?;
        for stale in file_names(&folder)
            .map(|file| folder.join(file))
            .filter(|file| !wanted.iter().any(|path| local_path(path) == *file))
        {
            fs::remove_file(&stale).at("delete", &stale)?;
        }
        Ok(synced)
    }
}
