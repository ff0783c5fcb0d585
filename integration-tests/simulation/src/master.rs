//! A master: the real ledger, driven in turns as the engine drives it.

use std::collections::{BTreeMap, BTreeSet};

use brine_master::ledger::{Effect, Ledger, LinkId, Settings};
use brine_master::store::JobSpec;
use brine_proto::v1::{Heartbeat, from_master, from_minion};
use brine_proto::{Jid, MinionId};

use crate::network::Packet;
use crate::scene::Scene;
use crate::store::MemoryStore;
use crate::{HEARTBEAT, LOST_AFTER};

#[derive(Debug)]
#[allow(clippy::large_enum_variant)]
pub enum Input {
    Packet(MinionId, LinkId, Packet<from_minion::Body>),
    Submit(JobSpec, Vec<MinionId>),
    Cancel(Jid),
    CancelRun(Jid, MinionId),
    RemoveKey(MinionId),
}

/// How the next turn that writes goes wrong.
#[derive(Clone, Copy, PartialEq)]
pub enum Mishap {
    WriteFails,
    /// The commit reports a failure, and is on the disk all the same.
    SyncFails,
    CrashAmongEffects,
}

struct Session {
    minion: MinionId,
    heard_at: u64,
    pinged_at: u64,
}

/// All that a crash loses.
struct Process {
    ledger: Ledger,
    inbox: Vec<Input>,
    sessions: BTreeMap<LinkId, Session>,
    turned_at: u64,
    /// The time that it has worked, which stands still while it is frozen.
    clock: u64,
    frozen: bool,
}

pub struct Master {
    settings: Settings,
    process: Option<Process>,
    /// It is down or frozen until then.
    pub away_until: u64,
    pub store: MemoryStore,
    pub backup: Option<MemoryStore>,
    pub mishap: Option<Mishap>,
    /// Its wall clock, less the true time, in milliseconds.
    pub clock_offset: u64,
    /// The minions whose keys are deleted.
    pub banned: BTreeSet<MinionId>,
}

impl Master {
    pub fn new(max_runs: usize) -> Self {
        Self {
            settings: Settings { lost_after_ms: LOST_AFTER, max_runs, max_held_bytes: u64::MAX },
            process: None,
            away_until: 0,
            store: MemoryStore::default(),
            backup: None,
            mishap: None,
            clock_offset: 1_700_000_000_000,
            banned: BTreeSet::new(),
        }
    }

    fn wall_micros(&self, scene: &Scene) -> u64 {
        (self.clock_offset + scene.now) * 1000
    }

    pub fn is_working(&self) -> bool {
        self.process.as_ref().is_some_and(|process| !process.frozen)
    }

    pub fn has_input(&self) -> bool {
        self.is_working() && self.process.as_ref().is_some_and(|process| !process.inbox.is_empty())
    }

    pub fn next_due_in(&self) -> Option<u64> {
        self.process.as_ref().filter(|process| !process.frozen)?.ledger.next_due_in()
    }

    /// A master that is down gets nothing.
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
        let (minion, clock) = (connection.minion.clone(), process.clock);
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

    pub fn crash(&mut self, until: u64, scene: &mut Scene) {
        trace!(scene, "the master is down");
        for link in self.process.take().into_iter().flat_map(|process| process.sessions.into_keys())
        {
            // After a power cut nobody tells the minion.
            let reset = !scene.one_in(4);
            if let Some(connection) = scene.network.connections.get_mut(&link) {
                connection.down.cut(reset, &mut scene.random);
            }
        }
        self.away_until = until;
    }

    pub fn freeze(&mut self, until: u64) {
        if let Some(process) = &mut self.process {
            (process.frozen, self.away_until) = (true, until);
        }
    }

    pub fn restore(&mut self, scene: &mut Scene) {
        let Some(mut backup) = self.backup.clone() else { return };
        self.crash(scene.later(), scene);
        let stood = backup.clone();
        backup.restore(self.wall_micros(scene));
        // The real restore leaps ahead by a random amount, for the same reason.
        backup.meta.last_jid_micros = self.store.meta.last_jid_micros;
        scene.oracle.restored(&self.store, &stood, &backup);
        self.store = backup;
    }

