//! Notices that the store has gone back to an earlier commit, and recovers from that (rule 17).
//!
//! A store that is damaged, or put back from a copy, looks whole. Its queued runs may have run or
//! been cancelled in the commits that it has lost, so they must not start.
//!
//! Commits are numbered, and a [`Receipt`] names one. The number alone would not do, as a store
//! that has gone back soon reaches it again. So whenever the store is taken into use, a new *term*
//! with a random id begins, and the store's [`Timeline`] says which commits each term has made.

use std::sync::Arc;

use brine_messages::v1::{self, FromMaster, Status, from_master};
use brine_messages::{Jid, MinionId};
use bytes::Bytes;
use ring::hmac;

use super::receipt::Receipt;
use super::shared::SharedState;
use super::{Effect, Ledger, LinkId, Notice, lost};
use crate::records::{Changes, Meta, Term, Timeline};

/// How many terms the timeline remembers. The list of lost terms has the same limit.
const MAX_TERMS: usize = 256;
/// Long enough for every running minion to reconnect, as each dials at least every 4 s.
const LONGEST_HOLD_MS: u64 = 5000;
/// How many minions get the receipt of a commit that cancels or revokes something.
const WITNESSES: usize = 64;

/// The numbers and terms of the store's commits, and who must get the next receipt.
pub struct CommitHistory {
    key: hmac::Key,
    timeline: Timeline,
    has_changed_timeline: bool,
    /// The number of the latest commit.
    latest: u64,
    next_term_id: u64,
    /// Jobs up to this one are from an earlier term, and are not offered until the hold is over.
    held_jobs: Option<Jid>,
    /// Links that are to get the next receipt.
    recipients: Vec<LinkId>,
    needs_witnesses: bool,
}

impl CommitHistory {
    pub fn new(key: &[u8], next_term_id: u64, timeline: Timeline, meta: Meta) -> Self {
        let mut history = Self {
            key: hmac::Key::new(hmac::HMAC_SHA256, key),
            timeline,
            has_changed_timeline: false,
            latest: meta.commit,
            next_term_id,
            held_jobs: None,
            recipients: Vec::new(),
            needs_witnesses: false,
        };
        history.hold_old_jobs(meta.clock_ms);
        history
    }

    pub fn latest(&self) -> u64 {
        self.latest
    }

    /// The current term.
    pub fn term(&self) -> Term {
        self.timeline.terms.last().copied().unwrap_or_default()
    }

    fn hold_old_jobs(&mut self, clock: u64) {
        let term = self.term();
        if clock < term.held_until_ms {
            self.held_jobs = Some(Jid::from_unix_micros(term.last_jid_micros));
        }
    }

    /// The ledger time until which the job's runs are not offered, if there is one.
    pub fn held_until(&self, jid: Jid) -> Option<u64> {
        self.held_jobs.filter(|newest| jid <= *newest).map(|_| self.term().held_until_ms)
    }

    /// Sends the link the receipt of the coming commit, ahead of that commit's other messages.
    pub fn send_receipt(&mut self, link: LinkId) {
        self.recipients.push(link);
    }

    /// Applies another master's commit.
    pub fn apply_remote(&mut self, changes: &Changes) {
        let Some(meta) = changes.meta else { return };
        self.latest = meta.commit;
        self.needs_witnesses |= needs_witnesses(changes);
        if let Some(timeline) = &changes.timeline {
            self.timeline = timeline.clone();
            self.hold_old_jobs(meta.clock_ms);
        }
    }

    /// If the store lacks the receipt's commit, returns the newest job that the lost commits can
    /// have changed, as a Unix time. Later jobs were made after the store went back.
    fn newest_job_in_doubt(&self, receipt: Receipt) -> Option<u64> {
        let terms = &self.timeline.terms;
        let Some(index) = terms.iter().position(|term| term.id == receipt.term) else {
            let is_forgotten = terms.len() == MAX_TERMS && receipt.commit < terms[0].first_commit;
            return (!is_forgotten).then_some(receipt.last_jid_micros);
        };
        match terms.get(index + 1) {
            Some(next) => (receipt.commit >= next.first_commit).then_some(next.last_jid_micros),
            // The master's memory has gone back with the store, as in a snapshot of a running VM.
            None => (receipt.commit > self.latest).then_some(u64::MAX),
        }
    }
}

