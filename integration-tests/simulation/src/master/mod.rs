//! A simulated master: the real engine, in a process that can crash and freeze.

mod cycle;
mod links;
mod platform;
mod process;
mod store;

use brine_ledger::LinkId;
use brine_ledger::records::MasterId;
use brine_master::headless::{Caller, Input, Request, WorkerCall};
use brine_messages::v1::{self, KeyState, request, worker_request};
use brine_messages::{Jid, MinionId};
use tokio::sync::oneshot;

use crate::database::{CommitFault, Database};
use crate::network::Packet;
use crate::scene::Scene;
pub use links::key_of;
use platform::SharedMachine;
use process::Process;

pub struct Master {
    max_runs: usize,
    machine: SharedMachine,
    process: Option<Process>,
    /// The master is down or frozen until this time.
    away_until: u64,
}

impl Master {
    pub fn new(max_runs: usize) -> Self {
        let master =
            Self { max_runs, machine: SharedMachine::default(), process: None, away_until: 0 };
        master.set_clock(1_700_000_000_000);
        master
    }

    /// Sets the wall clock to the true time plus `offset` milliseconds.
    pub fn set_clock(&self, offset: u64) {
        self.machine.get().clock_offset = offset;
    }

    pub fn wall_micros(&self, scene: &Scene) -> u64 {
        self.machine.get().wall_micros(scene.now)
    }

    /// Deletes what the master keeps outside its store.
    pub fn lose_commit_record(&self) {
        self.machine.get().commit_record = Default::default();
    }

    fn working(&self) -> Option<&Process> {
        self.process.as_ref().filter(|process| !process.frozen)
    }

    pub fn is_working(&self) -> bool {
        self.working().is_some()
    }

    /// Whether it is working, and not waiting for its store after a failure.
    pub fn can_commit(&self) -> bool {
        self.is_working() && !self.machine.get().is_starting
    }

    /// The master's id, if it has opened a shared store.
    pub fn id(&self) -> Option<MasterId> {
        self.machine.get().id
    }

    pub fn has_input(&self, database: &Database) -> bool {
        self.working().is_some_and(|it| !it.inbox.is_empty() || it.hinted < database.hinted)
    }

    pub fn due_at(&self) -> Option<u64> {
        self.working().map(|process| process.due_at)
    }

    /// Queues an operator's request, whose reply is dropped. A master that is down loses it.
    pub fn request(&mut self, body: request::Body, scene: &Scene) {
        trace!(scene, "the master {:?} is asked for {body:?}", self.id());
        let Some(process) = &mut self.process else { return };
        let caller = Caller::operator("root");
        let request =
            Request { caller, body, prepared: Default::default(), reply: oneshot::channel().0 };
        process.inbox.push(Input::Request(Box::new(request)));
    }

    pub fn change_key(&mut self, minion: &MinionId, state: KeyState, scene: &Scene) {
        let change = v1::KeyChange {
            minion: minion.to_string(),
            fingerprint: key_of(minion).to_string(),
            state: state.into(),
            ..Default::default()
        };
        let changes = v1::ChangeKeys { changes: vec![change], ..Default::default() };
        self.request(request::Body::ChangeKeys(changes), scene);
    }

    /// Queues what a worker sends for `saltutil.kill_job`, if its minion is linked to this master.
    pub fn cancel_run(&mut self, jid: Jid, minion: &MinionId) {
        let Some(process) = &mut self.process else { return };
        let Some(link) = process.links.link_of(minion) else { return };
        let stop = v1::StopRun { jid: jid.to_string(), ..Default::default() };
        let body = Some(worker_request::Body::StopRun(stop));
        let call = WorkerCall {
            minion: minion.clone(),
            link,
            body,
            module: None,
            reply: oneshot::channel().0,
        };
        process.inbox.push(Input::FromWorker(Box::new(call)));
    }

    pub fn read(&mut self, link: LinkId, scene: &mut Scene) {
        let connection = scene.network.connections.get_mut(&link).unwrap();
        let (Some(process), Some(packet)) = (&mut self.process, connection.up.receive(scene.now))
        else {
            return;
        };
        trace!(scene, "a master reads {packet:?} from {} on {link:?}", connection.minion);
        match process.links.receive(connection.minion.clone(), link, packet) {
            Some(input) => process.inbox.push(input),
            None => connection.down.send(Packet::Close),
        }
    }

    pub fn crash(&mut self, until: u64, database: &mut Database, scene: &mut Scene) {
        if let Some(process) = self.process.take() {
            self.machine.lend(database, scene, || self.machine.get().disconnect());
            process.links.cut(scene);
        }
        self.away_until = until;
    }

    pub fn freeze(&mut self, until: u64, scene: &mut Scene) {
        let id = self.id();
        if let Some(process) = &mut self.process {
            trace!(scene, "the master {id:?} freezes");
            process.frozen = true;
            self.away_until = until;
            id.inspect(|id| scene.oracle.master_left(*id));
        }
    }

    /// `length` milliseconds have passed. Starts or thaws the master if that is due, and runs a
    /// cycle if the engine wants one. Returns whether it has done anything but keep time.
    pub fn tick(&mut self, length: u64, database: &mut Database, scene: &mut Scene) -> bool {
        if scene.now < self.away_until.max(database.away_until) {
            return false;
        }
        let process = match &mut self.process {
            None => {
                self.process.insert(Process::start(&self.machine, self.max_runs, database, scene))
            }
            Some(process) if process.frozen => {
                trace!(scene, "the master {:?} thaws", self.machine.get().id);
                process.thaw(database, scene);
                // Any input brings on a cycle, which tells the oracle that the master is back.
                process.inbox.push(Input::PeerCommitted);
                process
            }
            Some(process) => {
                let closed = process.links.keep_alive(length, scene);
                process.inbox.extend(closed);
                process
            }
        };
        (scene.now >= process.due_at || self.has_input(database)) && self.cycle(database, scene)
    }

    /// Returns whether the master has done anything but keep time.
    pub fn cycle(&mut self, database: &mut Database, scene: &mut Scene) -> bool {
        let Some(process) = &mut self.process else { return false };
        let (fault, is_active) = process.cycle(&self.machine, database, scene);
        match fault {
            Some(CommitFault::FreezeAmongEffects) => self.freeze(scene.later(), scene),
            Some(_) => self.crash(scene.later(), database, scene),
            None => {}
        }
        is_active
    }
}
