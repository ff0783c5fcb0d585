//! The fleet's masters: one with a store of its own, or several with a database.

use crate::database::Database;
use crate::master::{Master, key_of};
use crate::oracle::OracleState;
use crate::scene::Scene;
use brine_ledger::in_memory::MemoryStore;
use brine_ledger::records::KeyRecord;
use brine_messages::MinionId;
use brine_messages::v1::KeyState;

pub struct Masters {
    pub all: Vec<Master>,
    pub database: Database,
    pub backup: Option<MemoryStore>,
    /// A copy of the store itself.
    pub copy: Option<(MemoryStore, OracleState)>,
}

impl Masters {
    pub fn new(count: usize, is_shared: bool, max_runs: usize, minions: Vec<MinionId>) -> Self {
        let mut database = Database::new(is_shared);
        for minion in minions {
            let fingerprint = key_of(&minion).to_string();
            let key =
                KeyRecord { fingerprint, state: KeyState::Accepted.into(), ..Default::default() };
            database.store.keys.insert(minion, key);
        }
        let all = (0..count).map(|_| Master::new(max_runs)).collect();
        Self { all, database, backup: None, copy: None }
    }

    pub fn any(&mut self, scene: &mut Scene) -> (&mut Master, &mut Database) {
        (&mut self.all[scene.any_master()], &mut self.database)
    }

    /// When an engine next wants a cycle.
    pub fn due_at(&self) -> Option<u64> {
        self.all.iter().filter_map(Master::due_at).min()
    }

    /// `length` milliseconds have passed. Returns whether any master has done anything but keep
    /// time.
    pub fn tick(&mut self, length: u64, scene: &mut Scene) -> bool {
        let Self { all, database, .. } = self;
        if database.is_shared && all.iter().any(Master::can_commit) {
            scene.oracle.worked(length, &database.store);
        }
        let mut is_active = false;
        for master in all {
            is_active |= master.tick(length, database, scene);
        }
        is_active
    }

    /// Each master drops its links and its ledger, and loads the store anew once it can.
    pub fn kill_database(&mut self, until: u64, scene: &mut Scene) {
        let Self { all, database, .. } = self;
        all.iter_mut().filter(|master| master.is_working()).for_each(|master| {
            master.crash(scene.now, database, scene);
        });
        database.sessions.clear();
        database.away_until = until;
    }

    /// No master gets an answer, or the write lock, until `until`.
    pub fn stall_database(&mut self, until: u64, scene: &mut Scene) {
        let working = self.all.iter_mut().filter(|master| master.is_working());
        working.for_each(|master| master.freeze(scene.now, scene));
        self.database.away_until = until;
    }

    pub fn restore(&mut self, scene: &mut Scene) {
        let Self { all, database, backup: Some(backup), .. } = self else { return };
        let as_saved = &*backup;
        let mut backup = backup.clone();
        all.iter_mut().for_each(|master| master.crash(scene.later(), database, scene));
        backup.restore(all[0].wall_micros(scene));
        // The real restore skips ahead by a random amount, so that no jid is given out twice.
        backup.meta.last_jid_micros = database.store.meta.last_jid_micros;
        scene.oracle.restored(&database.store, as_saved, &backup);
        database.store = backup;
    }

    /// Copies the store, or puts the copy back and tells nobody. With the whole disk, the masters'
    /// commit records go back too.
    pub fn go_back(&mut self, with_whole_disk: bool, scene: &mut Scene) {
        let Self { all, database, copy, .. } = self;
        let Some((mut store, oracle_state)) = copy.clone().filter(|_| !scene.one_in(3)) else {
            *copy = Some((database.store.clone(), scene.oracle.oracle_state()));
            return;
        };
        trace!(scene, "the store goes back");
        for master in all {
            master.crash(scene.later(), database, scene);
            if with_whole_disk {
                master.lose_commit_record();
            }
        }
        database.sessions.clear();
        // A real master leaps ahead by a random amount, so that no jid is given out twice.
        store.meta.last_jid_micros = database.store.meta.last_jid_micros;
        scene.oracle.gone_back(&database.store, &store, oracle_state);
        database.store = store;
    }
}
