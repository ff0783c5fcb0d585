//! Moves a stopped master's store to a database, in one transaction.

use brine_config::{DatabaseConfig, MasterConfig};
use brine_store::{Copied, Database, ParcelTables, PostgresStore, SledStore, StoreError};
use brine_sys::files::{self, At};
use brine_transport::tls::Identity;
use tokio::runtime::Builder;

use super::BackupError;
use crate::host::account::DataDirLock;
use crate::host::{MasterError, store_location};
use crate::parcels::Folder;

/// Copies the store to the database. Open runs go on, as after a restart. The folder keeps its
/// data, but no master will open it again.
pub fn migrate(config: &MasterConfig, to: &DatabaseConfig) -> Result<Copied, BackupError> {
    let dir = store_location::store_dir(config);
    let key_file = config.key_file();
    if !store_location::has_own_store(config) {
        let advice = "for a new fleet, just set `store` and start the master";
        Err(StoreError::Unfit(format!("there is no store in {}: {advice}", dir.display())))?;
    }
    let database = Database::new(to, config.lost_after)?;
    let data_dir_lock = DataDirLock::begin(config)?;
    // A store that has moved to another database must not be used: its queued runs may have run
    // from there since.
    if let Some(location) = files::read_optional(&store_location::forwarding_file(config))?
        && location.trim() != database.location
    {
        Err(StoreError::Unfit(format!(
            "the store in {} has moved to {} already: to go on from there, use --backup and --restore",
            dir.display(),
            location.trim()
        )))?;
    }
    let key = data_dir_lock.with_key_access(|| -> Result<_, BackupError> {
        let pem = std::fs::read_to_string(&key_file).at("read", &key_file)?;
        Identity::parse(&pem).ok_or_else(|| BackupError::WrongKey(key_file.clone()))
    })?;

    let from = SledStore::open(&dir)?;
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build();
    let runtime = runtime.map_err(MasterError::from)?;
    let store = PostgresStore::open(&database, key.fingerprint())?;
    // Copy the parcels before taking the write lock. A long pause with that lock would be taken for
    // a frozen master, and end the session.
    if store.is_empty()? {
        let parcels = ParcelTables::new(&database, runtime.handle().clone());
        Folder::of(&config.base.data_dir).copy_to(&parcels).map_err(BackupError::Parcels)?;
    }
    store.import(|store| {
        let copied = brine_store::copy(&from, store)?;
        // Mark the folder as moved before the COMMIT, so that no crash leaves two usable stores.
        let note = format!("{}\n", database.location);
        files::write_private(&store_location::forwarding_file(config), note.as_bytes())?;
        Ok(copied)
    })
}
