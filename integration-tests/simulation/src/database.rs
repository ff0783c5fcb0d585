//! What outlasts a master's process: the store, and what a database adds for several masters.

use std::collections::BTreeSet;

use brine_ledger::records::{Changes, MasterId, News};
use brine_messages::MinionId;

use crate::store::MemoryStore;

/// How the next turn that writes goes wrong.
#[derive(Clone, Copy, PartialEq)]
pub enum Mishap {
    WriteFails,
    /// The commit reports a failure, and is on the disk all the same.
    SyncFails,
    CrashAmongEffects,
    /// It sends the rest when it thaws, whatever has happened meanwhile.
    FreezeAmongEffects,
}

#[derive(Default)]
pub struct Database {
    pub store: MemoryStore,
    pub mishap: Option<Mishap>,
    /// The minions whose keys are deleted.
    pub banned: BTreeSet<MinionId>,

    /// Without this, the rest is unused.
    pub is_shared: bool,
    /// It answers nobody until then.
    pub away_until: u64,
    /// The masters that can commit.
    pub sessions: BTreeSet<MasterId>,
    last_session: MasterId,
    pub log: Vec<Changes>,
    committed_at: u64,
    /// How much of the log the masters have been told to look at.
    pub hinted: usize,
    pub loses_hints: bool,
}

impl Database {
    pub fn new(is_shared: bool) -> Self {
        Self { is_shared, ..Self::default() }
    }

    pub fn connect(&mut self) -> Option<MasterId> {
        self.last_session += 1;
        self.sessions.insert(self.last_session);
        self.is_shared.then_some(self.last_session)
    }

    pub fn news(&self, seen: usize, now: u64) -> News {
        let gone = self.store.leases.keys().filter(|master| !self.sessions.contains(master));
        let (commits, age_ms) = (self.log[seen..].to_vec(), now - self.committed_at);
        News { commits, age_ms, gone: gone.copied().collect(), has_reconnected: false }
    }

    pub fn commit(&mut self, changes: &Changes, now: u64) {
        self.store.commit(changes);
        if self.is_shared && !changes.is_empty() {
            let mut entry = Changes { output: Vec::new(), ..changes.clone() };
            entry.runs.iter_mut().for_each(|write| write.record = write.record.for_others());
            self.log.push(entry);
            self.committed_at = now;
            if !self.loses_hints && !changes.is_routine() {
                self.hinted = self.log.len();
            }
        }
    }
}
