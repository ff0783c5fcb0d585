//! Renders one minion's pillar. A master does that in a process of its own, the [`renderer`], and
//! `brine call --local` does it in its worker.

pub mod gpg;
pub mod renderer;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use brine_config::{ExternalPillar, PillarConfig};
use brine_exec::{Command, Executor, secrets};
use brine_fileserver::local::{self, LocalTree};
use brine_module_api::calls::Caller;
use brine_module_api::{InPillar, Registry};
use brine_sls::pillar::{self, Merging};
use brine_sls::{Error, Facts, Host, Keywords, Tree, yaml};
use serde_json::Value as Json;

/// The file or `ext_pillar` that is being rendered, so that a timeout can name it.
static CURRENT_SOURCE: Mutex<String> = Mutex::new(String::new());

fn set_current_source(source: String) {
    *CURRENT_SOURCE.lock().unwrap_or_else(PoisonError::into_inner) = source;
}

fn current_source() -> String {
    CURRENT_SOURCE.lock().unwrap_or_else(PoisonError::into_inner).clone()
}

/// Whether a pillar template may call the function. The error says why not.
pub fn find_function(registry: &Registry, name: &str, allows_commands: bool) -> Result<(), String> {
    match registry.function(name).map(|function| function.in_pillar) {
        Some(InPillar::IfCommandsAllowed) if !allows_commands => {
            Err("pillar may call it only with `pillar_allow_cmd: true` in the config".into())
        }
        Some(InPillar::Always | InPillar::IfCommandsAllowed) => Ok(()),
        Some(InPillar::Never) => {
            Err("pillar is rendered on the master, where this function has no place".into())
        }
        None => Err(registry.function_advice(name)),
    }
}

/// Gives pillar templates the files of `pillar_roots`, and the functions that are allowed in
/// pillar.
struct PillarHost {
    registry: &'static Registry,
    folders: LocalTree,
    config: PillarConfig,
    executor: Executor,
}

impl Host for PillarHost {
    fn environments(&self) -> Result<Vec<String>, String> {
        Ok(self.folders.0.environments())
    }

    fn list(&self, saltenv: &str) -> Result<Vec<String>, String> {
        self.list_from(saltenv, "")
    }

    fn list_from(&self, saltenv: &str, prefix: &str) -> Result<Vec<String>, String> {
        self.folders.entries_from(saltenv, prefix).map(local::files_of)
    }

    fn read(&self, saltenv: &str, path: &str) -> Result<Option<Vec<u8>>, String> {
        set_current_source(path.into());
        self.folders.read(saltenv, path)
    }

    fn find_function(&self, name: &str) -> Result<(), String> {
        find_function(self.registry, name, self.config.allows_commands)
    }

    fn call(&self, name: &str, args: Vec<Json>, keywords: Keywords) -> Result<Json, String> {
        Caller::new(self.registry, &self.executor).value(name, args, keywords)
    }

    fn guard_render(&self, path: &str) -> Box<dyn std::any::Any> {
        Box::new(brine_exec::memory_limit::watch(path))
    }

    fn decrypt(&self, message: &str) -> Result<String, String> {
        gpg::decrypt(&self.executor, &self.config.gpg_keydir, message)
    }

    /// Drops the message: what a pillar template logs is likely to hold secrets.
    fn log(&self, _: &str, _: &str) {}
}

/// Renders the files of `pillar_roots` for one minion, and merges each `ext_pillar` over the
/// result. With no `pillarenv`, all environments are read.
pub fn render(
    registry: &'static Registry,
    executor: &Executor,
    config: &PillarConfig,
    facts: Facts,
    pillarenv: Option<&str>,
) -> Result<Json, Error> {
    if let Some(name) = pillarenv.filter(|name| !config.roots.contains_key(*name)) {
        return Err(Error::new(format!("pillar_roots has no environment {name:.80}")));
    }
    let merging = Merging { overwrites: config.overwrites, merges_lists: config.merges_lists };
    let id = facts.id.clone();
    let host = PillarHost {
        registry,
        folders: LocalTree::new(config.roots.clone()),
        config: config.clone(),
        executor: executor.clone(),
    };
    let mut pillar = pillar::compile(&mut Tree::new(Arc::new(host), facts), pillarenv, merging)?;
    for source in &config.external {
        let name = format!("ext_pillar `{}`", source.words[0]);
        set_current_source(name.clone());
        let data = run_ext_pillar(executor, source, id.as_str(), config.timeout);
        let data = data.map_err(|reason| Error::new(format!("{name} {reason}")))?;
        if source.is_secret {
            secrets::learn_all(&data);
        }
        merging.merge(&mut pillar, data);
    }
    Ok(pillar)
}

/// Runs an `ext_pillar` program, and parses its output. An error quotes none of that output, as it
/// could be a secret.
fn run_ext_pillar(
    executor: &Executor,
    source: &ExternalPillar,
    id: &str,
    timeout: Duration,
) -> Result<Json, String> {
    let command =
        Command::new(source.words.iter().map(|word| word.replace("%s", id))).timeout(timeout);
    let printed = executor.run_unquoted(command)?;
    if printed.trim().is_empty() {
        return Err("has printed nothing: for no data, print {}".into());
    }
    let data = match source.prints_json {
        true => serde_json::from_str(&printed).map_err(|error| error.line()),
        false => yaml::parse(&printed).map(|node| node.to_data()).map_err(|error| error.line),
    };
    let format = if source.prints_json { "JSON" } else { "YAML" };
    let data =
        data.map_err(|line| format!("has printed something that is not {format}, in line {line}"))?;
    if data.is_object() { Ok(data) } else { Err("must print a map".into()) }
}
