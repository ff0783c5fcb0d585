//! Checks rule 16: compares the leases in the store with which masters are really at work.

use std::collections::{BTreeMap, BTreeSet};

use brine_ledger::records::{Changes, MasterId};
use brine_messages::MinionId;

use crate::LOST_AFTER;
use brine_ledger::in_memory::MemoryStore;

/// The most by which the ledger's clock, or its measure of an absence, may be off after a master
/// was away.
pub const TOLERANCE: u64 = 2000;
/// The longest that a master that is away keeps its minions.
pub const LEASE: u64 = LOST_AFTER / 6 + TOLERANCE;

#[derive(Default)]
pub struct Leases {
    /// The masters that are away, each with the time that others have worked since.
    away: BTreeMap<MasterId, u64>,
    /// The master that has the write lock, if masters share the store.
    current: Option<MasterId>,
    joined: BTreeSet<MasterId>,
}

pub fn link_owner(minion: &MinionId, store: &MemoryStore) -> Option<MasterId> {
    store
        .link_records
        .get(minion)
        .map(|link_record| link_record.master)
        .filter(|master| *master != 0)
}

impl Leases {
    pub fn left(&mut self, master: MasterId) {
        self.away.entry(master).or_default();
    }

    fn is_away(&self, master: MasterId) -> bool {
        self.away.contains_key(&master)
    }

    /// Returns whether this is that master's first cycle.
    pub fn begin_cycle(&mut self, master: MasterId) -> bool {
        self.away.remove(&master);
        self.current = Some(master);
        self.joined.insert(master)
    }

    pub fn worked(&mut self, worked: u64) {
        self.away.values_mut().for_each(|absence| *absence += worked);
    }

    /// Whether the minion's time stands still, as its master is away.
    pub fn is_paused(&self, minion: &MinionId, store: &MemoryStore) -> bool {
        link_owner(minion, store).is_some_and(|master| self.is_away(master))
    }

    /// The minions whose time stood still, and runs again from this cycle of `master`.
    pub fn regained(
        &self,
        master: MasterId,
        changes: &Changes,
        store: &MemoryStore,
    ) -> BTreeSet<MinionId> {
        let own =
            store.link_records.keys().filter(|minion| link_owner(minion, store) == Some(master));
        let minions = own.chain(changes.link_records.iter().map(|(minion, _)| minion));
        minions.filter(|minion| self.is_paused(minion, store)).cloned().collect()
    }

    /// Whether the master that has the write lock runs the minion's timers.
    pub fn is_in_charge(&self, minion: &MinionId, store: &MemoryStore) -> bool {
        link_owner(minion, store).is_none_or(|master| Some(master) == self.current)
    }

    /// Returns the minions whose master loses its lease by these changes.
    pub fn before_commit(&self, changes: &Changes, store: &MemoryStore) -> Vec<MinionId> {
        let ended = changes.leases.iter().filter(|(_, lease)| lease.is_none());
        let ended = Vec::from_iter(ended.map(|(master, _)| *master));
        for master in &ended {
            assert!(self.is_away(*master), "rule 16: master {master} works, and loses its lease");
        }
        let link_records = store
            .link_records
            .iter()
            .filter(|(_, link_record)| ended.contains(&link_record.master));
        link_records.map(|(minion, _)| minion.clone()).collect()
    }

    pub fn after_commit(&self, store: &MemoryStore) {
        for master in store.leases.keys() {
            let absence = self.away.get(master).copied().unwrap_or_default();
            assert!(absence <= LEASE, "rule 16: master {master} is long gone, and has its lease");
        }
        for minion in store.link_records.keys() {
            let has_lease =
                link_owner(minion, store).is_none_or(|it| store.leases.contains_key(&it));
            assert!(has_lease, "rule 16: {minion} belongs to a master with no lease");
        }
    }
}
