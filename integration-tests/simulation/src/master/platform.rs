//! What the real engine runs on in the simulation: virtual time, and a store in memory.

use std::io;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use brine_config::MasterConfig;
use brine_ledger::records::MasterId;
use brine_ledger::revocations::{Revocations, Writes};
use brine_master::headless::{
    Capacity, CommitRecord, Context, Platform, Recorded, Secrets, Setup, outbox,
};
use brine_messages::Fingerprint;
use brine_messages::sealing::Key;
use brine_sls::secrets::calls::Signatures;
use brine_store::{ParcelStore, ReadPool, Result, Store};

use super::cycle::Cycle;
use super::store::SimulatedStore;
use crate::LOST_AFTER;
use crate::database::Database;
use crate::scene::Scene;

/// The real instant that stands for virtual time 0.
static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

static CONFIG: LazyLock<MasterConfig> = LazyLock::new(|| MasterConfig {
    lost_after: Duration::from_millis(LOST_AFTER),
    max_output: 1 << 20,
    keep_jobs_for: None,
    keep_jobs_bytes: u64::MAX,
    ..MasterConfig::load(tempfile::tempdir().unwrap().path()).unwrap()
});

/// One master's host. It outlasts the master's process.
#[derive(Default)]
pub struct Machine {
    /// These two are the world's own, lent for the length of each call of the engine.
    pub database: Database,
    pub scene: Scene,
    /// The master's wall clock minus the true time, in milliseconds.
    pub clock_offset: u64,
    pub commit_record: Recorded,
    /// The id under which the engine has opened a shared store.
    pub id: Option<MasterId>,
    /// The engine has opened the store, and has not yet begun a commit.
    pub is_starting: bool,
    /// After a failed write, the disk has no space until this time.
    pub full_until: u64,
    pub cycle: Cycle,
}

impl Machine {
    pub fn wall_micros(&self, now: u64) -> u64 {
        (self.clock_offset + now) * 1000
    }
}

/// The engine's traits want owners that can pass between threads. Only one thread uses it.
#[derive(Clone, Default)]
pub struct SharedMachine(Arc<Mutex<Machine>>);

impl SharedMachine {
    pub fn get(&self) -> MutexGuard<'_, Machine> {
        self.0.lock().unwrap()
    }

    /// Lends the database and the scene to the machine while `call` runs the engine.
    pub fn lend<T>(
        &self,
        database: &mut Database,
        scene: &mut Scene,
        call: impl FnOnce() -> T,
    ) -> T {
        let mut swap = || {
            let mut machine = self.get();
            std::mem::swap(&mut machine.database, database);
            std::mem::swap(&mut machine.scene, scene);
        };
        swap();
        let result = call();
        swap();
        result
    }

    pub fn engine_context(&self, max_runs: usize) -> Context {
        Context::new(Setup {
            config: MasterConfig { max_runs, ..CONFIG.clone() },
            platform: Arc::new(self.clone()),
            name: "a master".into(),
            port: 0,
            http_url: String::new(),
            key: Fingerprint::of(b"the masters' key"),
            receipt_key: [7; 32],
            secrets: Arc::new(Secrets { key: Key::derive_from(b"", ""), signatures: &Unused }),
            parcels: Box::new(Unused),
            capacity: Capacity { descriptors: 1024 },
            // The simulation reads the outboxes itself, so the waker needs no task.
            waker: outbox::Waker::new().0,
        })
    }
}

impl Platform for SharedMachine {
    fn now(&self) -> Instant {
        *EPOCH + Duration::from_millis(self.get().scene.now)
    }

    fn wall_micros(&self) -> u64 {
        let machine = self.get();
        machine.wall_micros(machine.scene.now)
    }

    fn random(&self) -> u64 {
        self.get().scene.random.u64(..)
    }

    fn release_memory(&self) {}

    fn has_remote_store(&self) -> bool {
        false
    }

    fn open_store(&self) -> Result<(Box<dyn Store>, Arc<dyn ReadPool>)> {
        let store = SimulatedStore::open(self.clone());
        Ok((Box::new(store.clone()), Arc::new(store)))
    }

    fn open_commit_records(&self) -> Vec<(Box<dyn CommitRecord>, Recorded)> {
        vec![(Box::new(self.clone()), self.get().commit_record.clone())]
    }
}

impl CommitRecord for SharedMachine {
    /// A crash or a freeze among the effects also costs the master this update.
    fn update(&mut self, receipt: &[u8], _: &Writes, revocations: &Revocations) {
        let mut machine = self.get();
        if machine.cycle.fault.is_none() {
            let revocations = revocations.all().clone();
            machine.commit_record = Recorded { receipt: Some(receipt.into()), revocations };
        }
    }
}

/// No simulated job has secret arguments or a parcel.
struct Unused;

impl Signatures for Unused {
    fn argument_at(&self, _: &str, _: usize) -> Option<&'static str> {
        None
    }
}

impl ParcelStore for Unused {
    fn list(&self) -> io::Result<Vec<(String, Duration)>> {
        Ok(Vec::new())
    }

    fn create(&self, _: &str, _: &str) -> io::Result<()> {
        unreachable!()
    }

    fn owner(&self, _: &str) -> io::Result<Option<String>> {
        unreachable!()
    }

    fn length(&self, _: &str, _: &str) -> io::Result<Option<u64>> {
        unreachable!()
    }

    fn read(&self, _: &str, _: &str, _: u64) -> io::Result<Vec<u8>> {
        unreachable!()
    }

    fn write(&self, _: &str, _: &str, _: u64, _: &[u8]) -> io::Result<()> {
        unreachable!()
    }

    fn delete(&self, _: &str, _: Option<&str>) -> io::Result<()> {
        unreachable!()
    }
}
