//! Reads and checks the `master` and `minion` config files.

mod acl;
mod address;
mod common;
mod database;
mod file_ignore;
pub mod grains;
mod http;
mod master;
mod minion;
mod pillar;
mod python;
mod salt_keys;
pub mod schedule;
mod settings;
mod values;

use std::path::Path;

pub use acl::{Acl, Grant};
pub use address::MasterAddress;
pub use common::CommonConfig;
pub use database::DatabaseConfig;
pub use file_ignore::FileIgnore;
pub use http::HttpConfig;
pub use master::MasterConfig;
pub use minion::{MinionConfig, Trust};
pub use pillar::{ExternalPillar, PillarConfig, PillarSource};
pub use python::PythonConfig;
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
    let mut found = unsupported_keys(dir)?;
    if found.is_empty() {
        let errors = [MasterConfig::load(dir).err(), MinionConfig::load_for_call(dir).err()];
        found.extend(errors.iter().flatten().map(ToString::to_string));
    }
    Ok(found)
}

/// Lists the keys in a folder of Salt's config that Brine does not support, each with its file and
/// line and with what to do instead.
fn unsupported_keys(dir: &Path) -> Result<Vec<String>, ConfigError> {
    let mut found = Vec::new();
    for role in ["master", "minion"] {
        let settings = settings::Settings::read(dir, role)?;
        let allows_python = settings
            .unread()
            .any(|(key, _, node)| key == "pillar_allow_cmd" && values::boolean(node) == Ok(true));
        for (key, location, node) in settings.unread() {
            let instead = match key {
                "ext_pillar" => pillar::external(node, allows_python).err(),
                _ => salt_keys::unsupported(role, key, node).map(String::from),
            };
            found.extend(
                instead.map(|instead| {
                    format!("{location}: Brine does not support `{key}`: {instead}")
                }),
            );
        }
    }
    Ok(found)
}