/// Whether the commit ends or revokes something without any minion taking part. If it were lost, no
/// minion's receipt would show that, unless witnesses are sent one.
fn needs_witnesses(changes: &Changes) -> bool {
    use Status::{Cancelled, Lost, Rejected, Skipped, Undelivered};
    !changes.revocations.is_empty()
        || changes.job_states.iter().any(|(_, state)| state.cancelled_by.is_some())
        || changes.runs.iter().any(|write| {
            matches!(write.record.status(), Cancelled | Lost | Rejected | Skipped | Undelivered)
                || write.record.cancelled_by.is_some()
        })
}

fn push_bounded<T>(list: &mut Vec<T>, item: T) {
    if list.len() == MAX_TERMS {
        list.remove(0);
    }
    list.push(item);
}

impl SharedState {
    /// Begins a term, and holds back the queued runs until the minions have had time to show their
    /// receipts. The first minion to link may be the one that was offline when its run was
    /// cancelled.
    pub fn begin_term_with_hold(&mut self) {
        self.begin_term(self.clock + LONGEST_HOLD_MS.min(self.settings.lost_after_ms / 3));
    }

    pub fn begin_term(&mut self, held_until_ms: u64) {
        let history = &mut self.history;
        let term = Term {
            id: history.next_term_id,
            first_commit: history.latest + 1,
            last_jid_micros: self.last_jid_micros,
            held_until_ms,
            began_at_ms: self.wall_micros / 1000,
        };
        push_bounded(&mut history.timeline.terms, term);
        history.next_term_id = term.id.wrapping_add(1);
        history.has_changed_timeline = true;
        history.hold_old_jobs(self.clock);
        // While the wall clock is behind the last jid, jids count up by one, and could repeat those
        // of lost commits. So skip a random stretch of up to 17 s.
        if self.wall_micros <= self.last_jid_micros {
            self.last_jid_micros += term.id >> 40;
        }
    }

    /// The ledger time at which the hold ends, if any job is held back.
    pub fn hold_due(&self) -> Option<u64> {
        self.history.held_until(*self.jobs.keys().next()?)
    }

    pub fn flush_timeline(&mut self, changes: &mut Changes) {
        if std::mem::take(&mut self.history.has_changed_timeline) {
            changes.timeline = Some(self.history.timeline.clone());
        }
    }
}

impl Ledger {
    /// Returns whether a genuine receipt is of a commit that the store has lost. Then every open
    /// run that may have changed in a lost commit ends `lost`. `witness` is `None` for the master's
    /// own receipt.
    pub fn check_receipt(&mut self, signed: &[u8], witness: Option<&MinionId>) -> bool {
        let receipt = Receipt::verify(signed, &self.shared.history.key);
        receipt.is_some_and(|receipt| self.check(receipt, witness))
    }

    /// Recovers as if the last commit of the previous term were lost. It is for a store that was
    /// rebuilt from a checkpoint, where no receipt may be left to show the loss.
    pub fn assume_loss(&mut self) {
        if let [.., Term { id, last_jid_micros, began_at_ms, .. }, current] =
            self.shared.history.timeline.terms[..]
        {
            let commit = current.first_commit;
            self.check(Receipt { term: id, last_jid_micros, began_at_ms, commit }, None);
        }
    }

