//! Connections that keep order, as TCP does, and may stall or break at any byte.

use std::collections::{BTreeMap, VecDeque};

use brine_ledger::LinkId;
use brine_messages::MinionId;
use brine_messages::v1::{from_master, from_minion};
use fastrand::Rng;

#[derive(Debug)]
pub enum Packet<M> {
    /// Enroll, or Welcome.
    Greeting,
    Message(M),
    Close,
}

/// One direction of a connection.
pub struct Pipe<M> {
    packets: VecDeque<Packet<M>>,
    /// The pipe takes no more packets.
    broken: bool,
    stalled_until: u64,
}

impl<M> Pipe<M> {
    fn new() -> Self {
        Self { packets: VecDeque::new(), broken: false, stalled_until: 0 }
    }

    pub fn send(&mut self, packet: Packet<M>) {
        if !self.broken {
            self.broken = matches!(packet, Packet::Close);
            self.packets.push_back(packet);
        }
    }

    pub fn is_readable(&self, now: u64) -> bool {
        !self.packets.is_empty() && now >= self.stalled_until
    }

    pub fn has_message(&self) -> bool {
        self.packets.iter().any(|packet| matches!(packet, Packet::Message(_)))
    }

    pub fn receive(&mut self, now: u64) -> Option<Packet<M>> {
        self.is_readable(now).then(|| self.packets.pop_front())?
    }

    pub fn stall(&mut self, until: u64) {
        self.stalled_until = until;
    }

    /// Loses some of what is under way. The reader is told only if `reset` is set.
    pub fn cut(&mut self, reset: bool, random: &mut Rng) {
        self.packets.truncate(random.usize(..=self.packets.len()));
        if reset {
            self.send(Packet::Close);
        }
        self.broken = true;
    }
}

pub struct Connection {
    pub minion: MinionId,
    pub master: usize,
    pub up: Pipe<from_minion::Body>,
    pub down: Pipe<from_master::Body>,
}

#[derive(Default)]
pub struct Network {
    pub connections: BTreeMap<LinkId, Connection>,
    dialled: u64,
}

impl Network {
    pub fn dial(&mut self, minion: &MinionId, master: usize) -> LinkId {
        // The minion has left its other connections. Drop those that have no packet under way.
        self.connections.retain(|_, old| old.minion != *minion || !old.up.packets.is_empty());
        let mut connection =
            Connection { minion: minion.clone(), master, up: Pipe::new(), down: Pipe::new() };
        connection.up.send(Packet::Greeting);
        self.dialled += 1;
        self.connections.insert(LinkId(self.dialled), connection);
        LinkId(self.dialled)
    }

    pub fn send_up(&mut self, link: LinkId, packet: Packet<from_minion::Body>) {
        if let Some(connection) = self.connections.get_mut(&link) {
            connection.up.send(packet);
        }
    }

    pub fn send_down(&mut self, link: LinkId, packet: Packet<from_master::Body>) {
        if let Some(connection) = self.connections.get_mut(&link) {
            connection.down.send(packet);
        }
    }
}
