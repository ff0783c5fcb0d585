//! The config that `brine service install` writes. It goes in a file of its own, so that the main
//! config file stays the operator's, and a package upgrade never asks about a changed config.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Read};
use std::path::Path;

use brine_config::{CommonConfig, MasterConfig, MinionConfig};
use brine_sys::files::{FileError, read_optional};
use brine_transport::tls::JoinToken;
use serde_json::Value as Json;

use super::files::{delete, replace};
use crate::args::{InstallArgs, Role};
use crate::failure::Failure;

const HEADING: &str = "# `brine service install` sets these.\n";

/// The config keys that were given as flags, with their values.
pub struct Settings(BTreeMap<&'static str, String>);

impl Settings {
    pub fn of(dir: &Path, args: &InstallArgs) -> Result<Self, Failure> {
        let mut token = args.token.clone();
        if let Some(token) = token.as_mut().filter(|token| *token == "-") {
            token.clear();
            io::stdin().lock().take(1024).read_line(token)?;
        }
        let token =
            token.map(|text| text.parse::<JoinToken>()).transpose().map_err(Failure::usage)?;
        let default_master =
            args.default_master.as_ref().filter(|_| MinionConfig::load(dir).is_err());
        let given = [
            ("master", args.master.as_ref().or(default_master).map(ToString::to_string)),
            ("id", args.id.as_ref().map(ToString::to_string)),
            ("join_token", token.map(|token| token.reveal())),
            ("master_finger", args.master_finger.map(|key| key.to_string())),
        ];
        let settings: BTreeMap<_, _> =
            given.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
        if args.role == Role::Master && !settings.is_empty() {
            return Err(Failure::usage(
                "--master, --token, --master-finger and --id are for a minion",
            ));
        }
        Ok(Self(settings))
    }

    /// Returns the file `old` with these settings in it. Lines that set other keys are kept, but
    /// `join_token` and `master_finger` replace each other.
    fn merge(&self, old: &str) -> String {
        let is_trust = |key: &str| matches!(key, "join_token" | "master_finger");
        let is_replaced = |line: &&str| {
            let key = line.split(':').next().unwrap_or_default();
            self.0.keys().any(|new| *new == key || (is_trust(new) && is_trust(key)))
        };
        let kept = old.lines().filter(|line| !is_replaced(line)).map(|line| format!("{line}\n"));
        // A JSON string is valid YAML.
        let lines = self.0.iter().map(|(key, value)| format!("{key}: {}\n", Json::from(&**value)));
        match lines.clone().all(|line| old.contains(&line)) {
            true => old.into(),
            false => kept.chain(lines).collect(),
        }
    }
}

/// Writes the config, and returns whether it has changed. If the service would refuse the new
/// config, the old one is put back.
pub fn write(dir: &Path, role: Role, settings: Settings) -> Result<bool, Failure> {
    let main_file = dir.join(role.name());
    if !main_file.exists() {
        let sample = match role {
            Role::Master => include_str!("../../../packaging/config/master"),
            Role::Minion => include_str!("../../../packaging/config/minion"),
        };
        replace(&main_file, sample.as_bytes(), 0o644)?;
    }
    if role == Role::Master {
        return Ok(MasterConfig::load(dir).map(|_| false)?);
    }
    let path = dir.join("minion.d/install.conf");
    let old = read_optional(&path)?;
    let changed = !settings.0.is_empty()
        && replace(&path, settings.merge(old.as_deref().unwrap_or(HEADING)).as_bytes(), 0o600)?;
    let Err(error) = MinionConfig::load(dir) else { return Ok(changed) };
    match old {
        Some(old) => drop(replace(&path, old.as_bytes(), 0o600)?),
        None => delete(&path)?,
    }
    let mut failure = Failure::from(error);
    if !(settings.0.contains_key("master") && settings.0.contains_key("join_token")) {
        failure.message +=
            "\nFor a new minion: brine service install minion --master HOST --token TOKEN";
    }
    Err(failure)
}

pub fn purge(dir: &Path, role: Role, base: &CommonConfig) -> Result<(), FileError> {
    let name = role.name();
    let logs = std::fs::read_dir("/var/log/brine").into_iter().flatten().flatten();
    let logs =
        logs.filter(|log| log.file_name().to_string_lossy().starts_with(&format!("{name}.log")));
    let mut paths = vec![base.pki_dir.join(format!("{name}.key")), base.data_dir.clone()];
    if role == Role::Minion {
        // Empty the spool folder but keep it. Otherwise the master's user could create a folder in
        // its place.
        let spools = std::fs::read_dir(base.run_dir.join("spool")).into_iter().flatten().flatten();
        paths.extend(spools.map(|spool| spool.path()).chain([base.pki_dir.join("master.finger")]));
    }
    paths.extend(logs.map(|log| log.path()).chain([dir.join(format!("{name}.d")), dir.join(name)]));
    paths.iter().try_for_each(|path| delete(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_install_changes_only_what_it_names() {
        let old = "id: \"a\"\nmaster_finger: \"f\"\nmaster: \"m:1\"\n";
        let merge = |key, value: &str| Settings([(key, value.into())].into()).merge(old);
        assert_eq!(merge("id", "a"), old);
        assert_eq!(merge("join_token", "t"), "id: \"a\"\nmaster: \"m:1\"\njoin_token: \"t\"\n");
    }
}
