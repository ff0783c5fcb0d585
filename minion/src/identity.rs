//! The minion's id: from its config, or else the host's name, which is then remembered.

use std::path::PathBuf;

use brine_config::MinionConfig;
use brine_messages::MinionId;
use brine_sys::{files, host};

use crate::MinionError;

fn id_file(config: &MinionConfig) -> PathBuf {
    config.base.data_dir.join("id")
}

/// The id that the minion has, or would take.
pub fn find_id(config: &MinionConfig) -> Result<MinionId, MinionError> {
    match &config.id {
        Some(id) => Ok(id.clone()),
        None => Ok(files::read_optional(&id_file(config))?
            .map_or_else(host::name, Ok)?
            .trim()
            .parse()?),
    }
}

/// The host's name is remembered, as the master ties the key to the id.
pub fn choose_id(config: &MinionConfig) -> Result<MinionId, MinionError> {
    let id = find_id(config)?;
    if config.id.is_none() && !id_file(config).exists() {
        files::write_private(&id_file(config), format!("{id}\n").as_bytes())?;
    }
    Ok(id)
}