    /// Time has passed.
    pub fn tick(&mut self, scene: &mut Scene) {
        if scene.now < self.away_until {
            return;
        }
        let wall = self.wall_micros(scene);
        match &mut self.process {
            None => {
                trace!(scene, "the master starts");
                self.process = Some(Process {
                    ledger: self.store.load(self.settings, wall),
                    inbox: Vec::new(),
                    sessions: BTreeMap::new(),
                    turned_at: scene.now,
                    clock: 0,
                    frozen: false,
                });
                scene.oracle.waits.resumed(&self.store);
                scene.oracle.batches.restarted();
            }
            Some(process) if process.frozen => {
                trace!(scene, "the master thaws");
                if scene.now - process.turned_at >= LOST_AFTER / 4 {
                    process.ledger.resume();
                    scene.oracle.waits.resumed(&self.store);
                }
                (process.frozen, process.turned_at) = (false, scene.now);
            }
            Some(_) => {}
        }
        self.turn(scene);
    }

    pub fn turn(&mut self, scene: &mut Scene) {
        let wall = self.wall_micros(scene);
        let Some(process) = &mut self.process else { return };
        let worked = scene.now - std::mem::replace(&mut process.turned_at, scene.now);
        process.clock += worked;
        process.ledger.advance(worked, wall);
        process.keep_links_alive(scene);

        let (mut heard, mut welcomed, mut banned) = (Vec::new(), Vec::new(), Vec::new());
        for input in std::mem::take(&mut process.inbox) {
            trace!(scene, "the master takes {input:?}");
            let ledger = &mut process.ledger;
            match input {
                Input::Packet(minion, link, Packet::Greeting) => {
                    if self.banned.contains(&minion) || banned.contains(&minion) {
                        process.sessions.remove(&link);
                        scene.network.send_down(link, Packet::Close);
                    } else {
                        ledger.admit(&minion, link);
                        welcomed.push(link);
                    }
                }
                Input::Packet(minion, link, Packet::Message(body)) => {
                    heard.extend((ledger.link_of(&minion) == Some(link)).then(|| minion.clone()));
                    ledger.receive(&minion, link, body, &self.store).unwrap();
                }
                Input::Packet(minion, link, Packet::Close) => {
                    process.sessions.remove(&link);
                    ledger.closed(&minion, link, "it was closed");
                }
                Input::Submit(spec, mut minions) => {
                    minions.retain(|id| !self.banned.contains(id) && !banned.contains(id));
                    let earlier = ledger.jid_of(&spec.request_id.parse().unwrap(), &self.store);
                    if earlier.unwrap().is_none() && !minions.is_empty() {
                        ledger.submit(spec, &minions, &[]);
                    }
                }
                Input::Cancel(jid) => drop(ledger.cancel(jid, "root", &self.store).unwrap()),
                Input::CancelRun(jid, minion) => drop(ledger.cancel_run(jid, &minion, "root")),
                Input::RemoveKey(minion) => {
                    ledger.key_removed(&minion);
                    banned.push(minion);
                }
            }
        }
        process.ledger.expire();
        let mut batch = process.ledger.take_batch();

        let mishap = self.mishap.take_if(|_| !batch.changes.is_empty());
        if mishap != Some(Mishap::WriteFails) {
            scene.oracle.waits.worked(worked, &heard, &self.store);
            scene.oracle.batches.worked(worked);
            scene.oracle.before_commit(&batch.changes, &banned, &self.store, &mut scene.tally);
            self.store.commit(&batch.changes);
            scene.oracle.after_commit(&batch.changes, &banned, &self.store, scene.now);
            let is_up = |minion: &MinionId| process.ledger.is_up(minion);
            scene.oracle.batches.check(&self.store, is_up, &mut scene.tally);
            self.banned.extend(banned);
            for write in &batch.changes.runs {
                let (jid, minion, record) = (write.jid, &write.minion, &write.record);
                trace!(scene, "stored {jid} on {minion}: {record:?}");
            }
        }
        match mishap {
            Some(Mishap::WriteFails | Mishap::SyncFails) => {
                return self.crash(scene.later(), scene);
            }
            Some(Mishap::CrashAmongEffects) => {
                batch.effects.truncate(scene.random.usize(..=batch.effects.len()))
            }
            None => {}
        }
        welcomed.into_iter().for_each(|link| scene.network.send_down(link, Packet::Greeting));
        for effect in batch.effects {
            process.carry_out(effect, &self.store, scene);
        }
        if mishap.is_some() {
            self.crash(scene.later(), scene);
        }
    }
}

impl Process {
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
