//! The minion's config file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use brine_messages::MinionId;
use brine_sls::yaml::{Kind, Node};
use brine_transport::tls::{Fingerprint, JoinToken};

use crate::schedule::{self, Scheduled};
use crate::settings::Settings;
use crate::{CommonConfig, ConfigError, DEFAULT_PORT, MasterAddress, grains, values};

/// How the minion verifies its master's key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trust {
    /// The config names the master's key.
    Key(Fingerprint),
    /// The minion trusts the key that is pinned on disk. If there is none, it pins the key of the
    /// first master that answers.
    Pinned,
}

#[derive(Clone, Debug)]
pub struct MinionConfig {
    pub base: CommonConfig,
    /// `None` uses the host's name.
    pub id: Option<MinionId>,
    /// The masters to try, in order. It can be empty only after
    /// [`load_for_call`](Self::load_for_call).
    pub masters: Vec<MasterAddress>,
    /// `random_master`: try the masters in a random order, so that a fleet spreads over them.
    pub shuffles_masters: bool,
    pub trust: Trust,
    pub join_token: Option<JoinToken>,
    pub job_env: BTreeMap<String, String>,
    /// `file_client: local` or `master_type: disable`: `brine call` needs no `--local`.
    pub is_masterless: bool,
    /// Whether the config sets `mine_functions`. The minion's pillar may set some too.
    pub has_mine_functions: bool,
    /// `None` if only `mine.update` updates the mine.
    pub mine_interval: Option<std::time::Duration>,
    pub schedule: Vec<Scheduled>,
    /// Whether the init system has delegated the minion's cgroup to it. This comes from the flag
    /// `--cgroups`, not from the config file.
    pub owns_cgroup: bool,
}

impl MinionConfig {
    pub fn load(dir: &Path) -> Result<Self, ConfigError> {
        Self::read(dir, true)
    }

    /// Loads the config for `brine call`, which works without a master or a way to trust one.
    pub fn load_for_call(dir: &Path) -> Result<Self, ConfigError> {
        Self::read(dir, false)
    }

    fn read(dir: &Path, needs_master: bool) -> Result<Self, ConfigError> {
        let mut settings = Settings::read(dir, "minion")?;
        let id = settings.take("id", values::parsed)?;
        let port = settings.take("master_port", values::number_in(1, 65535))?;
        let port = port.map_or(DEFAULT_PORT, |port| port as u16);
        let masters = settings.take("master", |node| masters(node, port))?;
        let shuffles_masters = settings.take("random_master", values::boolean)?.unwrap_or(false);
        let has_no_master = settings.take("master_type", |node| match values::text(node)? {
            // Both values mean the same here: a minion has one link at a time, and fails over.
            "str" | "failover" => Ok(false),
            "disable" if !needs_master => Ok(true),
            "disable" => Err("with disable, the minion's service has nothing to do: use `brine call`, or remove the key".into()),
            _ => Err("write failover or disable, or remove the key: `master` names the masters".into()),
        })?;
        let join_token: Option<JoinToken> = settings.take("join_token", values::parsed)?;
        let finger: Option<Fingerprint> = settings.take("master_finger", values::parsed)?;
        let trust_first = settings.take("trust_first_master", values::boolean)?.unwrap_or(false);
        let job_env = settings.take("job_env", environment)?.unwrap_or_default();
        let is_masterless =
            settings.take("file_client", file_client)? == Some(true) || has_no_master == Some(true);
        let has_mine = settings.take("mine_functions", |node| {
            values::entries(node, "{network.ip_addrs: []}").map(|all| !all.is_empty())
        })?;
        let minutes =
            settings.take("mine_interval", values::number_in(1, 1_000_000))?.unwrap_or(60);
        let is_mine_enabled = settings.take("mine_enabled", values::boolean)?.unwrap_or(true);
        let schedule = schedule::take(&mut settings)?;
        // Only check these keys. Each state run reads them again.
        for key in ["test", "failhard"] {
            settings.take(key, values::boolean)?;
        }
        settings.take("hosts.file", values::absolute_path)?;
        // Only check the grains. The minion reads them again whenever it collects its grains.
        grains::take(&mut settings).and(grains::in_file(dir))?;
        let base = CommonConfig::take_last(&mut settings)?;

        // A required key is most likely missing because it is misspelt, so add the suggestions.
        let missing = |message: &str| {
            let mut text = message.to_owned();
            for warning in settings.misspelling_warnings() {
                text.extend(["\n", warning]);
            }
            settings.error_at("", text)
        };
        let masters = masters
            .or((!needs_master).then(Vec::new))
            .ok_or_else(|| missing("no master is set: add `master: HOST`"))?;
        let trust = match (join_token.as_ref().map(|token| token.master), finger) {
            (Some(by_token), Some(by_finger)) if by_token != by_finger => {
                let message = "master_finger and join_token name different masters: remove one";
                return Err(settings.error_at("master_finger", message));
            }
            (Some(key), _) | (None, Some(key)) => Trust::Key(key),
            (None, None) if trust_first || !needs_master || pin_file(&base).exists() => {
                Trust::Pinned
            }
            (None, None) => {
                return Err(missing(
                    "the minion has no way to know its master: add `join_token` (from `brine key \
                     token`), `master_finger` (from `brine key -F`) or `trust_first_master: true`",
                ));
            }
        };
        Ok(Self {
            base,
            id,
            masters,
            shuffles_masters,
            trust,
            join_token,
            job_env,
            is_masterless,
            has_mine_functions: has_mine.unwrap_or(false),
            mine_interval: is_mine_enabled
                .then(|| std::time::Duration::from_secs(60 * u64::from(minutes))),
            schedule,
            owns_cgroup: false,
        })
    }

    pub fn key_file(&self) -> PathBuf {
        self.base.pki_dir.join("minion.key")
    }

    /// The file with the fingerprint of the master that the minion last trusted.
    pub fn pin_file(&self) -> PathBuf {
        pin_file(&self.base)
    }
}

fn pin_file(base: &CommonConfig) -> PathBuf {
    base.pki_dir.join("master.finger")
}

fn masters(node: &Node, port: u16) -> Result<Vec<MasterAddress>, String> {
    let items = match &node.kind {
        Kind::List(items) if items.is_empty() => return Err("name at least one master".into()),
        Kind::List(items) => items,
        _ => std::slice::from_ref(node),
    };
    items.iter().map(|item| MasterAddress::parse(values::text(item)?, port)).collect()
}

fn file_client(node: &Node) -> Result<bool, String> {
    match values::text(node)? {
        "local" => Ok(true),
        "remote" => Ok(false),
        _ => Err("write local or remote".into()),
    }
}

fn environment(node: &Node) -> Result<BTreeMap<String, String>, String> {
    let Kind::Map(entries) = &node.kind else { return Err("write a map of `NAME: value`".into()) };
    let variable = |name: &str, value: &Node| match value.text() {
        Some(text) if !name.is_empty() && !name.contains(['=', '\0']) && !text.contains('\0') => {
            Ok((name.into(), text.into()))
        }
        _ => Err(format!("{name:?} must be a variable's name, with one value")),
    };
    entries.iter().map(|(key, value)| variable(&key.name, value)).collect()
}
