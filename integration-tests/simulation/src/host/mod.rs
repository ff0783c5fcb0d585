//! A simulated host and its minion: the real journal, driven as the minion's service drives it.

mod machine;
mod supervisor;

use brine_ledger::LinkId;
use brine_messages::{Jid, MinionId};
use brine_minion::journal::{Action, Journal};

use crate::network::Packet;
use crate::scene::Scene;
use crate::{HEARTBEAT, LOST_AFTER};
pub use machine::Machine;
use machine::View;
pub use supervisor::Supervisor;

const HANDSHAKE: u64 = 10_000;

/// The minion's process: all that is lost when it crashes.
struct Minion {
    journal: Journal,
    link: Option<LinkId>,
    welcomed: bool,
    /// When to give the link up as silent, or to dial if there is no link.
    link_timer: u64,
    /// The runs whose sweep has begun and not ended.
    sweeps: Vec<Jid>,
    /// Something has changed since the minion last polled the spools.
    needs_poll: bool,
}

pub struct Host {
    pub machine: Machine,
    minion: Option<Minion>,
    /// The minion is down or frozen until then.
    pub away_until: u64,
    /// The minion is to crash at a random point among its next actions.
    pub will_crash: bool,
    /// A sweep doesn't end until then, as when a process is stuck in the kernel.
    pub stuck_until: u64,
}

impl Host {
    pub fn new(id: MinionId, record_size: u64) -> Self {
        let machine = Machine::new(id, record_size);
        Self { machine, minion: None, away_until: 0, will_crash: false, stuck_until: 0 }
    }

    /// Kills the minion, which stays down `until` then. With `reset`, the master sees its link end.
    pub fn crash(&mut self, until: u64, reset: bool, scene: &mut Scene) {
        trace!(scene, "{} is down", self.machine.id);
        let link = self.minion.take().and_then(|minion| minion.link);
        if let Some(connection) = link.and_then(|link| scene.network.connections.get_mut(&link)) {
            connection.up.cut(reset, &mut scene.random);
        }
        self.machine.close_files(scene);
        self.away_until = until;
    }

    /// Tells the minion that a spool may have changed, as inotify does.
    pub fn stir(&mut self) {
        if let Some(minion) = &mut self.minion {
            minion.needs_poll |= minion.journal.is_watching();
        }
    }

    pub fn has_work(&self, scene: &Scene) -> bool {
        let has_work = |minion: &Minion| {
            let connection = minion.link.and_then(|link| scene.network.connections.get(&link));
            minion.needs_poll
                || scene.now >= minion.link_timer
                || connection.is_some_and(|connection| connection.down.is_readable(scene.now))
                || (!minion.sweeps.is_empty() && scene.now >= self.stuck_until)
        };
        scene.now >= self.away_until && self.minion.as_ref().is_none_or(has_work)
    }

    /// One round of the minion's loop.
    pub fn step(&mut self, scene: &mut Scene) {
        let mut minion = self.minion.take().unwrap_or_else(|| {
            trace!(scene, "{} starts", self.machine.id);
            let mut journal =
                Journal::new(self.machine.boot_id(), &mut View(&mut self.machine, scene));
            journal.set_receipt(&self.machine.receipt);
            let sweeps = Vec::new();
            Minion {
                journal,
                link: None,
                welcomed: false,
                link_timer: 0,
                sweeps,
                needs_poll: false,
            }
        });
        let survives = self.round(&mut minion, scene).is_some();
        self.minion = Some(minion);
        if !survives {
            self.will_crash = false;
            self.crash(scene.later(), true, scene);
        }
    }

