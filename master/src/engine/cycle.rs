//! One turn of the engine: decide, commit, and then tell.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use brine_ledger::keys::Keys;
use brine_ledger::records::Meta;
use brine_ledger::revocations::Revocations;
use brine_ledger::{Ledger, LinkId, Settings};
use brine_messages::duration::millis;
use brine_messages::random;
use brine_messages::v1::error::Kind;
use brine_messages::v1::{reply, request, worker_response};
use brine_store::{CheckpointReason, Result, Store, StoreArchive, StoreError};
use tokio::sync::oneshot;

use super::admission::LinkHandle;
use super::backups::Backups;
use super::events::EventLog;
use super::peers::Peers;
use super::queries::Follower;
use super::recovery::Recovery;
use super::retention::Retention;
use super::stopwatch::{Elapsed, Stopwatch, wall_micros};
use super::{Context, Decision, Input, Request, RequestError, error_reply};
use crate::access::Caller;
use crate::api_tokens::ApiTokens;
use crate::compressed::CompressedRecords;
use crate::grains::Grains;
use crate::net::targeting::Snapshot;

/// While any wait runs, the engine wakes this often, so that it can notice its own stalls.
const TICK: Duration = Duration::from_millis(500);

const IDLE_AFTER: Duration = Duration::from_secs(3);

/// A reply that waits for the commit.
pub(super) enum Answer {
    Ready(reply::Body),
    /// To be read from the store.
    Query(Caller, request::Body),
}

#[derive(Default)]
struct PendingReplies {
    answers: Vec<(oneshot::Sender<reply::Body>, Answer)>,
    decisions: Vec<(oneshot::Sender<Decision>, Decision)>,
    worker_responses: Vec<(oneshot::Sender<worker_response::Body>, worker_response::Body)>,
    snapshots: Vec<oneshot::Sender<Arc<Snapshot>>>,
    memory_permits: Vec<tokio::sync::OwnedSemaphorePermit>,
}

pub struct Core {
    pub(super) context: Arc<Context>,
    pub(super) store: Box<dyn Store>,
    pub(super) ledger: Ledger,
    pub(super) keys: Keys,
    pub(super) api_tokens: ApiTokens,
    pub(super) grains: Grains,
    /// A `v1::Mine` for each minion that has one.
    pub(super) mine: CompressedRecords,
    pub(super) events: EventLog,
    pub(super) links: HashMap<LinkId, LinkHandle>,
    /// When the log last said that descriptors cap the fleet.
    pub(super) logged_limit_at: Option<Instant>,
    pub(super) peers: Peers,
    pub(super) followers: Vec<Follower>,
    pub(super) backups: Backups,
    pub(super) retention: Retention,
    pub(super) recovery: Recovery,
    pub(super) now_ms: u64,
    stopwatch: Stopwatch,
    /// Of the last commit, until the master has rested since.
    pub(super) worked_at: Option<Instant>,
    /// Why nothing can be written. There are then no links, and ledger time stands still.
    fault: Option<String>,
    /// When the store was last asked for room, and what it lacked.
    room: Option<(Instant, Option<String>)>,
}

impl Core {
    pub fn load(context: Arc<Context>, mut store: Box<dyn Store>) -> Result<Self> {
        let config = &context.config;
        let mut snapshot = store.load()?;
        store.end()?;
        let settings = Settings {
            lost_after_ms: millis(config.lost_after),
            max_runs: config.max_runs,
            max_loaded_bytes: config.keep_jobs_bytes,
            receipt_key: context.receipt_key,
            term_id: u64::from_le_bytes(random::bytes()),
        };
        let meta = snapshot.meta;
        let now = wall_micros();
        let mut ledger = match store.master() {
            Some(me) => Ledger::join(settings, &mut snapshot, (me, context.name.clone()), now),
            None => Ledger::new(settings, &mut snapshot, now),
        };
        let unlinked_at_ms = store.master().is_none().then_some(meta.written_at_ms);
        let mut keys =
            Keys::new(config.auto_accept, snapshot.keys, snapshot.tokens, unlinked_at_ms);
        keys.revocations = Revocations::new(snapshot.revocations);
        for (id, record) in keys.after(None).filter(|(_, record)| record.last_seen_at_ms.is_some())
        {
            ledger.remember(id, record.last_seen_at_ms);
        }
        context.hub.advance(snapshot.meta.last_event);
        let recovery = Recovery::open(config, snapshot.may_have_gone_back);
        let mut api_tokens = ApiTokens::new(snapshot.api_tokens);
        api_tokens.revoke_again(|hash| recovery.has_revoked(hash));
        context.token_index.send_replace(api_tokens.token_index(config));
        Ok(Self {
            api_tokens,
            recovery,
            grains: Grains(CompressedRecords::new(snapshot.grains)),
            mine: CompressedRecords::new(snapshot.mine),
            events: EventLog::after(snapshot.meta.last_event),
            retention: Retention::new(config),
            context,
            store,
            ledger,
            keys,
            links: HashMap::new(),
            logged_limit_at: None,
            peers: Peers::default(),
            followers: Vec::new(),
            backups: Backups::default(),
            now_ms: 0,
            stopwatch: Stopwatch::start(),
            worked_at: None,
            fault: None,
            room: None,
        })
    }

