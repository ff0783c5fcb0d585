//! Answers the queries about minions and their keys, in two steps. The engine makes a
//! [`MinionRows`] from its memory, and a reader thread does the slow part: grains, and the caller's
//! rights.

use brine_ledger::keys::Keys;
use brine_ledger::records::KeyRecord;
use brine_messages::MinionId;
use brine_messages::v1::error::Kind;
use brine_messages::v1::{self, KeyState};

use crate::auth::access::Caller;
use crate::channels::input::Memory;
use crate::minions::data::MinionData;
use crate::request_error::{RequestError, not_allowed};

/// A copy of some minions' keys and links, in the order of their ids.
pub struct MinionRows {
    /// Each lacks its `os`, which comes from the grains.
    rows: Vec<(MinionId, v1::Minion)>,
    data: MinionData,
}

fn row(memory: &Memory, id: &MinionId, record: &KeyRecord) -> (MinionId, v1::Minion) {
    let minion = v1::Minion {
        id: id.to_string(),
        key_state: record.state,
        fingerprint: record.fingerprint.clone(),
        up: memory.ledger.is_up(id),
        last_seen_at_ms: memory.ledger.last_seen(id),
        version: record.version.clone(),
        address: record.address.clone(),
        denied_fingerprint: record.denied_fingerprint.clone(),
        conflict: Keys::conflict(record, memory.now_ms).into(),
        os: String::new(),
        key_changed_by: record.changed_by.clone(),
        master: memory.ledger.master_of(id).unwrap_or_default().into(),
    };
    (id.clone(), minion)
}

impl MinionRows {
    /// Up to `most` of the minions after `after`. With `key_state`, only those whose key has it.
    pub fn after(
        memory: &Memory,
        after: Option<&MinionId>,
        key_state: Option<KeyState>,
        most: usize,
    ) -> Self {
        let wanted = memory.keys.after(after).filter(|(_, record)| match key_state {
            Some(KeyState::Denied) => !record.denied_fingerprint.is_empty(),
            state => state.is_none_or(|state| record.state() == state),
        });
        let rows = wanted.take(most).map(|(id, record)| row(memory, id, record)).collect();
        Self { rows, data: memory.data.snapshot() }
    }

    /// The minion with this id, or no row if there is none.
    pub fn only(memory: &Memory, id: &MinionId) -> Self {
        let rows = Vec::from_iter(memory.keys.get(id).map(|record| row(memory, id, record)));
        Self { rows, data: memory.data.snapshot() }
    }

    /// The id of the row at this index, if there are that many.
    pub fn id_at(&self, index: usize) -> Option<MinionId> {
        self.rows.get(index).map(|(id, _)| id.clone())
    }

    pub fn visible_to(self, caller: &Caller) -> Vec<v1::Minion> {
        let grains = self.data.grains();
        let visible = self.rows.into_iter().filter(|(id, _)| caller.may_see(&grains.of(id)));
        visible.map(|(id, minion)| v1::Minion { os: grains.os(&id), ..minion }).collect()
    }

    /// Answers GetMinion from the rows that [`only`](Self::only) has made for `id`.
    pub fn details(
        mut self,
        caller: &Caller,
        id: &MinionId,
    ) -> Result<v1::MinionDetails, RequestError> {
        let grains = self.data.grains();
        let subject = grains.of(id);
        // Give the same answer whether or not the minion exists, so that no id is given away.
        if !caller.may_see(&subject) {
            return Err(not_allowed(format!(
                "{} does not let {} see a minion {id}, if there is one",
                caller.limits(),
                caller.name
            )));
        }
        let (_, minion) = self.rows.pop().ok_or_else(|| {
            RequestError::Refused(
                Kind::NotFound,
                format!("there is no minion {id}: `brine minions` lists them"),
            )
        })?;
        let shows_grains = caller.sees_all() || caller.may_call("grains.items", &subject);
        Ok(v1::MinionDetails {
            minion: Some(v1::Minion { os: grains.os(id), ..minion }),
            grains: shows_grains.then(|| grains.0.get(id)),
        })
    }
}
