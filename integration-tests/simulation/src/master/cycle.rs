//! Shows the oracle each cycle of the engine. All that it is told is worked out here, from the
//! engine's inputs and its commits, and none of it comes from the engine's memory.

use brine_ledger::records::Changes;
use brine_messages::MinionId;
use brine_messages::v1::{KeyState, Status, event};
use bytes::Bytes;

use super::platform::Machine;
use crate::LOST_AFTER;
use crate::database::CommitFault;
use crate::oracle::link_owner;

/// A master that wakes this much later than it has planned was stalled (rule 10).
const STALL: u64 = 1000;

/// The engine's current cycle.
#[derive(Default)]
pub struct Cycle {
    /// The time since the last cycle, and how much of that the engine had planned to wait.
    elapsed: u64,
    planned: u64,
    /// Each message on a link that is still its minion's, as far as this master knows. A Hello has
    /// its receipt.
    messages: Vec<(MinionId, Option<Bytes>)>,
    /// The engine has begun a commit, and has not ended it.
    pub has_lock: bool,
    /// The fault that has struck the commit.
    pub fault: Option<CommitFault>,
    /// The engine has been given an error, and must drop its ledger and its links.
    pub has_failed: bool,
    /// Whether the engine has gone through a commit, and whether that held more than the time.
    pub has_committed: bool,
    pub has_changed: bool,
    /// The outcomes that the commit has stored, and how many late ones.
    pub ended: Vec<Status>,
    pub late: u64,
    /// The time since the last commit of any master.
    feed_age_ms: u64,
    /// The receipts that the ledger has been shown.
    receipts: Vec<Bytes>,
}

/// The minions whose keys the commit rejects, even if it also accepts them again.
fn rejected_keys(changes: &Changes) -> Vec<MinionId> {
    let events = changes.events.iter().flat_map(|page| &page.events);
    let rejected = events.filter_map(|record| match record.inline.as_ref()?.body.as_ref()? {
        event::Body::Key(key) if key.state() == KeyState::Rejected => key.minion.parse().ok(),
        _ => None,
    });
    rejected.collect()
}

impl Cycle {
    pub fn new(elapsed: u64, planned: u64, messages: Vec<(MinionId, Option<Bytes>)>) -> Self {
        Self { elapsed, planned, messages, ..Self::default() }
    }
}

impl Machine {
    pub fn begin_commit(&mut self, feed_age_ms: u64) {
        let Self { database, scene, cycle, .. } = self;
        cycle.has_lock = true;
        cycle.feed_age_ms = feed_age_ms;
        if std::mem::take(&mut self.is_starting) {
            scene.oracle.master_started(self.id, &database.store);
            cycle.receipts.extend(self.commit_record.receipt.clone().map(Bytes::from));
            cycle.elapsed = 0;
        }
    }

    /// Stores the changes, and has the oracle judge the store before and after.
    pub fn commit(&mut self, changes: &Changes) {
        let Self { database, scene, cycle, id, .. } = self;
        let store = &database.store;
        match *id {
            Some(id) => scene.oracle.shared_cycle(id, cycle.feed_age_ms, changes, store),
            None if cycle.elapsed <= cycle.planned + STALL => {
                scene.oracle.worked(cycle.elapsed, store)
            }
            None => {
                scene.oracle.worked(cycle.planned, store);
                if cycle.elapsed - cycle.planned >= LOST_AFTER / 4 {
                    scene.oracle.waits.resumed(store);
                }
            }
        }
        // Another master may have taken a link over, or rejected its key.
        let mut heard = Vec::new();
        for (minion, receipt) in cycle.messages.drain(..) {
            if link_owner(&minion, store) == *id {
                heard.push(minion);
                cycle.receipts.extend(receipt);
            }
        }
        scene.oracle.waits.heard(&heard);
        scene.oracle.rollbacks.shown(&cycle.receipts);
        let rejected = rejected_keys(changes);
        scene.oracle.before_commit(changes, &rejected, store, &mut scene.tally);
        (cycle.ended, cycle.late) = scene.oracle.announced(changes, store);

        database.commit(changes, scene.now);

        let store = &database.store;
        scene.oracle.after_commit(changes, &rejected, store, scene.now);
        scene.oracle.rollbacks.committed(changes, store);
        scene.oracle.batches.check(store, |minion| store.is_up(minion), &mut scene.tally);
        for write in &changes.runs {
            trace!(scene, "stored {} on {}: {:?}", write.jid, write.minion, write.record);
        }
        cycle.has_lock = false;
        cycle.has_committed = true;
        cycle.has_changed = !changes.is_clock_only();
    }
}
