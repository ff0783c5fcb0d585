//! One minion's runs, and the few primitive steps by which they change.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use brine_messages::v1::{FromMaster, Outcome, Status, from_master};
use brine_messages::{Jid, MinionId};
use bytes::Bytes;
use prost::Message;

use super::book::Book;
use super::{Effect, LinkId, Notice};
use crate::records::{MasterId, Place, RunRecord, RunWrite};

/// What a run takes in the store besides its output and outcome.
const RUN_BYTES: u64 = 400;

pub struct Link {
    pub id: LinkId,
    /// `None` until Hello.
    pub epoch: Option<Bytes>,
}

/// A link that another master holds. That master alone keeps the time of the minion's runs.
#[derive(Clone, Copy)]
pub struct Abroad {
    pub master: MasterId,
    pub is_up: bool,
}

pub struct Run {
    pub record: RunRecord,
    /// The status in the store, or `None` for a run that is not there yet.
    stored: Option<Status>,
    changed: bool,
    timer: Option<u64>,
    /// The minion has a spool for it, as far as the current link shows.
    pub spooled: bool,
}

#[derive(Default)]
pub struct Minion {
    /// At most one of these two is set.
    pub link: Option<Link>,
    pub abroad: Option<Abroad>,
    /// Which minion process has that link.
    pub instance: u64,
    pub last_seen_at_ms: Option<u64>,
    /// In ledger time, like the next two.
    pub last_heard: u64,
    /// When its started runs are lost, unless it is up.
    pub lost_at: u64,
    /// It has until then to find another master, as its own has gone.
    pub grace: u64,
    /// Its open runs, and the lost ones whose late outcome is on its way. Boxed, as a map with one
    /// entry has room for eleven.
    pub runs: BTreeMap<Jid, Box<Run>>,
    /// The runs that count against `max_runs` (rule 12).
    pub slots: BTreeSet<Jid>,
    /// The queued runs that the minion was ready for when no slot was free.
    pub line: BTreeSet<Jid>,
}

impl Minion {
    pub fn is_up(&self) -> bool {
        self.link.as_ref().is_some_and(|link| link.epoch.is_some())
            || self.abroad.is_some_and(|abroad| abroad.is_up)
    }

    pub fn is_known(&self) -> bool {
        self.link.is_some() || self.abroad.is_some() || self.last_seen_at_ms.is_some()
    }

    pub fn is_blank(&self) -> bool {
        !self.is_known() && self.runs.is_empty()
    }
}

pub struct Desk<'a> {
    pub book: &'a mut Book,
    pub id: &'a MinionId,
    pub minion: &'a mut Minion,
}

