//! Stands in for the master's network tasks: turns packets into the engine's inputs, and the
//! engine's outboxes into packets.

use std::collections::BTreeMap;
use std::sync::Arc;

use brine_ledger::LinkId;
use brine_ledger::in_memory::MemoryStore;
use brine_ledger::keys::Applicant;
use brine_master::headless::outbox::{self, Outbox, Outgoing};
use brine_master::headless::{Admit, Decision, Input};
use brine_messages::v1::{Heartbeat, from_master, from_minion};
use brine_messages::{Fingerprint, MinionId};
use futures_util::FutureExt;
use tokio::sync::oneshot;

use crate::HEARTBEAT;
use crate::network::Packet;
use crate::scene::Scene;

pub fn key_of(minion: &MinionId) -> Fingerprint {
    Fingerprint::of(minion.as_str().as_bytes())
}

struct Session {
    minion: MinionId,
    outbox: Arc<Outbox>,
    /// `None` once the engine has welcomed the minion.
    decision: Option<oneshot::Receiver<Decision>>,
    heard_at: u64,
    pinged_at: u64,
}

#[derive(Default)]
pub struct Links {
    sessions: BTreeMap<LinkId, Session>,
    /// The time that the process has worked, which stands still while it is frozen.
    clock: u64,
}

/// What the engine has queued for one link, in order.
pub type Queued = (LinkId, Vec<Packet<from_master::Body>>);

impl Links {
    /// The engine's input for a packet, or `None` if the link is closed.
    pub fn receive(
        &mut self,
        minion: MinionId,
        link: LinkId,
        packet: Packet<from_minion::Body>,
    ) -> Option<Input> {
        match packet {
            Packet::Greeting => Some(self.greet(minion, link)),
            Packet::Message(body) => {
                self.sessions.get_mut(&link)?.heard_at = self.clock;
                Some(Input::Message { minion, link, body, memory_permit: None, bulk_permit: None })
            }
            Packet::Close => self.close(link),
        }
    }

    fn greet(&mut self, minion: MinionId, link: LinkId) -> Input {
        let applicant = Applicant {
            key: key_of(&minion),
            id: minion.clone(),
            token: None,
            version: String::new(),
            address: String::new(),
        };
        let (sender, outbox) = outbox::channel();
        let (reply, decision) = oneshot::channel();
        let now = self.clock;
        let decision = Some(decision);
        self.sessions
            .insert(link, Session { minion, outbox, decision, heard_at: now, pinged_at: now });
        let admit = Admit { applicant, instance: 0, link, outbox: sender, probed: None, reply };
        Input::Admit(Box::new(admit))
    }

    fn close(&mut self, link: LinkId) -> Option<Input> {
        let minion = self.sessions.remove(&link)?.minion;
        Some(Input::Closed { minion, link, reason: "it was closed".into() })
    }

    /// The link that the engine has welcomed for this minion, if it is still open.
    pub fn link_of(&self, minion: &MinionId) -> Option<LinkId> {
        let is_open = |it: &Session| it.decision.is_none() && !it.outbox.is_closed();
        let mut sessions = self.sessions.iter();
        sessions.find(|(_, it)| it.minion == *minion && is_open(it)).map(|(link, _)| *link)
    }

    /// Sends heartbeats, and returns an input for each link that has been silent for too long.
    pub fn keep_alive(&mut self, worked: u64, scene: &mut Scene) -> Vec<Input> {
        self.clock += worked;
        let mut silent = Vec::new();
        for (link, session) in &mut self.sessions {
            if self.clock >= session.heard_at + 3 * HEARTBEAT {
                silent.push(*link);
            } else if self.clock >= session.pinged_at + HEARTBEAT && session.decision.is_none() {
                session.pinged_at = self.clock;
                let heartbeat = from_master::Body::Heartbeat(Heartbeat {});
                scene.network.send_down(*link, Packet::Message(heartbeat));
            }
        }
        silent.into_iter().filter_map(|link| self.close(link)).collect()
    }

    /// Empties the outboxes. Call it when the engine has taken all inputs.
    pub fn take_queued(&mut self) -> Vec<Queued> {
        let mut all = Vec::new();
        for (link, session) in &mut self.sessions {
            let mut packets = Vec::new();
            match session.decision.take().map(|mut decision| decision.try_recv()) {
                None => {}
                Some(Ok(Decision::Welcome)) => packets.push(Packet::Greeting),
                Some(_) => packets.push(Packet::Close),
            }
            while !matches!(packets.last(), Some(Packet::Close))
                && let Some(next) = session.outbox.next().now_or_never()
            {
                packets.push(match next {
                    Some(Outgoing::Message(message)) => {
                        Packet::Message(message.body.clone().unwrap())
                    }
                    Some(Outgoing::Probe(_)) => unreachable!("all connections have one instance"),
                    None => Packet::Close,
                });
            }
            all.extend((!packets.is_empty()).then_some((*link, packets)));
        }
        all
    }

    pub fn send(&mut self, (link, packets): Queued, store: &MemoryStore, scene: &mut Scene) {
        let Some(minion) = self.sessions.get(&link).map(|it| it.minion.clone()) else { return };
        for packet in packets {
            match &packet {
                Packet::Greeting => {}
                Packet::Message(body) => {
                    scene.oracle.sent(&minion, body, store);
                    scene.oracle.offers.sent(link, body);
                }
                Packet::Close => drop(self.sessions.remove(&link)),
            }
            scene.network.send_down(link, packet);
        }
    }

    pub fn cut(self, scene: &mut Scene) {
        for link in self.sessions.into_keys() {
            // After a power cut nobody tells the minion.
            let reset = !scene.one_in(4);
            if let Some(connection) = scene.network.connections.get_mut(&link) {
                connection.down.cut(reset, &mut scene.random);
            }
        }
    }
}