    pub fn with_fault(self, fault: String) -> Self {
        Self { fault: Some(fault), ..self }
    }

    pub fn fault(&self) -> Option<&str> {
        self.fault.as_deref()
    }

    /// Why a job would be refused. An idle master has met no fault, however full its disk.
    fn obstacle(&mut self) -> Option<String> {
        // Anyone may ask, and looking costs a sync.
        if self.fault.is_none() && self.room.as_ref().is_none_or(|(at, _)| at.elapsed() > TICK) {
            let lack = self.store.check_space().err().map(|error| error.to_string());
            self.room = Some((Instant::now(), lack));
        }
        self.fault.clone().or_else(|| self.room.clone()?.1)
    }

    /// Goes to work if the store has room.
    pub fn try_to_write(&mut self) {
        let fault = self.store.check_space().err().map(|error| error.to_string());
        match (&self.fault, &fault) {
            (Some(_), None) => tracing::info!("the store works again"),
            (None, Some(fault)) => tracing::error!("{fault}"),
            _ => {}
        }
        self.fault = fault;
        self.stopwatch = Stopwatch::start();
    }

    pub fn next_wait(&mut self) -> Duration {
        let timer = self.ledger.next_due_in().map(|due| Duration::from_millis(due).min(TICK));
        let alarm = self
            .followers
            .iter()
            .map(|follower| follower.until)
            .chain(self.worked_at.map(|at| at + IDLE_AFTER))
            .fold(self.retention.due, Instant::min);
        let wait =
            alarm.saturating_duration_since(Instant::now()).min(timer.unwrap_or(Duration::MAX));
        self.stopwatch.plan(wait);
        wait
    }

    /// After an error this core must be dropped.
    pub fn cycle(&mut self, mut inputs: impl Iterator<Item = Input>, stopping: bool) -> Result<()> {
        let mut pending = PendingReplies::default();
        let decided = self
            .begin()
            .and_then(|()| inputs.try_for_each(|input| self.decide(input, &mut pending)));
        let changed_jobs = match decided.and_then(|()| self.commit(stopping)) {
            Ok(changed_jobs) => changed_jobs,
            Err(error) => {
                inputs.for_each(|input| input.refuse(&error.to_string()));
                self.fail_replies(pending, &error);
                return Err(error);
            }
        };
        for (reply, decision) in pending.decisions {
            let _ = reply.send(decision);
        }
        for (reply, response) in pending.worker_responses {
            let _ = reply.send(response);
        }
        if !pending.snapshots.is_empty() {
            let snapshot = Arc::new(self.snapshot());
            pending.snapshots.into_iter().for_each(|reply| drop(reply.send(snapshot.clone())));
        }
        for (reply, answer) in pending.answers {
            match answer {
                Answer::Ready(body) => drop(reply.send(body)),
                Answer::Query(caller, query) => self.query(&caller, query, reply),
            }
        }
        self.serve_followers(&changed_jobs);
        if !self.is_shared() {
            self.prune()?;
        }
        self.prune_parcels()?;
        if self.fault.is_none() {
            self.store.tidy()?;
            self.store.checkpoint(if stopping {
                CheckpointReason::Stop
            } else {
                CheckpointReason::Routine
            })?;
        }
        self.rest();
        self.store.end()
    }

    pub(super) fn is_shared(&self) -> bool {
        self.store.master().is_some()
    }

    fn begin(&mut self) -> Result<()> {
        if !self.is_shared() || self.fault.is_some() {
            self.read_clocks();
            if self.fault.is_none() {
                self.check_commit_record();
            }
            return Ok(());
        }
        let others: Vec<_> = self.ledger.others().map(|(master, _)| master).collect();
        let feed = self.store.begin(&others)?;
        // Only now, or time that is in the news would count twice.
        self.read_clocks();
        self.catch_up(feed);
        self.check_commit_record();
        self.prune()
    }

    /// Gives back the memory that a burst of work has left free.
    fn rest(&mut self) {
        if self.worked_at.take_if(|at| at.elapsed() >= IDLE_AFTER).is_some() {
            brine_sys::memory::release_heap();
        }
    }

