//! The minion's copy of the latest receipt that a master has sent it. The minion shows it on each
//! link, so that a master notices if its store has gone back in time (rule 17 of
//! `docs/protocol.md`).

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use brine_sys::files::{self, At};
use tokio::time::Instant;

/// A sync for each receipt would slow every run down, so the receipts of one second share a sync.
const SYNC_AFTER: Duration = Duration::from_secs(1);

pub struct ReceiptFile {
    path: PathBuf,
    /// When the caller is to call [`sync`](Self::sync).
    pub sync_at: Option<Instant>,
    has_logged_failure: bool,
}

impl ReceiptFile {
    pub fn of(data_dir: &Path) -> Self {
        Self { path: data_dir.join("receipt"), sync_at: None, has_logged_failure: false }
    }

    /// The stored receipt. It is empty if there is none, or if it cannot be read.
    pub fn read(&self) -> Vec<u8> {
        let read = files::read_optional_bytes(&self.path);
        read.inspect_err(|error| tracing::warn!("{error}")).ok().flatten().unwrap_or_default()
    }

    /// A failure is only logged, since the job that cleans up a full disk must still be able to
    /// run.
    pub fn write(&mut self, receipt: &[u8]) {
        match files::overwrite(&self.path, receipt) {
            Ok(()) => {
                self.sync_at.get_or_insert_with(|| Instant::now() + SYNC_AFTER);
                self.has_logged_failure = false;
            }
            Err(_) if self.has_logged_failure => {}
            Err(error) => {
                tracing::warn!("{error}; the minion keeps the master's receipt only in memory");
                self.has_logged_failure = true;
            }
        }
    }

    /// Syncs on another thread, as a busy disk must not hold up the link.
    pub fn sync(&mut self) {
        self.sync_at = None;
        let path = self.path.clone();
        let _ = std::thread::Builder::new().spawn(move || {
            let synced = File::open(&path).and_then(|file| file.sync_data()).at("sync", &path);
            if let Err(error) = synced.and_then(|()| files::sync_parent(&path)) {
                tracing::warn!("{error}");
            }
        });
    }
}
