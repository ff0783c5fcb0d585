//! The engine's connection to the simulated database. It injects the faults of commits.

use brine_ledger::records::{
    Archive, ChangeFeed, Changes, EventPage, JobSpec, JobState, MasterId, RunRecord, Snapshot,
};
use brine_messages::v1::Chunk;
use brine_messages::{Jid, MinionId, RequestId};
use brine_store::{ReadPool, Result, Rows, Store, StoreError, StoreReader};

use super::platform::{Machine, SharedMachine};
use crate::database::CommitFault;

#[derive(Clone)]
pub struct SimulatedStore {
    machine: SharedMachine,
    id: Option<MasterId>,
    /// How much of the database's log this connection has read.
    seen: usize,
}

impl SimulatedStore {
    pub fn open(shared: SharedMachine) -> Self {
        let mut machine = shared.get();
        machine.id = machine.database.connect();
        machine.is_starting = true;
        trace!(machine.scene, "the master {:?} opens the store", machine.id);
        Self { machine: shared.clone(), id: machine.id, seen: machine.database.log.len() }
    }
}

impl Machine {
    /// The master's process has died, or its engine has dropped the store.
    pub fn disconnect(&mut self) {
        trace!(self.scene, "the master {:?} is down", self.id);
        if let Some(id) = self.id.take() {
            self.scene.oracle.master_left(id);
            // Sometimes the database does not notice, and keeps the session.
            if !self.scene.one_in(3) {
                self.database.sessions.remove(&id);
            }
        }
    }

    fn fail<T>(&mut self, error: StoreError) -> Result<T> {
        self.cycle.has_failed = true;
        self.disconnect();
        Err(error)
    }
}

impl Store for SimulatedStore {
    fn master(&self) -> Option<MasterId> {
        self.id
    }

    fn begin(&mut self, _: &[MasterId]) -> Result<ChangeFeed> {
        let machine = &mut *self.machine.get();
        if self.id.is_some_and(|id| !machine.database.sessions.contains(&id)) {
            let cause = "it has ended the session".into();
            return machine.fail(StoreError::Unavailable { location: String::new(), cause });
        }
        let feed = machine.database.feed(self.seen, machine.scene.now);
        self.seen = machine.database.log.len();
        machine.begin_commit(feed.age_ms);
        Ok(feed)
    }

    fn is_caught_up(&mut self) -> Result<bool> {
        Ok(self.machine.get().database.log[self.seen..].iter().all(Changes::is_clock_only))
    }

    fn end(&mut self) -> Result<()> {
        let mut machine = self.machine.get();
        if machine.cycle.has_lock {
            machine.commit(&Changes::default());
        }
        Ok(())
    }

    fn commit(&mut self, changes: &Changes) -> Result<()> {
        let machine = &mut *self.machine.get();
        let fault = machine.database.fault.take();
        machine.cycle.fault = fault;
        if fault != Some(CommitFault::WriteFails) {
            machine.commit(changes);
            self.seen = machine.database.log.len();
        }
        if let Some(CommitFault::WriteFails | CommitFault::SyncFails) = fault {
            machine.cycle.has_lock = false;
            machine.full_until = machine.scene.later();
            return machine.fail(StoreError::Full("the store".into()));
        }
        Ok(())
    }

    fn tidy(&mut self) -> Result<bool> {
        Ok(false)
    }

    fn check_space(&mut self) -> Result<()> {
        let machine = self.machine.get();
        match machine.scene.now < machine.full_until {
            true => Err(StoreError::Full("the store".into())),
            false => Ok(()),
        }
    }

    fn bytes(&self) -> u64 {
        0
    }

    fn event_bytes(&self) -> u64 {
        0
    }

    fn delete_jobs(&mut self, jids: &[Jid]) -> Result<()> {
        assert!(jids.is_empty(), "{jids:?} are deleted, though the config keeps jobs for ever");
        Ok(())
    }

    fn delete_events(&mut self, _: &[EventPage]) -> Result<()> {
        Ok(())
    }
}

/// Only what the engine itself reads. No simulated client sends a query.
impl StoreReader for SimulatedStore {
    fn jid_of(&self, request: &RequestId) -> Result<Option<Jid>> {
        Ok(self.machine.get().database.store.jid_of(request).unwrap())
    }

    fn job(&self, jid: Jid) -> Result<Option<(JobSpec, JobState)>> {
        Ok(self.machine.get().database.store.job(jid).unwrap())
    }

    fn run(&self, jid: Jid, minion: &MinionId) -> Result<Option<RunRecord>> {
        Ok(self.machine.get().database.store.run(jid, minion).unwrap())
    }

    fn load(&self) -> Result<Snapshot> {
        Ok(self.machine.get().database.store.snapshot())
    }

    fn jobs_after(&self, mut after: Option<Jid>) -> Rows<'_, (Jid, JobState)> {
        Box::new(std::iter::from_fn(move || {
            let machine = self.machine.get();
            let mut jobs = machine.database.store.jobs.iter();
            let (jid, (_, state)) = jobs.find(|(jid, _)| Some(**jid) > after)?;
            after = Some(*jid);
            Some(Ok((*jid, state.clone())))
        }))
    }

    fn events_after(&self, _: u64) -> Rows<'_, EventPage> {
        Box::new(std::iter::empty())
    }

    fn jobs_before(&self, _: Option<Jid>) -> Rows<'_, (Jid, JobState)> {
        unreachable!()
    }

    fn runs(&self, _: Jid, _: Option<&MinionId>) -> Rows<'_, (MinionId, RunRecord)> {
        unreachable!()
    }

    fn changed_runs(&self, _: Jid, _: u64) -> Rows<'_, (MinionId, RunRecord)> {
        unreachable!()
    }

    fn output(&self, _: Jid, _: &MinionId, _: u64, _: u64) -> Result<Option<(Vec<Chunk>, u64)>> {
        unreachable!()
    }

    fn last_event(&self) -> Result<u64> {
        unreachable!()
    }
}

impl ReadPool for SimulatedStore {
    fn read(&self, query: &mut dyn FnMut(&dyn StoreReader)) -> Result<()> {
        query(self);
        Ok(())
    }
}
