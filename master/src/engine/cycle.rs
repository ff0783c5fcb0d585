//! One cycle of the commit loop: catch up, decide, commit, and only then act and answer.
//!
//! This file has the order of those steps. The work of each is in the part that [`Core`] calls.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use brine_ledger::records::{ChangeFeed, DataKind, EventPage, Meta, SharedOutput};
use brine_messages::Jid;
use brine_messages::v1::error::Kind;
use brine_messages::v1::{self, reply, request, worker_response};
use brine_store::{CheckpointReason, Result, Store, StoreArchive, StoreError};
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::admission::Admission;
use super::backups::Backups;
use super::commands::{Answer, Commands};
use super::context::Context;
use super::effects::carry_out;
use super::gauges::set_gauges;
use super::health::StoreHealth;
use super::links::Links;
use super::peers::Peers;
use super::publisher::Publisher;
use super::recovery::Recovery;
use super::retention::Retention;
use super::state::State;
use super::stopwatch::{Elapsed, Stopwatch};
use super::workers::WorkerCalls;
use crate::auth::access::Caller;
use crate::channels::input::{Decision, Input, Request};
use crate::host::clock::wall_micros;
use crate::minions::matching::FleetSnapshot;
use crate::query::follow::Followers;
use crate::query::send_reply;
use crate::request_error::{RequestError, error_reply, no_job};

/// While any timer runs, the engine wakes at least this often, so that it notices its own stalls.
const TICK: Duration = Duration::from_millis(500);
/// After this long without work, the master gives its free memory back to the system.
const IDLE_AFTER: Duration = Duration::from_secs(3);

/// The replies that a cycle has decided, and must hold back until its commit is durable.
#[derive(Default)]
struct PendingReplies {
    answers: Vec<(oneshot::Sender<reply::Body>, Answer)>,
    decisions: Vec<(oneshot::Sender<Decision>, Decision)>,
    worker_responses: Vec<(oneshot::Sender<worker_response::Body>, worker_response::Body)>,
    snapshots: Vec<oneshot::Sender<Arc<FleetSnapshot>>>,
}

impl PendingReplies {
    /// Tells the clients that the commit has failed. The other replies are dropped, which closes
    /// those minions' connections.
    fn fail(self, error: &StoreError) {
        let kind = if error.leaves_doubt() { Kind::InDoubt } else { Kind::Unavailable };
        for (reply, _) in self.answers {
            let _ = reply.send(error_reply(kind, error.to_string()));
        }
    }
}

/// An open store, and everything that is dropped with it when a commit fails.
pub struct Core {
    context: Arc<Context>,
    store: Box<dyn Store>,
    health: StoreHealth,
    state: State,
    admission: Admission,
    links: Links,
    peers: Peers,
    followers: Followers,
    backups: Backups,
    retention: Retention,
    recovery: Recovery,
    stopwatch: Stopwatch,
    /// When a commit last changed more than the clock. `None` once the memory has been released.
    worked_at: Option<Instant>,
}

impl Core {
    pub fn load(context: Arc<Context>, mut store: Box<dyn Store>) -> Result<Self> {
        let snapshot = store.load()?;
        store.end()?;
        let may_have_gone_back = snapshot.may_have_gone_back;
        let mut state = State::new(&context, snapshot, store.master());
        context.hub.advance(state.events.head());
        let recovery = Recovery::open(&context.config, may_have_gone_back);
        state.api_tokens.revoke_again(|hash| recovery.has_revoked(hash));
        state.publish_api_tokens(&context);
        Ok(Self {
            store,
            health: StoreHealth::default(),
            state,
            admission: Admission::new(context.capacity),
            links: Links::default(),
            peers: Peers::default(),
            followers: Followers::default(),
            backups: Backups::default(),
            retention: Retention::new(&context.config),
            recovery,
            stopwatch: Stopwatch::start(),
            worked_at: None,
            context,
        })
    }

    /// Makes a core that was just loaded read-only, until [`try_to_write`](Self::try_to_write).
    pub fn with_fault(self, fault: String) -> Self {
        Self { health: StoreHealth::with_fault(fault), ..self }
    }

