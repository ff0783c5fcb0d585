//! Renders one minion's pillar. A master does that in a process of its own, the [`renderer`], and
//! `brine call --local` does it in its worker.

pub mod gpg;
pub mod renderer;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use brine_config::{ExternalPillar, PillarConfig};
use brine_exec::{Command, Executor, secrets};
use brine_fileserver::local::{self, Folders};
use brine_module_api::calls::Caller;
use brine_module_api::{InPillar, Registry};
use brine_sls::pillar::{self, Merging};
use brine_sls::{Error, Facts, Host, Keywords, Tree, yaml};
use serde_json::Value as Json;

/// What is being worked on, for the message about a timeout.
static SOURCE: Mutex<String> = Mutex::new(String::new());

fn begin(source: String) {
    *SOURCE.lock().unwrap_or_else(PoisonError::into_inner) = source;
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

struct Source {
    registry: &'static Registry,
    folders: Folders,
    config: PillarConfig,
    executor: Executor,
}

impl Host for Source {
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
        begin(path.into());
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

    /// What a pillar template logs is likely to be pillar.
    fn log(&self, _: &str, _: &str) {}
}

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
    let (merging, id) = (
        Merging { overwrites: config.overwrites, merges_lists: config.merges_lists },
        facts.id.clone(),
    );
    let source = Source {
        registry,
        folders: Folders::new(config.roots.clone()),
        config: config.clone(),
        executor: executor.clone(),
    };
    let mut pillar = pillar::compile(&mut Tree::new(Arc::new(source), facts), pillarenv, merging)?;
    for source in &config.external {
        let name = format!("ext_pillar `{}`", source.words[0]);
        begin(name.clone());
        let data = external(executor, source, id.as_str(), config.timeout);
        let data = data.map_err(|reason| Error::new(format!("{name} {reason}")))?;
        if source.is_secret {
            secrets::learn_all(&data);
        }
        merging.merge(&mut pillar, data);
    }
    Ok(pillar)
}

/// An error quotes nothing that the program has printed, as that could be a secret.
fn external(
    executor: &Executor,
    source: &ExternalPillar,
    id: &str,
    timeout: Duration,
) -> Result<Json, String> {
    let command =
        Command::new(source.words.iter().map(|word| word.replace("%s", id))).timeout(timeout);
    let printed = executor.run_unquoted(command)?;
    let data = match source.prints_json {
        _ if printed.trim().is_empty() => {
            return Err("has printed nothing: for no data, print {}".into());
        }
        true => serde_json::from_str(&printed).map_err(|error| error.line()),
        false => yaml::parse(&printed).map(|node| node.to_data()).map_err(|error| error.line),
    };
    let format = if source.prints_json { "JSON" } else { "YAML" };
    let data =
        data.map_err(|line| format!("has printed something that is not {format}, in line {line}"))?;
    if data.is_object() { Ok(data) } else { Err("must print a map".into()) }
}
