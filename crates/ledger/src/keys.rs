//! Which key may use which id, and the join tokens. A pure state machine, like the ledger.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound;

use brine_messages::v1::{KeyChange, KeyState};
use brine_messages::{Fingerprint, MinionId, duration};

use crate::records::{Changes, KeyRecord, Revocation, TokenRecord};
use crate::revocations::Revocations;

pub const MAX_PENDING: usize = 10_000;
const MAX_KEYS: usize = 200_000;
const MAX_TOKENS: usize = 100_000;
/// How many event ids are remembered for each minion, to drop duplicates.
const RECENT_EVENTS: usize = 256;
/// A conflict is shown until the other host has stayed away this long.
const CONFLICT_SHOWN_MS: u64 = 10 * 60_000;

/// A host that asks to be a minion.
#[derive(Clone)]
pub struct Applicant {
    pub id: MinionId,
    pub key: Fingerprint,
    /// The hash of its token's secret.
    pub token: Option<Fingerprint>,
    pub version: String,
    pub address: String,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Accepted,
    Pending(String),
    Refused(String),
}

#[derive(Default)]
pub struct Keys {
    auto_accept: bool,
    records: BTreeMap<MinionId, KeyRecord>,
    owners: HashMap<String, MinionId>,
    pending: usize,
    tokens: BTreeMap<Fingerprint, TokenRecord>,
    changed_keys: BTreeSet<MinionId>,
    changed_tokens: BTreeSet<Fingerprint>,
    events: Vec<KeyChange>,
    /// The revoked keys, join tokens and API tokens.
    pub revocations: Revocations,
}

impl Keys {
    /// `written_at_ms` is the time of the store's last write, when any minion that is stored as
    /// linked was last seen. It is `None` for a shared store, where other masters may still hold
    /// those links.
    pub fn new(
        auto_accept: bool,
        records: Vec<(MinionId, KeyRecord)>,
        tokens: Vec<(Fingerprint, TokenRecord)>,
        written_at_ms: Option<u64>,
    ) -> Self {
        let mut keys =
            Self { auto_accept, tokens: tokens.into_iter().collect(), ..Self::default() };
        for (id, mut record) in records {
            if written_at_ms.is_some_and(|at_ms| record.unlink(at_ms)) {
                keys.changed_keys.insert(id.clone());
            }
            keys.insert(id, record);
        }
        keys
    }

    /// Applies another master's commit. Returns whether that has changed a pending key.
    pub fn apply_remote(&mut self, changes: &Changes) -> bool {
        let pending = self.pending;
        // Remove all changed records before inserting any, as a key may have moved to another id.
        changes.keys.iter().for_each(|(id, _)| drop(self.take(id)));
        let has_changed_pending = self.pending < pending;
        for (id, record) in &changes.keys {
            record.iter().for_each(|record| self.insert(id.clone(), record.clone()));
        }
        for (hash, token) in &changes.tokens {
            self.tokens.remove(hash);
            self.tokens.extend(token.map(|token| (*hash, token)));
        }
        self.revocations.apply_remote(&changes.revocations);
        has_changed_pending
    }

    pub fn get(&self, id: &MinionId) -> Option<&KeyRecord> {
        self.records.get(id)
    }

    pub fn count(&self, state: KeyState) -> usize {
        self.records.values().filter(|record| record.state() == state).count()
    }

    /// The keys whose id comes after `id`, in order.
    pub fn after(&self, id: Option<&MinionId>) -> impl Iterator<Item = (&MinionId, &KeyRecord)> {
        self.records.range((id.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded))
    }

    /// The ids that have an accepted key, in order.
    pub fn accepted(&self) -> impl Iterator<Item = &MinionId> {
        self.records
            .iter()
            .filter(|(_, record)| record.state() == KeyState::Accepted)
            .map(|(id, _)| id)
    }

    pub fn is_accepted(&self, id: &MinionId) -> bool {
        self.get(id).is_some_and(|record| record.state() == KeyState::Accepted)
    }

    fn is_rejected(&self, id: &MinionId) -> bool {
        self.get(id).is_some_and(|record| record.state() == KeyState::Rejected)
    }

    /// The id that has this key, in any state.
    pub fn owner(&self, key: Fingerprint) -> Option<&MinionId> {
        self.owners.get(&key.to_string())
    }

    pub fn conflict(record: &KeyRecord, now_ms: u64) -> &str {
        if now_ms < record.conflict_at_ms + CONFLICT_SHOWN_MS { &record.conflict } else { "" }
    }