    pub fn is_writable(&self) -> bool {
        self.health.fault().is_none()
    }

    /// Becomes writable if the store has space, and otherwise read-only.
    pub fn try_to_write(&mut self) {
        self.health.update(&mut *self.store);
        self.stopwatch = Stopwatch::start();
    }

    pub fn link_count(&self) -> usize {
        self.links.count()
    }

    /// How long the engine may wait for inputs before it must run a cycle anyway.
    pub fn next_wait(&mut self) -> Duration {
        let idle_at = self.worked_at.map(|at| at + IDLE_AFTER);
        let alarms = [self.followers.next_timeout(), idle_at].into_iter().flatten();
        let alarm = alarms.fold(self.retention.due(), Instant::min);
        let mut wait = alarm.saturating_duration_since(Instant::now());
        if let Some(due_ms) = self.state.ledger.next_due_in() {
            wait = wait.min(Duration::from_millis(due_ms)).min(TICK);
        }
        self.stopwatch.plan(wait);
        wait
    }

    /// Runs one cycle over `inputs`. After an error this core must be dropped.
    pub fn cycle(&mut self, mut inputs: impl Iterator<Item = Input>, stopping: bool) -> Result<()> {
        let mut replies = PendingReplies::default();
        // Held to the end of the cycle, so that large messages count until they are committed.
        let mut memory_permits = Vec::new();
        let decided = self.begin().and_then(|()| {
            inputs.try_for_each(|input| self.decide(input, &mut replies, &mut memory_permits))
        });
        match decided.and_then(|()| self.commit(stopping)) {
            Ok(changed_jobs) => self.send_replies(replies, &changed_jobs),
            Err(error) => {
                inputs.for_each(|input| input.refuse(&error.to_string()));
                replies.fail(&error);
                return Err(error);
            }
        }
        self.maintain(stopping)?;
        self.store.end()
    }

    fn is_shared(&self) -> bool {
        self.store.master().is_some()
    }

    /// Brings the state up to date. On a shared store this takes the write lock, which
    /// [`commit`](Self::commit) releases.
    fn begin(&mut self) -> Result<()> {
        if !self.is_shared() || !self.is_writable() {
            self.read_clocks();
            if self.is_writable() {
                self.recovery.check(&mut self.state);
            }
            return Ok(());
        }
        let others: Vec<_> = self.state.ledger.others().map(|(master, _)| master).collect();
        let feed = self.store.begin(&others)?;
        // Read the clock after taking the lock: the other masters' commits already include the time
        // that this one has waited.
        self.read_clocks();
        self.catch_up(feed);
        self.recovery.check(&mut self.state);
        self.prune()
    }

    fn read_clocks(&mut self) {
        let wall = wall_micros();
        self.state.now_ms = wall / 1000;
        match self.stopwatch.lap() {
            _ if !self.is_writable() => {}
            Elapsed::Worked(worked_ms) => self.state.ledger.advance(worked_ms, wall),
            Elapsed::Stalled { worked_ms, length } => {
                tracing::warn!(?length, "the master was stalled; that time is not counted");
                self.state.ledger.advance(worked_ms, wall);
                // A shorter stall drops no link. If every stall renewed every wait, a disk that is
                // slow once a minute would keep runs open for ever. On a shared store the ledger
                // sees from the change feed whether all masters were away.
                if length >= self.context.config.lost_after / 4 && !self.is_shared() {
                    self.state.ledger.resume();
                }
            }
        }
    }

    fn catch_up(&mut self, feed: ChangeFeed) {
        self.state.ledger.catch_up(&feed);
        self.state.ledger.set_backing_up(self.backups.in_progress());
        for changes in feed.commits {
            if !changes.is_clock_only() {
                self.worked_at = Some(Instant::now());
            }
            self.state.apply_remote(&changes, &self.context);
            self.peers.receive(changes, &self.state.ledger, &self.links);
        }
    }

