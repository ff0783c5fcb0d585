//! One seed's story: a storm of jobs and faults, and then a calm in which all must settle.

use brine_ledger::LinkId;
use brine_ledger::records::SlotState;
use brine_messages::v1::submit::Limit;
use brine_messages::v1::{
    Batch, Call, CancelJob, KeyState, Submit, Target, batch, request, target,
};
use fastrand::Rng;

use crate::faults::{FAULTS, Fault, SHARED_FAULTS};
use crate::host::Host;
use crate::masters::Masters;
use crate::network::Network;
use crate::oracle::Oracle;
use crate::scene::Scene;
use crate::{HEARTBEAT, LOST_AFTER, Store, Tally};

const STORM_STEPS: u32 = 400;
/// Every job, outage and wait of the storm fits in this many times over.
const CALM: u64 = 60 * LOST_AFTER;
const CALM_STEPS: u32 = 100_000;

#[derive(Clone, Copy)]
enum Step {
    MasterCycles(usize),
    MasterReads(LinkId),
    Minion(usize),
    Supervisor(usize, usize),
}

pub struct World {
    pub scene: Scene,
    pub masters: Masters,
    pub hosts: Vec<Host>,
    seed: u64,
    requests: Vec<Submit>,
    /// Kept only to save allocations.
    steps: Vec<Step>,
}

impl World {
    pub fn new(store: Store, seed: u64, verbose: bool) -> Self {
        let mut random = Rng::with_seed(seed);
        let max_runs = random.choice([1, 2, 64]).unwrap();
        let hosts = (1..=random.u32(1..=4)).map(|number| {
            let record_size = random.choice([10, 40_000, 900_000]).unwrap();
            Host::new(format!("m{number}").parse().unwrap(), record_size)
        });
        let hosts: Vec<Host> = hosts.collect();
        let minions = hosts.iter().map(|host| host.machine.id.clone()).collect();
        let network = Network::default();
        let oracle = Oracle::new(max_runs);
        let tally = Tally::default();
        let is_shared = store == Store::Shared;
        let masters = if is_shared { random.choice([1, 2, 3, 3]).unwrap() } else { 1 };
        let scene = Scene { random, now: 0, network, oracle, tally, masters, verbose };
        Self {
            scene,
            masters: Masters::new(masters, is_shared, max_runs, minions),
            hosts,
            seed,
            requests: Vec::new(),
            steps: Vec::new(),
        }
    }

    pub fn play(mut self) -> Tally {
        self.masters.tick(0, &mut self.scene);
        if self.seed % 100 == 99 {
            self.free_a_slot_after_an_outage();
        }
        self.storm();
        self.calm();
        self.scene.oracle.check_at_rest(&self.masters.database.store);
        self.scene.tally
    }

    /// A sequence that a storm almost never plays: runs with a short wait queue for a minion's
    /// slots. Just as one gets a slot, the minion freezes, the master restarts, and that run is
    /// cancelled.
    fn free_a_slot_after_an_outage(&mut self) {
        self.pass_until(self.scene.now + 100);
        for number in 0..4 {
            let submit = Submit {
                request_id: format!("opening{number}"),
                delivery_wait_ms: Some(5000),
                ..Submit::new(self.hosts[0].machine.id.as_str(), "cmd.run", ["true"])
            };
            self.masters.all[0].request(request::Body::Submit(submit), &self.scene);
        }
        let end = self.scene.now + LOST_AFTER;
        let jid = loop {
            let mut runs = self.masters.database.store.runs.iter();
            match runs.find(|(_, run)| run.slot_state() == SlotState::Reserved) {
                Some(((jid, _), _)) => break jid.to_string(),
                None if self.scene.now >= end => return,
                None => {}
            }
            if !self.step() {
                self.pass_time(1000);
            }
        };
        self.hosts[0].away_until = self.scene.now + LOST_AFTER;
        self.masters.all[0].crash(self.scene.now, &mut self.masters.database, &mut self.scene);
        self.pass_until(self.scene.now + 100);
        self.masters.all[0].request(request::Body::CancelJob(CancelJob { jid }), &self.scene);
        self.pass_until(self.scene.now + LOST_AFTER / 2);
    }

    /// Each seed has its own few kinds of fault, since many kinds at once hide one another.
    fn storm(&mut self) {
        let share = self.scene.pick(&[2, 4, 8]);
        let more = SHARED_FAULTS.iter().filter(|_| self.masters.database.is_shared);
        let faults: Vec<&Fault> =
            FAULTS.iter().chain(more).filter(|_| self.scene.one_in(share)).collect();
        let rarity = self.scene.pick(&[8, 20, 50]);
        let lag = self.scene.pick(&[10, 40, 400]);
        // With several masters, take more steps, as the others must read each commit.
        for _ in 0..STORM_STEPS * self.scene.masters.min(2) as u32 {
            if self.scene.one_in(rarity) && !faults.is_empty() {
                let (name, fault) = self.scene.pick(&faults);
                trace!(self.scene, "FAULT {name}");
                self.scene.tally.add(name, 1);
                fault(self);
            } else if self.scene.one_in(40) {
                self.submit();
            } else if self.scene.one_in(lag) {
                let length = self.scene.pick(&[1, 50, 2000]);
                self.pass_time(length);
            } else if !self.step() {
                self.idle();
            }
        }
    }

