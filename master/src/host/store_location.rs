//! Chooses and opens the master's store: the one in its data folder, or a database.
//!
//! A fleet must never have two stores in use, as each would start the same queued runs.

use std::path::PathBuf;
use std::sync::Arc;

use brine_config::MasterConfig;
use brine_messages::Fingerprint;
use brine_messages::sealing::Key;
use brine_store::{
    Database, PostgresReaders, PostgresStore, ReadPool, Result, SledStore, Store, StoreError,
};
use brine_sys::files;

pub fn store_dir(config: &MasterConfig) -> PathBuf {
    config.base.data_dir.join("store")
}

/// The file that names the database to which the folder's store has been migrated.
pub fn forwarding_file(config: &MasterConfig) -> PathBuf {
    store_dir(config).join("moved")
}

pub fn has_own_store(config: &MasterConfig) -> bool {
    store_dir(config).join("format").exists()
}

/// Returns the store for the engine, and the pool through which other threads read it.
pub fn open(
    config: &MasterConfig,
    database: Option<&Database>,
    key: Fingerprint,
    secrets_key: &Key,
) -> Result<(Box<dyn Store>, Arc<dyn ReadPool>)> {
    let dir = store_dir(config);
    let Some(database) = database else {
        return match files::read_optional(&forwarding_file(config))? {
            Some(location) => Err(StoreError::Unfit(format!(
                "the store in {} has moved to {}: set `store` to that database's URL, or if the \
                 move was cut short, run `brine master --migrate-to` again",
                dir.display(),
                location.trim()
            ))),
            None => {
                let (writer, readers) = SledStore::open(&dir)?.share();
                Ok((Box::new(writer), Arc::new(readers)))
            }
        };
    };
    let store = PostgresStore::open(database, key)?;
    store.require_same_secrets_key(secrets_key)?;
    if has_own_store(config) && store.is_empty()? {
        return Err(StoreError::Unfit(format!(
            "{} is empty, and this master has a store in {}: take that along with `brine master \
             --migrate-to URL`, or move the folder away to begin anew",
            database.location,
            dir.display()
        )));
    }
    Ok((Box::new(store), Arc::new(PostgresReaders::open(database)?)))
}
