//! Reads and checks the `master` and `minion` config files.

mod acl;
mod address;
mod database;
mod file_ignore;
pub mod grains;
mod http;
mod master;
mod minion;
mod pillar;
mod salt_keys;
pub mod schedule;
mod settings;
mod values;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use acl::{Acl, Grant};
pub use address::MasterAddress;
pub use database::DatabaseConfig;
pub use file_ignore::FileIgnore;
pub use http::HttpConfig;
pub use master::MasterConfig;
pub use minion::{MinionConfig, Trust};
pub use pillar::{ExternalPillar, PillarConfig};
pub use values::log_level;

pub const DEFAULT_DIR: &str = "/etc/brine";
pub const DEFAULT_PORT: u16 = 4507;

/// A config that cannot be used. The message names the file, the line if there is one, and the fix.
#[derive(Debug, thiserror::Error)]
#[error("{location}: {message}")]
pub struct ConfigError {
    location: String,
    message: String,
    forbidden: bool,
}

impl ConfigError {
    /// Whether the cause is only that this user may not read the file, which may itself be valid.
    pub fn is_forbidden(&self) -> bool {
        self.forbidden
    }
}

/// Lists what in a folder of Salt's config would stop a master or a minion from starting: every key
/// that Brine does not support or, if there are none, each role's first invalid value.
pub fn find_problems(dir: &Path) -> Result<Vec<String>, ConfigError> {
    let mut found = settings::unsupported_keys(dir)?;
    if found.is_empty() {
        let errors = [MasterConfig::load(dir).err(), MinionConfig::load_for_call(dir).err()];
        found.extend(errors.iter().flatten().map(ToString::to_string));
    }
    Ok(found)
}

/// The settings that the master and the minion both have.
#[derive(Clone, Debug)]
pub struct CommonConfig {
    /// The folder of the master's store, or of the minion's journal.
    pub data_dir: PathBuf,
    /// The folder of the sockets. A minion whose disk is full also keeps its spools here.
    pub run_dir: PathBuf,
    pub pki_dir: PathBuf,
    pub root_dir: PathBuf,
    /// The folder from which these settings were read.
    pub config_dir: PathBuf,
    /// The file server's folders, by environment.
    pub file_roots: BTreeMap<String, Vec<PathBuf>>,
    pub file_ignore: FileIgnore,
    pub pillar: PillarConfig,
    /// Every key as it is written, known to Brine or not, for `config.get`. The keys that hold
    /// secrets (`join_token` and `store`) are left out.
    pub opts: serde_json::Map<String, serde_json::Value>,
    /// `None` logs to stderr.
    pub log_file: Option<PathBuf>,
    pub log_level: tracing::level_filters::LevelFilter,
    /// Warnings to print: one for each key that is not a setting of Brine's, and `missing_file`.
    pub warnings: Vec<String>,
    /// The warning that the folder named with `-c` has no config file, if that is so.
    pub missing_file: Option<String>,
}

impl CommonConfig {
    /// Reads only the shared settings, so it works even if the role's own keys are missing or
    /// invalid.
    pub fn load(dir: &Path, role: &'static str) -> Result<Self, ConfigError> {
        settings::Settings::read(dir, role)?.finish()
    }
}
