//! What each minion last said of itself. It is kept encoded, which takes a tenth of the memory.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap};

use brine_proto::MinionId;
use brine_proto::limits::{GRAINS, KIB, NESTING};
use brine_proto::v1::Value;
use brine_sls::target::Subject;
use bytes::Bytes;
use prost::Message;
use serde_json::Value as Json;

use crate::store::Changes;

pub struct Grains {
    encoded: HashMap<MinionId, Bytes>,
    changed: BTreeSet<MinionId>,
}

/// A minion whose grains are decoded only if they are asked for.
pub struct Candidate<'a> {
    id: &'a MinionId,
    all: &'a Grains,
    decoded: OnceCell<Json>,
}

impl Subject for Candidate<'_> {
    fn id(&self) -> &MinionId {
        self.id
    }

    fn grains(&self) -> &Json {
        self.decoded.get_or_init(|| {
            let value =
                self.all.encoded.get(self.id).and_then(|bytes| Value::decode(bytes.clone()).ok());
            value.unwrap_or_default().into_json()
        })
    }
}

impl Grains {
    pub fn new(stored: Vec<(MinionId, Bytes)>) -> Self {
        Self { encoded: stored.into_iter().collect(), changed: BTreeSet::new() }
    }

    pub fn of<'a>(&'a self, id: &'a MinionId) -> Candidate<'a> {
        Candidate { id, all: self, decoded: OnceCell::new() }
    }

    /// For example `Debian 12`.
    pub fn os(&self, id: &MinionId) -> String {
        let minion = self.of(id);
        let [os, release] =
            ["os", "osrelease"].map(|name| minion.grains()[name].as_str().unwrap_or_default());
        format!("{os:.40} {release:.20}").trim().into()
    }

    pub fn set(&mut self, id: &MinionId, grains: &Value) -> Result<(), String> {
        if grains.encoded_len() > GRAINS || grains.nesting() > NESTING {
            return Err(format!(
                "The grains are over {} KiB, or nested more than {NESTING} deep.",
                GRAINS / KIB
            ));
        }
        let encoded = Bytes::from(grains.encode_to_vec());
        if self.encoded.insert(id.clone(), encoded.clone()) != Some(encoded) {
            self.changed.insert(id.clone());
        }
        Ok(())
    }

    pub fn forget(&mut self, id: &MinionId) {
        self.changed.extend(self.encoded.remove(id).map(|_| id.clone()));
    }

    pub fn take_changes(&mut self, changes: &mut Changes) {
        let changed = std::mem::take(&mut self.changed).into_iter();
        changes.grains = changed.map(|id| (id.clone(), self.encoded.get(&id).cloned())).collect();
    }
}
