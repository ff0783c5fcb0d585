//! What outlives a minion's process on a simulated host: its spools, its receipt and its
//! supervisors.

use std::collections::BTreeMap;

use brine_exec::spec::Deadline;
use brine_exec::spool::{FORMAT, Opened, Record, Spools};
use brine_messages::{Jid, MinionId};
use bytes::Bytes;

use super::supervisor::Supervisor;
use crate::scene::Scene;

#[derive(Default)]
pub struct Spool {
    pub records: Vec<Record>,
    /// How many of the records are sure to survive a reboot.
    pub synced: usize,
    /// The spool's folder has been wiped, so the spool lasts only while the minion holds it open.
    unlinked: bool,
}

pub struct Machine {
    pub id: MinionId,
    /// How many bytes each record counts for in a spool, which decides how output is cut into
    /// messages.
    record_size: u64,
    boots: u32,
    booted_at: u64,
    /// How often the spool folder has been deleted. With `boots`, it makes the epoch.
    wipes: u32,
    last_pid: i32,
    pub spools: BTreeMap<Jid, Spool>,
    pub receipt: Bytes,
    /// Spools that the minion has deleted. That is not synced, so a reboot may bring them back.
    deleted: Vec<(Jid, Spool)>,
    /// A dead supervisor stays in this list for as long as its command lives.
    pub supervisors: Vec<Supervisor>,
    /// A supervisor has taken a step while the minion was reading the spools.
    pub changed_meanwhile: bool,
}

impl Machine {
    pub fn new(id: MinionId, record_size: u64) -> Self {
        Self {
            id,
            record_size,
            boots: 0,
            booted_at: 0,
            wipes: 0,
            last_pid: 0,
            spools: BTreeMap::new(),
            receipt: Bytes::new(),
            deleted: Vec::new(),
            supervisors: Vec::new(),
            changed_meanwhile: false,
        }
    }

    pub fn boot_id(&self) -> String {
        self.boots.to_string()
    }

    fn epoch(&self) -> Vec<u8> {
        [self.boots.to_le_bytes(), self.wipes.to_le_bytes()].concat()
    }

    pub fn uptime(&self, scene: &Scene) -> u64 {
        scene.now - self.booted_at
    }

    pub fn create_spool(&mut self, jid: Jid, deadline: Option<Deadline>) {
        let opened =
            Opened { format: FORMAT, boot_id: self.boot_id(), deadline, ..Opened::default() };
        let spool = Spool { records: vec![Record::Opened(opened)], ..Spool::default() };
        assert!(self.spools.insert(jid, spool).is_none(), "{jid} gets a second spool");
    }

    pub fn spawn_supervisor(&mut self, jid: Jid, deadline: Option<Deadline>, scene: &mut Scene) {
        self.last_pid += 1;
        self.supervisors.push(Supervisor::new(
            (jid, self.id.clone()),
            self.last_pid,
            deadline,
            scene,
        ));
    }

    pub fn step_supervisor(&mut self, index: usize, scene: &mut Scene) {
        let uptime = self.uptime(scene);
        let supervisor = &mut self.supervisors[index];
        // A supervisor whose spool is deleted goes on writing to a file that nobody reads.
        let mut gone = Spool::default();
        let spool = self.spools.get_mut(&supervisor.run.0).unwrap_or(&mut gone);
        supervisor.step(spool, uptime, scene);
        self.supervisors.retain(Supervisor::has_processes);
    }

    pub fn wake(&mut self, pid: i32, cancel: bool) {
        if let Some(supervisor) =
            self.supervisors.iter_mut().find(|supervisor| supervisor.pid == pid)
        {
            supervisor.wake(cancel);
        }
    }

    /// Kills the run's supervisor and its command.
    pub fn sweep(&mut self, jid: Jid, scene: &mut Scene) {
        for supervisor in self.supervisors.extract_if(.., |supervisor| supervisor.run.0 == jid) {
            trace!(scene, "{} sweeps {jid}", self.id);
            scene.oracle.truth(&supervisor.run).alive = false;
        }
    }

    pub fn delete(&mut self, jid: Jid) {
        self.deleted.extend(self.spools.remove_entry(&jid).filter(|(_, spool)| !spool.unlinked));
    }

    /// Call this when the minion dies: the wiped spools that it held open are then gone.
    pub fn close_files(&mut self, scene: &mut Scene) {
        for (jid, _) in self.spools.extract_if(.., |_, spool| spool.unlinked) {
            scene.oracle.truth(&(jid, self.id.clone())).spool_harmed = true;
        }
    }

    /// Deletes the spool folder behind the minion's back.
    pub fn wipe(&mut self, scene: &mut Scene) {
        self.wipes += 1;
        self.deleted.clear();
        self.spools.values_mut().for_each(|spool| spool.unlinked = true);
        scene.oracle.new_epochs.insert(self.id.clone(), self.epoch());
    }

    /// Kills every process. Each spool keeps its synced records, and a random number of the others.
    pub fn reboot(&mut self, scene: &mut Scene) {
        self.boots += 1;
        self.booted_at = scene.now;
        self.last_pid = 0;
        for supervisor in self.supervisors.drain(..) {
            scene.oracle.truth(&supervisor.run).alive = false;
        }
        self.spools.extend(self.deleted.drain(..).filter(|_| scene.one_in(3)));
        self.spools.retain(|jid, spool| {
            let kept = scene.random.usize(spool.synced..=spool.records.len());
            if kept < spool.records.len() || kept == 0 {
                scene.oracle.truth(&(*jid, self.id.clone())).spool_harmed = true;
            }
            spool.records.truncate(kept);
            spool.synced = kept;
            kept > 0 || scene.random.bool()
        });
        scene.oracle.new_epochs.insert(self.id.clone(), self.epoch());
    }
}

/// The spools as the journal sees them. A supervisor may take steps between any two of its reads.
pub struct View<'a>(pub &'a mut Machine, pub &'a mut Scene);

impl View<'_> {
    /// Lets the run's supervisor take a random number of steps. Once a race has begun it is likely
    /// to go on, so that a supervisor sometimes finishes between two reads.
    fn let_supervisor_race(&mut self, jid: Jid) {
        let Self(machine, scene) = self;
        loop {
            let ready = machine.supervisors.iter().position(|supervisor| {
                supervisor.run.0 == jid && supervisor.can_step(machine.uptime(scene), scene.now)
            });
            let Some(index) = ready else { return };
            let races = scene.one_in(8) || (machine.changed_meanwhile && !scene.one_in(8));
            if !races {
                return;
            }
            machine.step_supervisor(index, scene);
            machine.changed_meanwhile = true;
        }
    }
}

impl Spools for View<'_> {
    fn list(&mut self) -> Vec<Jid> {
        self.0.spools.keys().copied().collect()
    }

    fn epoch(&mut self) -> Vec<u8> {
        self.0.epoch()
    }

    fn is_locked(&mut self, jid: Jid) -> bool {
        self.let_supervisor_race(jid);
        self.0.supervisors.iter().any(|supervisor| supervisor.run.0 == jid && supervisor.is_alive())
    }

    fn read(&mut self, jid: Jid, offset: u64) -> Option<(Record, u64)> {
        self.let_supervisor_race(jid);
        let size = self.0.record_size;
        let record = self.0.spools.get(&jid)?.records.get((offset / size) as usize)?;
        Some((record.clone(), offset + size))
    }
}