    /// `None` if the minion crashes in this round.
    fn round(&mut self, minion: &mut Minion, scene: &mut Scene) -> Option<()> {
        let now = self.machine.uptime(scene);
        if scene.now >= self.stuck_until
            && scene.random.bool()
            && let Some(jid) = minion.sweeps.pop()
        {
            self.machine.sweep(jid, scene);
            minion.journal.swept(jid, Vec::new());
        } else {
            self.poll_link(minion, scene);
        }
        self.carry_out(minion, scene)?;

        minion.needs_poll = false;
        minion.needs_poll |= minion.journal.poll(now, &mut View(&mut self.machine, scene));
        minion.needs_poll |= std::mem::take(&mut self.machine.changed_meanwhile);
        self.carry_out(minion, scene)?;

        // The link has room for only a few reports in each round.
        for _ in 0..scene.random.u32(1..6) {
            let report = minion.journal.next_report(&mut View(&mut self.machine, scene));
            let Some((link, report)) = minion.link.zip(report) else { return Some(()) };
            scene.network.send_up(link, Packet::Message(report));
        }
        minion.needs_poll = true;
        Some(())
    }

    fn poll_link(&mut self, minion: &mut Minion, scene: &mut Scene) {
        let connection = minion.link.and_then(|link| scene.network.connections.get_mut(&link));
        // As in the real minion, what has arrived is read before the timeout is checked.
        match connection.and_then(|connection| connection.down.receive(scene.now)) {
            Some(Packet::Greeting) => {
                minion.welcomed = true;
                minion.link_timer = scene.now + 3 * HEARTBEAT;
                minion.journal.linked(LOST_AFTER, &mut View(&mut self.machine, scene));
            }
            Some(Packet::Message(message)) if minion.welcomed => {
                trace!(scene, "{} takes {message:?}", self.machine.id);
                minion.link_timer = scene.now + 3 * HEARTBEAT;
                minion.journal.receive(self.machine.uptime(scene), message);
            }
            Some(Packet::Message(_)) => {}
            Some(Packet::Close) => minion.hang_up(scene),
            None if scene.now < minion.link_timer => {}
            None if minion.link.is_some() => minion.hang_up(scene),
            None => {
                let master = scene.any_master();
                minion.link = Some(scene.network.dial(&self.machine.id, master));
                minion.link_timer = scene.now + HANDSHAKE;
            }
        }
    }

    /// Carries out the journal's actions. `None` if the minion crashes among them.
    fn carry_out(&mut self, minion: &mut Minion, scene: &mut Scene) -> Option<()> {
        for action in minion.journal.take_actions() {
            if self.will_crash && scene.one_in(3) {
                return None;
            }
            match action {
                Action::Send(message) => {
                    if let Some(link) = minion.link {
                        scene.network.send_up(link, Packet::Message(message));
                    }
                }
                Action::DropLink(_) => minion.hang_up(scene),
                Action::Launch { jid, deadline, .. } => {
                    trace!(scene, "{} launches {jid}", self.machine.id);
                    let due = deadline.map(|deadline| scene.now + deadline.length_ms);
                    scene.oracle.launching(&(jid, self.machine.id.clone()), due);
                    if scene.one_in(30) {
                        minion.journal.launch_failed(jid, "The disk is broken.".into());
                        continue;
                    }
                    self.machine.create_spool(jid, deadline);
                    if self.will_crash && scene.one_in(3) {
                        return None;
                    }
                    self.machine.spawn_supervisor(jid, deadline, scene);
                }
                Action::Wake { supervisor, cancel } => self.machine.wake(supervisor.pid, cancel),
                Action::Sweep { jid, .. } => minion.sweeps.push(jid),
                Action::Delete(jid) => self.machine.delete(jid),
                Action::SaveReceipt(receipt) => self.machine.receipt = receipt,
            }
        }
        Some(())
    }
}

impl Minion {
    fn hang_up(&mut self, scene: &mut Scene) {
        if let Some(link) = self.link.take() {
            scene.network.send_up(link, Packet::Close);
        }
        self.journal.unlinked();
        self.welcomed = false;
        self.link_timer = scene.now + scene.random.u64(..4000);
    }
}
