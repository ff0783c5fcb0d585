//! The simulated master's steps of a cycle, which inject the commit's faults and show the oracle
//! all that happens. [`brine_ledger::cycle::run`] calls them, as it calls the real engine's.

use brine_ledger::cycle::Steps;
use brine_ledger::records::{ChangeFeed, Changes};
use brine_ledger::{Effect, Ledger, LinkId, PendingCommit};
use brine_messages::MinionId;
use brine_messages::v1::from_minion;
use bytes::Bytes;

use super::{Input, Process};
use crate::database::{CommitFault, Database};
use crate::network::Packet;
use crate::scene::Scene;

/// The cycle has failed, and the master has dropped its ledger and its links.
pub(super) struct Failure {
    pub down_until: u64,
}

pub(super) struct Cycle<'a> {
    pub process: Process,
    /// The fault that has struck this cycle's commit.
    pub fault: Option<CommitFault>,
    /// The receipt that the master keeps outside the store.
    receipt: &'a mut Option<Bytes>,
    wall_micros: u64,
    database: &'a mut Database,
    scene: &'a mut Scene,
    facts: Facts,
    /// The links that get their Welcome after the commit.
    welcomed: Vec<LinkId>,
}

/// What the oracle must know of a cycle to judge its commit.
#[derive(Default)]
struct Facts {
    worked_ms: u64,
    /// The time since the last commit of any master.
    feed_age_ms: u64,
    /// The minions that have sent a message on their current link.
    heard: Vec<MinionId>,
    /// The receipts that the ledger has been shown.
    receipts: Vec<Bytes>,
    /// The minions whose keys this cycle deletes.
    banned: Vec<MinionId>,
}

impl<'a> Cycle<'a> {
    pub fn new(
        process: Process,
        receipt: &'a mut Option<Bytes>,
        wall_micros: u64,
        database: &'a mut Database,
        scene: &'a mut Scene,
    ) -> Self {
        Self {
            process,
            fault: None,
            receipt,
            wall_micros,
            database,
            scene,
            facts: Facts::default(),
            welcomed: Vec::new(),
        }
    }

    fn decide_input(&mut self, input: Input) {
        let Self { process, database, scene, facts, .. } = self;
        trace!(scene, "the master {:?} takes {input:?}", process.id);
        let ledger = &mut process.ledger;
        let is_banned = |id: &MinionId| database.banned.contains(id) || facts.banned.contains(id);
        match input {
            Input::Packet(minion, link, Packet::Greeting) if is_banned(&minion) => {
                process.sessions.remove(&link);
                scene.network.send_down(link, Packet::Close);
            }
            Input::Packet(minion, link, Packet::Greeting) => {
                ledger.admit(&minion, link, 0);
                self.welcomed.push(link);
            }
            Input::Packet(minion, link, Packet::Message(body)) => {
                if ledger.link_of(&minion) == Some(link) {
                    facts.heard.push(minion.clone());
                    if let from_minion::Body::Hello(hello) = &body {
                        facts.receipts.push(hello.receipt.clone());
                    }
                }
                ledger.receive(&minion, link, body, &database.store).unwrap();
            }
            Input::Packet(minion, link, Packet::Close) => {
                process.sessions.remove(&link);
                ledger.closed(&minion, link, "it was closed");
            }
            Input::Submit(spec, mut minions) => {
                minions.retain(|id| !is_banned(id));
                let earlier = ledger.jid_of(&spec.request_id.parse().unwrap(), &database.store);
                if earlier.unwrap().is_none() && !minions.is_empty() {
                    ledger.submit(spec, &minions, &[]);
                }
            }
            Input::Cancel(jid) => drop(ledger.cancel(jid, "root", &database.store).unwrap()),
            Input::CancelRun(jid, minion) => drop(ledger.cancel_run(jid, &minion, "root")),
            Input::RemoveKey(minion) => {
                ledger.key_removed(&minion);
                facts.banned.push(minion);
            }
        }
    }

