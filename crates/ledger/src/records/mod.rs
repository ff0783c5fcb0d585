//! The records that the master stores, as protobuf. Fields may be added; a tag is never reused.
//!
//! *Ledger time* counts only the milliseconds in which a master was working (rule 10). Fields that
//! end in `_at_ms` are Unix times.

mod changes;
mod kinds;

use brine_messages::v1::{
    ApiToken, Call, Count, Event, KeyState, Module, Outcome, RunOutput, Status, Target,
};
use bytes::Bytes;
use prost::Message;

pub use changes::{
    Archive, CHUNK_HEADER, ChangeFeed, Changes, OpenJob, OutputWrite, RunWrite, Snapshot,
    stored_size,
};
pub use kinds::{ByKind, DataKind};

/// The store's clocks and counters.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Meta {
    /// Ledger time.
    #[prost(uint64, tag = "1")]
    pub clock_ms: u64,
    #[prost(uint64, tag = "2")]
    pub written_at_ms: u64,
    /// The newest jid, as a Unix time.
    #[prost(uint64, tag = "3")]
    pub last_jid_micros: u64,
    /// The newest event's sequence number.
    #[prost(uint64, tag = "4")]
    pub last_event: u64,
    /// In ledger time: no minion is lost for its silence before this (rule 10).
    #[prost(uint64, tag = "5")]
    pub earliest_loss_ms: u64,
    /// The number of the latest commit that changed more than the clock (rule 17).
    #[prost(uint64, tag = "6")]
    pub commit: u64,
    // Tag 7 is taken: some stores have it.
}

/// Which commits the store has (rule 17).
#[derive(Clone, PartialEq, Message)]
pub struct Timeline {
    /// Oldest first. Each term has made the commits from its `first_commit` up to the next term's.
    #[prost(message, repeated, tag = "1")]
    pub terms: Vec<Term>,
    /// The ids of terms of which commits are known to be lost. Their runs have been dealt with.
    #[prost(fixed64, repeated, tag = "2")]
    pub lost_terms: Vec<u64>,
    /// The `began_at_ms` of the last term in which a master has reported that the store went back.
    /// A commit that was lost before then is not reported again.
    #[prost(uint64, tag = "3")]
    pub reported_until_ms: u64,
}

/// A stretch of commits. One begins when a master opens the store and no other master is using it,
/// and when a master has had to connect to its database again.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Term {
    /// Random.
    #[prost(fixed64, tag = "1")]
    pub id: u64,
    #[prost(uint64, tag = "2")]
    pub first_commit: u64,
    /// The newest jid when the term began, as a Unix time.
    #[prost(uint64, tag = "3")]
    pub last_jid_micros: u64,
    /// In ledger time: the runs of jobs up to `last_jid_micros` are not offered before this.
    #[prost(uint64, tag = "4")]
    pub held_until_ms: u64,
    #[prost(uint64, tag = "5")]
    pub began_at_ms: u64,
}

/// A key or token that must not work again. It is stored under the key's fingerprint, or the hash
/// of the token's secret.
#[derive(Clone, PartialEq, Message)]
pub struct Revocation {
    #[prost(uint64, tag = "1")]
    pub at_ms: u64,
    /// For a token, when it would have expired anyway.
    #[prost(uint64, optional, tag = "2")]
    pub expires_at_ms: Option<u64>,
    /// The minion id of a rejected key. Empty for a deleted key, or a token.
    #[prost(string, tag = "3")]
    pub rejected_id: String,
}

/// Names one session of a master with a shared store. Never zero.
pub type MasterId = u32;

/// A master's right to the links that it holds (rule 16).
#[derive(Clone, PartialEq, Message)]
pub struct Lease {
    /// The master's host and port, for logs and listings.
    #[prost(string, tag = "1")]
    pub name: String,
    /// In ledger time.
    #[prost(uint64, tag = "2")]
    pub renewed_ms: u64,
    #[prost(uint64, tag = "3")]
    pub renewed_at_ms: u64,
    /// That master's `lost_after`, from which the lease's length follows.
    #[prost(uint64, tag = "4")]
    pub lost_after_ms: u64,
    /// A backup is being read from that master, so no master may delete a job.
    #[prost(bool, tag = "5")]
    pub is_backing_up: bool,
}