    /// Applies one input to the state in memory.
    fn decide(
        &mut self,
        input: Input,
        replies: &mut PendingReplies,
        memory_permits: &mut Vec<OwnedSemaphorePermit>,
    ) -> Result<()> {
        let Self { context, store, health, state, .. } = self;
        match input {
            Input::Request(request) => self.decide_request(*request, replies)?,
            Input::Snapshot(reply) => replies.snapshots.push(reply),
            Input::Check { sets_gauges, reply } => {
                if sets_gauges {
                    set_gauges(context, state, &**store, &self.links, self.followers.count());
                }
                let _ = reply.send(health.check(&mut **store));
            }
            other if health.fault().is_some() => other.refuse(health.fault().unwrap_or_default()),
            Input::Admit(admit) => {
                let decision =
                    self.admission.admit(*admit, state, &mut self.links, &mut self.peers);
                replies.decisions.push(decision);
            }
            Input::Message { minion, link, body, memory_permit, bulk_permit } => {
                drop(bulk_permit);
                memory_permits.extend(memory_permit);
                state.ledger.receive(&minion, link, body, &StoreArchive(&**store))?;
            }
            Input::Grains { minion, link, grains }
                if state.ledger.link_of(&minion) == Some(link) =>
            {
                state.data[DataKind::Grains].set(&minion, &grains)
            }
            Input::Closed { minion, link, reason } => state.ledger.closed(&minion, link, &reason),
            Input::FromWorker(call) if state.ledger.link_of(&call.minion) == Some(call.link) => {
                let jobs = context.job_reader(&**store);
                let mut calls = WorkerCalls { context, state, jobs, health };
                let response = calls.serve(&call.minion, call.body, call.module)?;
                replies.worker_responses.push((call.reply, response));
            }
            // The first two come from a link that has been replaced. The others only wake the engine.
            Input::FromWorker(_) | Input::Grains { .. } | Input::PeerCommitted | Input::Stop => {}
        }
        Ok(())
    }

    /// A refusal is sent at once, as it has changed nothing. Any other reply waits for the commit.
    fn decide_request(&mut self, request: Request, replies: &mut PendingReplies) -> Result<()> {
        let Request { caller, body, prepared, reply } = request;
        let answer = match body {
            request::Body::DeleteJob(delete) => self.delete_job(&caller, &delete.job),
            body => {
                let Self { context, store, health, state, .. } = self;
                let jobs = context.job_reader(&**store);
                Commands { context, state, jobs, health }.decide(caller, body, prepared)
            }
        };
        match answer {
            Ok(answer) => replies.answers.push((reply, answer)),
            Err(RequestError::Refused(kind, message)) => {
                drop(reply.send(error_reply(kind, message)))
            }
            // Damage is met by a look-up, before anything has changed, so the cycle can go on.
            Err(RequestError::Store(error)) if error.is_damage() => {
                drop(reply.send(error_reply(Kind::Unavailable, error.to_string())))
            }
            Err(RequestError::Store(error)) => {
                let _ = reply.send(error_reply(Kind::InDoubt, error.to_string()));
                return Err(error);
            }
        }
        Ok(())
    }

    /// The one command that writes to the store itself, and not to the state.
    fn delete_job(&mut self, caller: &Caller, name: &str) -> Result<Answer, RequestError> {
        let jid = self.context.job_reader(&*self.store).jid_named(name)?;
        self.health.require_writable()?;
        if !self.retention.delete_job(
            jid,
            &mut *self.store,
            &self.state.ledger,
            &mut self.backups,
        )? {
            return Err(no_job(name));
        }
        tracing::info!(%jid, user = &*caller.name, "deleted a job");
        Ok(Answer::Ready(reply::Body::JobDeleted(v1::JobDeleted { jid: jid.to_string() })))
    }