    /// Stores the changes, and has the oracle judge the store before and after.
    fn store(&mut self, changes: &Changes) {
        let Self { process, database, scene, facts, .. } = self;
        match process.id {
            Some(id) => scene.oracle.shared_cycle(id, facts.feed_age_ms, changes, &database.store),
            None => scene.oracle.worked(facts.worked_ms, &database.store),
        }
        scene.oracle.waits.heard(&facts.heard);
        scene.oracle.rollbacks.shown(&facts.receipts);
        scene.oracle.before_commit(changes, &facts.banned, &database.store, &mut scene.tally);

        database.commit(changes, scene.now);
        process.seen = database.log.len();

        scene.oracle.after_commit(changes, &facts.banned, &database.store, scene.now);
        if !changes.is_empty() {
            scene.oracle.rollbacks.committed(changes, &process.ledger.receipt());
        }
        let is_up = |minion: &MinionId| process.ledger.is_up(minion);
        scene.oracle.batches.check(&database.store, is_up, &mut scene.tally);
        database.banned.extend(facts.banned.drain(..));
        for write in &changes.runs {
            trace!(scene, "stored {} on {}: {:?}", write.jid, write.minion, write.record);
        }
    }
}

impl Steps for Cycle<'_> {
    type Error = Failure;
    type Effect = Effect;

    fn lock(&mut self) -> Result<ChangeFeed, Failure> {
        if self.process.id.is_some_and(|id| !self.database.sessions.contains(&id)) {
            return Err(Failure { down_until: self.scene.now });
        }
        Ok(self.database.feed(self.process.seen, self.scene.now))
    }

    fn advance_clock(&mut self) {
        let now = self.scene.now;
        self.facts.worked_ms = now - std::mem::replace(&mut self.process.cycled_at, now);
        self.process.clock += self.facts.worked_ms;
        self.process.ledger.advance(self.facts.worked_ms, self.wall_micros);
    }

    fn apply_remote(&mut self, feed: ChangeFeed) {
        self.facts.feed_age_ms = feed.age_ms;
    }

    fn check_own_receipts(&mut self) {
        if let Some(receipt) = self.process.unchecked.take() {
            self.process.ledger.check_receipt(&receipt, None);
            self.facts.receipts.push(receipt);
        }
    }

    fn decide(&mut self) -> Result<(), Failure> {
        self.process.keep_links_alive(self.scene);
        for input in std::mem::take(&mut self.process.inbox) {
            self.decide_input(input);
        }
        Ok(())
    }

    fn complete(&mut self, commit: PendingCommit) -> (Changes, Vec<Effect>) {
        (commit.changes, commit.effects)
    }

    fn write(&mut self, changes: &mut Changes) -> Result<(), Failure> {
        self.fault = self.database.fault.take_if(|_| !changes.is_empty());
        if self.fault != Some(CommitFault::WriteFails) {
            self.store(changes);
        }
        match self.fault {
            Some(CommitFault::WriteFails | CommitFault::SyncFails) => {
                Err(Failure { down_until: self.scene.later() })
            }
            _ => Ok(()),
        }
    }

    /// A crash or a freeze among the effects also costs the master this commit's receipt.
    fn record_receipt(&mut self, changes: &Changes) {
        if !changes.is_empty() && self.fault.is_none() {
            *self.receipt = Some(self.process.ledger.receipt());
        }
    }

    fn carry_out(&mut self, _: &Changes, mut effects: Vec<Effect>) {
        let Self { process, database, scene, .. } = self;
        match self.fault {
            Some(CommitFault::CrashAmongEffects) => {
                effects.truncate(scene.random.usize(..=effects.len()))
            }
            Some(CommitFault::FreezeAmongEffects) => {
                process.withheld = effects.split_off(scene.random.usize(..=effects.len()))
            }
            _ => {}
        }
        for link in self.welcomed.drain(..) {
            scene.network.send_down(link, Packet::Greeting);
        }
        for effect in effects {
            // Effects that a frozen master sends late skip this check, as they were right when they
            // were decided.
            scene.oracle.rollbacks.carried_out(&effect);
            process.carry_out(effect, &database.store, scene);
        }
    }

    fn abandon(self, _: &Failure) {
        self.process.crash(self.database, self.scene);
    }

    fn ledger(&mut self) -> &mut Ledger {
        &mut self.process.ledger
    }
}