/// What all masters know of a minion's link.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct LinkRecord {
    /// The master that holds the link. Zero if there is no link.
    #[prost(uint32, tag = "1")]
    pub master: MasterId,
    /// The minion's Hello has arrived.
    #[prost(bool, tag = "2")]
    pub is_up: bool,
    /// The random id of the minion process that has the link.
    #[prost(fixed64, tag = "3")]
    pub instance: u64,
    #[prost(uint64, optional, tag = "4")]
    pub last_seen_at_ms: Option<u64>,
    /// In ledger time: when the minion's started runs become `lost`, unless it is up.
    #[prost(uint64, tag = "5")]
    pub lost_ms: u64,
    /// In ledger time: the minion's master has gone, and it has until then to find another.
    #[prost(uint64, tag = "6")]
    pub grace_ms: u64,
}

/// The part of a commit that is only for the other masters.
#[derive(Clone, PartialEq, Message)]
pub struct PeerMessages {
    #[prost(message, repeated, tag = "1")]
    pub shared_output: Vec<SharedOutput>,
    /// Minions whose master is asked to check that they still answer. That master lists the ones
    /// that do in `probe_answers` of a later commit.
    #[prost(string, repeated, tag = "2")]
    pub probes: Vec<String>,
    #[prost(string, repeated, tag = "3")]
    pub probe_answers: Vec<String>,
    #[prost(string, repeated, tag = "4")]
    pub deleted_jobs: Vec<String>,
}

/// A piece of a run's output, passed to the other masters so that each can publish it.
#[derive(Clone, PartialEq, Message)]
pub struct SharedOutput {
    /// The sequence number of the event after which it is published.
    #[prost(uint64, tag = "1")]
    pub after: u64,
    /// A long piece has no chunks here: they must be read from the store.
    #[prost(message, required, tag = "2")]
    pub output: RunOutput,
}

/// The part of a job that never changes.
#[derive(Clone, PartialEq, Message)]
pub struct JobSpec {
    #[prost(string, tag = "1")]
    pub request_id: String,
    #[prost(message, required, tag = "2")]
    pub call: Call,
    #[prost(message, required, tag = "3")]
    pub target: Target,
    #[prost(string, tag = "4")]
    pub user: String,
    #[prost(uint64, tag = "5")]
    pub submitted_at_ms: u64,
    #[prost(uint64, tag = "6")]
    pub delivery_wait_ms: u64,
    #[prost(uint64, optional, tag = "7")]
    pub deadline_ms: Option<u64>,
    #[prost(uint64, tag = "8")]
    pub max_output: u64,
    #[prost(message, optional, tag = "9")]
    pub pacing: Option<Pacing>,
    #[prost(message, optional, tag = "10")]
    pub module: Option<Module>,
    /// A hash of the deadline, the wait, the batch and the subset as they were submitted. It tells
    /// a repeated request from a different one with the same id. Jobs of sled store 2 and
    /// PostgreSQL store 1 have none.
    #[prost(fixed64, optional, tag = "15")]
    pub options_hash: Option<u64>,
    /// The jid of the job that this one retries, or empty.
    #[prost(string, tag = "20")]
    pub retry_of: String,
}

/// The settings of a rolling job.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Pacing {
    /// How many runs may be released at once.
    #[prost(uint32, tag = "1")]
    pub size: u32,
    #[prost(uint64, tag = "2")]
    pub wait_ms: u64,
    /// The rollout stops after this many failures. Zero sets no limit.
    #[prost(uint32, tag = "3")]
    pub max_failures: u32,
}

/// The part of a job that changes as its runs do.
#[derive(Clone, PartialEq, Message)]
pub struct JobState {
    #[prost(message, repeated, tag = "1")]
    pub counts: Vec<Count>,
    #[prost(string, optional, tag = "2")]
    pub cancelled_by: Option<String>,
    /// The highest `change` of its runs.
    #[prost(uint64, tag = "3")]
    pub last_change: u64,
    #[prost(uint64, tag = "4")]
    pub changed_at_ms: u64,
    /// About how much the job takes in the store.
    #[prost(uint64, tag = "5")]
    pub bytes: u64,
    /// When each cooldown of a rolling job ends, in ledger time and in ascending order.
    #[prost(uint64, repeated, tag = "6")]
    pub cooldowns: Vec<u64>,
    /// The jids of the jobs that retry this one. The first attempt also lists the retries of its
    /// retries.
    #[prost(string, repeated, tag = "20")]
    pub retries: Vec<String>,
    /// The late outcomes of the runs that `counts` has as lost.
    #[prost(message, repeated, tag = "21")]
    pub late_counts: Vec<Count>,
}