    fn submit(&mut self) {
        let scene = &mut self.scene;
        // A client that got no reply asks again.
        if self.requests.is_empty() || !scene.one_in(8) {
            let function = if scene.one_in(8) { "test.ping" } else { "cmd.run" };
            let words = if function == "cmd.run" { vec!["true".into()] } else { Vec::new() };
            let minions = self.hosts.iter().filter(|_| !scene.one_in(4));
            let expression = Vec::from_iter(minions.map(|host| host.machine.id.as_str())).join(",");
            let deadline = scene.pick(&[None, Some(1000), Some(20_000), Some(200_000)]);
            self.requests.push(Submit {
                request_id: format!("r{}", self.requests.len()),
                call: Some(Call { function: function.into(), words, ..Call::default() }),
                target: Some(Target {
                    kind: target::Kind::List.into(),
                    expression,
                    ..Target::default()
                }),
                delivery_wait_ms: Some(scene.pick(&[100, 5000, 5000, 300_000])),
                limit: Some(deadline.map_or(Limit::NoDeadline(true), Limit::DeadlineMs)),
                batch: scene.one_in(3).then(|| Batch {
                    size: Some(batch::Size::Runs(scene.pick(&[1, 1, 2]))),
                    wait_ms: scene.pick(&[0, 0, 3000, 90_000]),
                    max_failures: scene.pick(&[0, 1, 1, 2]),
                }),
                ..Submit::default()
            });
        }
        let submit = self.requests.last().unwrap().clone();
        self.masters.any(scene).0.request(request::Body::Submit(submit), scene);
    }

    /// Takes one of the steps that are possible now, if there is any.
    fn step(&mut self) -> bool {
        let Self { scene, masters: Masters { all, database, .. }, hosts, steps, .. } = self;
        steps.clear();
        let has_input = (0..all.len()).filter(|number| all[*number].has_input(database));
        steps.extend(has_input.map(Step::MasterCycles));
        let readable = scene.network.connections.iter();
        let readable =
            readable.filter(|(_, it)| all[it.master].is_working() && it.up.is_readable(scene.now));
        steps.extend(readable.map(|(link, _)| Step::MasterReads(*link)));
        for (number, host) in hosts.iter().enumerate() {
            steps.extend(host.has_work(scene).then_some(Step::Minion(number)));
            let uptime = host.machine.uptime(scene);
            let supervisors = host.machine.supervisors.iter();
            let ready = supervisors
                .enumerate()
                .filter(|(_, supervisor)| supervisor.can_step(uptime, scene.now));
            steps.extend(ready.map(|(index, _)| Step::Supervisor(number, index)));
        }
        match scene.random.choice(steps.iter().copied()) {
            Some(Step::MasterCycles(number)) => drop(all[number].cycle(database, scene)),
            Some(Step::MasterReads(link)) => {
                all[scene.network.connections[&link].master].read(link, scene)
            }
            Some(Step::Minion(number)) => hosts[number].step(scene),
            Some(Step::Supervisor(number, index)) => {
                hosts[number].machine.step_supervisor(index, scene);
                hosts[number].stir();
            }
            None => return false,
        }
        scene.tally.add("steps", 1);
        true
    }

    fn idle(&mut self) {
        let length = self.scene.pick(&[100, 3000, HEARTBEAT, HEARTBEAT]);
        self.pass_time(length);
    }

    /// Lets all take their steps until then, with no further fault or job.
    pub fn pass_until(&mut self, time: u64) {
        while self.scene.now < time {
            if !self.step() {
                self.pass_time(time - self.scene.now);
            }
        }
    }

    fn pass_time(&mut self, most: u64) {
        let mut left = most;
        while left > 0 {
            let due_in = self.masters.due_at().map(|at| at.saturating_sub(self.scene.now));
            let length = due_in.map_or(left, |due_in| due_in.clamp(1, left));
            self.scene.now += length;
            left = if self.masters.tick(length, &mut self.scene) { 0 } else { left - length };
        }
        self.hosts.iter_mut().for_each(Host::stir);
    }

    fn calm(&mut self) {
        trace!(self.scene, "CALM");
        self.masters.database.fault = None;
        self.hosts.iter_mut().for_each(|host| host.will_crash = false);
        let end = self.scene.now + CALM;
        for _ in 0..CALM_STEPS {
            if self.step() {
                continue;
            }
            self.accept_keys();
            self.end_free_commands();
            let is_clean =
                |host: &Host| host.machine.spools.is_empty() && host.machine.supervisors.is_empty();
            let is_open =
                self.masters.database.store.runs.values().any(|run| run.status().is_open());
            if !is_open && self.hosts.iter().all(is_clean) {
                return;
            }
            assert!(
                self.scene.now < end,
                "promise 1 or 7: a run, a spool or a process is left for ever"
            );
            self.pass_time(HEARTBEAT);
        }
        panic!("promise 1: the master and a minion never stop talking");
    }

    fn accept_keys(&mut self) {
        for id in self.hosts.iter().map(|host| &host.machine.id) {
            let (master, database) = self.masters.any(&mut self.scene);
            if !database.store.is_accepted(id) {
                master.change_key(id, KeyState::Accepted, &self.scene);
            }
        }
    }

    /// Lets those commands exit that Brine has no reason or no way to stop. Brine must stop all
    /// other commands by itself.
    fn end_free_commands(&mut self) {
        let Self { scene, masters, hosts, .. } = self;
        for machine in hosts.iter_mut().map(|host| &mut host.machine) {
            let mut orphans = Vec::new();
            for supervisor in &mut machine.supervisors {
                let jid = supervisor.run.0;
                if !machine.spools.contains_key(&jid) && !supervisor.is_alive() {
                    orphans.push(jid);
                } else if !machine.spools.contains_key(&jid)
                    || !supervisor.is_watching()
                    || !masters.database.store.is_cancelled(&supervisor.run)
                {
                    supervisor.exits_at = 0;
                    supervisor.stopped = false;
                }
            }
            orphans.into_iter().for_each(|jid| machine.sweep(jid, scene));
        }
    }
}
