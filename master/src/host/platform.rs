//! What the engine gets from outside its process: time, chance, the store and the commit records.

use std::sync::Arc;
use std::time::Instant;

use brine_config::MasterConfig;
use brine_messages::sealing::Key;
use brine_messages::{Fingerprint, random};
use brine_store::{Database, ReadPool, Result, Store};

use super::commit_record::{CommitFiles, CommitRecord, Recorded};
use super::{clock, store_location};

/// The engine's decisions depend on nothing but its inputs and this trait. So the simulation can
/// run the real engine on virtual time, and replay a seed exactly.
pub trait Platform: Send + Sync {
    fn now(&self) -> Instant;
    /// The Unix time in microseconds.
    fn wall_micros(&self) -> u64;
    fn random(&self) -> u64;
    /// Gives the free part of the heap back to the system.
    fn release_memory(&self);
    /// Whether opening the store may wait for the network, and so needs a thread of its own.
    fn has_remote_store(&self) -> bool;
    /// Returns the store for the engine, and the pool through which other threads read it.
    fn open_store(&self) -> Result<(Box<dyn Store>, Arc<dyn ReadPool>)>;
    /// Each copy of the commit record, with what it holds.
    fn open_commit_records(&self) -> Vec<(Box<dyn CommitRecord>, Recorded)>;
}

/// The platform of a real master.
pub struct RealPlatform {
    pub config: MasterConfig,
    pub database: Option<Database>,
    /// The fingerprint of the master's own key.
    pub key: Fingerprint,
    pub secrets_key: Key,
}

impl Platform for RealPlatform {
    fn now(&self) -> Instant {
        Instant::now()
    }

    fn wall_micros(&self) -> u64 {
        clock::wall_micros()
    }

    fn random(&self) -> u64 {
        u64::from_le_bytes(random::bytes())
    }

    fn release_memory(&self) {
        brine_sys::memory::release_heap();
    }

    fn has_remote_store(&self) -> bool {
        self.database.is_some()
    }

    fn open_store(&self) -> Result<(Box<dyn Store>, Arc<dyn ReadPool>)> {
        store_location::open(&self.config, self.database.as_ref(), self.key, &self.secrets_key)
    }

    fn open_commit_records(&self) -> Vec<(Box<dyn CommitRecord>, Recorded)> {
        let dirs = [&self.config.base.data_dir, &self.config.base.run_dir];
        let copies = dirs.into_iter().map(|dir| CommitFiles::open(dir));
        copies.map(|(files, recorded)| (Box::new(files) as _, recorded)).collect()
    }
}
