//! Checks rule 17: compares what the master makes of receipts with the commits that the store
//! really has.

use std::collections::{BTreeMap, BTreeSet};

use brine_ledger::records::Changes;
use brine_messages::Jid;
use brine_messages::v1::Status;
use brine_messages::v1::from_master::Body;
use bytes::{Buf, Bytes};

use super::leases::TOLERANCE;
use brine_ledger::in_memory::MemoryStore;

/// For how long the runs of an earlier term are not offered.
pub const HOLD: u64 = 5000;

/// The id of a commit's term, and the commit's number in the store.
type CommitId = (u64, u64);

/// The commit that a receipt names, in the first and the fourth of its numbers.
fn named_in(receipt: &Bytes) -> Option<CommitId> {
    Some((receipt.get(..8)?.get_u64_le(), receipt.get(24..32)?.get_u64_le()))
}

/// The part of the oracle's knowledge that goes back together with the store.
#[derive(Clone, Default)]
pub struct Past {
    /// The commits that the store has, by the oracle's own numbers.
    commits: BTreeSet<usize>,
    /// The commit that made each job.
    jobs: BTreeMap<Jid, usize>,
}

#[derive(Default)]
pub struct Rollbacks {
    pub past: Past,
    /// For each commit that was ever made, the one before it.
    parents: Vec<Option<usize>>,
    /// The commit that each receipt stands for.
    receipts: BTreeMap<CommitId, usize>,
    /// The commits whose receipts the master has seen in the current cycle, and that the store
    /// lacks.
    shown_lost: Vec<usize>,
    /// The jobs from before the latest term. `worked` is the working time since that term began.
    old_jobs: BTreeSet<Jid>,
    worked: u64,
    /// How far `worked` may be off, after a master's absence.
    tolerance: u64,
    /// The current cycle has ended a run unstarted, and has yet to send a receipt.
    owes_receipt: bool,
}

impl Rollbacks {
    pub fn worked(&mut self, worked: u64) {
        self.worked += worked;
    }

    pub fn master_left(&mut self) {
        self.tolerance += TOLERANCE;
    }

    /// A master takes the store into use, with no other at work.
    pub fn term_begins(&mut self, store: &MemoryStore) {
        self.old_jobs = store.jobs.keys().copied().collect();
        self.worked = 0;
        self.tolerance = 0;
    }

    pub fn may_be_held(&self, jid: Jid) -> bool {
        self.old_jobs.contains(&jid) && self.worked < HOLD + self.tolerance
    }

    /// The master has checked these receipts in the cycle that it is about to commit.
    pub fn shown(&mut self, receipts: &[Bytes]) {
        let commits =
            receipts.iter().filter_map(|receipt| self.receipts.get(&named_in(receipt)?).copied());
        self.shown_lost = commits.filter(|commit| !self.past.commits.contains(commit)).collect();
    }

    /// Whether the current cycle has seen the receipt of any commit that the store lacks.
    pub fn has_evidence(&self) -> bool {
        !self.shown_lost.is_empty()
    }

    /// Whether the current cycle has seen the receipt of a lost commit that came after the job was
    /// made.
    pub fn is_in_doubt(&self, jid: Jid) -> bool {
        let ancestors = |last: &usize| std::iter::successors(Some(*last), |it| self.parents[*it]);
        let made_in = self.past.jobs.get(&jid);
        self.shown_lost.iter().flat_map(ancestors).any(|commit| Some(&commit) == made_in)
    }

    pub fn committed(&mut self, changes: &Changes, store: &MemoryStore) {
        if changes.is_clock_only() {
            return;
        }
        let commit = self.parents.len();
        self.parents.push(self.past.commits.last().copied());
        self.past.commits.insert(commit);
        self.past.jobs.extend(changes.new_jobs.iter().map(|(jid, _)| (*jid, commit)));
        let term = store.timeline.terms.last().unwrap().id;
        let twin = self.receipts.insert((term, store.meta.commit), commit);
        assert!(twin.is_none(), "rule 17: two commits have the same receipt");
        let never_starts = |status| matches!(status, Status::Cancelled | Status::Undelivered);
        self.owes_receipt = changes.runs.iter().any(|write| never_starts(write.record.status()));
    }

    pub fn sent(&mut self, message: &Body) {
        match message {
            Body::Receipt(_) => self.owes_receipt = false,
            Body::Offer(offer) => {
                let is_old = self.old_jobs.contains(&offer.jid.parse().unwrap());
                let is_early = is_old && self.worked + self.tolerance < HOLD;
                assert!(
                    !is_early,
                    "rule 17: job {} is offered before the minions can speak",
                    offer.jid
                );
            }
            _ => {}
        }
    }

    /// A master has carried out all effects of its cycle, or a fault has kept it from that.
    pub fn cycle_ends(&mut self, could_send: bool) {
        let is_owed = std::mem::take(&mut self.owes_receipt) && could_send;
        assert!(!is_owed, "rule 17: a run ends unstarted, and no minion gets the receipt");
    }
}
