//! What outlives a minion: its host's spools and supervisors.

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
    /// How many of them a reboot is sure to leave.
    pub synced: usize,
    /// It has been wiped, and lasts only while the minion holds it open.
    unlinked: bool,
}

pub struct Machine {
    pub id: MinionId,
    /// What each record takes in a spool, which decides how output is cut into messages.
    record_size: u64,
    boots: u32,
    booted_at: u64,
    wipes: u32,
    last_pid: i32,
    pub spools: BTreeMap<Jid, Spool>,
    pub receipt: Bytes,
    /// Deleting is not synced, so a reboot may bring these back.
    deleted: Vec<(Jid, Spool)>,
    /// Also those that are dead, while their command lives.
    pub supervisors: Vec<Supervisor>,
    /// A supervisor moved while the minion was looking at the spools.
    pub changed_meanwhile: bool,
}

impl Machine {
    pub fn new(id: MinionId, record_size: u64) -> Self {
        let (spools, receipt, deleted, supervisors) = Default::default();
        let (boots, booted_at, wipes, last_pid, changed_meanwhile) = Default::default();
        Self {
            id,
            record_size,
            boots,
            booted_at,
            wipes,
            last_pid,
            spools,
            receipt,
            deleted,
            supervisors,
            changed_meanwhile,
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
        let (uptime, supervisor) = (self.uptime(scene), &mut self.supervisors[index]);
        let mut gone = Spool::default();
        supervisor.step(self.spools.get_mut(&supervisor.run.0).unwrap_or(&mut gone), uptime, scene);
        self.supervisors.retain(Supervisor::has_processes);
    }

    pub fn rouse(&mut self, pid: i32, cancel: bool) {
        if let Some(supervisor) =
            self.supervisors.iter_mut().find(|supervisor| supervisor.pid == pid)
        {
            supervisor.rouse(cancel);
        }
    }

    pub fn sweep(&mut self, jid: Jid, scene: &mut Scene) {
        for supervisor in self.supervisors.extract_if(.., |supervisor| supervisor.run.0 == jid) {
            trace!(scene, "{} sweeps {jid}", self.id);
            scene.oracle.truth(&supervisor.run).alive = false;
        }
    }

    pub fn delete(&mut self, jid: Jid) {
        self.deleted.extend(self.spools.remove_entry(&jid).filter(|(_, spool)| !spool.unlinked));
    }

    /// The minion has died.
    pub fn close_files(&mut self, scene: &mut Scene) {
        for (jid, _) in self.spools.extract_if(.., |_, spool| spool.unlinked) {
            scene.oracle.truth(&(jid, self.id.clone())).spool_harmed = true;
        }
    }

    pub fn wipe(&mut self, scene: &mut Scene) {
        self.wipes += 1;
        self.deleted.clear();
        self.spools.values_mut().for_each(|spool| spool.unlinked = true);
        scene.oracle.new_epochs.insert(self.id.clone(), self.epoch());
    }

    pub fn reboot(&mut self, scene: &mut Scene) {
        (self.boots, self.booted_at, self.last_pid) = (self.boots + 1, scene.now, 0);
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

/// The spools as the journal sees them. Supervisors go on between any two of its looks.
pub struct View<'a>(pub &'a mut Machine, pub &'a mut Scene);

impl View<'_> {
    fn let_supervisor_race(&mut self, jid: Jid) {
        let Self(machine, scene) = self;
        while let Some(index) = machine.supervisors.iter().position(|supervisor| {
            supervisor.run.0 == jid && supervisor.can_step(machine.uptime(scene), scene.now)
        }) && (scene.one_in(8) || (machine.changed_meanwhile && !scene.one_in(8)))
        {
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