    /// Decides whether a host gets a link. No other code does.
    pub fn decide(&mut self, applicant: &Applicant, now_ms: u64) -> Verdict {
        let Applicant { id, address, .. } = applicant;
        let key = applicant.key.to_string();
        if let Some(owner) = self.owners.get(&key).filter(|owner| *owner != id).cloned() {
            if self.records[&owner].state() != KeyState::Pending {
                let text = format!(
                    "a host at {address} asks for the id {id} with the key of {owner}; if it is a clone, remove its \
                     minion.key, and if it was renamed, run `brine key -d {owner}`"
                );
                return self.refuse(&owner, text, now_ms);
            }
            self.remove(&owner);
        }

        // A token does not undo a deletion that came after it was made.
        let deleted_at_ms = self.revocations.all().get(&applicant.key).map(|record| record.at_ms);
        let token = applicant.token.and_then(|hash| self.tokens.get(&hash));
        let has_token = token.is_some_and(|token| {
            now_ms < token.expires_at_ms && Some(token.created_at_ms) > deleted_at_ms
        });
        match self.get(id).map(|record| (record.state(), record.fingerprint == key)) {
            Some((KeyState::Accepted, true)) => return Verdict::Accepted,
            Some((KeyState::Pending, true)) => {}
            Some((_, true)) => {
                return Verdict::Refused(format!(
                    "this key was rejected: to undo that, run `brine key -d {id}`"
                ));
            }
            // A token outranks a pending key, which anyone can send. It never replaces a minion.
            Some((KeyState::Pending, false)) if has_token => {}
            Some((_, false)) => return self.deny(applicant, key, now_ms),
            None if self.records.len() >= MAX_KEYS => {
                return Verdict::Refused(format!(
                    "the master has {MAX_KEYS} keys: delete some with `brine key -d`"
                ));
            }
            None if self.pending >= MAX_PENDING && !has_token && !self.auto_accept => {
                return Verdict::Refused(format!(
                    "{MAX_PENDING} keys are pending: accept or delete some, or use a join token"
                ));
            }
            None => {}
        }

        if let Some(hash) = applicant.token.filter(|_| has_token) {
            self.spend_token(hash, now_ms);
        }
        let state =
            if has_token || self.auto_accept { KeyState::Accepted } else { KeyState::Pending };
        if state == KeyState::Accepted || self.get(id).is_none() {
            let version = applicant.version.clone();
            let address = address.clone();
            self.put(
                id,
                KeyRecord {
                    fingerprint: key,
                    state: state.into(),
                    version,
                    address,
                    accepted_at_ms: now_ms,
                    ..Default::default()
                },
            );
        }
        let token_note = match (applicant.token, deleted_at_ms) {
            (None, _) => "",
            (_, None) => "its join token is used up, expired or unknown, so ",
            (_, Some(_)) => "it was deleted, and only a newer join token would undo that, so ",
        };
        match state {
            KeyState::Accepted => Verdict::Accepted,
            _ => Verdict::Pending(format!(
                "{token_note}the key is pending: run `brine key -a {id}` on the master"
            )),
        }
    }

    fn deny(
        &mut self,
        Applicant { id, address, .. }: &Applicant,
        key: String,
        now_ms: u64,
    ) -> Verdict {
        if let Some(record) =
            self.records.get_mut(id).filter(|record| record.denied_fingerprint != key)
        {
            record.denied_fingerprint = key.clone();
            self.mark_changed(id, key, KeyState::Denied);
        }
        let text = format!(
            "a host at {address} asks for the id {id} with another key; if it was reinstalled, run \
             `brine key -d {id}` and accept it again, and otherwise give it an id of its own"
        );
        self.refuse(id, text, now_ms)
    }

    /// Refuses a host, and records the conflict for the operator to see.
    pub fn refuse(&mut self, id: &MinionId, conflict: String, now_ms: u64) -> Verdict {
        // The refused host keeps trying, so record the conflict at most once a minute.
        if let Some(record) =
            self.records.get_mut(id).filter(|record| now_ms >= record.conflict_at_ms + 60_000)
        {
            record.conflict = conflict.clone();
            record.conflict_at_ms = now_ms;
            self.changed_keys.insert(id.clone());
        }
        Verdict::Refused(conflict)
    }

