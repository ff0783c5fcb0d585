//! `brine master --backup`, `--restore` and `--migrate-to`.

use std::path::Path;

use brine_config::{DatabaseConfig, MasterConfig};
use brine_master::backup::{self, BackupError, Restored};
use brine_proto::client::Client;
use brine_store::{Copied, StoreError};
use tokio::signal::unix::{SignalKind, signal};

use crate::display;
use crate::failure::{Exit, Failure};

pub async fn save(client: &mut Client, config: &MasterConfig, file: &Path) -> Result<(), Failure> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    // Dropping the `backup::save` future removes the half-written file.
    let stopped = || Failure::new(Exit::Interrupted, "No backup was written.");
    let size = tokio::select! {
        biased;
        _ = interrupt.recv() => return Err(stopped()),
        _ = terminate.recv() => return Err(stopped()),
        size = backup::save(client, config, file) => size.map_err(failure)?,
    };
    display::note(&format!(
        "Wrote {size} bytes to {}. It holds the master's private key: keep it safe.",
        file.display()
    ));
    Ok(())
}

pub fn restore(dir: &Path, file: &Path) -> Result<(), Failure> {
    let Restored { keys, jobs, lost } =
        backup::restore(&MasterConfig::load(dir)?, file).map_err(failure)?;
    display::note(&format!(
        "Restored. Minions' keys: {keys}. Jobs: {jobs}. Runs that were open, and are now lost: {lost}.\n\
         Start the master. If its data folder has no master.revoked from before, delete again any \
         key that was deleted after the backup."
    ));
    Ok(())
}

pub fn migrate(dir: &Path, url: &str) -> Result<(), Failure> {
    let database: DatabaseConfig =
        url.parse().map_err(|error| Failure::new(Exit::Usage, format!("--migrate-to: {error}")))?;
    let config = MasterConfig::load(dir)?;
    let Copied { keys, jobs, open_runs } = backup::migrate(&config, &database).map_err(failure)?;
    display::note(&format!(
        "Moved to {database}. Minions' keys: {keys}. Jobs: {jobs}. Open runs, which go on: {open_runs}.\n\
         Set `store` to that URL in {}, and start the master. Each other master needs the same \
         `store`, and a copy of {}.",
        dir.join("master").display(),
        config.key_file().display()
    ));
    Ok(())
}

fn failure(error: BackupError) -> Failure {
    match error {
        BackupError::Client(error) => error.into(),
        BackupError::Master(_)
        | BackupError::Occupied(_)
        | BackupError::Store(StoreError::Unfit(_) | StoreError::Refused { .. }) => {
            Failure::new(Exit::Config, error)
        }
        _ => Failure::new(Exit::Failed, error),
    }
}
