//! Moves a stopped master's store to a database, in one transaction.

use brine_config::{DatabaseConfig, MasterConfig};
use brine_store::{Copied, Database, ParcelTables, PostgresStore, SledStore, StoreError};
use brine_sys::files::{self, At};
use brine_transport::tls::Identity;
use tokio::runtime::Builder;

use super::BackupError;
use crate::account::Tenancy;
use crate::parcels::Folder;
use crate::{MasterError, home};

/// Open runs go on, as after a restart. The folder keeps its data, and no master opens it again.
pub fn migrate(config: &MasterConfig, to: &DatabaseConfig) -> Result<Copied, BackupError> {
    let (dir, key_file) = (home::store_dir(config), config.key_file());
    if !home::has_own_store(config) {
        let advice = "for a new fleet, just set `store` and start the master";
        Err(StoreError::Unfit(format!("there is no store in {}: {advice}", dir.display())))?;
    }
    let (database, tenancy) = (Database::new(to, config.lost_after)?, Tenancy::begin(config)?);
    // Its queued runs may have run there since.
    if let Some(place) = files::read_optional(&home::forwarding_file(config))?
        && place.trim() != database.place
    {
        Err(StoreError::Unfit(format!(
            "the store in {} has moved to {} already: to go on from there, use --backup and --restore",
            dir.display(),
            place.trim()
        )))?;
    }
    let key = tenancy.key_work(|| -> Result<_, BackupError> {
        let pem = std::fs::read_to_string(&key_file).at("read", &key_file)?;
        Identity::parse(&pem).ok_or_else(|| BackupError::WrongKey(key_file.clone()))
    })?;

    let from = SledStore::open(&dir)?;
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build();
    let runtime = runtime.map_err(MasterError::from)?;
    let store = PostgresStore::open(&database, key.fingerprint())?;
    // Before the turn, in which a long silence would count as a frozen master's.
    if store.is_empty()? {
        let parcels = ParcelTables::new(&database, runtime.handle().clone());
        Folder::of(&config.base.data_dir).copy_to(&parcels).map_err(BackupError::Parcels)?;
    }
    store.import(|store| {
        let copied = brine_store::copy(&from, store)?;
        // Before the COMMIT, so that no crash leaves two stores that open.
        let note = format!("{}\n", database.place);
        files::write_private(&home::forwarding_file(config), note.as_bytes())?;
        Ok(copied)
    })
}
