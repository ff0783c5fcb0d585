//! Injects faults into a fleet at random, and repairs each after a while.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::rollback::Rollback;
use super::{LOST_AFTER, MINIONS, minion};
use crate::harness::{Fleet, MASTERS, Process, Proxy, Signal, let_pass};

/// The least time between two rollbacks. Each relaxes the checks on the jobs that are open then, so
/// there must not be many.
const ROLLBACK_EVERY: Duration = Duration::from_secs(20);

#[derive(Clone, Copy)]
enum Fault {
    KillMaster,
    StopMaster,
    KillMinion,
    StopMinion,
    KillSupervisor,
    StopSupervisor,
    CutLink,
    StallLink,
    RollBack,
    KillDatabase,
    StopDatabase,
    CutDatabase,
    StallDatabase,
}

/// Each fault with its name, and how often it is in a shuffled deck. Faults are drawn from the deck
/// until it is empty, so that even a short test meets them all.
const DECK: [(Fault, &str, usize); 9] = [
    (Fault::KillMaster, "SIGKILL to a master", 1),
    (Fault::StopMaster, "SIGSTOP to a master", 1),
    (Fault::KillMinion, "SIGKILL to a minion", 6),
    (Fault::StopMinion, "SIGSTOP to a minion", 3),
    (Fault::KillSupervisor, "SIGKILL to a supervisor", 6),
    (Fault::StopSupervisor, "SIGSTOP to a supervisor", 3),
    (Fault::CutLink, "link cut", 7),
    (Fault::StallLink, "link stalled", 3),
    (Fault::RollBack, "the store goes back to an earlier commit", 1),
];

/// The faults that are added to the deck when several masters share a database.
const DATABASE_DECK: [(Fault, &str, usize); 6] = [
    DECK[0],
    DECK[1],
    (Fault::KillDatabase, "SIGKILL to the database", 1),
    (Fault::StopDatabase, "SIGSTOP to the database", 1),
    (Fault::CutDatabase, "a master's way to the database cut", 1),
    (Fault::StallDatabase, "a master's way to the database stalled", 1),
];

/// The proxies through which connections go, so that they can be cut or stalled.
pub struct Network {
    /// For each minion, a proxy to each master.
    pub to_masters: Vec<Vec<Proxy>>,
    /// For each master, its proxy to the database. Empty with a single master.
    pub to_database: Vec<Proxy>,
}

enum Repair<'a> {
    Start(String),
    StartDatabase,
    /// Not a repair, but the second half of a rollback.
    PutStoreBack,
    Continue(Vec<Process>),
    Forward(&'a [Proxy]),
}

