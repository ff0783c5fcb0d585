//! One cycle of the commit loop: catch up, decide, commit, and only then act.
//!
//! The protocol's safety rests on the order of the steps in [`Cycle::commit`] and [`Cycle::serve`].

use std::sync::Arc;
use std::vec::Drain;

use brine_ledger::records::{ChangeFeed, Changes, EventPage, Meta, SharedOutput};
use brine_messages::v1::reply;
use brine_store::Result;
use tokio::sync::OwnedSemaphorePermit;

use super::commands::Answer;
use super::core::Core;
use super::effects::carry_out;
use super::event_log::SequencedEffect;
use super::publisher::Batch;
use super::replies::PendingReplies;
use super::stopwatch::Elapsed;
use crate::channels::input::Input;
use crate::request_error::RequestError;

/// Runs one cycle over `inputs`. After an error every input has been refused, and the core is gone,
/// with its links and with a ledger that is ahead of the store.
pub fn run(core: Core, inputs: Drain<Input>, stopping: bool) -> Result<Core> {
    let replies = PendingReplies::default();
    let mut cycle = Cycle { core, inputs, stopping, replies, memory_permits: Vec::new() };
    match cycle.serve() {
        Ok(()) => Ok(cycle.core),
        Err(error) => {
            cycle.inputs.for_each(|input| input.refuse(&error.to_string()));
            cycle.replies.fail(&error);
            Err(error)
        }
    }
}

struct Cycle<'a> {
    core: Core,
    inputs: Drain<'a, Input>,
    /// This is the last cycle, which commits the clock even if nothing else has changed.
    stopping: bool,
    replies: PendingReplies,
    /// Held until the commit, so that large messages count against their memory limit until then.
    memory_permits: Vec<OwnedSemaphorePermit>,
}

impl Cycle<'_> {
    fn serve(&mut self) -> Result<()> {
        let only_reads = self.only_reads()?;
        if self.core.is_writable() && !only_reads {
            let (changes, effects) = self.commit()?;
            self.core.recovery.record_commit(&mut self.core.state);
            self.carry_out(changes, effects);
        } else {
            // Inputs that would write are refused, and ledger time stands still.
            self.core.state.now_ms = self.core.context.platform.wall_micros() / 1000;
            self.decide_inputs()?;
        }
        self.send_replies();
        self.memory_permits.clear();
        if !only_reads {
            self.core.cycle_due = None;
            self.core.maintain(self.stopping)?;
        }
        self.core.store.end()
    }

    /// Decides the inputs, and returns once their changes are durable. It sends nothing that
    /// depends on them (rule 11).
    fn commit(&mut self) -> Result<(Changes, Vec<SequencedEffect>)> {
        let others = Vec::from_iter(self.core.state.ledger.others().map(|(master, _)| master));
        let feed = self.core.store.begin(&others)?;
        // Read the clock after taking the lock: the other masters' commits already include the time
        // that this master has waited.
        self.advance_clock();
        self.catch_up(feed);
        self.core.recovery.check(&mut self.core.state);

        // Deleting from a shared store needs the write lock.
        if self.core.is_shared() {
            self.core.prune()?;
        }
        self.decide_inputs()?;
        let core = &mut self.core;
        core.state.ledger.expire();

        let commit = core.state.ledger.take_commit();
        let (mut changes, mut effects) = core.state.complete(commit);
        if core.is_shared() {
            changes.peer_messages = core.peers.take_messages(&effects);
        }
        // A commit gets a number only if it changes more than the clock, which is known only now.
        // Its receipts go out before its other effects, so that a minion has the receipt before it
        // acts on the commit.
        let receipts = core.state.ledger.number_commit(&mut changes);
        effects.splice(..0, receipts.into_iter().map(SequencedEffect::from));
        self.write(&mut changes)?;
        Ok((changes, effects))
    }

    fn advance_clock(&mut self) {
        let core = &mut self.core;
        let wall = core.context.platform.wall_micros();
        core.state.now_ms = wall / 1000;
        match core.stopwatch.lap(core.now()) {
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

    /// Applies what the other masters have committed (rule 15).
    fn catch_up(&mut self, feed: ChangeFeed) {
        let core = &mut self.core;
        core.state.ledger.catch_up(&feed);
        core.state.ledger.set_backing_up(core.context.backups.in_progress());
        for changes in feed.commits {
            if !changes.is_clock_only() {
                core.worked_at = Some(core.now());
            }
            core.state.apply_remote(&changes, &core.context);
            core.peers.receive(changes, &core.state.ledger, &core.links);
        }
    }

    /// Commits, and releases the write lock.
    fn write(&mut self, changes: &mut Changes) -> Result<()> {
        let Core { context, store, state, retention, worked_at, .. } = &mut self.core;
        let has_deleted = retention.take_needs_commit();
        if changes.is_empty() && !has_deleted && !self.stopping {
            return store.end();
        }
        changes.meta = Some(Meta { last_event: state.events.head(), ..state.ledger.meta() });
        context.metrics.commits.observe_closure_duration(|| store.commit(changes))?;
        if !changes.is_clock_only() {
            *worked_at = Some(context.platform.now());
        }
        Ok(())
    }

    /// Sends the messages and events that have waited for the commit.
    fn carry_out(&mut self, changes: Changes, effects: Vec<SequencedEffect>) {
        let core = &mut self.core;
        if !changes.api_tokens.is_empty() {
            core.state.publish_api_tokens(&core.context);
        }
        let outputs = carry_out(effects, &mut core.links, &core.context);
        let own_jobs = changes.job_states.iter().map(|(jid, _)| *jid);
        core.context.followers.wake(core.peers.take_changed_jobs().into_iter().chain(own_jobs));
        self.publish(changes.events, outputs);
    }

    /// Whether the store is shared, and its write lock would serve no purpose: the inputs only
    /// read, no timer is due, and no other master has committed anything that those inputs should
    /// see.
    fn only_reads(&mut self) -> Result<bool> {
        let core = &mut self.core;
        Ok(core.is_shared()
            && core.is_writable()
            && !self.stopping
            && core.cycle_due.is_some_and(|due| core.now() < due)
            && self.inputs.as_slice().iter().all(Input::only_reads)
            && core.store.is_caught_up()?)
    }

    fn decide_inputs(&mut self) -> Result<()> {
        let Self { core, inputs, replies, memory_permits, .. } = self;
        inputs.try_for_each(|input| core.decide(input, replies, memory_permits))
    }

    /// Publishes the other masters' events and output, and then this commit's.
    fn publish(&mut self, own_pages: Vec<EventPage>, own_outputs: Vec<SharedOutput>) {
        let core = &mut self.core;
        let (mut pages, mut outputs) = core.peers.take_unpublished();
        pages.extend(own_pages);
        outputs.extend(own_outputs);
        let has_events = !pages.is_empty() || !outputs.is_empty();
        if let Some(audience) = core.context.hub.advance(core.state.events.head(), has_events) {
            let store = core.readers.clone();
            let now_ms = core.state.now_ms;
            core.context.publisher.send(Batch { audience, store, pages, outputs, now_ms });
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
            };
            let _ = reply.send(body.unwrap_or_else(RequestError::into_reply));
        }
    }
}
