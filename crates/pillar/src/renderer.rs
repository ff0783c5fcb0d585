//! The process that a master starts to render one pillar, so that no template or secret source can
//! hold the master up or crash it.

use std::io::{self, Write};
use std::process::ExitCode;

use brine_config::PillarConfig;
use brine_exec::{Executor, secrets};
use brine_messages::limits::{MIB, PILLAR};
use brine_module_api::Registry;
use brine_sls::target::Nodegroups;
use brine_sls::{Facts, Keywords};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::{current_source, render};

/// The name under which the master runs the binary (its `argv[0]`) to make it a renderer.
pub const NAME: &str = "brine-pillar";

/// What the master writes to the renderer's stdin, as JSON.
#[derive(Deserialize, Serialize)]
pub struct Request {
    pub config: PillarConfig,
    pub nodegroups: Nodegroups,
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
    let Request { config, nodegroups, id, mut grains, pillarenv, given, lists_secrets } =
        serde_json::from_reader(io::BufReader::new(io::stdin()))
            .map_err(|error| format!("The master's request is unreadable: {error}."))?;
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
    let opts = json!({"id": id, "__cli": "salt-master", "pillar_merge_lists": config.merges_lists});
    let facts = Facts {
        id: id.parse().map_err(|error| format!("{error}"))?,
        grains,
        pillar: serde_json::from_str::<Keywords>(&given).unwrap_or_default().into(),
        opts,
        nodegroups,
    };
    let pillarenv = Some(pillarenv).filter(|name| !name.is_empty()).or(config.pillarenv.clone());
    let pillar = render(registry, &Executor::standalone(), &config, facts, pillarenv.as_deref());
    let pillar = pillar.map_err(|error| secrets::blank_error(&error.without_text().to_string()))?;
    Ok(match lists_secrets {
        true => format!("{pillar}\n{}", Json::from(secrets::list_in(&pillar))),
        false => pillar.to_string(),
    })
}
