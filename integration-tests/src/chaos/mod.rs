//! The chaos test: real binaries run jobs while faults are injected. Each command notes its start
//! and its end in witness files, which are then compared with the master's records.

mod audit;
mod load;
mod rollback;
mod storm;

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant};

use crate::harness::{Fleet, MASTERS, Proxy, TestMinion, block_on, until};
use audit::Witnesses;
use storm::{Network, Storm};

pub const MINIONS: usize = 10;
const CLIENTS: u64 = 20;
const LOST_AFTER: Duration = Duration::from_secs(2);

pub struct Report {
    pub faults: BTreeMap<&'static str, u32>,
    pub outcomes: BTreeMap<String, u32>,
    pub runs: usize,
    pub length: Duration,
    /// One line for each broken guarantee.
    pub violations: Vec<String>,
}

/// Runs the test. The seed chooses the jobs and the faults, but the kernel's scheduling still
/// differs each time. A single master has its own store, and several share a database.
pub fn run(jobs: u64, seed: u64, masters: usize) -> Report {
    let started = Instant::now();
    let (config, masters) = (format!("lost_after: {}", LOST_AFTER.as_secs()), &MASTERS[..masters]);
    let (mut fleet, to_database) = match masters.len() {
        1 => (Fleet::start_with(0, &config), Vec::new()),
        count => Fleet::with_masters(count, &config),
    };
    let to_masters = (0..MINIONS).map(|index| add_minion(&mut fleet, index, masters)).collect();
    let network = Network { to_masters, to_database };
    fleet.wait_until_up(MINIONS);

    let sockets = Vec::from_iter(masters.iter().map(|master| fleet.socket_dir_of(master)));
    let mut storm = Storm::new(&mut fleet, &network, seed);
    let sent: Vec<load::Sent> = std::thread::scope(|scope| {
        let client = |first| {
            let (numbers, sockets) = ((first..jobs).step_by(CLIENTS as usize), &sockets);
            scope.spawn(move || numbers.map(|number| load::send(sockets, seed, number)).collect())
        };
        let clients: Vec<_> = (0..CLIENTS).map(client).collect();
        while !clients.iter().all(|client| client.is_finished()) {
            storm.inject_next();
        }
        clients.into_iter().flat_map(|client| -> Vec<_> { client.join().unwrap() }).collect()
    });
    let (faults, rollbacks) = storm.end();

    fleet.wait_until_up(MINIONS);
    until("no spool, supervisor or command is left", || {
        (0..MINIONS).all(|index| fleet.spools(&minion(index)).is_empty())
            && fleet.supervisors().is_empty()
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
    block_on(audit::compare(&mut fleet.client(), &sent, witnesses, &rollbacks, &mut report));
    report
}

/// Starts a minion that reaches each master through a proxy, and returns those proxies.
fn add_minion(fleet: &mut Fleet, index: usize, masters: &[&str]) -> Vec<Proxy> {
    let mut proxies = Vec::from_iter(masters.iter().map(|name| Proxy::to(fleet.address_of(name))));
    proxies.rotate_left(index % masters.len());
    let addresses = Vec::from_iter(proxies.iter().map(|proxy| proxy.address.to_string()));
    fleet.configure_minion(&minion(index), &format!("master: {addresses:?}"));
    fleet.start_service(&minion(index));
    proxies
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