    /// Accepts, rejects or deletes one key. Returns false if the id has no such key.
    pub fn change(
        &mut self,
        id: &MinionId,
        fingerprint: &str,
        state: KeyState,
        user: &str,
        now_ms: u64,
    ) -> bool {
        let Some(record) = self.records.get_mut(id) else { return false };
        let old_key = record.fingerprint.clone();
        let old_state = record.state();
        let noted = self.events.len();
        let changed_by = user.into();
        let is_denied = !fingerprint.is_empty() && record.denied_fingerprint == fingerprint;
        match state {
            KeyState::Absent if record.fingerprint == fingerprint => self.remove(id),
            KeyState::Accepted | KeyState::Rejected if record.fingerprint == fingerprint => {
                let record = KeyRecord {
                    state: state.into(),
                    changed_by,
                    accepted_at_ms: now_ms,
                    ..record.clone()
                };
                self.put(id, record);
            }
            KeyState::Absent if is_denied => {
                record.denied_fingerprint = String::new();
                record.conflict_at_ms = 0;
                self.mark_changed(id, fingerprint.into(), state);
            }
            KeyState::Accepted if is_denied && !self.owners.contains_key(fingerprint) => {
                self.put(
                    id,
                    KeyRecord {
                        fingerprint: fingerprint.into(),
                        state: state.into(),
                        changed_by,
                        accepted_at_ms: now_ms,
                        ..Default::default()
                    },
                );
            }
            _ => return false,
        }
        self.events[noted..].iter_mut().for_each(|event| event.user = user.into());

        let is_gone = !self.owners.contains_key(&old_key);
        let rejected_id = match old_state {
            KeyState::Accepted | KeyState::Rejected if is_gone => String::new(),
            KeyState::Accepted | KeyState::Pending if self.is_rejected(id) => id.to_string(),
            _ => return true,
        };
        if let Ok(key) = old_key.parse() {
            let revocation = Revocation { at_ms: now_ms, expires_at_ms: None, rejected_id };
            self.revocations.add(key, revocation);
        }
        true
    }

    /// Restores a rejected key of which a store that has gone back has no record.
    pub fn add_rejected(&mut self, id: &MinionId, key: Fingerprint, user: &str) {
        if self.get(id).is_none() {
            let record = KeyRecord {
                fingerprint: key.to_string(),
                state: KeyState::Rejected.into(),
                changed_by: user.into(),
                ..Default::default()
            };
            self.put(id, record);
        }
    }

    /// Returns false if the minion has lately sent an event with this id, and otherwise remembers
    /// the id. It is stored in the event's own commit, so this holds through restarts and on every
    /// master.
    pub fn is_new_event(&mut self, id: &MinionId, event_id: &str) -> bool {
        let hash = Fingerprint::of(event_id.as_bytes()).short();
        if self.get(id).is_some_and(|record| record.recent_events.contains(&hash)) {
            return false;
        }
        self.update(id, |record| {
            if record.recent_events.len() >= RECENT_EVENTS {
                record.recent_events.remove(0);
            }
            record.recent_events.push(hash);
        });
        true
    }

    /// Stores what the master has learnt about a minion from its link.
    pub fn update(&mut self, id: &MinionId, edit: impl FnOnce(&mut KeyRecord)) {
        if let Some(record) = self.records.get_mut(id) {
            edit(record);
            self.changed_keys.insert(id.clone());
        }
    }

    pub fn add_token(
        &mut self,
        hash: Fingerprint,
        token: TokenRecord,
        now_ms: u64,
    ) -> Result<(), String> {
        let expired = self.tokens.extract_if(.., |_, token| now_ms >= token.expires_at_ms);
        self.changed_tokens.extend(expired.map(|(hash, _)| hash));
        if self.tokens.len() >= MAX_TOKENS {
            let first =
                self.tokens.values().map(|token| token.expires_at_ms).min().unwrap_or(now_ms);
            return Err(format!(
                "{MAX_TOKENS} tokens are unused, and the first expires at {}",
                duration::show_time(first)
            ));
        }
        self.tokens.insert(hash, token);
        self.changed_tokens.insert(hash);
        Ok(())
    }

    pub fn revoke_token(&mut self, hash: Fingerprint, now_ms: u64) {
        if let Some(token) = self.tokens.remove(&hash) {
            self.changed_tokens.insert(hash);
            self.revocations.add_token(hash, now_ms, token.expires_at_ms);
        }
    }

    fn spend_token(&mut self, hash: Fingerprint, now_ms: u64) {
        match self.tokens.get_mut(&hash) {
            Some(token) if token.uses_left > 1 => token.uses_left -= 1,
            _ => self.revoke_token(hash, now_ms),
        }
        self.changed_tokens.insert(hash);
    }

    /// Adds the writes to `changes`, and returns the events to publish once they are committed.
    pub fn take_changes(&mut self, changes: &mut Changes) -> Vec<KeyChange> {
        let keys = std::mem::take(&mut self.changed_keys).into_iter();
        changes.keys = keys.map(|id| (id.clone(), self.records.get(&id).cloned())).collect();
        let tokens = std::mem::take(&mut self.changed_tokens).into_iter();
        changes.tokens = tokens.map(|hash| (hash, self.tokens.get(&hash).copied())).collect();
        changes.revocations = self.revocations.take_unstored();
        std::mem::take(&mut self.events)
    }

