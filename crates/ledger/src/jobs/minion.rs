//! One minion's runs, and the few primitive steps by which they change.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use brine_messages::v1::{FromMaster, Outcome, Status, from_master};
use brine_messages::{Jid, MinionId};
use bytes::Bytes;
use prost::Message;

use super::shared::SharedState;
use super::{Effect, LinkId, Notice};
use crate::records::{MasterId, RunRecord, RunWrite, SlotState};

/// The estimated size of a run in the store, not counting its output and outcome.
const RUN_BYTES: u64 = 400;

pub struct Link {
    pub id: LinkId,
    /// The epoch from the minion's Hello, or `None` until the Hello arrives.
    pub epoch: Option<Bytes>,
}

/// A link that another master holds. Only that master runs the timers of the minion's runs.
#[derive(Clone, Copy)]
pub struct RemoteLink {
    pub master: MasterId,
    pub is_up: bool,
}

pub struct Run {
    pub record: RunRecord,
    /// The status in the store, or `None` for a run that is not there yet.
    stored: Option<Status>,
    changed: bool,
    timer: Option<u64>,
    /// The minion has a spool for this run, as far as the current link has shown.
    pub spooled: bool,
}

/// What the ledger has in memory about one minion.
#[derive(Default)]
pub struct Minion {
    /// At most one of `link` and `remote_link` is set.
    pub link: Option<Link>,
    pub remote_link: Option<RemoteLink>,
    /// The random id of the minion process that has the link.
    pub instance: u64,
    pub last_seen_at_ms: Option<u64>,
    /// When the minion last sent a message. This, `lost_at` and `grace` are in ledger time.
    pub last_heard: u64,
    /// When the minion's started runs become `lost`, unless it is up again by then.
    pub lost_at: u64,
    /// Set when the minion's master has gone: the minion has until then to find another master.
    pub grace: u64,
    /// The minion's open runs, and its lost runs whose late outcome is on its way. They are boxed
    /// because a `BTreeMap` with one entry allocates room for eleven.
    pub runs: BTreeMap<Jid, Box<Run>>,
    /// The runs that count against `max_runs` (rule 12).
    pub slots: BTreeSet<Jid>,
    /// Queued runs for which the minion sent Ready while all its slots were taken.
    pub slot_queue: BTreeSet<Jid>,
}

impl Minion {
    pub fn is_up(&self) -> bool {
        self.link.as_ref().is_some_and(|link| link.epoch.is_some())
            || self.remote_link.is_some_and(|remote_link| remote_link.is_up)
    }

    pub fn is_known(&self) -> bool {
        self.link.is_some() || self.remote_link.is_some() || self.last_seen_at_ms.is_some()
    }

    pub fn is_blank(&self) -> bool {
        !self.is_known() && self.runs.is_empty()
    }
}

/// One minion together with the shared state: all that a step on that minion's runs may touch.
pub struct MinionCtx<'a> {
    pub shared: &'a mut SharedState,
    pub id: &'a MinionId,
    pub minion: &'a mut Minion,
}