impl JobState {
    pub fn has(&self, wanted: impl Fn(Status) -> bool) -> bool {
        self.counts.iter().any(|count| wanted(count.status()))
    }

    pub fn count(&self, wanted: impl Fn(Status) -> bool) -> u32 {
        self.counts.iter().filter(|count| wanted(count.status())).map(|count| count.runs).sum()
    }

    pub fn is_open(&self) -> bool {
        self.has(Status::is_open)
    }

    /// Like [`has`](Self::has), but a lost run with a late outcome has that outcome's status.
    pub fn has_latest(&self, wanted: impl Fn(Status) -> bool) -> bool {
        Count::latest(&self.counts, &self.late_counts).iter().any(|count| wanted(count.status()))
    }

    /// Moves one run between counts. `from` is `None` for a new run.
    pub fn recount(&mut self, from: Option<Status>, to: Status) {
        Count::add(&mut self.counts, to);
        self.counts.retain_mut(|count| {
            count.runs -= u32::from(Some(count.status()) == from);
            count.runs > 0
        });
    }
}

/// One job on one minion.
#[derive(Clone, PartialEq, Message)]
pub struct RunRecord {
    #[prost(enumeration = "Status", tag = "1")]
    pub status: i32,
    /// In ledger time: the end of a queued run's delivery wait, or when any other open run is
    /// given up as lost even though its minion answers.
    #[prost(uint64, optional, tag = "2")]
    pub due_ms: Option<u64>,
    /// What was left of the delivery wait at Start.
    #[prost(uint64, tag = "3")]
    pub wait_left_ms: u64,
    /// The minion's epoch at Start.
    #[prost(bytes = "bytes", tag = "4")]
    pub epoch: Bytes,
    #[prost(uint64, optional, tag = "5")]
    pub started_at_ms: Option<u64>,
    /// The position in the minion's spool up to which output is stored.
    #[prost(uint64, tag = "6")]
    pub cursor: u64,
    /// The length of the output log.
    #[prost(uint64, tag = "7")]
    pub output_end: u64,
    /// The bytes of the output itself, without the log's framing.
    #[prost(uint64, tag = "8")]
    pub output_bytes: u64,
    #[prost(message, optional, tag = "9")]
    pub outcome: Option<Outcome>,
    #[prost(message, optional, tag = "10")]
    pub late: Option<Outcome>,
    /// Orders the run's latest change among all changes in its job, and serves as the cursor of
    /// followers. Zero until the run starts or ends.
    #[prost(uint64, tag = "11")]
    pub change: u64,
    /// Set from when the master drops the run's output until the minion reports the run's end.
    #[prost(message, optional, tag = "12")]
    pub cut: Option<Cut>,
    /// How much longer than usual the run may take to stop, as its Ready asked for.
    #[prost(uint64, tag = "13")]
    pub extra_grace_ms: u64,
    /// The run is in a rolling job, and has not been released and offered yet. Such a run has a
    /// `due_ms` only while its minion is down.
    #[prost(bool, tag = "14")]
    pub awaits_release: bool,
    /// Set if this run alone was cancelled.
    #[prost(string, optional, tag = "15")]
    pub cancelled_by: Option<String>,
    /// The SLS state that began last. It is cleared when the minion reports the run's end.
    #[prost(string, tag = "16")]
    pub current_state: String,
    #[prost(enumeration = "SlotState", tag = "17")]
    pub slot_state: i32,
}

/// Where a queued run stands with its minion's `max_runs` slots (rule 12).
#[derive(Clone, Copy, Debug, PartialEq, prost::Enumeration)]
pub enum SlotState {
    Unassigned = 0,
    /// The minion sent Ready for the run while no slot was free.
    Waiting = 1,
    /// A slot has become free, and is kept for the run.
    Reserved = 2,
}

/// The bytes of output that are missing after what is stored, by who dropped them.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Cut {
    #[prost(uint64, tag = "1")]
    pub by_master: u64,
    #[prost(uint64, tag = "2")]
    pub by_supervisor: u64,
}

impl RunRecord {
    /// The record as other masters get it. A run that can no longer change is cut down to its
    /// status, as their ledgers only drop it from memory.
    pub fn for_peers(&self) -> Self {
        let bare = Self { status: self.status, ..Self::default() };
        match self.status() {
            _ if self.awaits_report() => self.clone(),
            Status::Lost => Self { late: Some(Default::default()), ..bare },
            _ => bare,
        }
    }

