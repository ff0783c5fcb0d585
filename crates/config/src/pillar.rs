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
    /// `pillar_allow_cmd`: pillar may run commands and Python.
    pub allows_commands: bool,
    /// `pillar_source_merging_strategy: overwrite`: a later source replaces a key, with no merging.
    pub overwrites: bool,
    pub merges_lists: bool,
    /// The time limit for rendering one minion's pillar, with all of its sources.
    pub timeout: Duration,
    pub gpg_keydir: PathBuf,
}

/// One item of `ext_pillar`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExternalPillar {
    pub source: PillarSource,
    /// Treat every value that the source gives as a secret, whatever its key is.
    pub is_secret: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum PillarSource {
    /// A program that prints pillar data.
    Program {
        /// True for `cmd_json`, and false for `cmd_yaml`.
        prints_json: bool,
        /// The program and its arguments, in which `%s` stands for the minion's id.
        words: Vec<String>,
    },
    /// A module of `_pillar/`, or of Salt's library.
    Python { name: String, config: serde_json::Value },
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
        let allows_commands = settings.take("pillar_allow_cmd", values::boolean)?.unwrap_or(false);
        Ok(Self {
            roots: roots.unwrap_or_else(|| [("base".into(), vec![root.join("srv/pillar")])].into()),
            pillarenv: settings.take("pillarenv", values::parsed)?,
            external: settings
                .take("ext_pillar", |node| external(node, allows_commands))?
                .unwrap_or_default(),
            allows_commands,
            overwrites: overwrites.unwrap_or(false),
            merges_lists: settings.take("pillar_merge_lists", values::boolean)?.unwrap_or(false),
            timeout: timeout.unwrap_or(Duration::from_secs(60)),
            gpg_keydir: (settings.take("gpg_keydir", values::absolute_path)?)
                .unwrap_or_else(|| std::path::absolute(dir.join("gpgkeys")).unwrap_or_default()),
        })
    }
}

/// These sources read ordinary pillar files, so their values are not all secrets.
const OF_PLAIN_FILES: [&str; 2] = ["file_tree", "stack"];

pub(crate) fn external(node: &Node, allows_python: bool) -> Result<Vec<ExternalPillar>, String> {
    let mut sources = Vec::new();
    for item in values::items(node).iter().filter(|item| !item.is_null()) {
        let entries = values::entries(item, "{cmd_json: /usr/local/bin/secrets %s}")?;
        let (flags, named): (Vec<_>, Vec<_>) =
            entries.iter().partition(|(key, _)| key.name == "secret");
        let is_secret = flags.first().map(|(_, flag)| values::boolean(flag)).transpose()?;
        if named.is_empty() && !flags.is_empty() {
            return Err("put `secret` under its source, with no `-` of its own".into());
        }
        for (kind, config) in named {
            sources.push(ExternalPillar {
                source: source(&kind.name, config, allows_python)?,
                is_secret: is_secret.unwrap_or(!OF_PLAIN_FILES.contains(&kind.name.as_str())),
            });
        }
    }
    Ok(sources)
}

fn source(name: &str, config: &Node, allows_python: bool) -> Result<PillarSource, String> {
    match name {
        "cmd_json" | "cmd_yaml" => {
            let words = shlex::split(values::text(config)?).filter(|words| !words.is_empty());
            let words = words.ok_or("the command is empty, or has a quote that is never closed")?;
            Ok(PillarSource::Program { prints_json: name == "cmd_json", words })
        }
        "git" => Err("there is no source `git`: check a tree out under pillar_roots".into()),
        _ if allows_python => {
            Ok(PillarSource::Python { name: name.into(), config: config.to_data() })
        }
        _ => Err(format!(
            "there is no source `{name}`, unless it is a module of _pillar/ or of Salt's library, which needs `pillar_allow_cmd: true`; cmd_json and cmd_yaml run a program that prints the data"
        )),
    }
}
