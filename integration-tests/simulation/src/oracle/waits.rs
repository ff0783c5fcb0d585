//! Checks the times of promise 1, with clocks that are separate from the ledger's. No run may stay
//! open for longer than they allow, and none may be given up sooner.

use std::collections::{BTreeMap, BTreeSet};

use brine_messages::MinionId;
use brine_messages::v1::Status;

use super::leases::{LEASE, Leases, TOLERANCE};
use super::rollbacks::HOLD;
use crate::{HEARTBEAT, LOST_AFTER};
use brine_ledger::in_memory::MemoryStore;
use brine_ledger::in_memory::RunId;

/// The time from a deadline or a cancel until the run is `lost`.
const STOPPING: u64 = 12_000 + LOST_AFTER;
/// How much of its own time a master may forget in a crash.
const FORGOTTEN: u64 = 5000;

/// The least and the most working time that can be left of a wait.
#[derive(Clone, Copy, Debug, Default)]
struct Left(u64, u64);

impl Left {
    fn exactly(length: u64) -> Self {
        Self(length, length)
    }

    fn spend(&mut self, worked: u64) {
        *self = Self(self.0.saturating_sub(worked), self.1.saturating_sub(worked));
    }

    fn widen(&mut self, by: u64) {
        *self = Self(self.0.saturating_sub(by), self.1.saturating_add(by));
    }

    fn renew(&mut self) {
        *self = Self(self.0.max(LOST_AFTER), self.1.saturating_add(FORGOTTEN).max(LOST_AFTER));
    }
}

#[derive(Clone, Debug)]
struct Wait {
    delivery: Left,
    /// The time until a started run is given up. It is set at the run's Start.
    stop: Option<Left>,
    cancelled: bool,
    waits_for_slot: bool,
    /// `Some` while a rolling job has not released the run. It holds the run's `due_ms` as last
    /// stored.
    before_release: Option<Option<u64>>,
}

impl Wait {
    /// The wait that is counting down for a run with this status.
    fn left(&mut self, status: Status) -> Option<&mut Left> {
        if status == Status::Queued { Some(&mut self.delivery) } else { self.stop.as_mut() }
    }
}

#[derive(Clone, Default)]
pub struct Waits {
    max_runs: usize,
    runs: BTreeMap<RunId, Wait>,
    silences: BTreeMap<MinionId, Left>,
    /// What is left of the time that minions get after the master's last outage.
    outage: Left,
    /// The minions whose master's absence ends with this cycle.
    regained: BTreeSet<MinionId>,
}

impl Waits {
    pub fn new(max_runs: usize) -> Self {
        Self { max_runs, ..Self::default() }
    }

    /// Nothing is known of the waits of any run that a restore has left open.
    pub fn restored(&mut self, store: &MemoryStore) {
        let unknown = Left(0, u64::MAX);
        let wait = || Wait {
            delivery: unknown,
            stop: Some(unknown),
            cancelled: true,
            waits_for_slot: false,
            before_release: None,
        };
        self.runs = store.runs.keys().map(|run| (run.clone(), wait())).collect();
    }

    /// The master is back from an outage.
    pub fn resumed(&mut self, store: &MemoryStore) {
        self.renew(|_| true, store);
    }

    /// The run is queued again in a hold, after which the rest of its wait begins (rule 17).
    pub fn held(&mut self, run: &RunId) {
        if let Some(wait) = self.runs.get_mut(run) {
            wait.delivery.1 = wait.delivery.1.saturating_add(HOLD);
        }
    }

    pub fn lease_expired(&mut self, minion: &MinionId, store: &MemoryStore) {
        self.renew(|other| other == minion, store);
    }

    fn renew(&mut self, is_meant: impl Fn(&MinionId) -> bool, store: &MemoryStore) {
        self.outage = Left::exactly(LOST_AFTER);
        for (run, wait) in self.runs.iter_mut().filter(|((_, minion), _)| is_meant(minion)) {
            wait.left(store.runs[run].status()).into_iter().for_each(Left::renew);
        }
        for (_, left) in self.silences.iter_mut().filter(|(minion, _)| is_meant(minion)) {
            *left = Left(LOST_AFTER, LOST_AFTER + HEARTBEAT);
        }
    }

    pub fn widen(&mut self, by: u64) {
        self.widen_minions(|_| true, by);
        self.outage.widen(by);
    }

    fn widen_minions(&mut self, is_meant: impl Fn(&MinionId) -> bool, by: u64) {
        for (_, wait) in self.runs.iter_mut().filter(|((_, minion), _)| is_meant(minion)) {
            wait.stop.iter_mut().chain([&mut wait.delivery]).for_each(|left| left.widen(by));
        }
        for (_, left) in self.silences.iter_mut().filter(|(minion, _)| is_meant(minion)) {
            left.widen(by);
        }
    }

    /// The master of these minions is no longer absent. The ledger may count the absence as shorter
    /// than it was, so allow for that, also in a wait or a silence that began during it.
    pub fn absence_ends(&mut self, minions: BTreeSet<MinionId>) {
        self.widen_minions(|minion| minions.contains(minion), TOLERANCE);
        self.regained = minions;
    }