    fn check(&mut self, receipt: Receipt, witness: Option<&MinionId>) -> bool {
        let history = &self.shared.history;
        let Some(newest_micros) = history.newest_job_in_doubt(receipt) else {
            return false;
        };
        if history.timeline.lost_terms.contains(&receipt.term) {
            return true;
        }
        if receipt.term == history.term().id {
            self.shared.begin_term_with_hold();
        }
        let newest = Jid::from_unix_micros(newest_micros.min(self.shared.last_jid_micros));
        let lost_runs = self.end_runs_in_doubt(newest);

        let history = &mut self.shared.history;
        let is_unreported =
            receipt.began_at_ms >= history.timeline.reported_until_ms || lost_runs > 0;
        push_bounded(&mut history.timeline.lost_terms, receipt.term);
        history.timeline.reported_until_ms = history.term().began_at_ms;
        history.has_changed_timeline = true;
        if is_unreported {
            self.shared.announce(Notice::WentBack { witness: witness.cloned(), lost_runs });
        }
        true
    }

    /// Ends the open runs of all jobs up to `newest`, and returns how many runs that were.
    fn end_runs_in_doubt(&mut self, newest: Jid) -> usize {
        let reason = "The master's store has gone back to a time when the run was open, so it may \
                      have run or been cancelled since. It will not be started.";
        let open_jobs = self.shared.jobs.range(..=newest).filter(|(_, job)| job.state.is_open());
        let mut lost_runs = 0;
        for jid in Vec::from_iter(open_jobs.map(|(jid, _)| *jid)) {
            // Jump above any cursor that a follower got from a lost commit.
            let wall_micros = self.shared.wall_micros;
            let state = self.shared.change_job(jid);
            state.last_change = state.last_change.max(wall_micros);
            for minion in self.shared.job(jid).minions.clone() {
                let mut ctx = self.minion_ctx(&minion);
                if let Some(status) = ctx.status(jid).filter(|status| status.is_open()) {
                    ctx.end(jid, lost(status, reason));
                    lost_runs += 1;
                }
            }
        }
        lost_runs
    }

    /// Once the hold is over, offers the runs that it held back.
    pub(super) fn end_hold(&mut self) {
        let is_over = self.shared.clock >= self.shared.history.term().held_until_ms;
        let Some(newest) = self.shared.history.held_jobs.take_if(|_| is_over) else { return };
        self.for_each_minion(|ctx| {
            for jid in ctx.jids().into_iter().filter(|jid| *jid <= newest) {
                if ctx.is_offered(jid) && !ctx.minion.slot_queue.contains(&jid) {
                    ctx.send_offer(jid);
                }
            }
        });
    }

    /// The receipt of the latest commit.
    pub fn receipt(&self) -> Bytes {
        let history = &self.shared.history;
        let Term { id, last_jid_micros, began_at_ms, .. } = history.term();
        Receipt { term: id, last_jid_micros, began_at_ms, commit: history.latest }
            .sign(&history.key)
    }

    /// Numbers the commit. Call it once in each cycle, when `changes` is complete. Returns the
    /// receipts, which must be sent after the commit and before its other effects.
    pub fn number_commit(&mut self, changes: &mut Changes) -> Vec<Effect> {
        if !changes.is_clock_only() {
            self.shared.history.latest += 1;
            changes.meta = Some(self.meta());
        }
        let history = &mut self.shared.history;
        let mut recipients = std::mem::take(&mut history.recipients);
        if std::mem::take(&mut history.needs_witnesses) || needs_witnesses(changes) {
            recipients.extend(self.witnesses());
        }
        if recipients.is_empty() {
            return Vec::new();
        }
        recipients.sort();
        recipients.dedup();
        let body = from_master::Body::Receipt(v1::Receipt { signed: self.receipt() });
        let message = Arc::new(FromMaster { body: Some(body) });
        recipients.into_iter().map(|link| Effect::Send(link, message.clone())).collect()
    }

    /// Picks the links that get a receipt. They are spread over the fleet, as hosts with similar
    /// names tend to be offline together.
    fn witnesses(&self) -> Vec<LinkId> {
        let up = self.minions.values().filter(|minion| minion.is_up());
        let links = Vec::from_iter(up.filter_map(|minion| Some(minion.link.as_ref()?.id)));
        let step = links.len().div_ceil(WITNESSES).max(1);
        links.into_iter().step_by(step).collect()
    }
}