    fn read_clocks(&mut self) {
        let wall = wall_micros();
        self.now_ms = wall / 1000;
        match self.stopwatch.lap() {
            _ if self.fault.is_some() => {}
            Elapsed::Worked(worked_ms) => self.ledger.advance(worked_ms, wall),
            Elapsed::Stalled { worked_ms, length } => {
                tracing::warn!(?length, "the master was stalled; that time is not counted");
                self.ledger.advance(worked_ms, wall);
                // A shorter stall costs no link. If each one renewed every wait, a disk that is
                // slow once a minute would keep runs open for ever.
                // With several masters, the news tell whether all of them were away.
                if length >= self.context.config.lost_after / 4 && !self.is_shared() {
                    self.ledger.resume();
                }
            }
        }
    }

    fn decide(&mut self, input: Input, pending: &mut PendingReplies) -> Result<()> {
        match input {
            Input::Request(request) => {
                let Request { caller, body, prepared, reply } = *request;
                match self.command(caller, body, prepared) {
                    Ok(answer) => pending.answers.push((reply, answer)),
                    Err(RequestError::Refused(kind, message)) => {
                        drop(reply.send(error_reply(kind, message)))
                    }
                    // It was met by a look-up, before anything changed.
                    Err(RequestError::Store(error)) if error.is_damage() => {
                        drop(reply.send(error_reply(Kind::Unavailable, error.to_string())))
                    }
                    Err(RequestError::Store(error)) => {
                        let _ = reply.send(error_reply(Kind::InDoubt, error.to_string()));
                        return Err(error);
                    }
                }
            }
            Input::Snapshot(reply) => pending.snapshots.push(reply),
            Input::Check { sets_gauges, reply } => {
                if sets_gauges {
                    self.set_gauges();
                }
                let _ = reply.send(self.obstacle());
            }
            other if self.fault.is_some() => other.refuse(self.fault().unwrap_or_default()),
            Input::Admit(admit) => pending.decisions.push(self.admit(*admit)),
            Input::Message { minion, link, body, memory_permit, bulk_permit } => {
                drop(bulk_permit);
                pending.memory_permits.extend(memory_permit);
                self.ledger.receive(&minion, link, body, &StoreArchive(&*self.store))?;
            }
            Input::Grains { minion, link, grains }
                if self.ledger.link_of(&minion) == Some(link) =>
            {
                self.grains.0.set(&minion, &grains)
            }
            Input::Closed { minion, link, reason } => self.ledger.closed(&minion, link, &reason),
            Input::FromWorker(request)
                if self.ledger.link_of(&request.minion) == Some(request.link) =>
            {
                pending.worker_responses.push((
                    request.reply,
                    self.serve_worker(&request.minion, request.body, request.module)?,
                ));
            }
            Input::FromWorker(_) | Input::Grains { .. } | Input::PeerCommitted | Input::Stop => {}
        }
        Ok(())
    }

    /// Returns the jobs that changed.
    fn commit(&mut self, stopping: bool) -> Result<BTreeSet<brine_messages::Jid>> {
        if self.fault.is_some() {
            return Ok(BTreeSet::new());
        }
        self.ledger.expire();
        let mut commit = self.ledger.take_commit();
        self.note_presence(&commit.effects);
        for change in self.keys.take_changes(&mut commit.changes) {
            self.note_key(change);
        }
        commit.changes.api_tokens = self.api_tokens.take_changes();
        commit.changes.grains = self.grains.0.take_changes();
        commit.changes.mine = self.mine.take_changes();
        let mut effects = self.note_effects(commit.effects);
        commit.changes.events = self.events.take_pages(self.now_ms);
        if self.is_shared() {
            commit.changes.peer_messages = self.peers.take_messages(&effects);
        }
        let receipts = self.ledger.number_commit(&mut commit.changes);
        effects.splice(..0, receipts.into_iter().map(|receipt| (0, receipt)));
        let has_deleted = std::mem::take(&mut self.retention.needs_commit);
        if stopping || has_deleted || !commit.changes.is_empty() {
            commit.changes.meta =
                Some(Meta { last_event: self.events.head(), ..self.ledger.meta() });
            self.context
                .metrics
                .commits
                .observe_closure_duration(|| self.store.commit(&commit.changes))?;
            self.worked_at =
                (!commit.changes.is_clock_only()).then(Instant::now).or(self.worked_at);
        } else {
            self.store.end()?;
        }
        self.update_commit_record();
        if !commit.changes.api_tokens.is_empty() {
            self.context
                .token_index
                .send_replace(self.api_tokens.token_index(&self.context.config));
        }
        self.carry_out(effects, &commit.changes.events);
        let mut changed_jobs = std::mem::take(&mut self.peers.changed_jobs);
        changed_jobs.extend(commit.changes.job_states.iter().map(|(jid, _)| *jid));
        Ok(changed_jobs)
    }

    fn fail_replies(&mut self, pending: PendingReplies, error: &StoreError) {
        let kind = if error.leaves_doubt() { Kind::InDoubt } else { Kind::Unavailable };
        for (reply, _) in pending.answers {
            let _ = reply.send(error_reply(kind, error.to_string()));
        }
    }
}