    /// The run's status, or the status of the late outcome if a lost run has one.
    pub fn latest_status(&self) -> Status {
        self.late.as_ref().map_or(self.status(), Outcome::status)
    }

    /// Whether the minion's output and outcome are still wanted.
    pub fn awaits_report(&self) -> bool {
        self.status().is_open() || (self.status() == Status::Lost && self.late.is_none())
    }
}

/// A minion's key, and what the master knows of its host. It is stored under the minion's id.
#[derive(Clone, PartialEq, Message)]
pub struct KeyRecord {
    #[prost(string, tag = "1")]
    pub fingerprint: String,
    #[prost(enumeration = "KeyState", tag = "2")]
    pub state: i32,
    /// The last other key that claimed this id.
    #[prost(string, tag = "3")]
    pub denied_fingerprint: String,
    #[prost(string, tag = "4")]
    pub conflict: String,
    #[prost(uint64, tag = "5")]
    pub conflict_at_ms: u64,
    #[prost(string, tag = "6")]
    pub version: String,
    #[prost(string, tag = "7")]
    pub address: String,
    #[prost(uint64, optional, tag = "8")]
    pub last_seen_at_ms: Option<u64>,
    /// If set when the store is loaded, the minion was last seen when the master last wrote.
    #[prost(bool, tag = "9")]
    pub linked: bool,
    /// The user who gave the key its state, if one did.
    #[prost(string, tag = "10")]
    pub changed_by: String,
    /// Hashes of the ids of the minion's latest events, so that one that comes again is dropped.
    #[prost(fixed64, repeated, tag = "11")]
    pub recent_events: Vec<u64>,
    /// When the key was accepted, which overrules any earlier revocation. It has no meaning while
    /// the key is in another state.
    #[prost(uint64, tag = "12")]
    pub accepted_at_ms: u64,
}

impl KeyRecord {
    /// Marks the minion as not linked. If it was linked, it counts as last seen at `written_at_ms`,
    /// the store's last write, and this returns true.
    pub fn unlink(&mut self, written_at_ms: u64) -> bool {
        if self.linked {
            self.last_seen_at_ms = self.last_seen_at_ms.max(Some(written_at_ms));
        }
        std::mem::take(&mut self.linked)
    }
}

/// A join token. It is stored under the hash of its secret.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct TokenRecord {
    #[prost(uint64, tag = "1")]
    pub expires_at_ms: u64,
    #[prost(uint32, tag = "2")]
    pub uses_left: u32,
    #[prost(uint64, tag = "3")]
    pub created_at_ms: u64,
}

/// A token of the HTTP API. It is stored under its name.
#[derive(Clone, PartialEq, Message)]
pub struct ApiTokenRecord {
    /// Its `secret` is empty.
    #[prost(message, required, tag = "1")]
    pub token: ApiToken,
    /// The SHA-256 of the secret, in hex.
    #[prost(string, tag = "2")]
    pub hash: String,
}

/// Events of one commit, in order. It is stored under `last`.
#[derive(Clone, PartialEq, Message)]
pub struct EventPage {
    /// The sequence number of the page's last event.
    #[prost(uint64, tag = "1")]
    pub last: u64,
    #[prost(uint64, tag = "2")]
    pub at_ms: u64,
    #[prost(message, repeated, tag = "3")]
    pub events: Vec<EventRecord>,
}

impl EventPage {
    pub fn first(&self) -> u64 {
        self.last + 1 - self.events.len() as u64
    }
}

/// An event as it is stored. An event about a job only points at that job's records, by `jid` and
/// `minion`. Any other is `inline`.
#[derive(Clone, PartialEq, Message)]
pub struct EventRecord {
    #[prost(enumeration = "EventKind", tag = "1")]
    pub kind: i32,
    #[prost(string, tag = "2")]
    pub jid: String,
    #[prost(string, tag = "3")]
    pub minion: String,
    #[prost(message, optional, boxed, tag = "4")]
    pub inline: Option<Box<Event>>,
}

#[derive(Clone, Copy, Debug, PartialEq, prost::Enumeration)]
pub enum EventKind {
    Inline = 0,
    NewJob = 1,
    Started = 2,
    Ended = 3,
    Late = 4,
}
