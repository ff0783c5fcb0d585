//! The pillar settings of a master, or of a masterless minion.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use brine_sls::yaml::Node;
use serde::{Deserialize, Serialize};

use crate::settings::Settings;
use crate::{ConfigError, values};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PillarConfig {
    pub roots: BTreeMap<String, Vec<PathBuf>>,
    /// The only environment to render pillar from. `None` uses all of them.
    pub pillarenv: Option<String>,
    pub external: Vec<ExternalPillar>,
    /// `pillar_allow_cmd`: pillar templates may run commands.
    pub allows_commands: bool,
    /// `pillar_source_merging_strategy: overwrite`: a later source replaces a key, with no merging.
    pub overwrites: bool,
    pub merges_lists: bool,
    /// The time limit for rendering one minion's pillar, with all of its sources.
    pub timeout: Duration,
    pub gpg_keydir: PathBuf,
}

/// An `ext_pillar` source: a program that prints pillar data.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExternalPillar {
    /// True for `cmd_json`, and false for `cmd_yaml`.
    pub prints_json: bool,
    /// The program and its arguments, in which `%s` stands for the minion's id.
    pub words: Vec<String>,
    /// Treat every value that the program prints as a secret, whatever its key is.
    pub is_secret: bool,
}

impl PillarConfig {
    pub(crate) fn take(
        settings: &mut Settings,
        root: &Path,
        dir: &Path,
    ) -> Result<Self, ConfigError> {
        let roots = settings.take("pillar_roots", values::roots)?;
        let overwrites =
            settings.take("pillar_source_merging_strategy", |node| match values::text(node)? {
                "smart" | "recurse" => Ok(false),
                "overwrite" => Ok(true),
                _ => Err("write smart, recurse or overwrite".into()),
            })?;
        let timeout = settings.take("pillar_timeout", |node| {
            values::limit(node)?.ok_or("write a length of time, such as 30s".into())
        })?;
        Ok(Self {
            roots: roots.unwrap_or_else(|| [("base".into(), vec![root.join("srv/pillar")])].into()),
            pillarenv: settings.take("pillarenv", values::parsed)?,
            external: settings.take("ext_pillar", external)?.unwrap_or_default(),
            allows_commands: settings.take("pillar_allow_cmd", values::boolean)?.unwrap_or(false),
            overwrites: overwrites.unwrap_or(false),
            merges_lists: settings.take("pillar_merge_lists", values::boolean)?.unwrap_or(false),
            timeout: timeout.unwrap_or(Duration::from_secs(60)),
            gpg_keydir: (settings.take("gpg_keydir", values::absolute_path)?)
                .unwrap_or_else(|| std::path::absolute(dir.join("gpgkeys")).unwrap_or_default()),
        })
    }
}

pub(crate) fn external(node: &Node) -> Result<Vec<ExternalPillar>, String> {
    let mut sources = Vec::new();
    for item in values::items(node).iter().filter(|item| !item.is_null()) {
        let entries = values::entries(item, "{cmd_json: /usr/local/bin/secrets %s}")?;
        let (flags, commands): (Vec<_>, Vec<_>) =
            entries.iter().partition(|(key, _)| key.name == "secret");
        let is_secret = flags.first().map_or(Ok(true), |(_, flag)| values::boolean(flag))?;
        if commands.is_empty() && !flags.is_empty() {
            return Err("put `secret` under its source, with no `-` of its own".into());
        }
        for (kind, command) in commands {
            if !["cmd_json", "cmd_yaml"].contains(&kind.name.as_str()) {
                return Err(format!(
                    "there is no source `{}`: check a tree out under pillar_roots, or use cmd_json or cmd_yaml with a program that prints the data",
                    kind.name
                ));
            }
            let words = shlex::split(values::text(command)?).filter(|words| !words.is_empty());
            let words = words.ok_or("the command is empty, or has a quote that is never closed")?;
            sources.push(ExternalPillar { prints_json: kind.name == "cmd_json", words, is_secret });
        }
    }
    Ok(sources)
}
