//! What outlasts a master's process: the store, and what a database adds for several masters.

use std::collections::BTreeSet;

use brine_ledger::records::{ChangeFeed, Changes, MasterId};

use brine_ledger::in_memory::MemoryStore;

/// How the next cycle that writes goes wrong.
#[derive(Clone, Copy, PartialEq)]
pub enum CommitFault {
    WriteFails,
    /// The commit reports a failure, and is on the disk all the same.
    SyncFails,
    CrashAmongEffects,
    /// The master sends the rest of the effects when it thaws, whatever has happened meanwhile.
    FreezeAmongEffects,
}

#[derive(Default)]
pub struct Database {
    pub store: MemoryStore,
    pub fault: Option<CommitFault>,

    /// The fields from here on are used only if this is set.
    pub is_shared: bool,
    /// The database answers nobody until this time.
    pub away_until: u64,
    /// The masters that can commit.
    pub sessions: BTreeSet<MasterId>,
    last_session: MasterId,
    pub log: Vec<Changes>,
    committed_at: u64,
    /// How many entries of `log` the masters have been notified of.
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

    pub fn feed(&self, seen: usize, now: u64) -> ChangeFeed {
        let gone = self.store.leases.keys().filter(|master| !self.sessions.contains(master));
        let commits = self.log[seen..].to_vec();
        let age_ms = now - self.committed_at;
        ChangeFeed { commits, age_ms, gone: gone.copied().collect(), has_reconnected: false }
    }

    pub fn commit(&mut self, changes: &Changes, now: u64) {
        self.store.commit(changes);
        if self.is_shared && !changes.is_empty() {
            let mut entry = Changes { output: Vec::new(), ..changes.clone() };
            entry.runs.iter_mut().for_each(|write| write.record = write.record.for_peers());
            self.log.push(entry);
            self.committed_at = now;
            if !self.loses_hints && !changes.is_clock_only() {
                self.hinted = self.log.len();
            }
        }
    }
}
