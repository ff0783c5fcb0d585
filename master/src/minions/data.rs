//! The minions' data of every [`DataKind`], such as grains and the mine, in memory.

use std::ops::{Index, IndexMut};

use brine_ledger::records::{ByKind, DataKind};
use brine_messages::MinionId;
use bytes::Bytes;

use super::compressed::CompressedRecords;
use super::grains::Grains;

/// `None` deletes a minion's record.
type Writes = ByKind<Vec<(MinionId, Option<Bytes>)>>;

/// A table for each kind. Index it by the kind to read or change a minion's record.
pub struct MinionData(ByKind<CompressedRecords>);

impl MinionData {
    pub fn new(stored: ByKind<Vec<(MinionId, Bytes)>>) -> Self {
        Self(stored.map(CompressedRecords::new))
    }

    /// The data as it is now, for another thread to read. It copies no record.
    pub fn snapshot(&self) -> Self {
        Self(ByKind::from_fn(|kind| self.0[kind].snapshot()))
    }

    pub fn grains(&self) -> Grains<'_> {
        Grains(&self.0[DataKind::Grains])
    }

    /// Deletes all of a minion's data, when its key is removed.
    pub fn forget(&mut self, minion: &MinionId) {
        for kind in DataKind::ALL {
            self.0[kind].forget(minion);
        }
    }

    /// Applies another master's writes.
    pub fn apply_remote(&mut self, writes: &Writes) {
        for kind in DataKind::ALL {
            self.0[kind].apply_remote(&writes[kind]);
        }
    }

    /// The writes for the next commit.
    pub fn take_changes(&mut self) -> Writes {
        ByKind::from_fn(|kind| self.0[kind].take_changes())
    }
}

impl Index<DataKind> for MinionData {
    type Output = CompressedRecords;

    fn index(&self, kind: DataKind) -> &CompressedRecords {
        &self.0[kind]
    }
}

impl IndexMut<DataKind> for MinionData {
    fn index_mut(&mut self, kind: DataKind) -> &mut CompressedRecords {
        &mut self.0[kind]
    }
}
