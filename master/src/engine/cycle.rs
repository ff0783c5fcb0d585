//! The engine's steps of one cycle. [`brine_ledger::cycle::run`] has their order.

use std::sync::Arc;
use std::time::Instant;
use std::vec::Drain;

use brine_ledger::cycle::{self, Steps};
use brine_ledger::records::{ChangeFeed, Changes, EventPage, Meta, SharedOutput};
use brine_ledger::{Ledger, PendingCommit};
use brine_messages::v1::reply;
use brine_store::{Result, StoreError};
use tokio::sync::OwnedSemaphorePermit;

use super::commands::Answer;
use super::core::Core;
use super::effects::carry_out;
use super::event_log::SequencedEffect;
use super::publisher::Publisher;
use super::replies::PendingReplies;
use super::stopwatch::Elapsed;
use crate::channels::input::Input;
use crate::host::clock::wall_micros;
use crate::request_error::RequestError;

/// Runs one cycle over `inputs`. After an error the core is gone, and every input has been refused.
pub fn run(core: Core, inputs: Drain<Input>, stopping: bool) -> Result<Core> {
    let mut cycle = Cycle::new(core, inputs, stopping);
    let only_reads = match cycle.only_reads() {
        Ok(only_reads) => only_reads,
        Err(error) => {
            cycle.abandon(&error);
            return Err(error);
        }
    };
    let Cycle { mut core, .. } = match cycle.core.is_writable() && !only_reads {
        true => cycle::run(cycle)?,
        false => cycle.without_commit()?,
    };
    if !only_reads {
        core.cycle_due = None;
        core.maintain(stopping)?;
    }
    core.store.end()?;
    Ok(core)
}

struct Cycle<'a> {
    core: Core,
    inputs: Drain<'a, Input>,
    /// This is the last cycle, which commits the clock even if nothing else has changed.
    stopping: bool,
    replies: PendingReplies,
    /// Held to the end of the cycle, so that large messages count against their memory limit until
    /// they are committed.
    memory_permits: Vec<OwnedSemaphorePermit>,
}

impl Steps for Cycle<'_> {
    type Error = StoreError;
    type Effect = SequencedEffect;

    fn lock(&mut self) -> Result<ChangeFeed> {
        let others: Vec<_> = self.ledger().others().map(|(master, _)| master).collect();
        self.core.store.begin(&others)
    }

    fn advance_clock(&mut self) {
        let core = &mut self.core;
        let wall = wall_micros();
        core.state.now_ms = wall / 1000;
        match core.stopwatch.lap() {
            Elapsed::Worked(worked_ms) => core.state.ledger.advance(worked_ms, wall),
            Elapsed::Stalled { worked_ms, length } => {
                tracing::warn!(?length, "the master was stalled; that time is not counted");
                core.state.ledger.advance(worked_ms, wall);
                // Waits are renewed only after a stall that is long enough to drop links. If every
                // stall renewed every wait, a disk that is slow once a minute would keep runs open
                // for ever. On a shared store the ledger sees from the change feed whether all
                // masters were away.
                if length >= core.context.config.lost_after / 4 && !core.is_shared() {
                    core.state.ledger.resume();
                }
            }
        }
    }

    fn apply_remote(&mut self, feed: ChangeFeed) {
        let core = &mut self.core;
        core.state.ledger.set_backing_up(core.backups.in_progress());
        for changes in feed.commits {
            if !changes.is_clock_only() {
                core.worked_at = Some(Instant::now());
            }
            core.state.apply_remote(&changes, &core.context);
            core.peers.receive(changes, &core.state.ledger, &core.links);
        }
    }

    fn check_own_receipts(&mut self) {
        self.core.recovery.check(&mut self.core.state);
    }

    fn decide(&mut self) -> Result<()> {
        // Deleting from a shared store needs the write lock.
        if self.core.is_shared() {
            self.core.prune()?;
        }
        self.decide_inputs()
    }

    fn complete(&mut self, commit: PendingCommit) -> (Changes, Vec<SequencedEffect>) {
        let (mut changes, effects) = self.core.state.complete(commit);
        if self.core.is_shared() {
            changes.peer_messages = self.core.peers.take_messages(&effects);
        }
        (changes, effects)
    }

    fn write(&mut self, changes: &mut Changes) -> Result<()> {
        let Core { context, store, state, retention, worked_at, .. } = &mut self.core;
        let has_deleted = retention.take_needs_commit();
        if changes.is_empty() && !has_deleted && !self.stopping {
            return store.end();
        }
        changes.meta = Some(Meta { last_event: state.events.head(), ..state.ledger.meta() });
        context.metrics.commits.observe_closure_duration(|| store.commit(changes))?;
        if !changes.is_clock_only() {
            *worked_at = Some(Instant::now());
        }
        Ok(())
    }

    fn record_receipt(&mut self, _: &Changes) {
        self.core.recovery.record_commit(&mut self.core.state);
    }

    fn carry_out(&mut self, changes: &Changes, effects: Vec<SequencedEffect>) {
        let core = &mut self.core;
        if !changes.api_tokens.is_empty() {
            core.state.publish_api_tokens(&core.context);
        }
        let outputs = carry_out(effects, &mut core.links, &core.context);
        self.publish(&changes.events, outputs);
        let own_jobs = changes.job_states.iter().map(|(jid, _)| *jid);
        let changed_jobs = self.core.peers.take_changed_jobs().into_iter().chain(own_jobs);
        self.core.context.followers.wake(changed_jobs);
        self.send_replies();
    }

    fn abandon(self, error: &StoreError) {
        self.inputs.for_each(|input| input.refuse(&error.to_string()));
        self.replies.fail(error);
    }

    fn ledger(&mut self) -> &mut Ledger {
        &mut self.core.state.ledger
    }
}

