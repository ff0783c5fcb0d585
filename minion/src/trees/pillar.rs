//! Renders one minion's pillar: in a process that a master starts for it, or under `--local`.

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use brine_config::{ExternalPillar, PillarConfig};
use brine_proto::limits::{MIB, PILLAR};
use brine_sls::pillar::{self, Merging};
use brine_sls::target::Nodegroups;
use brine_sls::{Error, Facts, Host, Keywords, Tree, yaml};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::calls;
use super::local::{self, Folders};
use crate::worker::{self, Command, Shell};
use crate::{functions, secrets};

/// The first argument by which the binary knows that it is to render a pillar.
pub const NAME: &str = "brine-pillar";
/// Functions that change nothing, and run no command of the caller's choice.
const HARMLESS: &[&str] = &[
    "cmd.has_exec",
    "cmd.which",
    "file.basename",
    "file.directory_exists",
    "file.dirname",
    "file.file_exists",
    "file.read",
    "file.readdir",
    "status.time",
    "file.stats",
    "network.interfaces",
    "network.ip_addrs",
    "test.echo",
    "user.info",
];
/// Those that `pillar_allow_cmd` adds.
const COMMANDS: &[&str] = &[
    "cmd.retcode",
    "cmd.run",
    "cmd.run_all",
    "cmd.run_stderr",
    "cmd.run_stdout",
    "cmd.shell",
    "http.query",
];

/// What is being worked on, for the message about a timeout.
static SOURCE: Mutex<String> = Mutex::new(String::new());

fn begin(source: String) {
    *SOURCE.lock().unwrap_or_else(PoisonError::into_inner) = source;
}

pub(super) fn find_function(name: &str, allows_commands: bool) -> Result<(), String> {
    match (HARMLESS.contains(&name), COMMANDS.contains(&name)) {
        (false, true) if !allows_commands => {
            Err("pillar may call it only with `pillar_allow_cmd: true` in the config".into())
        }
        (false, false) if calls::is_own(name) => {
            Err("pillar is rendered on the master, where this function has no place".into())
        }
        (false, false) => Err(functions::advice(name)),
        _ => Ok(()),
    }
}

struct Source {
    folders: Folders,
    config: PillarConfig,
    shell: Shell,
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
        find_function(name, self.config.allows_commands)
    }

    fn call(&self, name: &str, args: Vec<Json>, keywords: Keywords) -> Result<Json, String> {
        calls::call(&self.shell, name, args, keywords, None)
    }

    fn guard_render(&self, path: &str) -> Box<dyn std::any::Any> {
        Box::new(super::memory::watch(path))
    }

    fn decrypt(&self, message: &str) -> Result<String, String> {
        calls::decrypt(&self.shell, &self.config.gpg_keydir, message)
    }

    /// What a pillar template logs is likely to be pillar.
    fn log(&self, _: &str, _: &str) {}
}

pub(super) fn render(
    shell: &Shell,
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
        folders: Folders::new(config.roots.clone()),
        config: config.clone(),
        shell: shell.clone(),
    };
    let mut pillar = pillar::compile(&mut Tree::new(Arc::new(source), facts), pillarenv, merging)?;
    for source in &config.external {
        let name = format!("ext_pillar `{}`", source.words[0]);
        begin(name.clone());
        let data = external(shell, source, id.as_str(), config.timeout);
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
    shell: &Shell,
    source: &ExternalPillar,
    id: &str,
    timeout: Duration,
) -> Result<Json, String> {
    let command =
        Command::new(source.words.iter().map(|word| word.replace("%s", id))).timeout(timeout);
    let printed = shell.run_unquoted(command)?;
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

#[derive(Deserialize)]
struct Request {
    config: PillarConfig,
    nodegroups: Nodegroups,
    id: String,
    grains: Json,
    pillarenv: String,
    /// The call's `pillar=`, as JSON. Empty for none.
    given: String,
    lists_secrets: bool,
}

/// Reads a request on stdin. Prints the pillar as JSON, or else the reason, with status 1.
pub fn main() -> ExitCode {
    let result = answer().and_then(|json| match json.len() {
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
    worker::stop();
    loop {
        std::thread::park();
    }
}

fn answer() -> Result<String, String> {
    brine_process::settle_as_dependent().map_err(|error| format!("It cannot begin: {error}."))?;
    let Request { config, nodegroups, id, mut grains, pillarenv, given, lists_secrets } =
        serde_json::from_reader(io::BufReader::new(io::stdin()))
            .map_err(|error| format!("The master's request is unreadable: {error}."))?;
    super::memory::report_with(give_up);
    let _watch = super::memory::watch("It");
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
    let pillar = render(&Shell::standalone(), &config, facts, pillarenv.as_deref());
    let pillar = pillar.map_err(|error| secrets::blank_error(&error.without_text().to_string()))?;
    Ok(match lists_secrets {
        true => format!("{pillar}\n{}", Json::from(secrets::list_in(&pillar))),
        false => pillar.to_string(),
    })
}
