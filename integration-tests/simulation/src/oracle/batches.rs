//! Checks rule 14, on rolling jobs, against what is stored after each commit.

use std::collections::{BTreeMap, BTreeSet};

use brine_ledger::records::{Pacing, RunRecord};
use brine_messages::v1::Status;
use brine_messages::{Jid, MinionId};

use crate::Tally;
use brine_ledger::in_memory::MemoryStore;

/// How much of its own time a master may forget in a crash.
const FORGOTTEN: u64 = 5000;

#[derive(Clone, Default)]
struct Batch {
    /// The minions that were not released as of the last commit.
    waiting: BTreeSet<MinionId>,
    ended: BTreeSet<MinionId>,
    /// For each cooldown, the least and the most working time that is left.
    cooldowns: Vec<(u64, u64)>,
}

#[derive(Clone, Default)]
pub struct Batches(BTreeMap<Jid, Batch>);

impl Batches {
    fn cooldowns(&mut self) -> impl Iterator<Item = &mut (u64, u64)> {
        self.0.values_mut().flat_map(|batch| &mut batch.cooldowns)
    }

    pub fn worked(&mut self, worked: u64) {
        self.cooldowns().for_each(|cooldown| {
            *cooldown = (cooldown.0.saturating_sub(worked), cooldown.1.saturating_sub(worked))
        });
    }

    pub fn widen(&mut self, by: u64) {
        self.cooldowns()
            .for_each(|cooldown| *cooldown = (cooldown.0.saturating_sub(by), cooldown.1 + by));
    }

    pub fn restarted(&mut self) {
        self.cooldowns().for_each(|cooldown| cooldown.1 += FORGOTTEN);
    }

    pub fn check(
        &mut self,
        store: &MemoryStore,
        is_up: impl Fn(&MinionId) -> bool,
        tally: &mut Tally,
    ) {
        for (jid, (spec, state)) in &store.jobs {
            let Some(pacing) = spec.pacing.filter(|_| state.is_open() || self.0.contains_key(jid))
            else {
                continue;
            };
            let runs = store
                .runs
                .iter()
                .filter(|((of, _), _)| of == jid)
                .map(|((_, minion), run)| (minion, run));
            self.0.entry(*jid).or_default().check(
                *jid,
                pacing,
                &runs.collect::<Vec<_>>(),
                &is_up,
                tally,
            );
            self.0.retain(|other, _| other != jid || state.is_open());
        }
    }
}

impl Batch {
    fn check(
        &mut self,
        jid: Jid,
        pacing: Pacing,
        runs: &[(&MinionId, &RunRecord)],
        is_up: impl Fn(&MinionId) -> bool,
        tally: &mut Tally,
    ) {
        let count = |wanted: &dyn Fn(&RunRecord) -> bool| {
            runs.iter().filter(|(_, run)| wanted(run)).count()
        };
        let harmless = [Status::Succeeded, Status::Undelivered, Status::Skipped];
        let failures = count(&|run| run.outcome.is_some() && !harmless.contains(&run.status()));
        let is_stopped = pacing.max_failures > 0 && failures >= pacing.max_failures as usize;
        let size = pacing.size as usize;
        let active = count(&|run| run.outcome.is_none() && !run.awaits_release);
        assert!(active <= size, "rule 14: job {jid} has more runs at once than its batch");
        assert!(
            is_stopped || count(&|run| run.status() == Status::Skipped) == 0,
            "rule 14: job {jid} skips for no cause"
        );

        for (minion, run) in runs {
            if let Some(outcome) = &run.outcome
                && self.ended.insert((*minion).clone())
                && outcome.ran != Some(false)
            {
                self.cooldowns.push((pacing.wait_ms, pacing.wait_ms));
            }
        }
        let cooling = |time: fn(&(u64, u64)) -> u64| {
            self.cooldowns.iter().filter(|cooldown| time(cooldown) > 0).count()
        };
        let is_released = |(minion, run): &&(&MinionId, &RunRecord)| {
            self.waiting.contains(*minion) && run.outcome.is_none() && !run.awaits_release
        };
        for (minion, _) in runs.iter().filter(is_released) {
            assert!(!is_stopped, "rule 14: job {jid} goes on after too many failures");
            assert!(
                active + cooling(|cooldown| cooldown.0) <= size,
                "rule 14: job {jid} does not wait between runs"
            );
            assert!(is_up(minion), "rule 14: job {jid} releases {minion}, which is absent");
            tally.add(
                if pacing.wait_ms > 0 {
                    "batch: a release after a cooldown"
                } else {
                    "batch: a later release"
                },
                1,
            );
        }
        for (minion, run) in runs.iter().filter(|(_, run)| run.awaits_release) {
            assert!(!is_stopped, "rule 14: job {jid} has stopped, and has not skipped {minion}");
            let is_waited_for = !is_up(minion) && run.due_ms.is_some();
            assert!(
                is_waited_for || active + cooling(|cooldown| cooldown.1) >= size,
                "promise 1: job {jid} has room for a run, and {minion} waits"
            );
            tally.add("batch: an absent minion waited for", is_waited_for.into());
        }
        self.waiting = runs
            .iter()
            .filter(|(_, run)| run.awaits_release)
            .map(|(minion, _)| (*minion).clone())
            .collect();
    }
}
