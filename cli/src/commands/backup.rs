//! `brine master --backup` and `--restore`.

use std::path::Path;

use brine_config::MasterConfig;
use brine_master::backup::{self, BackupError, Restored};
use brine_proto::client::Client;
use tokio::signal::unix::{SignalKind, signal};

use crate::display;
use crate::failure::{Exit, Failure};

pub async fn save(client: &mut Client, config: &MasterConfig, file: &Path) -> Result<(), Failure> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    // Dropping the work removes the half-written file.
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
         Start the master, and delete again any key that was deleted after the backup."
    ));
    Ok(())
}

fn failure(error: BackupError) -> Failure {
    match error {
        BackupError::Client(error) => error.into(),
        BackupError::Master(_) | BackupError::Occupied(_) => Failure::new(Exit::Config, error),
        _ => Failure::new(Exit::Failed, error),
    }
}
