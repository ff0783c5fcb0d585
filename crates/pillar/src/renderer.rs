//! The process that a master starts to render one pillar, so that no template or secret source can
//! hold the master up or crash it.

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::PoisonError;

use brine_config::PillarConfig;
use brine_exec::{Executor, secrets};
use brine_messages::limits::{MIB, PILLAR};
use brine_module_api::Registry;
use brine_sls::target::Nodegroups;
use brine_sls::{Facts, Keywords};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::{SOURCE, render};

/// The first argument by which the binary knows that it is to render a pillar.
pub const NAME: &str = "brine-pillar";

/// What the master writes to the renderer's stdin, as JSON.
#[derive(Deserialize, Serialize)]
pub struct Request {
    pub config: PillarConfig,
    pub nodegroups: Nodegroups,
    pub id: String,
    pub grains: Json,
    pub pillarenv: String,
    /// The call's `pillar=`, as JSON. Empty for none.
    pub given: String,
    pub lists_secrets: bool,
}

/// Reads a request on stdin. Prints the pillar as JSON, or else the reason, with status 1.
pub fn main(registry: &'static Registry) -> ExitCode {
    let result = answer(registry).and_then(|json| match json.len() {
        ..=PILLAR => Ok(json),
        _ => Err(format!("it is over {} MiB", PILLAR / MIB)),
    });
    // Once the time is up, the other thread has this lock.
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

/// Ends the renderer from another thread. It keeps stdout locked, so that no pillar follows.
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
    brine_sys::settle_as_dependent().map_err(|error| format!("It cannot begin: {error}."))?;
    let Request { config, nodegroups, id, mut grains, pillarenv, given, lists_secrets } =
        serde_json::from_reader(io::BufReader::new(io::stdin()))
            .map_err(|error| format!("The master's request is unreadable: {error}."))?;
    brine_exec::memory_limit::report_with(give_up);
    let _watch = brine_exec::memory_limit::watch("It");
    std::thread::spawn(move || {
        std::thread::sleep(config.timeout);
        let source = SOURCE.lock().unwrap_or_else(PoisonError::into_inner).clone();
        give_up(&format!(
            "{source} was not done within the pillar_timeout of {:?}, and was stopped.",
            config.timeout
        ));
    });
    // A minion can claim any grain, but this one is what its key says.
    grains.as_object_mut().map(|grains| grains.insert("id".into(), id.as_str().into()));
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