impl Desk<'_> {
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

    /// Without a link the message is dropped: the next Hello brings it about again.
    pub fn send_shared(&mut self, message: Arc<FromMaster>) {
        if let Some(link) = self.minion.link.as_ref().filter(|link| link.epoch.is_some()) {
            self.book.effects.push(Effect::Send(link.id, message));
        }
    }

    /// The minion gets the receipt of this turn's commit, ahead of the turn's other messages.
    pub fn send_receipt(&mut self) {
        if let Some(link) = &self.minion.link {
            self.book.commits.send_receipt(link.id);
        }
    }

    /// Takes a run into memory, or a newer record of one that is there. Its job must be there.
    pub fn hold(&mut self, jid: Jid, record: RunRecord, is_stored: bool) {
        let (status, place) = (record.status(), record.place());
        let old = self.minion.runs.get(&jid).map(|old| (old.timer, old.spooled));
        let (timer, spooled) = old.unwrap_or_default();
        let stored = is_stored.then_some(status);
        self.minion.runs.insert(jid, Run { record, stored, changed: false, timer, spooled }.into());
        if old.is_none() {
            self.book.job_mut(jid).minions.insert(self.id.clone());
        }
        self.minion.slots.remove(&jid);
        self.minion.line.remove(&jid);
        match (status, place) {
            (Status::Queued, Place::InLine) => self.minion.line.insert(jid),
            (Status::Queued, Place::Slot) | (Status::Starting | Status::Running, _) => {
                self.minion.slots.insert(jid)
            }
            _ => false,
        };
        if !is_stored {
            self.book.grow_job(jid, RUN_BYTES).recount(None, status);
            self.change(jid);
        }
    }

    /// The run's record, which will be stored.
    pub fn change(&mut self, jid: Jid) -> &mut RunRecord {
        self.book.touched_runs.insert((self.id.clone(), jid));
        let run = self.run(jid);
        run.changed = true;
        &mut run.record
    }

    /// Like [`change`](Self::change), for a change that followers of the job should see.
    pub fn change_visibly(&mut self, jid: Jid, added_bytes: u64) -> &mut RunRecord {
        let state = self.book.grow_job(jid, added_bytes);
        state.last_change += 1;
        let change = state.last_change;
        let record = self.change(jid);
        record.change = change;
        record
    }

    pub fn set_status(&mut self, jid: Jid, status: Status) {
        let from = self.status(jid);
        self.book.change_job(jid).recount(from, status);
        self.change(jid).set_status(status);
        self.schedule(jid);
    }

    /// Gives an open run its one outcome.
    pub fn end(&mut self, jid: Jid, outcome: Outcome) {
        let status = outcome.status();
        let record = self.change_visibly(jid, outcome.encoded_len() as u64);
        record.started_at_ms = record.started_at_ms.filter(|_| outcome.ran != Some(false));
        let may_have_run = outcome.ran != Some(false);
        (record.due_ms, record.epoch, record.outcome) = (None, Bytes::new(), Some(outcome));
        (record.awaits_turn, record.place) = (false, Place::Open.into());
        if may_have_run {
            self.book.begin_rest(jid);
        }
        self.set_status(jid, status);
        self.book.announce(Notice::Ended(jid, self.id.clone(), status));
        self.free_slot(jid);
    }

    pub fn lost_for_silence_at(&self) -> Option<u64> {
        (!self.minion.is_up()).then_some(self.minion.lost_at.max(self.book.earliest_loss))
    }

    pub fn schedule_all(&mut self) {
        self.jids().into_iter().for_each(|jid| self.schedule(jid));
    }

    /// Sets the run's timer from its state. Call it after any change to what it depends on.
    pub fn schedule(&mut self, jid: Jid) {
        let (silence, in_line) = (self.lost_for_silence_at(), self.minion.line.contains(&jid));
        let is_abroad = self.minion.abroad.is_some();
        let run = self.run(jid);
        let timer = match run.record.status() {
            _ if is_abroad => None,
            Status::Queued if !in_line => run.record.due_ms,
            Status::Starting | Status::Running => {
                run.record.due_ms.into_iter().chain(silence).min()
            }
            _ => None,
        };
        if let Some(old) = std::mem::replace(&mut run.timer, timer) {
            self.book.timers.remove(&(old, self.id.clone(), jid));
        }
        self.book.timers.extend(timer.map(|due| (due, self.id.clone(), jid)));
        let presence = self.minion.is_up();
        self.book.line_up(jid, self.id, &self.minion.runs[&jid].record, presence);
    }

    /// Who has cancelled the run, or its whole job.
    pub fn cancelled_by(&self, jid: Jid) -> Option<&str> {
        let own = self.minion.runs.get(&jid).and_then(|run| run.record.cancelled_by.as_deref());
        own.or(self.book.job(jid).state.cancelled_by.as_deref())
    }

    /// The write that the run needs, if any. It leaves memory if nothing more can happen to it.
    pub fn settle(&mut self, jid: Jid) -> Option<RunWrite> {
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
            self.book.job_mut(jid).minions.remove(self.id);
        }
        write
    }
}
