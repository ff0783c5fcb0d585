//! A simulated master: the real ledger and the real order of a cycle, in a process that can crash
//! and freeze.

mod cycle;

use std::collections::BTreeMap;

use brine_ledger::records::{JobSpec, MasterId};
use brine_ledger::{Effect, Ledger, LinkId, Settings};
use brine_messages::v1::{Heartbeat, from_master, from_minion};
use brine_messages::{Jid, MinionId};
use bytes::Bytes;

use crate::database::{CommitFault, Database};
use crate::network::Packet;
use crate::scene::Scene;
use crate::store::MemoryStore;
use crate::{HEARTBEAT, LOST_AFTER};
use cycle::{Cycle, Failure};

#[derive(Debug)]
#[allow(clippy::large_enum_variant)]
pub enum Input {
    Packet(MinionId, LinkId, Packet<from_minion::Body>),
    Submit(JobSpec, Vec<MinionId>),
    Cancel(Jid),
    CancelRun(Jid, MinionId),
    RemoveKey(MinionId),
}

struct Session {
    minion: MinionId,
    heard_at: u64,
    pinged_at: u64,
}

/// The master's memory, all of which a crash loses.
struct Process {
    ledger: Ledger,
    inbox: Vec<Input>,
    sessions: BTreeMap<LinkId, Session>,
    cycled_at: u64,
    /// The time that the process has worked, which stands still while it is frozen.
    clock: u64,
    frozen: bool,
    /// The effects that it had not carried out yet when it froze.
    withheld: Vec<Effect>,
    /// The master's id, if the store is shared. `seen` is how much of the database's log it has
    /// read.
    id: Option<MasterId>,
    seen: usize,
    /// The master's own receipt as it was at the start, until the first cycle checks it.
    unchecked: Option<Bytes>,
}

pub struct Master {
    settings: Settings,
    process: Option<Process>,
    /// The master is down or frozen until this time.
    away_until: u64,
    /// The master's wall clock minus the true time, in milliseconds.
    pub clock_offset: u64,
    /// The receipt of the master's latest commit, which it keeps outside the store.
    pub receipt: Option<Bytes>,
}

impl Master {
    pub fn new(max_runs: usize) -> Self {
        Self {
            settings: Settings {
                lost_after_ms: LOST_AFTER,
                max_runs,
                max_loaded_bytes: u64::MAX,
                receipt_key: [7; 32],
                term_id: 0,
            },
            receipt: None,
            process: None,
            away_until: 0,
            clock_offset: 1_700_000_000_000,
        }
    }

    pub fn wall_micros(&self, scene: &Scene) -> u64 {
        (self.clock_offset + scene.now) * 1000
    }

    pub fn is_working(&self) -> bool {
        self.process.as_ref().is_some_and(|process| !process.frozen)
    }

    pub fn id(&self) -> Option<MasterId> {
        self.process.as_ref()?.id
    }

    pub fn has_input(&self, database: &Database) -> bool {
        let has_input = |it: &Process| !it.inbox.is_empty() || it.seen < database.hinted;
        self.is_working() && self.process.as_ref().is_some_and(has_input)
    }

    pub fn next_due_in(&self) -> Option<u64> {
        self.process.as_ref().filter(|process| !process.frozen)?.ledger.next_due_in()
    }

    /// Queues an input. A master that is down loses it.
    pub fn take(&mut self, input: Input) {
        if let Some(process) = &mut self.process {
            process.inbox.push(input);
        }
    }

    pub fn read(&mut self, link: LinkId, scene: &mut Scene) {
        let connection = scene.network.connections.get_mut(&link).unwrap();
        let (Some(process), Some(packet)) = (&mut self.process, connection.up.receive(scene.now))
        else {
            return;
        };
        let minion = connection.minion.clone();
        let clock = process.clock;
        match (&packet, process.sessions.get_mut(&link)) {
            (Packet::Greeting, _) => {
                let session = Session { minion: minion.clone(), heard_at: clock, pinged_at: clock };
                process.sessions.insert(link, session);
            }
            (_, Some(session)) => session.heard_at = clock,
            (_, None) => return connection.down.send(Packet::Close),
        }
        process.inbox.push(Input::Packet(minion, link, packet));
    }

    pub fn crash(&mut self, until: u64, database: &mut Database, scene: &mut Scene) {
        if let Some(process) = self.process.take() {
            process.crash(database, scene);
        }
        self.away_until = until;
    }

    pub fn freeze(&mut self, until: u64, scene: &mut Scene) {
        if let Some(process) = &mut self.process {
            trace!(scene, "the master {:?} freezes", process.id);
            process.frozen = true;
            self.away_until = until;
            process.id.inspect(|id| scene.oracle.master_left(*id));
        }
    }

