//! Real binaries take jobs under a storm of faults. Each run leaves its mark in witness files,
//! which are then held against the ledger.

mod audit;
mod load;
mod storm;

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant};

use crate::harness::{Fleet, Proxy, block_on, until};
use audit::Witnesses;
use storm::Storm;

pub const MINIONS: usize = 10;
const CLIENTS: u64 = 20;
const LOST_AFTER: Duration = Duration::from_secs(2);

pub struct Report {
    pub faults: BTreeMap<&'static str, u32>,
    pub outcomes: BTreeMap<String, u32>,
    pub runs: usize,
    pub length: Duration,
    /// One line for each broken promise.
    pub violations: Vec<String>,
}

/// The seed chooses the jobs and the faults. The kernel's scheduler still differs each time.
pub fn run(jobs: u64, seed: u64) -> Report {
    let started = Instant::now();
    let mut fleet = Fleet::start_with(0, &format!("lost_after: {}", LOST_AFTER.as_secs()));
    let proxies: Vec<Proxy> = (0..MINIONS).map(|index| fleet.add_proxied(&minion(index))).collect();
    fleet.wait_until_up(MINIONS);

    let sockets = fleet.socket_dir();
    let mut storm = Storm::new(&mut fleet, &proxies, seed);
    let sent: Vec<load::Sent> = std::thread::scope(|scope| {
        let client = |first| {
            let (numbers, sockets) = ((first..jobs).step_by(CLIENTS as usize), &sockets);
            scope.spawn(move || numbers.map(|number| load::send(sockets, seed, number)).collect())
        };
        let clients: Vec<_> = (0..CLIENTS).map(client).collect();
        while !clients.iter().all(|client| client.is_finished()) {
            storm.strike();
        }
        clients.into_iter().flat_map(|client| -> Vec<_> { client.join().unwrap() }).collect()
    });
    let faults = storm.end();

    fleet.wait_until_up(MINIONS);
    until("no spool, runner or command is left", || {
        (0..MINIONS).all(|index| fleet.spools(&minion(index)).is_empty())
            && fleet.runners().is_empty()
            && fleet.commands().is_empty()
    });
    let witnesses = Witnesses::new(&fleet.read("started"), &fleet.read("finished"));
    let mut report = Report {
        faults,
        outcomes: BTreeMap::new(),
        runs: 0,
        length: started.elapsed(),
        violations: Vec::new(),
    };
    block_on(audit::compare(&mut fleet.client(), &sent, witnesses, &mut report));
    report
}

fn minion(index: usize) -> String {
    format!("m{}", index + 1)
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} runs on {MINIONS} minions in {:.0?}\nFaults:", self.runs, self.length)?;
        self.faults.iter().try_for_each(|(name, count)| writeln!(f, "{count:>8}  {name}"))?;
        writeln!(f, "Outcomes:")?;
        self.outcomes.iter().try_for_each(|(name, count)| writeln!(f, "{count:>8}  {name}"))?;
        self.violations.iter().try_for_each(|line| writeln!(f, "BROKEN: {line}"))?;
        write!(f, "Broken promises: {}", self.violations.len())
    }
}