pub struct Storm<'a> {
    fleet: &'a mut Fleet,
    network: &'a Network,
    random: Rng,
    undrawn: Vec<(Fault, &'static str)>,
    repairs: Vec<(Instant, Repair<'a>)>,
    injected: BTreeMap<&'static str, u32>,
    rollbacks: Vec<Rollback>,
    next_rollback: Instant,
}

impl<'a> Storm<'a> {
    pub fn new(fleet: &'a mut Fleet, network: &'a Network, seed: u64) -> Self {
        let (undrawn, repairs, injected, rollbacks) = Default::default();
        let (random, next_rollback) = (Rng::with_seed(seed), Instant::now());
        Self { fleet, network, random, undrawn, repairs, injected, rollbacks, next_rollback }
    }

    pub fn inject_next(&mut self) {
        let_pass(Duration::from_millis(self.random.u64(..200)));
        self.repair(|due| due <= Instant::now());
        if self.undrawn.is_empty() {
            let more = DATABASE_DECK.iter().filter(|_| !self.network.to_database.is_empty());
            let may_roll_back = Instant::now() >= self.next_rollback;
            let faults = DECK.iter().chain(more);
            let faults =
                faults.filter(|(fault, ..)| may_roll_back || !matches!(fault, Fault::RollBack));
            self.undrawn
                .extend(faults.flat_map(|(fault, name, share)| vec![(*fault, *name); *share]));
            self.random.shuffle(&mut self.undrawn);
        }
        let (fault, name) = self.undrawn.pop().unwrap();
        match self.inject(fault) {
            Some(()) => *self.injected.entry(name).or_default() += 1,
            None => self.undrawn.insert(0, (fault, name)),
        }
    }

    /// Injects one fault. `None` if its victim is not running, in which case the fault is drawn
    /// again later.
    fn inject(&mut self, fault: Fault) -> Option<()> {
        let index = self.random.usize(..MINIONS);
        let Network { to_masters, to_database } = self.network;
        let master = self.random.usize(..to_masters[index].len());
        let service = match fault {
            Fault::KillMaster | Fault::StopMaster => MASTERS[master].into(),
            _ => minion(index),
        };
        let repair = match fault {
            Fault::KillMaster | Fault::KillMinion => {
                self.running(&service)?;
                self.fleet.kill(&service);
                Repair::Start(service)
            }
            Fault::StopMaster | Fault::StopMinion => stop(self.running(&service)?),
            Fault::StopSupervisor => stop(self.random.choice(self.fleet.supervisors())?),
            Fault::KillSupervisor => {
                self.random.choice(self.fleet.supervisors())?.signal(Signal::SIGKILL);
                return Some(());
            }
            Fault::CutLink => {
                to_masters[index].iter().for_each(Proxy::cut);
                return Some(());
            }
            Fault::StallLink => stall(&to_masters[index]),
            Fault::RollBack => {
                self.next_rollback = Instant::now() + ROLLBACK_EVERY;
                let with_whole_disk = self.rollbacks.len().is_multiple_of(2);
                let rollback =
                    self.without_masters(|fleet| Rollback::begin(fleet, with_whole_disk));
                self.rollbacks.push(rollback);
                self.repairs.push((Instant::now() + LOST_AFTER, Repair::PutStoreBack));
                return Some(());
            }
            Fault::KillDatabase | Fault::StopDatabase if !self.fleet.database().is_running() => {
                return None;
            }
            Fault::KillDatabase => {
                self.fleet.database().kill();
                Repair::StartDatabase
            }
            Fault::StopDatabase => Repair::Continue(self.fleet.database().freeze()),
            Fault::CutDatabase => {
                to_database[master].cut();
                return Some(());
            }
            Fault::StallDatabase => stall(&to_database[master..=master]),
        };
        // Most outages are short, and some outlast lost_after.
        let length = LOST_AFTER.mul_f64(2.0 * self.random.f64().powi(3));
        self.repairs.push((Instant::now() + length, repair));
        Some(())
    }

    /// Kills the masters that are running, and starts them again afterwards.
    fn without_masters<T>(&mut self, work: impl FnOnce(&mut Fleet) -> T) -> T {
        let masters = MASTERS[..self.network.to_masters[0].len()].iter();
        let running = Vec::from_iter(masters.filter(|name| self.running(name).is_some()));
        running.iter().for_each(|name| self.fleet.kill(name));
        let result = work(self.fleet);
        running.iter().for_each(|name| self.fleet.spawn_service(name));
        result
    }

    fn running(&self, name: &str) -> Option<Process> {
        let is_down =
            |(_, repair): &(_, Repair)| matches!(repair, Repair::Start(down) if down == name);
        let service = (!self.repairs.iter().any(is_down)).then(|| self.fleet.service(name))?;
        assert!(service.process.is_alive(), "{name} has died by itself:\n{}", service.text());
        Some(service.process)
    }

    fn repair(&mut self, is_due: impl Fn(Instant) -> bool) {
        while let Some(index) = self.repairs.iter().position(|(due, _)| is_due(*due)) {
            match self.repairs.remove(index).1 {
                Repair::PutStoreBack => {
                    let mut rollback = self.rollbacks.pop().unwrap();
                    self.without_masters(|fleet| rollback.finish(fleet));
                    self.rollbacks.push(rollback);
                }
                Repair::Start(name) => self.fleet.spawn_service(&name),
                Repair::StartDatabase => self.fleet.database().spawn(&[]),
                Repair::Continue(all) => all.iter().for_each(|it| it.signal(Signal::SIGCONT)),
                Repair::Forward(proxies) => proxies.iter().for_each(Proxy::resume),
            }
        }
    }

    /// Ends every outage. Returns how often each fault was injected, and the rollbacks.
    pub fn end(mut self) -> (BTreeMap<&'static str, u32>, Vec<Rollback>) {
        self.repair(|_| true);
        (self.injected, self.rollbacks)
    }
}

fn stop(process: Process) -> Repair<'static> {
    process.signal(Signal::SIGSTOP);
    Repair::Continue(vec![process])
}

fn stall(proxies: &[Proxy]) -> Repair<'_> {
    proxies.iter().for_each(Proxy::stall);
    Repair::Forward(proxies)
}
