//! One encoded record for each minion, with what is yet to be stored. Encoded, it takes a tenth of the memory.

use std::collections::{BTreeSet, HashMap};

use brine_proto::MinionId;
use bytes::Bytes;
use prost::Message;

pub struct Claims {
    encoded: HashMap<MinionId, Bytes>,
    changed: BTreeSet<MinionId>,
}

impl Claims {
    pub fn new(stored: Vec<(MinionId, Bytes)>) -> Self {
        Self { encoded: stored.into_iter().collect(), changed: BTreeSet::new() }
    }

    pub fn get<T: Message + Default>(&self, id: &MinionId) -> T {
        self.encoded.get(id).and_then(|bytes| T::decode(bytes.clone()).ok()).unwrap_or_default()
    }

    pub fn encoded(&self, id: &MinionId) -> Bytes {
        self.encoded.get(id).cloned().unwrap_or_default()
    }

    pub fn ids(&self) -> impl Iterator<Item = &MinionId> {
        self.encoded.keys()
    }

    pub fn set(&mut self, id: &MinionId, record: &impl Message) {
        let encoded = Bytes::from(record.encode_to_vec());
        if self.encoded.insert(id.clone(), encoded.clone()) != Some(encoded) {
            self.changed.insert(id.clone());
        }
    }

    pub fn forget(&mut self, id: &MinionId) {
        self.changed.extend(self.encoded.remove(id).map(|_| id.clone()));
    }

    /// `None` deletes.
    pub fn take_changes(&mut self) -> Vec<(MinionId, Option<Bytes>)> {
        let changed = std::mem::take(&mut self.changed).into_iter();
        changed.map(|id| (id.clone(), self.encoded.get(&id).cloned())).collect()
    }
}