    /// Another master has taken the minion over, and cannot know when it was last heard.
    pub fn moved(&mut self, minion: &MinionId) {
        if let Some(left) = self.silences.get_mut(minion) {
            left.1 = left.1.max(LOST_AFTER + HEARTBEAT) + LEASE;
        }
    }

    pub fn worked(&mut self, worked: u64, store: &MemoryStore, leases: &Leases) {
        let counts = |minion| !leases.is_paused(minion, store);
        for (run, wait) in self.runs.iter_mut().filter(|((_, minion), _)| counts(minion)) {
            wait.left(store.runs[run].status()).into_iter().for_each(|left| left.spend(worked));
        }
        let silences = self.silences.iter_mut().filter(|(minion, _)| counts(minion));
        silences
            .map(|(_, left)| left)
            .chain([&mut self.outage])
            .for_each(|left| left.spend(worked));
    }

    pub fn heard(&mut self, minions: &[MinionId]) {
        for minion in minions {
            self.silences.insert(minion.clone(), Left(LOST_AFTER, LOST_AFTER + HEARTBEAT));
        }
    }

    /// The master is about to store `lost` or `undelivered`, with no cause but time.
    pub fn check_spent(&self, run: &RunId, status: Status) {
        let is_spent = |left: &Left| left.0 == 0;
        let is_due = self.runs.get(run).is_some_and(|wait| match status {
            Status::Undelivered => is_spent(&wait.delivery),
            _ => wait.stop.iter().chain(self.silences.get(&run.1)).any(is_spent),
        });
        let left = (self.runs.get(run), self.silences.get(&run.1));
        assert!(is_due, "promise 3: {run:?} is {status:?} before its time: {left:?}");
    }

    /// Checks the open runs after a master's cycle has committed.
    pub fn check(&mut self, store: &MemoryStore, leases: &Leases) {
        self.runs.retain(|run, _| store.runs[run].status().is_open());
        let open = || store.runs.iter().filter(|(_, record)| record.status().is_open());
        for (run, record) in open() {
            let spec = &store.jobs[&run.0].0;
            let delivery = Left::exactly(spec.delivery_wait_ms);
            let wait = self.runs.entry(run.clone()).or_insert(Wait {
                delivery,
                stop: None,
                cancelled: false,
                waits_for_slot: false,
                before_release: None,
            });
            let beside = || open().filter(|((_, minion), _)| *minion == run.1);
            // A wait that began while the minion's master was absent is extended by that whole
            // absence too.
            let extra = if self.regained.contains(&run.1) { LEASE } else { 0 };
            let is_in_time = |left: &Left| left.1 > 0 || !leases.is_in_charge(&run.1, store);

            if record.status() == Status::Queued {
                wait.stop = None;
                wait.cancelled = false;
                // In a rolling job the delivery wait begins at the run's release, or when only
                // absent minions are left.
                let before_release = record.awaits_release.then_some(record.due_ms);
                let old = std::mem::replace(&mut wait.before_release, before_release);
                if old != before_release || before_release == Some(None) {
                    let most = delivery.1.max(self.outage.1);
                    wait.delivery = match (old, before_release) {
                        // An outage has moved the wait's end, or the minion has come and gone.
                        (Some(Some(_)), Some(Some(_))) => {
                            Left(wait.delivery.0.min(delivery.0), wait.delivery.1.max(most))
                        }
                        _ => Left(delivery.0, most),
                    };
                }
                // The run may be waiting for a slot, and gets a new delivery wait when it has one.
                if beside().count() > self.max_runs {
                    let Left(least, most) = wait.delivery;
                    // That does not cut short the time that an outage has given it.
                    let shortest = delivery.0.max(self.outage.0);
                    wait.delivery = Left(least.min(shortest), most.max(delivery.1));
                    wait.waits_for_slot = true;
                } else if std::mem::take(&mut wait.waits_for_slot) {
                    wait.delivery.1 = wait.delivery.1.max(delivery.1);
                }
                wait.delivery.1 = wait.delivery.1.saturating_add(extra);
                assert!(
                    is_in_time(&wait.delivery),
                    "promise 1: {run:?} is queued past its delivery wait"
                );
                assert!(!store.is_cancelled(run), "promise 1: {run:?} is cancelled, and queued");
                continue;
            }
            let started = beside().filter(|(_, other)| other.status() != Status::Queued).count();
            assert!(started <= self.max_runs, "{} has more than max_runs at once", run.1);

            let length = spec.deadline_ms.map_or(u64::MAX, |deadline| deadline + STOPPING);
            let stop = wait.stop.get_or_insert(Left::exactly(length));
            if store.is_cancelled(run) && !std::mem::replace(&mut wait.cancelled, true) {
                *stop = Left(stop.0.min(STOPPING), stop.1.min(STOPPING));
            }
            stop.1 = stop.1.saturating_add(extra);
            assert!(is_in_time(stop), "promise 1: {run:?} is open long after it was due to stop");
            assert!(
                is_in_time(&self.silences[&run.1]),
                "promise 1: {run:?} is open on a silent minion"
            );
        }
    }
}
