//! A table with one encoded record for each minion, which tracks the changes that are not stored
//! yet.
//!
//! Minions' records are much alike, so in memory each is compressed with the first as dictionary.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use brine_messages::MinionId;
use bytes::Bytes;
use lz4_flex::block::{compress_prepend_size_with_dict, decompress_size_prepended_with_dict};
use prost::Message;

#[derive(Default)]
pub struct CompressedRecords {
    /// Shared with snapshots, and copied if it changes while one is in use.
    packed: Arc<HashMap<MinionId, Arc<[u8]>>>,
    /// The compression dictionary: the first record that was not empty.
    first: Arc<[u8]>,
    changed: BTreeSet<MinionId>,
}

impl CompressedRecords {
    pub fn new(stored: Vec<(MinionId, Bytes)>) -> Self {
        let mut records = Self::default();
        stored.into_iter().for_each(|(id, encoded)| records.insert(id, &encoded));
        records
    }

    /// The records as they are now, for another thread to read. It copies none of them.
    pub fn snapshot(&self) -> Self {
        Self { packed: self.packed.clone(), first: self.first.clone(), changed: BTreeSet::new() }
    }

    /// Applies another master's writes.
    pub fn apply_remote(&mut self, writes: &[(MinionId, Option<Bytes>)]) {
        for (id, encoded) in writes {
            match encoded {
                Some(encoded) => self.insert(id.clone(), encoded),
                None => drop(Arc::make_mut(&mut self.packed).remove(id)),
            }
        }
    }

    fn insert(&mut self, id: MinionId, encoded: &[u8]) {
        if self.first.is_empty() {
            self.first = encoded.into();
        }
        let packed = compress_prepend_size_with_dict(encoded, &self.first);
        Arc::make_mut(&mut self.packed).insert(id, packed.into());
    }

    fn unpacked(&self, id: &MinionId) -> Option<Bytes> {
        decompress_size_prepended_with_dict(self.packed.get(id)?, &self.first).ok().map(Bytes::from)
    }

    pub fn get<T: Message + Default>(&self, id: &MinionId) -> T {
        T::decode(self.encoded(id)).unwrap_or_default()
    }

    pub fn encoded(&self, id: &MinionId) -> Bytes {
        self.unpacked(id).unwrap_or_default()
    }

    pub fn ids(&self) -> impl Iterator<Item = &MinionId> {
        self.packed.keys()
    }

    pub fn set(&mut self, id: &MinionId, encoded: &[u8]) {
        if self.unpacked(id).is_none_or(|old| old != encoded) {
            self.insert(id.clone(), encoded);
            self.changed.insert(id.clone());
        }
    }

    pub fn forget(&mut self, id: &MinionId) {
        self.changed.extend(Arc::make_mut(&mut self.packed).remove(id).map(|_| id.clone()));
    }

    /// The writes for the next commit. `None` deletes a record.
    pub fn take_changes(&mut self) -> Vec<(MinionId, Option<Bytes>)> {
        let changed = std::mem::take(&mut self.changed).into_iter();
        changed.map(|id| (id.clone(), self.unpacked(&id))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_record_reads_back_whatever_the_first_was() {
        let mut random = fastrand::Rng::with_seed(1);
        for first in [0, 1, 4000, 200_000] {
            let sizes = [first, 0, 3, 4000, 70_000, 256 * 1024];
            let record = |(number, size): (usize, usize)| {
                let bytes = std::iter::repeat_with(|| random.u8(..3)).take(size).collect();
                (format!("m{number}").parse().unwrap(), bytes)
            };
            let records: Vec<(MinionId, Bytes)> =
                sizes.into_iter().enumerate().map(record).collect();
            let mut table = CompressedRecords::new(records.clone());
            for (id, bytes) in &records {
                assert_eq!(table.unpacked(id).as_ref(), Some(bytes));
                table.set(id, bytes);
            }
            assert!(table.take_changes().is_empty());
        }
    }
}
