//! The grains that an operator sets, in the minion's config and in the file `grains` beside it.

use std::path::{Path, PathBuf};

use brine_sls::yaml::{Key, Node};
use serde_json::{Map, Value as Json};

use crate::settings::{self, Settings};
use crate::{ConfigError, values};

pub type Grains = Map<String, Json>;

fn to_map(entries: &[(Key, Node)]) -> Grains {
    entries.iter().map(|(key, value)| (key.name.clone(), value.to_json())).collect()
}

pub fn file(config_dir: &Path) -> PathBuf {
    config_dir.join("grains")
}

/// Reads the grains in the file `grains`.
pub fn in_file(config_dir: &Path) -> Result<Grains, ConfigError> {
    Ok(to_map(&settings::read_map(&file(config_dir))?))
}

/// Reads the key `grains` of the minion's config, as it is on disk now.
pub fn in_config(config_dir: &Path) -> Result<Grains, ConfigError> {
    take(&mut Settings::read(config_dir, "minion")?)
}

pub(crate) fn take(settings: &mut Settings) -> Result<Grains, ConfigError> {
    let read = |node: &Node| values::entries(node, "{role: web}").map(to_map);
    Ok(settings.take("grains", read)?.unwrap_or_default())
}