impl<'a> Cycle<'a> {
    fn new(core: Core, inputs: Drain<'a, Input>, stopping: bool) -> Self {
        let replies = PendingReplies::default();
        Self { core, inputs, stopping, replies, memory_permits: Vec::new() }
    }

    /// Whether the store is shared, and its write lock would serve no purpose: the inputs only
    /// read, no timer is due, and no other master has committed anything that those inputs should
    /// see.
    fn only_reads(&mut self) -> Result<bool> {
        let core = &mut self.core;
        Ok(core.is_shared()
            && core.is_writable()
            && !self.stopping
            && core.cycle_due.is_some_and(|due| Instant::now() < due)
            && self.inputs.as_slice().iter().all(Input::only_reads)
            && core.store.is_caught_up()?)
    }

    /// Serves inputs that only read, or refuses the others if the store cannot be written to.
    /// Ledger time stands still.
    fn without_commit(mut self) -> Result<Self> {
        self.core.state.now_ms = wall_micros() / 1000;
        if let Err(error) = self.decide_inputs() {
            self.abandon(&error);
            return Err(error);
        }
        self.send_replies();
        Ok(self)
    }

    fn decide_inputs(&mut self) -> Result<()> {
        let Self { core, inputs, replies, memory_permits, .. } = self;
        inputs.try_for_each(|input| core.decide(input, replies, memory_permits))
    }

    /// Publishes the other masters' events and output, and then this commit's.
    fn publish(&mut self, pages: &[EventPage], own_outputs: Vec<SharedOutput>) {
        let core = &mut self.core;
        let (earlier_pages, mut outputs) = core.peers.take_unpublished();
        let hub = &core.context.hub;
        let has_subscribers = hub.advance(core.state.events.head());
        if !has_subscribers {
            return;
        }
        outputs.extend(own_outputs);
        let jobs = core.context.job_reader(&*core.store);
        let publisher = Publisher { hub, jobs, now_ms: core.state.now_ms };
        if let Err(error) = publisher.publish(earlier_pages.iter().chain(pages), outputs) {
            tracing::error!("cannot publish an event: {error}");
            hub.disconnect_all();
        }
    }

    /// Sends the replies that waited for the commit.
    fn send_replies(&mut self) {
        let core = &mut self.core;
        let replies = std::mem::take(&mut self.replies);
        for (reply, decision) in replies.decisions {
            let _ = reply.send(decision);
        }
        for (reply, response) in replies.worker_responses {
            let _ = reply.send(response);
        }
        if !replies.snapshots.is_empty() {
            let snapshot = Arc::new(core.state.fleet_snapshot());
            for reply in replies.snapshots {
                let _ = reply.send(snapshot.clone());
            }
        }
        for inspect in replies.inspections {
            inspect(&core.state.memory());
        }
        let jobs = core.context.job_reader(&*core.store);
        for (reply, answer) in replies.answers {
            let body = match answer {
                Answer::Ready(body) => Ok(body),
                Answer::Job(caller, jid) => {
                    jobs.get_job(&caller, jid.as_str()).map(reply::Body::Job)
                }
                Answer::Backup(cursor) => {
                    core.backups.page(cursor, jobs.store).map(reply::Body::Backup)
                }
            };
            let _ = reply.send(body.unwrap_or_else(RequestError::into_reply));
        }
    }
}
