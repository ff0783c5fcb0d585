//! The engine's steps of one cycle. [`brine_ledger::cycle::run`] has their order.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;
use std::vec::Drain;

use brine_ledger::cycle::{self, Steps};
use brine_ledger::records::{ChangeFeed, Changes, EventPage, Meta, SharedOutput};
use brine_ledger::{Ledger, PendingCommit};
use brine_messages::Jid;
use brine_messages::v1::{reply, request};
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
use crate::query::send_reply;

/// Runs one cycle over `inputs`. After an error the core is gone, and every input has been refused.
pub fn run(core: Core, inputs: Drain<Input>, stopping: bool) -> Result<Core> {
    let is_writable = core.is_writable();
    let cycle = Cycle::new(core, inputs, stopping);
    let Cycle { mut core, .. } = match is_writable {
        true => cycle::run(cycle)?,
        false => cycle.without_commit()?,
    };
    core.maintain(stopping)?;
    core.store.end()?;
    Ok(core)
}

struct Cycle<'a> {
    core: Core,
    inputs: Drain<'a, Input>,
    /// This is the last cycle, which commits the clock even if nothing else has changed.
    stopping: bool,
    replies: PendingReplies,
    /// Held to the end of the cycle, so that large messages count until they are committed.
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
                // A shorter stall drops no link. If every stall renewed every wait, a disk that is
                // slow once a minute would keep runs open for ever. On a shared store the ledger
                // sees from the change feed whether all masters were away.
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
        let mut changed_jobs = core.peers.take_changed_jobs();
        changed_jobs.extend(changes.job_states.iter().map(|(jid, _)| *jid));
        self.publish(&changes.events, outputs);
        self.send_replies(&changed_jobs);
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

    /// Serves inputs that can change nothing. Ledger time stands still.
    fn without_commit(mut self) -> Result<Self> {
        self.core.state.now_ms = wall_micros() / 1000;
        if let Err(error) = self.decide_inputs() {
            self.abandon(&error);
            return Err(error);
        }
        self.send_replies(&BTreeSet::new());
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

    /// Sends the replies that waited for the commit, and answers the queries.
    fn send_replies(&mut self, changed_jobs: &BTreeSet<Jid>) {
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
        let view = core.state.view(&core.context, &*core.store);
        for (reply, answer) in replies.answers {
            match answer {
                Answer::Ready(body) => drop(reply.send(body)),
                Answer::Query(caller, request::Body::Follow(follow)) => {
                    core.followers.add(&view, caller, follow, reply)
                }
                Answer::Query(_, request::Body::ReadBackup(read)) => {
                    let page = core.backups.page(read.cursor, view.jobs.store);
                    send_reply(reply, page.map(reply::Body::Backup));
                }
                Answer::Query(caller, query) => send_reply(reply, view.answer(&caller, query)),
            }
        }
        core.followers.serve(&view, changed_jobs);
    }
}