    /// Writes the cycle's changes with one sync, and then carries out their effects. Returns the
    /// jobs that this or another master has changed.
    fn commit(&mut self, stopping: bool) -> Result<BTreeSet<Jid>> {
        if !self.is_writable() {
            return Ok(BTreeSet::new());
        }
        let (mut changes, mut effects) = self.state.take_commit();
        if self.is_shared() {
            changes.peer_messages = self.peers.take_messages(&effects);
        }
        let receipts = self.state.ledger.number_commit(&mut changes);
        effects.splice(..0, receipts.into_iter().map(|receipt| (0, receipt)));

        let has_deleted = self.retention.take_needs_commit();
        if stopping || has_deleted || !changes.is_empty() {
            changes.meta =
                Some(Meta { last_event: self.state.events.head(), ..self.state.ledger.meta() });
            self.context
                .metrics
                .commits
                .observe_closure_duration(|| self.store.commit(&changes))?;
            if !changes.is_clock_only() {
                self.worked_at = Some(Instant::now());
            }
        } else {
            self.store.end()?;
        }

        self.recovery.record_commit(&mut self.state);
        if !changes.api_tokens.is_empty() {
            self.state.publish_api_tokens(&self.context);
        }
        let outputs = carry_out(effects, &mut self.links, &self.context);
        self.publish(&changes.events, outputs);
        let mut changed_jobs = self.peers.take_changed_jobs();
        changed_jobs.extend(changes.job_states.iter().map(|(jid, _)| *jid));
        Ok(changed_jobs)
    }

    /// Publishes the other masters' events and output, and then this commit's.
    fn publish(&mut self, pages: &[EventPage], own_outputs: Vec<SharedOutput>) {
        let (earlier_pages, mut outputs) = self.peers.take_unpublished();
        let hub = &self.context.hub;
        let has_subscribers = hub.advance(self.state.events.head());
        if !has_subscribers {
            return;
        }
        outputs.extend(own_outputs);
        let jobs = self.context.job_reader(&*self.store);
        let publisher = Publisher { hub, jobs, now_ms: self.state.now_ms };
        if let Err(error) = publisher.publish(earlier_pages.iter().chain(pages), outputs) {
            tracing::error!("cannot publish an event: {error}");
            hub.disconnect_all();
        }
    }

    /// Sends the replies that waited for the commit, and answers the queries.
    fn send_replies(&mut self, replies: PendingReplies, changed_jobs: &BTreeSet<Jid>) {
        for (reply, decision) in replies.decisions {
            let _ = reply.send(decision);
        }
        for (reply, response) in replies.worker_responses {
            let _ = reply.send(response);
        }
        if !replies.snapshots.is_empty() {
            let snapshot = Arc::new(self.state.fleet_snapshot());
            for reply in replies.snapshots {
                let _ = reply.send(snapshot.clone());
            }
        }
        let view = self.state.view(&self.context, &*self.store);
        for (reply, answer) in replies.answers {
            match answer {
                Answer::Ready(body) => drop(reply.send(body)),
                Answer::Query(caller, request::Body::Follow(follow)) => {
                    self.followers.add(&view, caller, follow, reply)
                }
                Answer::Query(_, request::Body::ReadBackup(read)) => {
                    let page = self.backups.page(read.cursor, view.jobs.store);
                    send_reply(reply, page.map(reply::Body::Backup));
                }
                Answer::Query(caller, query) => send_reply(reply, view.answer(&caller, query)),
            }
        }
        self.followers.serve(&view, changed_jobs);
    }

    fn prune(&mut self) -> Result<()> {
        let State { ledger, now_ms, .. } = &self.state;
        self.retention.prune(&mut *self.store, ledger, &mut self.backups, *now_ms)
    }

    /// Housekeeping, which comes last so that no reply waits for it.
    fn maintain(&mut self, stopping: bool) -> Result<()> {
        // A shared store was pruned in `begin`, under the write lock.
        if !self.is_shared() {
            self.prune()?;
        }
        self.retention.prune_parcels(&self.context.parcels, &*self.store, self.state.now_ms)?;
        if self.is_writable() {
            self.store.tidy()?;
            let reason = if stopping { CheckpointReason::Stop } else { CheckpointReason::Routine };
            self.store.checkpoint(reason)?;
        }
        if self.worked_at.take_if(|at| at.elapsed() >= IDLE_AFTER).is_some() {
            brine_sys::memory::release_heap();
        }
        Ok(())
    }
}