    /// Lets time pass: starts or thaws the master if that is due, and runs a cycle.
    pub fn tick(&mut self, database: &mut Database, scene: &mut Scene) {
        if scene.now < self.away_until.max(database.away_until) {
            return;
        }
        let wall = self.wall_micros(scene);
        match &mut self.process {
            None => {
                let id = database.connect();
                let store = &database.store;
                trace!(scene, "the master {id:?} starts");
                self.settings.term_id = scene.random.u64(..);
                self.process = Some(Process {
                    ledger: match id {
                        Some(id) => store.join(self.settings, id, wall),
                        None => store.load(self.settings, wall),
                    },
                    inbox: Vec::new(),
                    sessions: BTreeMap::new(),
                    cycled_at: scene.now,
                    clock: 0,
                    frozen: false,
                    withheld: Vec::new(),
                    id,
                    seen: database.log.len(),
                    unchecked: self.receipt.clone(),
                });
                scene.oracle.master_started(id, store);
            }
            Some(process) if process.frozen => {
                trace!(scene, "the master {:?} thaws", process.id);
                if process.id.is_none() && scene.now - process.cycled_at >= LOST_AFTER / 4 {
                    process.ledger.resume();
                    scene.oracle.waits.resumed(&database.store);
                }
                process.frozen = false;
                process.cycled_at = scene.now;
                for effect in std::mem::take(&mut process.withheld) {
                    process.carry_out(effect, &database.store, scene);
                }
            }
            Some(_) => {}
        }
        self.cycle(database, scene);
    }

    pub fn cycle(&mut self, database: &mut Database, scene: &mut Scene) {
        let wall_micros = self.wall_micros(scene);
        let Some(process) = self.process.take() else { return };
        let cycle = Cycle::new(process, &mut self.receipt, wall_micros, database, scene);
        let (process, fault) = match brine_ledger::cycle::run(cycle) {
            Ok(cycle) => (cycle.process, cycle.fault),
            Err(Failure { down_until }) => {
                self.away_until = down_until;
                return;
            }
        };
        let process = self.process.insert(process);
        match fault {
            Some(CommitFault::FreezeAmongEffects) => self.freeze(scene.later(), scene),
            Some(_) => self.crash(scene.later(), database, scene),
            None => scene.oracle.after_effects(&database.store, |minion| process.open_link(minion)),
        }
    }
}

impl Process {
    fn crash(self, database: &mut Database, scene: &mut Scene) {
        trace!(scene, "the master {:?} is down", self.id);
        if let Some(id) = self.id {
            scene.oracle.master_left(id);
            // Sometimes the database does not notice the crash, and keeps the session.
            if !scene.one_in(3) {
                database.sessions.remove(&id);
            }
        }
        for link in self.sessions.into_keys() {
            // After a power cut nobody tells the minion.
            let reset = !scene.one_in(4);
            if let Some(connection) = scene.network.connections.get_mut(&link) {
                connection.down.cut(reset, &mut scene.random);
            }
        }
    }

    /// The link to the minion, if it is up and can still be written to.
    fn open_link(&self, minion: &MinionId) -> Option<LinkId> {
        let link = self.ledger.link_of(minion).filter(|_| self.ledger.is_up(minion));
        link.filter(|link| self.sessions.contains_key(link))
    }

    fn keep_links_alive(&mut self, scene: &mut Scene) {
        for (link, session) in &mut self.sessions {
            if self.clock >= session.heard_at + 3 * HEARTBEAT {
                self.inbox.push(Input::Packet(session.minion.clone(), *link, Packet::Close));
            } else if self.clock >= session.pinged_at + HEARTBEAT {
                session.pinged_at = self.clock;
                let heartbeat = from_master::Body::Heartbeat(Heartbeat {});
                scene.network.send_down(*link, Packet::Message(heartbeat));
            }
        }
    }

    fn carry_out(&mut self, effect: Effect, store: &MemoryStore, scene: &mut Scene) {
        match effect {
            Effect::Send(link, message) => {
                let (Some(session), Some(body)) = (self.sessions.get(&link), &message.body) else {
                    return;
                };
                scene.oracle.sent(&session.minion, body, store);
                scene.oracle.offers.sent(link, body);
                scene.network.send_down(link, Packet::Message(body.clone()));
            }
            Effect::Close(link) => {
                self.sessions.remove(&link);
                scene.network.send_down(link, Packet::Close);
            }
            Effect::Announce(notice) => scene.oracle.announced(&notice, store),
        }
    }
}
