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
    if let Some(id) = &config.id {
        return Ok(id.clone());
    }
    let name = match files::read_optional(&id_file(config))? {
        Some(remembered) => remembered,
        None => host::name()?,
    };
    Ok(name.trim().parse()?)
}

/// Like `find_id`, and stores an id that came from the host's name. The master ties the minion's
/// key to its id, so the id must survive a change of that name.
pub fn choose_id(config: &MinionConfig) -> Result<MinionId, MinionError> {
    let id = find_id(config)?;
    if config.id.is_none() && !id_file(config).exists() {
        files::write_private(&id_file(config), format!("{id}\n").as_bytes())?;
    }
    Ok(id)
}
