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

/// Names the file, the line where there is one, and the fix.
#[derive(Debug, thiserror::Error)]
#[error("{place}: {message}")]
pub struct ConfigError {
    place: String,
    message: String,
    forbidden: bool,
}

impl ConfigError {
    /// Whether the file may be fine, and this user may not read it.
    pub fn is_forbidden(&self) -> bool {
        self.forbidden
    }
}

/// For a folder of Salt's config: what would stop a master or a minion that reads it. That is each
/// key that Brine lacks, or else the first value that it cannot use.
pub fn obstacles(dir: &Path) -> Result<Vec<String>, ConfigError> {
    let mut found = settings::unsupported_keys(dir)?;
    if found.is_empty() {
        let errors = [MasterConfig::load(dir).err(), MinionConfig::load_for_call(dir).err()];
        found.extend(errors.iter().flatten().map(ToString::to_string));
    }
    Ok(found)
}

/// What a master and a minion both have.
#[derive(Clone, Debug)]
pub struct Base {
    /// The store, or the journal.
    pub data_dir: PathBuf,
    /// Sockets, and the spools of a minion whose disk is full.
    pub run_dir: PathBuf,
    pub pki_dir: PathBuf,
    pub root_dir: PathBuf,
    /// Where these settings were read.
    pub config_dir: PathBuf,
    /// The folders of each environment.
    pub file_roots: BTreeMap<String, Vec<PathBuf>>,
    pub file_ignore: FileIgnore,
    pub pillar: PillarConfig,
    /// Every key as it is written, known or not, for `config.get`. Those with secrets are left out.
    pub opts: serde_json::Map<String, serde_json::Value>,
    /// `None` stands for stderr.
    pub log_file: Option<PathBuf>,
    pub log_level: tracing::level_filters::LevelFilter,
    /// One line for each key that is none of Brine's settings.
    pub warnings: Vec<String>,
    /// The one among them, if any, that says that a folder named with `-c` has no config.
    pub missing_file: Option<String>,
}

impl Base {
    /// For a role whose own keys may be missing or wrong.
    pub fn load(dir: &Path, role: &'static str) -> Result<Self, ConfigError> {
        settings::Settings::read(dir, role)?.finish()
    }
}