    fn put(&mut self, id: &MinionId, record: KeyRecord) {
        self.take(id);
        if let (KeyState::Accepted, Ok(key)) = (record.state(), record.fingerprint.parse()) {
            self.revocations.remove(key);
        }
        self.mark_changed(id, record.fingerprint.clone(), record.state());
        self.insert(id.clone(), record);
    }

    fn remove(&mut self, id: &MinionId) {
        if let Some(record) = self.take(id) {
            self.mark_changed(id, record.fingerprint, KeyState::Absent);
        }
    }

    fn mark_changed(&mut self, id: &MinionId, fingerprint: String, state: KeyState) {
        self.changed_keys.insert(id.clone());
        let minion = id.to_string();
        let state = state.into();
        self.events.push(KeyChange { minion, fingerprint, state, user: String::new() });
    }

    fn insert(&mut self, id: MinionId, record: KeyRecord) {
        self.pending += usize::from(record.state() == KeyState::Pending);
        self.owners.insert(record.fingerprint.clone(), id.clone());
        self.records.insert(id, record);
    }

    fn take(&mut self, id: &MinionId) -> Option<KeyRecord> {
        let record = self.records.remove(id)?;
        self.pending -= usize::from(record.state() == KeyState::Pending);
        self.owners.remove(&record.fingerprint);
        Some(record)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(id: &str, key: &str, token: Option<&str>) -> Applicant {
        let hash = |text: &str| Fingerprint::of(text.as_bytes());
        Applicant {
            id: id.parse().unwrap(),
            key: hash(key),
            token: token.map(hash),
            version: String::new(),
            address: String::new(),
        }
    }

    fn with_token(uses_left: u32) -> Keys {
        let mut keys = Keys::default();
        let token = TokenRecord { expires_at_ms: 100, uses_left, created_at_ms: 0 };
        keys.add_token(Fingerprint::of(b"t"), token, 0).unwrap();
        keys
    }

    #[test]
    fn a_deleted_key_comes_back_only_with_a_token_that_was_made_afterwards() {
        for states in [&[KeyState::Absent][..], &[KeyState::Rejected, KeyState::Absent]] {
            let mut keys = with_token(9);
            let web = host("web", "key", Some("t"));
            assert_eq!(keys.decide(&web, 1), Verdict::Accepted);
            for state in states {
                assert!(keys.change(&web.id, &web.key.to_string(), *state, "root", 2));
            }
            for id in ["web", "renamed"] {
                let verdict = keys.decide(&host(id, "key", Some("t")), 3);
                assert!(matches!(verdict, Verdict::Pending(why) if why.contains("was deleted")));
            }
            let newer = TokenRecord { expires_at_ms: 100, uses_left: 2, created_at_ms: 4 };
            keys.add_token(Fingerprint::of(b"newer"), newer, 4).unwrap();
            assert_eq!(keys.decide(&host("web", "key", Some("newer")), 5), Verdict::Accepted);
            assert!(keys.revocations.all().is_empty());
        }
    }

    #[test]
    fn a_token_displaces_a_squatter_and_never_a_minion() {
        let mut keys = with_token(2);
        assert!(matches!(keys.decide(&host("web", "squatter", None), 0), Verdict::Pending(_)));
        assert_eq!(keys.decide(&host("web", "real", Some("t")), 0), Verdict::Accepted);
        assert!(matches!(keys.decide(&host("web", "thief", Some("t")), 0), Verdict::Refused(_)));
        // Neither the refusal nor a second link has cost a use.
        assert_eq!(keys.decide(&host("web", "real", Some("t")), 0), Verdict::Accepted);
        assert_eq!(keys.decide(&host("db", "other", Some("t")), 0), Verdict::Accepted);
        assert!(matches!(keys.decide(&host("third", "third", Some("t")), 0), Verdict::Pending(_)));
    }

    #[test]
    fn a_flood_of_pending_keys_is_bounded_and_keeps_no_token_out() {
        let mut keys = with_token(1);
        for name in (0..MAX_PENDING).map(|number| number.to_string()) {
            assert!(matches!(keys.decide(&host(&name, &name, None), 0), Verdict::Pending(_)));
        }
        assert!(
            matches!(keys.decide(&host("more", "more", None), 0), Verdict::Refused(why) if why.contains("pending"))
        );
        assert_eq!(keys.decide(&host("more", "more", Some("t")), 0), Verdict::Accepted);
    }
}
