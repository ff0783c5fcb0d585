//! Grains: facts about the host, under Salt's names. They come from local files and the kernel. The
//! one exception is the FQDN of a host that is not in `/etc/hosts`, for which the resolver is
//! asked.

pub mod interfaces;
mod machine;
mod network;
pub mod os;
pub mod unsupported;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use brine_config::grains::{self as configured, Grains};
use brine_exec::context::MinionContext;
use brine_exec::supervisor;
use brine_messages::limits::{GRAINS, KIB, NESTING};
use brine_messages::v1::Value;
use brine_sys::user;
use brine_transport::tls::Fingerprint;
use prost::Message;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

/// The folder in the minion's cache that holds the programs of `_grains/`.
pub const PROGRAMS_DIR: &str = "grains";
/// The file in the minion's cache that holds what each of those programs last printed.
pub const PROGRAM_OUTPUT_FILE: &str = "grains.json";
/// The file in the minion's cache that holds [`FromPython`].
pub const PYTHON_OUTPUT_FILE: &str = "python-grains.json";

/// The grains that the Python of `_grains/` last gave.
#[derive(Default, Deserialize, Serialize)]
pub struct FromPython {
    /// A hash of that Python.
    pub digest: String,
    pub by_path: BTreeMap<String, Grains>,
}

impl FromPython {
    pub fn read(minion: &MinionContext) -> Self {
        let text = read(minion.cache(PYTHON_OUTPUT_FILE));
        text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
    }
}

/// A file's text, trimmed. `None` if the file is unreadable or blank.
fn read(path: impl AsRef<Path>) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).trim().to_owned())
        .filter(|text| !text.is_empty())
}

fn in_path(program: &str) -> Option<String> {
    let mut paths = supervisor::PATH.split(':').map(|folder| format!("{folder}/{program}"));
    paths.find(|path| Path::new(path).is_file())
}

/// Adds the entries of the object `more` to the grains, except those that are null.
fn add(grains: &mut Grains, more: Json) {
    if let Json::Object(more) = more {
        grains.extend(more.into_iter().filter(|(_, value)| !value.is_null()));
    }
}

/// The grains that Brine itself collects.
pub fn core(minion: &MinionContext) -> Grains {
    let mut grains = Grains::new();
    let uid = user::current_uid();
    let gid = nix::unistd::getegid().as_raw();
    // `server_id` is the low 31 bits of the SHA-256 of the minion's id.
    let hash = Fingerprint::of(minion.id.as_bytes()).hex();
    let server_id = u32::from_str_radix(&hash[hash.len() - 8..], 16).unwrap_or(0) & 0x7fff_ffff;
    add(
        &mut grains,
        json!({
            "id": minion.id,
            "master": if minion.master.is_empty() { "salt" } else { &minion.master },
            "server_id": server_id,
            "saltversion": "3008.4",
            "saltversioninfo": [3008, 4],
            // Collecting grains starts no Python, but formulas choose package names by this grain.
            "pythonversion": [3, 11, 0, "final", 0],
            "pythonexecutable": in_path("python3"),
            "transactional": in_path("transactional-update").is_some(),
            "cwd": "/",
            "brineversion": brine_messages::VERSION,
            "path": supervisor::PATH,
            "systempath": supervisor::PATH.split(':').collect::<Vec<_>>(),
            "shell": "/bin/sh",
            "ps": "ps -efHww",
            "uid": uid,
            "gid": gid,
            "username": user::name_of(uid),
            "groupname": user::group_name(gid),
            "pid": std::process::id(),
        }),
    );
    os::add_to(&mut grains);
    machine::add_to(&mut grains);
    network::add_to(&mut grains);
    grains
}

/// The grains that each program of `_grains/` last printed, by the program's name.
pub fn printed(minion: &MinionContext) -> BTreeMap<String, Grains> {
    read(minion.cache(PROGRAM_OUTPUT_FILE))
        .and_then(|text| serde_json::from_str(&text).ok())
        .unwrap_or_default()
}

/// All of a minion's grains: the core grains, then those from `_grains/`, from the file `grains`,
/// and from the config. A later source overrides an earlier one.
pub fn collect(minion: &MinionContext) -> Result<Json, String> {
    collect_with(minion, &FromPython::read(minion))
}

pub fn collect_with(minion: &MinionContext, from_python: &FromPython) -> Result<Json, String> {
    let mut grains = core(minion);
    grains.extend(printed(minion).into_values().flatten());
    grains.extend(from_python.by_path.values().flat_map(Clone::clone));
    for source in [configured::in_file, configured::in_config] {
        grains.extend(source(minion.config_dir()).map_err(|error| format!("{error}."))?);
    }
    grains.insert("id".into(), minion.id.as_str().into());
    check(&grains)?;
    Ok(grains.into())
}

/// Fails if the grains are too large, or too deeply nested, to send to the master.
pub fn check(grains: &Grains) -> Result<(), String> {
    let value = Value::from(Json::from(grains.clone()));
    match value.encoded_len() <= GRAINS && value.nesting() <= NESTING {
        true => Ok(()),
        false => Err(format!(
            "Grains may take {} KiB in all, and be nested {NESTING} deep.",
            GRAINS / KIB
        )),
    }
}
