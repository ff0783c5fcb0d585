//! Compares the store with the master's own commit record, and keeps that record up to date
//! (rule 17).

use brine_ledger::records::Revocation;
use brine_messages::v1::KeyState;
use brine_messages::{Fingerprint, MinionId};

use super::state::State;
use crate::host::commit_record::{CommitRecord, Recorded};
use crate::host::platform::Platform;

/// The user name that is recorded for a key that recovery has changed.
const USER: &str = "an earlier revocation";

pub struct Recovery {
    records: Vec<Box<dyn CommitRecord>>,
    /// What the commit records held when the store was loaded. The first cycle that can commit
    /// checks the store against it.
    unchecked: Vec<Recorded>,
    /// The store reports that it was rebuilt from a checkpoint. After a power cut the receipts may
    /// be too old to show that.
    may_have_gone_back: bool,
    /// The number of the commit whose receipt was last written to the records.
    recorded_commit: Option<u64>,
}

impl Recovery {
    pub fn open(platform: &dyn Platform, may_have_gone_back: bool) -> Self {
        let (records, unchecked) = platform.open_commit_records().into_iter().unzip();
        Self { records, unchecked, may_have_gone_back, recorded_commit: None }
    }

    /// Whether a commit record lists this token as revoked. A token's revocation is never undone,
    /// so the store need not be asked.
    pub fn has_revoked(&self, token: &Fingerprint) -> bool {
        self.unchecked.iter().any(|recorded| recorded.revocations.contains_key(token))
    }

    /// Checks the store against the commit records, once after loading, and repeats any revocation
    /// that the store has lost. Call it before any input is decided.
    pub fn check(&mut self, state: &mut State) {
        let is_rebuilt = std::mem::take(&mut self.may_have_gone_back);
        if is_rebuilt {
            state.ledger.assume_loss();
        }
        for Recorded { receipt, revocations } in std::mem::take(&mut self.unchecked) {
            let is_store_behind =
                is_rebuilt || receipt.is_some_and(|it| state.ledger.check_receipt(&it, None));
            // The revocations apply even if the receipt is missing or shows no loss.
            for (hash, revocation) in revocations {
                revoke_again(state, hash, revocation, is_store_behind);
            }
        }
    }

    /// Updates the commit records. Call it after each commit, and before that commit's effects.
    pub fn record_commit(&mut self, state: &mut State) {
        let commit = Some(state.ledger.meta().commit);
        if std::mem::replace(&mut self.recorded_commit, commit) == commit {
            return;
        }
        let receipt = state.ledger.receipt();
        let writes = state.keys.revocations.take_unrecorded();
        for record in &mut self.records {
            record.update(&receipt, &writes, &state.keys.revocations);
        }
    }
}

/// Repeats a revocation from the commit record, which the store may have lost.
fn revoke_again(
    state: &mut State,
    hash: Fingerprint,
    revocation: Revocation,
    is_store_behind: bool,
) {
    state.keys.revoke_token(hash, revocation.at_ms);
    let owner = state.keys.owner(hash).cloned();
    let record = owner.as_ref().and_then(|id| state.keys.get(id));
    let key_state = record.map_or(KeyState::Absent, |record| record.state());
    // Another master may have accepted the key again while this one was away.
    let is_overruled = record.is_some_and(|record| record.accepted_at_ms >= revocation.at_ms);
    if key_state == KeyState::Accepted && is_overruled && !is_store_behind {
        return;
    }
    let is_known = state.keys.revocations.all().contains_key(&hash);
    match (owner, revocation.rejected_id.parse::<MinionId>(), key_state) {
        (Some(id), Err(_), KeyState::Accepted) => {
            state.change_key(&id, &hash.to_string(), KeyState::Absent, USER);
        }
        (Some(id), Ok(_), KeyState::Accepted) => {
            state.change_key(&id, &hash.to_string(), KeyState::Rejected, USER);
        }
        (Some(id), Ok(_), KeyState::Pending) if is_store_behind => {
            state.change_key(&id, &hash.to_string(), KeyState::Rejected, USER);
        }
        (None, Ok(id), _) if is_store_behind => state.keys.add_rejected(&id, hash, USER),
        _ => {}
    }
    if is_store_behind || !is_known {
        state.keys.revocations.add(hash, revocation);
    }
}
