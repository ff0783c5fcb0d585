//! Keys that were deleted or rejected, and tokens that were revoked or used up. A pure state
//! machine, like the keys.
//!
//! The store has this list, and the master keeps a copy outside the store, in its commit record.
//! That copy keeps them revoked when the store goes back in time.

use std::collections::{BTreeMap, BTreeSet};

use brine_messages::Fingerprint;

use crate::records::Revocation;

const MAX_REVOCATIONS: usize = 200_000;

/// Changes to the list. `None` deletes a record.
pub type Writes = Vec<(Fingerprint, Option<Revocation>)>;

/// The revocations, by a key's fingerprint or the hash of a token's secret.
#[derive(Default)]
pub struct Revocations {
    records: BTreeMap<Fingerprint, Revocation>,
    unstored: BTreeSet<Fingerprint>,
    /// Changes that the commit record lacks. They include those of other masters.
    unrecorded: BTreeSet<Fingerprint>,
}

impl Revocations {
    pub fn new(records: Vec<(Fingerprint, Revocation)>) -> Self {
        Self { records: records.into_iter().collect(), ..Self::default() }
    }

    pub fn all(&self) -> &BTreeMap<Fingerprint, Revocation> {
        &self.records
    }

    pub fn add(&mut self, hash: Fingerprint, revocation: Revocation) {
        if self.records.get(&hash) == Some(&revocation) {
            return;
        }
        if self.records.len() >= MAX_REVOCATIONS {
            self.make_room(revocation.at_ms);
        }
        self.records.insert(hash, revocation);
        self.mark_changed(hash);
    }

    pub fn add_token(&mut self, hash: Fingerprint, now_ms: u64, expires_at_ms: u64) {
        let expires_at_ms = Some(expires_at_ms);
        self.add(hash, Revocation { at_ms: now_ms, expires_at_ms, ..Revocation::default() });
    }

    pub fn remove(&mut self, hash: Fingerprint) {
        if self.records.remove(&hash).is_some() {
            self.mark_changed(hash);
        }
    }

    /// Drops a tenth of the list: first the tokens that have expired anyway, and then the oldest
    /// records.
    fn make_room(&mut self, now_ms: u64) {
        let rank = |(hash, record): (&Fingerprint, &Revocation)| {
            (record.expires_at_ms.is_none_or(|expiry| expiry > now_ms), record.at_ms, *hash)
        };
        let mut ranked = Vec::from_iter(self.records.iter().map(rank));
        ranked.sort_unstable();
        ranked.into_iter().take(MAX_REVOCATIONS / 10).for_each(|(.., hash)| self.remove(hash));
    }

    fn mark_changed(&mut self, hash: Fingerprint) {
        self.unstored.insert(hash);
        self.unrecorded.insert(hash);
    }

    /// Applies another master's writes.
    pub fn apply_remote(&mut self, writes: &Writes) {
        for (hash, record) in writes {
            self.records.remove(hash);
            self.records.extend(record.clone().map(|record| (*hash, record)));
            self.unrecorded.insert(*hash);
        }
    }

    pub fn take_unstored(&mut self) -> Writes {
        let hashes = std::mem::take(&mut self.unstored);
        self.writes(hashes)
    }

    pub fn take_unrecorded(&mut self) -> Writes {
        let hashes = std::mem::take(&mut self.unrecorded);
        self.writes(hashes)
    }

    fn writes(&self, hashes: BTreeSet<Fingerprint>) -> Writes {
        hashes.into_iter().map(|hash| (hash, self.records.get(&hash).cloned())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_list_forgets_expired_tokens_before_the_oldest_key() {
        let hash = |number: usize| Fingerprint::of(&number.to_le_bytes());
        let mut revocations = Revocations::default();
        revocations.add(hash(0), Revocation::default());
        (1..=MAX_REVOCATIONS).for_each(|number| revocations.add_token(hash(number), 9, 5));
        assert_eq!(revocations.all().len(), MAX_REVOCATIONS * 9 / 10 + 1);
        assert!(revocations.all().contains_key(&hash(0)));
    }
}
