//! Compares the store with the master's own commit record, and keeps that record up to date
//! (rule 17).

use brine_config::MasterConfig;
use brine_ledger::records::Revocation;
use brine_messages::v1::KeyState;
use brine_messages::{Fingerprint, MinionId};

use super::cycle::Core;
use crate::commit_record::{CommitRecord, Recorded};

/// The user name that is recorded for a key that recovery has changed.
const USER: &str = "an earlier revocation";

pub struct Recovery {
    records: Vec<CommitRecord>,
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
    pub fn open(config: &MasterConfig, may_have_gone_back: bool) -> Self {
        let dirs = [&config.base.data_dir, &config.base.run_dir];
        let (records, unchecked) = dirs.into_iter().map(|dir| CommitRecord::open(dir)).unzip();
        Self { records, unchecked, may_have_gone_back, recorded_commit: None }
    }

    /// Whether a commit record lists this token as revoked. A token's revocation is never undone,
    /// so the store need not be asked.
    pub fn has_revoked(&self, token: &Fingerprint) -> bool {
        self.unchecked.iter().any(|recorded| recorded.revocations.contains_key(token))
    }
}

impl Core {
    /// Checks the store against the commit records, once after loading, and repeats any revocation
    /// that the store has lost. Call it before any input is decided.
    pub(super) fn check_commit_record(&mut self) {
        let is_rebuilt = std::mem::take(&mut self.recovery.may_have_gone_back);
        if is_rebuilt {
            self.ledger.assume_loss();
        }
        for Recorded { receipt, revocations } in std::mem::take(&mut self.recovery.unchecked) {
            let is_store_behind =
                is_rebuilt || receipt.is_some_and(|it| self.ledger.check_receipt(&it, None));
            // The revocations apply even if the receipt is missing or shows no loss.
            for (hash, revocation) in revocations {
                self.revoke_again(hash, revocation, is_store_behind);
            }
        }
    }

    fn revoke_again(&mut self, hash: Fingerprint, revocation: Revocation, is_store_behind: bool) {
        self.keys.revoke_token(hash, revocation.at_ms);
        let owner = self.keys.owner(hash).cloned();
        let record = owner.as_ref().and_then(|id| self.keys.get(id));
        let state = record.map_or(KeyState::Absent, |record| record.state());
        // Another master may have accepted the key again while this one was away.
        let is_overruled = record.is_some_and(|record| record.accepted_at_ms >= revocation.at_ms);
        if state == KeyState::Accepted && is_overruled && !is_store_behind {
            return;
        }
        let is_known = self.keys.revocations.all().contains_key(&hash);
        match (owner, revocation.rejected_id.parse::<MinionId>(), state) {
            (Some(id), Err(_), KeyState::Accepted) => {
                self.change_key(&id, &hash.to_string(), KeyState::Absent, USER);
            }
            (Some(id), Ok(_), KeyState::Accepted) => {
                self.change_key(&id, &hash.to_string(), KeyState::Rejected, USER);
            }
            (Some(id), Ok(_), KeyState::Pending) if is_store_behind => {
                self.change_key(&id, &hash.to_string(), KeyState::Rejected, USER);
            }
            (None, Ok(id), _) if is_store_behind => self.keys.add_rejected(&id, hash, USER),
            _ => {}
        }
        if is_store_behind || !is_known {
            self.keys.revocations.add(hash, revocation);
        }
    }

    /// Updates the commit records. Call it after each commit, and before that commit's effects.
    pub(super) fn update_commit_record(&mut self) {
        let commit = Some(self.ledger.meta().commit);
        if std::mem::replace(&mut self.recovery.recorded_commit, commit) == commit {
            return;
        }
        let receipt = self.ledger.receipt();
        let writes = self.keys.revocations.take_unrecorded();
        for record in &mut self.recovery.records {
            record.update(&receipt, &writes, &self.keys.revocations);
        }
    }
}

pub(super) fn log_going_back(witness: Option<&MinionId>, lost_runs: usize) {
    let what = "the store has gone back to an earlier commit, through damage or because a copy was \
                put in its place. The runs that were open in it are lost, and none will start";
    match witness {
        None => tracing::error!(
            lost_runs,
            "the master's own record shows that {what}. Keys and tokens that this master has seen \
             revoked stay revoked"
        ),
        Some(minion) => tracing::error!(
            %minion,
            lost_runs,
            "a minion shows that {what}. The master cannot know which keys and tokens were revoked \
             since: check `brine key -L` and `brine token list`, and revoke them again"
        ),
    }
}
