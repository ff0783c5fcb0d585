//! Rule 16: which masters are really at work, held against the leases in the store.

use std::collections::{BTreeMap, BTreeSet};

use brine_ledger::records::{Changes, MasterId};
use brine_messages::MinionId;

use crate::LOST_AFTER;
use crate::store::MemoryStore;

/// The most that the ledger's clock may be off after a master's absence, or its count of one.
pub const BLUR: u64 = 2000;
/// The longest that a master that is away keeps its minions.
pub const LEASE: u64 = LOST_AFTER / 6 + BLUR;

#[derive(Default)]
pub struct Leases {
    /// The masters that are away, each with the time that others have worked since.
    away: BTreeMap<MasterId, u64>,
    /// The one whose turn it is, if masters share the store.
    turn: Option<MasterId>,
    joined: BTreeSet<MasterId>,
}

pub fn holder(minion: &MinionId, store: &MemoryStore) -> Option<MasterId> {
    store.seats.get(minion).map(|seat| seat.master).filter(|master| *master != 0)
}

impl Leases {
    pub fn left(&mut self, master: MasterId) {
        self.away.entry(master).or_default();
    }

    fn is_away(&self, master: MasterId) -> bool {
        self.away.contains_key(&master)
    }

    /// Returns whether it is that master's first.
    pub fn begin_turn(&mut self, master: MasterId) -> bool {
        self.away.remove(&master);
        self.turn = Some(master);
        self.joined.insert(master)
    }

    pub fn worked(&mut self, worked: u64) {
        self.away.values_mut().for_each(|absence| *absence += worked);
    }

    /// Whether the minion's time stands still, as its master is away.
    pub fn excuses(&self, minion: &MinionId, store: &MemoryStore) -> bool {
        holder(minion, store).is_some_and(|master| self.is_away(master))
    }

    /// The minions whose time stood still, and runs again from this turn of `master`.
    pub fn regained(
        &self,
        master: MasterId,
        changes: &Changes,
        store: &MemoryStore,
    ) -> BTreeSet<MinionId> {
        let own = store.seats.keys().filter(|minion| holder(minion, store) == Some(master));
        let minions = own.chain(changes.seats.iter().map(|(minion, _)| minion));
        minions.filter(|minion| self.excuses(minion, store)).cloned().collect()
    }

    /// Whether the master whose turn it is keeps the minion's time.
    pub fn is_in_charge(&self, minion: &MinionId, store: &MemoryStore) -> bool {
        holder(minion, store).is_none_or(|master| Some(master) == self.turn)
    }

    /// Returns the minions whose master loses its lease by these changes.
    pub fn before_commit(&self, changes: &Changes, store: &MemoryStore) -> Vec<MinionId> {
        let ended = changes.leases.iter().filter(|(_, lease)| lease.is_none());
        let ended = Vec::from_iter(ended.map(|(master, _)| *master));
        for master in &ended {
            assert!(self.is_away(*master), "rule 16: master {master} works, and is deposed");
        }
        let seats = store.seats.iter().filter(|(_, seat)| ended.contains(&seat.master));
        seats.map(|(minion, _)| minion.clone()).collect()
    }

    pub fn after_commit(&self, store: &MemoryStore) {
        for master in store.leases.keys() {
            let absence = self.away.get(master).copied().unwrap_or_default();
            assert!(absence <= LEASE, "rule 16: master {master} is long gone, and has its lease");
        }
        for minion in store.seats.keys() {
            let has_lease = holder(minion, store).is_none_or(|it| store.leases.contains_key(&it));
            assert!(has_lease, "rule 16: {minion} belongs to a master with no lease");
        }
    }
}
