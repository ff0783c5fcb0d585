//! The real engine, with its queue and its links: all that a master's crash loses.

use std::collections::BTreeMap;
use std::sync::Arc;

use brine_ledger::LinkId;
use brine_master::headless::{Engine, Input, Metrics};
use brine_messages::MinionId;
use brine_messages::duration::millis;
use brine_messages::v1::request::Body;
use brine_messages::v1::{KeyState, from_minion};
use bytes::Bytes;

use super::cycle::Cycle;
use super::links::{Links, Queued};
use super::platform::SharedMachine;
use crate::database::{CommitFault, Database};
use crate::network::Packet;
use crate::oracle::link_owner;
use crate::scene::Scene;

pub struct Process {
    engine: Engine,
    metrics: Arc<Metrics>,
    pub inbox: Vec<Input>,
    pub links: Links,
    /// The link of each minion when the last cycle ended.
    current: BTreeMap<MinionId, LinkId>,
    cycled_at: u64,
    /// When the engine wants its next cycle, even without inputs.
    pub due_at: u64,
    /// The length of the database's log that the engine has been notified of.
    pub hinted: usize,
    pub frozen: bool,
    /// What it had not sent yet when it froze.
    withheld: Vec<Queued>,
    /// How many outcomes of each status it has committed, and how many late ones.
    ended: BTreeMap<&'static str, u64>,
    late: u64,
}

impl Process {
    pub fn start(
        machine: &SharedMachine,
        max_runs: usize,
        database: &mut Database,
        scene: &mut Scene,
    ) -> Self {
        let context = machine.engine_context(max_runs);
        let metrics = context.metrics.clone();
        Self {
            engine: machine.lend(database, scene, || Engine::open(context)).unwrap(),
            metrics,
            inbox: Vec::new(),
            links: Links::default(),
            current: BTreeMap::new(),
            cycled_at: scene.now,
            due_at: scene.now,
            hinted: database.log.len(),
            frozen: false,
            withheld: Vec::new(),
            ended: BTreeMap::new(),
            late: 0,
        }
    }

    pub fn thaw(&mut self, database: &Database, scene: &mut Scene) {
        self.frozen = false;
        for queued in std::mem::take(&mut self.withheld) {
            self.links.send(queued, &database.store, scene);
        }
    }

    /// The queued messages that the engine must heed, as their link has not ended before them.
    fn messages_on_current_links(&mut self) -> Vec<(MinionId, Option<Bytes>)> {
        let mut messages = Vec::new();
        for input in &self.inbox {
            match input {
                Input::Message { minion, link, body, .. }
                    if self.current.get(minion) == Some(link) =>
                {
                    let receipt = match body {
                        from_minion::Body::Hello(hello) => Some(hello.receipt.clone()),
                        _ => None,
                    };
                    messages.push((minion.clone(), receipt));
                }
                Input::Admit(admit) => drop(self.current.remove(&admit.applicant.id)),
                Input::Request(request) => {
                    if let Body::ChangeKeys(keys) = &request.body {
                        for key in
                            keys.changes.iter().filter(|key| key.state() != KeyState::Accepted)
                        {
                            self.current.remove(&key.minion.parse::<MinionId>().unwrap());
                        }
                    }
                }
                _ => {}
            }
        }
        messages
    }

    /// Has the engine take its inputs, and sends what it has queued. Returns the fault that is to
    /// end or freeze the process, and whether it has done anything but keep time.
    pub fn cycle(
        &mut self,
        machine: &SharedMachine,
        database: &mut Database,
        scene: &mut Scene,
    ) -> (Option<CommitFault>, bool) {
        if self.hinted < database.hinted {
            self.inbox.push(Input::PeerCommitted);
        }
        let elapsed = scene.now - self.cycled_at;
        let planned = self.due_at - self.cycled_at;
        machine.get().cycle = Cycle::new(elapsed, planned, self.messages_on_current_links());
        let wait = machine.lend(database, scene, || {
            self.engine.step(self.inbox.drain(..), false);
            self.engine.next_wait()
        });
        self.cycled_at = scene.now;
        self.due_at = scene.now + millis(wait);
        self.hinted = database.log.len();
        let cycle = std::mem::take(&mut machine.get().cycle);
        let fault = cycle.fault.filter(|_| !cycle.has_failed);
        if !cycle.has_failed {
            self.check_metrics(&cycle);
        }

        let store = &database.store;
        let queued = self.links.take_queued();
        let is_active = cycle.has_changed || !queued.is_empty();
        for (link, mut packets) in queued {
            if fault.is_some() {
                self.withheld.push((link, packets.split_off(scene.random.usize(..=packets.len()))));
            }
            // What a frozen master sends late skips this check, as it was right when it was queued.
            for packet in &packets {
                if let Packet::Message(message) = packet {
                    scene.oracle.rollbacks.sent(message);
                }
            }
            self.links.send((link, packets), store, scene);
        }
        let links = store.keys.keys().filter_map(|id| Some((id.clone(), self.links.link_of(id)?)));
        self.current = links.collect();
        if cycle.has_committed && cycle.fault.is_none() {
            let id = machine.get().id;
            let is_up_here =
                |minion: &MinionId| store.is_up(minion) && link_owner(minion, store) == id;
            let link_of = |minion: &MinionId| {
                self.current.get(minion).copied().filter(|_| is_up_here(minion))
            };
            scene.oracle.after_effects(store, link_of);
        }
        (fault, is_active)
    }

    fn check_metrics(&mut self, cycle: &Cycle) {
        for status in &cycle.ended {
            *self.ended.entry(status.name()).or_default() += 1;
        }
        for status in &cycle.ended {
            let counted = self.metrics.ended_runs.with_label_values(&[status.name()]).get();
            assert_eq!(counted, self.ended[status.name()], "promise 3: {status:?} is miscounted");
        }
        self.late += cycle.late;
        assert_eq!(
            self.metrics.late_outcomes.get(),
            self.late,
            "promise 3: late outcomes are miscounted"
        );
    }
}
