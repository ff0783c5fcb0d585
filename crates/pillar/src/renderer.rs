//! The process that a master starts to render one pillar, so that no template or secret source can
//! hold the master up or crash it.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use brine_config::{MasterConfig, PillarConfig, PythonConfig};
use brine_exec::context::MinionContext;
use brine_exec::{Executor, secrets};
use brine_messages::limits::{MIB, PILLAR};
use brine_module_api::Registry;
use brine_sls::target::Nodegroups;
use brine_sls::{Facts, Keywords};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::{Source, current_source, render};

/// The name under which the master runs the binary (its `argv[0]`) to make it a renderer.
pub const NAME: &str = "brine-pillar";

/// What a renderer knows of its master's config.
#[derive(Clone, Deserialize, Serialize)]
pub struct OfMaster {
    pub config: PillarConfig,
    python: PythonConfig,
    nodegroups: Nodegroups,
    /// The roots of `base`, for its Python and its programs.
    file_roots: Vec<PathBuf>,
    /// Has the cache of those.
    folder: PathBuf,
    /// The master's keys, its store and its config, which Python may not touch.
    hidden: Vec<PathBuf>,
    /// The config's keys. Modules take their settings from those, so only a pillar that may run
    /// Python gets them.
    opts: Keywords,
}

impl OfMaster {
    pub fn new(master: &MasterConfig) -> Self {
        let base = &master.base;
        let of_config = ["master", "master.d"].map(|name| base.config_dir.join(name));
        Self {
            config: base.pillar.clone(),
            python: base.python.clone(),
            nodegroups: master.nodegroups.clone(),
            file_roots: base.file_roots.get("base").cloned().unwrap_or_default(),
            folder: base.data_dir.join("pillar"),
            hidden: [&base.pki_dir, &base.data_dir]
                .into_iter()
                .chain(&of_config)
                .cloned()
                .collect(),
            opts: if base.pillar.allows_commands { base.opts.clone() } else { Keywords::new() },
        }
    }
}

/// What the master writes to the renderer's stdin, as JSON.
#[derive(Deserialize, Serialize)]
pub struct Request {
    pub master: OfMaster,
    pub id: String,
    pub grains: Json,
    /// Empty for the config's default.
    pub pillarenv: String,
    /// The call's `pillar=`, as JSON. Empty for none.
    pub given: String,
    /// Also print the pillar's secrets, as a JSON list on a second line.
    pub lists_secrets: bool,
}

/// Reads a [`Request`] from stdin, and prints the pillar as JSON. If that fails, it prints the
/// reason and exits with status 1.
pub fn main(registry: &'static Registry) -> ExitCode {
    let result = answer(registry).and_then(|json| match json.len() {
        ..=PILLAR => Ok(json),
        _ => Err(format!("it is over {} MiB", PILLAR / MIB)),
    });
    // After a timeout, `give_up` holds this lock for good, so nothing more is printed.
    let mut stdout = io::stdout().lock();
    let (text, code) = match result {
        Ok(json) => (json, ExitCode::SUCCESS),
        Err(reason) => (format!("The pillar does not render. {reason}"), ExitCode::FAILURE),
    };
    stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
        .map_or(ExitCode::FAILURE, |()| code)
}

/// Prints the reason and ends the renderer, from a thread that watches its time or memory. It keeps
/// stdout locked, so that no pillar can follow the reason.
fn give_up(reason: &str) {
    let mut stdout = io::stdout().lock();
    let _ = write!(stdout, "The pillar does not render. {reason}");
    let _ = stdout.flush();
    brine_exec::stop();
    loop {
        std::thread::park();
    }
}

fn answer(registry: &'static Registry) -> Result<String, String> {
    brine_sys::become_dependent().map_err(|error| format!("It cannot begin: {error}."))?;
    let Request { master, id, mut grains, pillarenv, given, lists_secrets } =
        serde_json::from_reader(io::BufReader::new(io::stdin()))
            .map_err(|error| format!("The master's request is unreadable: {error}."))?;
    let OfMaster { config, python, nodegroups, file_roots, folder, hidden, mut opts } = master;
    brine_exec::memory_limit::report_with(give_up);
    let _watch = brine_exec::memory_limit::watch("It");
    std::thread::spawn(move || {
        std::thread::sleep(config.timeout);
        let source = current_source();
        give_up(&format!(
            "{source} was not done within the pillar_timeout of {:?}, and was stopped.",
            config.timeout
        ));
    });
    // A minion can claim any grain, so overwrite `id` with the id that its key proves.
    if let Some(grains) = grains.as_object_mut() {
        grains.insert("id".into(), id.as_str().into());
    }
    let pillarenv = Some(pillarenv).filter(|name| !name.is_empty()).or(config.pillarenv.clone());
    let own = [
        ("id", json!(id)),
        ("__cli", json!("salt-master")),
        ("pillar_merge_lists", json!(config.merges_lists)),
    ];
    opts.extend(own.map(|(key, value)| (key.into(), value)));
    if config.allows_commands {
        opts.insert("pillar_roots".into(), json!(config.roots));
        opts.insert("pillarenv".into(), json!(pillarenv));
    }
    let facts = Facts {
        id: id.parse().map_err(|error| format!("{error}"))?,
        grains,
        pillar: serde_json::from_str::<Keywords>(&given).unwrap_or_default().into(),
        opts: opts.into(),
        nodegroups,
    };
    let executor =
        Executor::standalone().with_minion(MinionContext::of_roots(&id, &file_roots, &folder));
    let source = Source { config: &config, python: &python, hidden_on_master: Some(hidden) };
    let pillar = render(registry, &executor, source, facts, pillarenv.as_deref());
    let pillar = pillar.map_err(|error| secrets::blank_error(&error.without_text().to_string()))?;
    Ok(match lists_secrets {
        true => format!("{pillar}\n{}", Json::from(secrets::list_in(&pillar))),
        false => pillar.to_string(),
    })
}
