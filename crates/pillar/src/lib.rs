//! Renders one minion's pillar. A master does that in a process of its own, the [`renderer`], and
//! `brine call --local` does it in its worker.

pub mod gpg;
pub mod renderer;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use brine_config::{PillarConfig, PillarSource, PythonConfig};
use brine_exec::{Command, Executor, secrets};
use brine_fileserver::local::{self, LocalTree};
use brine_module_api::Registry;
use brine_module_api::calls::{CallSite, Caller, Role};
use brine_python::{Place, Request};
use brine_sls::pillar::{self, Merging};
use brine_sls::{Error, Extensions, Facts, Host, Keywords, Tree, TreeView, yaml};
use serde_json::Value as Json;

/// The file or `ext_pillar` that is being rendered, so that a timeout can name it.
static CURRENT_SOURCE: Mutex<String> = Mutex::new(String::new());

fn set_current_source(source: String) {
    *CURRENT_SOURCE.lock().unwrap_or_else(PoisonError::into_inner) = source;
}

fn current_source() -> String {
    CURRENT_SOURCE.lock().unwrap_or_else(PoisonError::into_inner).clone()
}

/// What a pillar is rendered from.
pub struct Source<'a> {
    pub config: &'a PillarConfig,
    pub python: &'a PythonConfig,
    /// On a master, the files that Python may not touch.
    pub hidden_on_master: Option<Vec<PathBuf>>,
}

/// Gives pillar templates the files of `pillar_roots`, and the functions that are allowed in
/// pillar.
struct PillarHost {
    caller: Arc<Caller>,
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

    fn find_function(&self, view: &TreeView, name: &str) -> Result<(), String> {
        self.caller.at(view).function(name).map(drop)
    }

    fn call(
        &self,
        view: &TreeView,
        name: &str,
        args: Vec<Json>,
        keywords: Keywords,
    ) -> Result<Json, String> {
        self.caller.at(view).value(name, args, keywords)
    }

    fn extensions(&self) -> Option<&dyn Extensions> {
        Some(&*self.caller)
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
/// result. With no `pillarenv`, all environments are read. Python and programs come from the
/// `file_roots` of the executor's minion.
pub fn render(
    registry: &'static Registry,
    executor: &Executor,
    Source { config, python, hidden_on_master }: Source,
    facts: Facts,
    pillarenv: Option<&str>,
) -> Result<Json, Error> {
    if let Some(name) = pillarenv.filter(|name| !config.roots.contains_key(*name)) {
        return Err(Error::new(format!("pillar_roots has no environment {name:.80}")));
    }
    let merging = Merging { overwrites: config.overwrites, merges_lists: config.merges_lists };
    let id = facts.id.clone();
    let role = Role::Pillar { allows_commands: config.allows_commands, hidden_on_master };
    let caller = Arc::new(
        Caller::of_base(registry, executor, role, python).map_err(|it| Error::new(it.reason))?,
    );
    let host = PillarHost {
        caller: caller.clone(),
        folders: LocalTree::new(config.roots.clone()),
        config: config.clone(),
        executor: executor.clone(),
    };
    let host = Arc::new(host);
    let mut pillar =
        pillar::compile(&mut Tree::new(host.clone(), facts.clone()), pillarenv, merging)?;
    for source in &config.external {
        let name = match &source.source {
            PillarSource::Program { words, .. } => format!("ext_pillar `{}`", words[0]),
            PillarSource::Python { name, .. } => format!("ext_pillar `{name}`"),
        };
        set_current_source(name.clone());
        let data = match &source.source {
            PillarSource::Program { prints_json, words } => {
                run_ext_pillar(executor, words, *prints_json, id.as_str(), config.timeout)
            }
            PillarSource::Python { name, config } => {
                // Its `__salt__['pillar.get']` is to see the pillar so far.
                let tree =
                    Tree::new(host.clone(), Facts { pillar: pillar.clone(), ..facts.clone() });
                call_ext_pillar(caller.at(&tree.view("base")), name, config, &pillar)
            }
        };
        let data = data.map_err(|reason| Error::new(format!("{name} {reason}")))?;
        if source.is_secret {
            secrets::learn_all(&data);
        }
        merging.merge(&mut pillar, data);
    }
    Ok(pillar)
}

fn call_ext_pillar(
    site: CallSite,
    name: &str,
    config: &Json,
    pillar: &Json,
) -> Result<Json, String> {
    let provider = site.ext_pillar(name).map_err(|reason| format!("is not available: {reason}"))?;
    let place = provider.place().unwrap_or(Place::Tree);
    let reply = site.ask(&Request::ExtPillar { name, place, config, pillar });
    match reply.map_err(|error| format!("has failed: {}", error.reason))?.value {
        Json::Null => Ok(Keywords::new().into()),
        data @ Json::Object(_) => Ok(data),
        _ => Err("must return a map".into()),
    }
}

/// Runs an `ext_pillar` program, and parses its output. An error quotes none of that output, as it
/// could be a secret.
fn run_ext_pillar(
    executor: &Executor,
    words: &[String],
    prints_json: bool,
    id: &str,
    timeout: Duration,
) -> Result<Json, String> {
    let command = Command::new(words.iter().map(|word| word.replace("%s", id))).timeout(timeout);
    let printed = executor.run_unquoted(command)?;
    if printed.trim().is_empty() {
        return Err("has printed nothing: for no data, print {}".into());
    }
    let data = match prints_json {
        true => serde_json::from_str(&printed).map_err(|error| error.line()),
        false => yaml::parse(&printed).map(|node| node.to_data()).map_err(|error| error.line),
    };
    let format = if prints_json { "JSON" } else { "YAML" };
    let data =
        data.map_err(|line| format!("has printed something that is not {format}, in line {line}"))?;
    if data.is_object() { Ok(data) } else { Err("must print a map".into()) }
}