impl MinionCtx<'_> {
    pub fn status(&self, jid: Jid) -> Option<Status> {
        self.minion.runs.get(&jid).map(|run| run.record.status())
    }

    pub fn jids(&self) -> Vec<Jid> {
        self.minion.runs.keys().copied().collect()
    }

    pub fn run(&mut self, jid: Jid) -> &mut Run {
        self.minion.runs.get_mut(&jid).expect("the caller has looked the run up")
    }

    pub fn send(&mut self, message: from_master::Body) {
        self.send_shared(Arc::new(FromMaster { body: Some(message) }));
    }

    /// Without a link the message is dropped. Handling the minion's next Hello sends it again.
    pub fn send_shared(&mut self, message: Arc<FromMaster>) {
        if let Some(link) = self.minion.link.as_ref().filter(|link| link.epoch.is_some()) {
            self.shared.effects.push(Effect::Send(link.id, message));
        }
    }

    /// Sends the minion the receipt of the coming commit, ahead of that commit's other messages.
    pub fn send_receipt(&mut self) {
        if let Some(link) = &self.minion.link {
            self.shared.history.send_receipt(link.id);
        }
    }

    /// Takes a run into memory, or replaces its record with a newer one. The run's job must be
    /// loaded.
    pub fn load_run(&mut self, jid: Jid, record: RunRecord, is_stored: bool) {
        let status = record.status();
        let slot_state = record.slot_state();
        let old = self.minion.runs.get(&jid).map(|old| (old.timer, old.spooled));
        let (timer, spooled) = old.unwrap_or_default();
        let stored = is_stored.then_some(status);
        self.minion.runs.insert(jid, Run { record, stored, changed: false, timer, spooled }.into());
        if old.is_none() {
            self.shared.job_mut(jid).minions.insert(self.id.clone());
        }
        self.minion.slots.remove(&jid);
        self.minion.slot_queue.remove(&jid);
        match (status, slot_state) {
            (Status::Queued, SlotState::Waiting) => self.minion.slot_queue.insert(jid),
            (Status::Queued, SlotState::Reserved) | (Status::Starting | Status::Running, _) => {
                self.minion.slots.insert(jid)
            }
            _ => false,
        };
        if !is_stored {
            self.shared.grow_job(jid, RUN_BYTES).recount(None, status);
            self.change(jid);
        }
    }

    /// Returns the run's record for editing, and marks it for the next commit.
    pub fn change(&mut self, jid: Jid) -> &mut RunRecord {
        self.shared.touched_runs.insert((self.id.clone(), jid));
        let run = self.run(jid);
        run.changed = true;
        &mut run.record
    }

    /// Like [`change`](Self::change), for a change that followers of the job should see.
    pub fn change_visibly(&mut self, jid: Jid, added_bytes: u64) -> &mut RunRecord {
        let state = self.shared.grow_job(jid, added_bytes);
        state.last_change += 1;
        let change = state.last_change;
        let record = self.change(jid);
        record.change = change;
        record
    }

    pub fn set_status(&mut self, jid: Jid, status: Status) {
        let from = self.status(jid);
        self.shared.change_job(jid).recount(from, status);
        self.change(jid).set_status(status);
        self.schedule(jid);
    }

    /// Gives an open run its one outcome.
    pub fn end(&mut self, jid: Jid, outcome: Outcome) {
        let status = outcome.status();
        let record = self.change_visibly(jid, outcome.encoded_len() as u64);
        record.started_at_ms = record.started_at_ms.filter(|_| outcome.ran != Some(false));
        let may_have_run = outcome.ran != Some(false);
        record.due_ms = None;
        record.epoch = Bytes::new();
        record.outcome = Some(outcome);
        record.awaits_release = false;
        record.slot_state = SlotState::Unassigned.into();
        if may_have_run {
            self.shared.begin_cooldown(jid);
        }
        self.set_status(jid, status);
        self.shared.announce(Notice::Ended(jid, self.id.clone(), status));
        self.free_slot(jid);
    }

    pub fn lost_for_silence_at(&self) -> Option<u64> {
        (!self.minion.is_up()).then_some(self.minion.lost_at.max(self.shared.earliest_loss))
    }

    pub fn schedule_all(&mut self) {
        self.jids().into_iter().for_each(|jid| self.schedule(jid));
    }

    /// Sets the run's timer from its state. Call it after changing the run's status or `due_ms`, or
    /// the minion's link.
    pub fn schedule(&mut self, jid: Jid) {
        let silence = self.lost_for_silence_at();
        let waits_for_slot = self.minion.slot_queue.contains(&jid);
        let is_remote = self.minion.remote_link.is_some();
        let run = self.run(jid);
        let timer = match run.record.status() {
            _ if is_remote => None,
            Status::Queued if !waits_for_slot => run.record.due_ms,
            Status::Starting | Status::Running => {
                run.record.due_ms.into_iter().chain(silence).min()
            }
            _ => None,
        };
        if let Some(old) = std::mem::replace(&mut run.timer, timer) {
            self.shared.timers.remove(&(old, self.id.clone(), jid));
        }
        self.shared.timers.extend(timer.map(|due| (due, self.id.clone(), jid)));
        let presence = self.minion.is_up();
        self.shared.track_in_rollout(jid, self.id, &self.minion.runs[&jid].record, presence);
    }

    /// Who has cancelled the run, or its whole job.
    pub fn cancelled_by(&self, jid: Jid) -> Option<&str> {
        let own = self.minion.runs.get(&jid).and_then(|run| run.record.cancelled_by.as_deref());
        own.or(self.shared.job(jid).state.cancelled_by.as_deref())
    }

    /// Returns the write that the run needs, if any, and drops the run from memory if nothing more
    /// can happen to it.
    pub fn flush_run(&mut self, jid: Jid) -> Option<RunWrite> {
        let run = self.minion.runs.get_mut(&jid)?;
        let status = run.record.status();
        let write = std::mem::take(&mut run.changed).then(|| RunWrite {
            jid,
            minion: self.id.clone(),
            from: run.stored.replace(status),
            record: run.record.clone(),
        });
        if !(status.is_open() || (run.spooled && run.record.awaits_report())) {
            self.minion.runs.remove(&jid);
            self.shared.job_mut(jid).minions.remove(self.id);
        }
        write
    }
}
