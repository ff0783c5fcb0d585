//! A deterministic simulation of masters and their minions.
//!
//! The master's engine, with its commit loop, keys and ledger, and the minion's journal are the
//! real ones. The network, the store, the spools, the supervisors and the clock are stand-ins that
//! misbehave as a seed tells them to. The oracle knows what really happened on each host, and
//! panics as soon as the master's record breaks the contract.

macro_rules! trace {
    ($scene:expr, $($text:tt)*) => {
        if $scene.verbose {
            println!("{:>9.3}  {}", $scene.now as f64 / 1000.0, format_args!($($text)*));
        }
    };
}

mod database;
mod faults;
mod host;
mod master;
mod masters;
mod network;
mod oracle;
mod scene;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::catch_unwind;
use std::sync::Mutex;
use std::thread;

const LOST_AFTER: u64 = 60_000;
const HEARTBEAT: u64 = LOST_AFTER / 6;

#[derive(Clone, Copy, PartialEq)]
pub enum Store {
    /// One master has the store to itself.
    Own,
    /// One to three masters share a database.
    Shared,
}

/// How often each fault was played and each outcome seen.
#[derive(Debug, Default, PartialEq)]
pub struct Tally(pub BTreeMap<&'static str, u64>);

impl Tally {
    fn add(&mut self, what: &'static str, count: u64) {
        *self.0.entry(what).or_default() += count;
    }
}

/// Panics if the contract is broken. With `verbose` it prints every step.
pub fn play(store: Store, seed: u64, verbose: bool) -> Tally {
    world::World::new(store, seed, verbose).play()
}

/// Plays the seeds on all cores. Stops at the first that fails, and says how to replay it.
pub fn play_all(store: Store, seeds: Range<u64>) -> Result<Tally, String> {
    let left = Mutex::new(seeds);
    let total = Mutex::new(Tally::default());
    let next = || left.lock().unwrap().next();
    let play_until_failure = || {
        while let Some(seed) = next() {
            let Ok(tally) = catch_unwind(|| play(store, seed, false)) else {
                *left.lock().unwrap() = 0..0;
                return Some(seed);
            };
            let mut total = total.lock().unwrap();
            tally.0.into_iter().for_each(|(what, count)| total.add(what, count));
        }
        None
    };
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let failed = thread::scope(|scope| {
        let threads = Vec::from_iter((0..cores).map(|_| scope.spawn(play_until_failure)));
        threads.into_iter().filter_map(|thread| thread.join().unwrap()).min()
    });
    let Some(seed) = failed else { return Ok(total.into_inner().unwrap()) };
    let flag = if store == Store::Shared { "--shared " } else { "" };
    Err(format!(
        "seed {seed} fails: `cargo run -p brine-simulation -- {flag}--seed {seed}` replays it"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check_variety(tally: &Tally, more_faults: &[faults::Fault], least: u64) {
        let outcomes = [
            "succeeded",
            "failed",
            "killed",
            "timed_out",
            "cancelled",
            "interrupted",
            "rejected",
            "undelivered",
            "lost",
            "late",
            "queued again",
            "skipped",
            "lost, as the store has gone back",
            "batch: a later release",
            "batch: a release after a cooldown",
            "batch: an absent minion waited for",
        ];
        let faults = faults::FAULTS.iter().chain(more_faults);
        for what in faults.map(|(name, _)| *name).chain(outcomes) {
            assert!(tally.0.get(what).is_some_and(|count| *count >= least), "{what}: {tally:#?}");
        }
    }

    #[test]
    fn slow_the_contract_holds_and_every_fault_and_outcome_comes_up() {
        check_variety(&play_all(Store::Own, 0..5000).unwrap(), &[], 50);
    }

    #[test]
    fn slow_the_contract_holds_with_several_masters() {
        check_variety(&play_all(Store::Shared, 0..1000).unwrap(), faults::SHARED_FAULTS, 10);
    }

    #[test]
    fn a_master_that_thaws_offers_no_run_that_a_newer_term_holds_back() {
        play(Store::Shared, 1316, false);
    }

    #[test]
    fn a_cancel_reaches_a_run_that_a_store_which_went_back_took_for_unstarted() {
        play(Store::Own, 2312, false);
    }

    #[test]
    fn a_masters_absence_does_not_use_up_the_time_that_minions_get_after_an_outage() {
        play(Store::Shared, 151, false);
    }

    #[test]
    fn a_seed_replays() {
        for store in [Store::Own, Store::Shared] {
            assert_eq!(play_all(store, 7..57), play_all(store, 7..57));
            assert_ne!(play(store, 7, false), play(store, 8, false));
        }
    }
}
