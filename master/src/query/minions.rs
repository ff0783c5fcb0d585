//! Answers the queries about minions and their keys.

use brine_ledger::Ledger;
use brine_ledger::keys::Keys;
use brine_ledger::records::KeyRecord;
use brine_messages::MinionId;
use brine_messages::v1::error::Kind;
use brine_messages::v1::{self, KeyState};

use super::paging::{optional, page, page_size};
use crate::auth::access::Caller;
use crate::minions::grains::Grains;
use crate::request_error::{RequestError, invalid, not_allowed};

/// Reads the minions' keys, grains and links, all of which the engine has in memory.
pub struct MinionReader<'a> {
    pub keys: &'a Keys,
    pub grains: Grains<'a>,
    pub ledger: &'a Ledger,
    pub now_ms: u64,
}

impl MinionReader<'_> {
    pub fn list_minions(
        &self,
        caller: &Caller,
        list: &v1::ListMinions,
    ) -> Result<v1::Minions, RequestError> {
        let is_wanted = |record: &KeyRecord| match list.key_state.map(|_| list.key_state()) {
            Some(KeyState::Denied) => !record.denied_fingerprint.is_empty(),
            state => state.is_none_or(|state| record.state() == state),
        };
        let after = optional(&list.after)?;
        let views = (self.keys.after(after.as_ref()))
            .filter(|(id, record)| is_wanted(record) && caller.may_see(&self.grains.of(id)))
            .map(|(id, record)| Ok(self.minion_view(id, record)));
        let (minions, more) = page(views, page_size(list.limit))?;
        Ok(v1::Minions { minions, more, partial: !caller.sees_all() })
    }

    pub fn get_minion(&self, caller: &Caller, id: &str) -> Result<v1::MinionDetails, RequestError> {
        let id: MinionId = id.parse().map_err(invalid)?;
        let subject = self.grains.of(&id);
        // Give the same answer whether or not the minion exists, so that no id is given away.
        if !caller.may_see(&subject) {
            return Err(not_allowed(format!(
                "{} does not let {} see a minion {id}, if there is one",
                caller.limits(),
                caller.name
            )));
        }
        let record = self.keys.get(&id).ok_or_else(|| {
            RequestError::Refused(
                Kind::NotFound,
                format!("there is no minion {id}: `brine minions` lists them"),
            )
        })?;
        let shows_grains = caller.sees_all() || caller.may_call("grains.items", &subject);
        Ok(v1::MinionDetails {
            minion: Some(self.minion_view(&id, record)),
            grains: shows_grains.then(|| self.grains.0.get(&id)),
        })
    }

    fn minion_view(&self, id: &MinionId, record: &KeyRecord) -> v1::Minion {
        v1::Minion {
            id: id.to_string(),
            key_state: record.state,
            fingerprint: record.fingerprint.clone(),
            up: self.ledger.is_up(id),
            last_seen_at_ms: self.ledger.last_seen(id),
            version: record.version.clone(),
            address: record.address.clone(),
            denied_fingerprint: record.denied_fingerprint.clone(),
            conflict: Keys::conflict(record, self.now_ms).into(),
            os: self.grains.os(id),
            key_changed_by: record.changed_by.clone(),
            master: self.ledger.master_of(id).unwrap_or_default().into(),
        }
    }
}
