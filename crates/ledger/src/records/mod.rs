//! What is stored, as protobuf. Fields may be added; a tag is never reused.
//!
//! "Ledger time" counts only the milliseconds in which a master was working (rule 10).

mod changes;

use brine_messages::v1::{
    ApiToken, Call, Count, Event, KeyState, Module, Outcome, RunOutput, Status, Target,
};
use bytes::Bytes;
use prost::Message;

pub use changes::{
    Archive, CHUNK_HEADER, Changes, News, OpenJob, OutputWrite, RunWrite, Snapshot, stored_size,
};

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
    /// Oldest first. Each has made the commits up to the first of the next.
    #[prost(message, repeated, tag = "1")]
    pub terms: Vec<Term>,
    /// The ids of terms of which commits are known to be lost. Their runs have been dealt with.
    #[prost(fixed64, repeated, tag = "2")]
    pub lost_terms: Vec<u64>,
    /// The `began_at_ms` of the last term in which a master has reported that the store went back.
    /// A lost commit from before then is no news.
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
    /// The newest jid when it began, as a Unix time.
    #[prost(uint64, tag = "3")]
    pub last_jid_micros: u64,
    /// In ledger time: the runs of those older jobs are not offered before this.
    #[prost(uint64, tag = "4")]
    pub held_until_ms: u64,
    #[prost(uint64, tag = "5")]
    pub began_at_ms: u64,
}

/// Stored under the key's fingerprint, or the hash of the token's secret.
#[derive(Clone, PartialEq, Message)]
pub struct Revocation {
    #[prost(uint64, tag = "1")]
    pub at_ms: u64,
    /// For a token, when it would have ended anyway.
    #[prost(uint64, optional, tag = "2")]
    pub expires_at_ms: Option<u64>,
    /// For a key that is rejected, and not deleted: its minion.
    #[prost(string, tag = "3")]
    pub rejected_id: String,
}

/// Names one session of a master with a shared store. Never zero.
pub type MasterId = u32;

/// A master's right to the links that it holds (rule 16).
#[derive(Clone, PartialEq, Message)]
pub struct Lease {
    /// For people.
    #[prost(string, tag = "1")]
    pub name: String,
    /// In ledger time.
    #[prost(uint64, tag = "2")]
    pub renewed_ms: u64,
    #[prost(uint64, tag = "3")]
    pub renewed_at_ms: u64,
    /// That master's own, from which the lease's length follows.
    #[prost(uint64, tag = "4")]
    pub lost_after_ms: u64,
    /// A backup is being read from it, so no master may delete a job.
    #[prost(bool, tag = "5")]
    pub keeps_jobs: bool,
}

/// What all masters know of a minion's link.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Seat {
    /// The master that holds it. Zero if there is no link.
    #[prost(uint32, tag = "1")]
    pub master: MasterId,
    /// Its Hello has come.
    #[prost(bool, tag = "2")]
    pub is_up: bool,
    /// Which minion process has it.
    #[prost(fixed64, tag = "3")]
    pub instance: u64,
    #[prost(uint64, optional, tag = "4")]
    pub last_seen_at_ms: Option<u64>,
    /// In ledger time, like the next: when its started runs are lost, unless it is up.
    #[prost(uint64, tag = "5")]
    pub lost_ms: u64,
    /// It has until then to find another master, as its own has gone.
    #[prost(uint64, tag = "6")]
    pub grace_ms: u64,
}

/// The part of a commit that is only for the other masters.
#[derive(Clone, PartialEq, Message)]
pub struct Memo {
    #[prost(message, repeated, tag = "1")]
    pub printed: Vec<Printed>,
    /// Minions whose master is to find out if they still answer.
    #[prost(string, repeated, tag = "2")]
    pub probes: Vec<String>,
    #[prost(string, repeated, tag = "3")]
    pub answers: Vec<String>,
    #[prost(string, repeated, tag = "4")]
    pub deleted_jobs: Vec<String>,
}

/// A piece of output, so that every master can publish it.
#[derive(Clone, PartialEq, Message)]
pub struct Printed {
    /// The sequence number of the event that it follows.
    #[prost(uint64, tag = "1")]
    pub after: u64,
    /// A long one has no chunks: they are to be read from the store.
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
    /// A hash of the deadline, the wait, the batch and the subset as they were asked for, by which
    /// a repeated request is known. Jobs of sled store 2 and PostgreSQL store 1 have none.
    #[prost(fixed64, optional, tag = "15")]
    pub options_hash: Option<u64>,
    /// The jid of the job that this one repeats. Otherwise empty.
    #[prost(string, tag = "20")]
    pub retry_of: String,
}

/// What makes a job a rolling one.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Pacing {
    /// Runs that may have their turn at once.
    #[prost(uint32, tag = "1")]
    pub size: u32,
    #[prost(uint64, tag = "2")]
    pub wait_ms: u64,
    /// Zero sets no limit.
    #[prost(uint32, tag = "3")]
    pub max_failures: u32,
}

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
    /// In ledger time and in order: when each place of a batch that is resting may be taken again.
    #[prost(uint64, repeated, tag = "6")]
    pub rests: Vec<u64>,
    /// The jids of the jobs that repeat this one. The first attempt also lists their retries.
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
    /// The place in the minion's spool up to which output is stored.
    #[prost(uint64, tag = "6")]
    pub cursor: u64,
    /// The length of the output log.
    #[prost(uint64, tag = "7")]
    pub output_end: u64,
    /// The output itself, without the log's framing.
    #[prost(uint64, tag = "8")]
    pub output_bytes: u64,
    #[prost(message, optional, tag = "9")]
    pub outcome: Option<Outcome>,
    #[prost(message, optional, tag = "10")]
    pub late: Option<Outcome>,
    /// Orders the run's latest change among those of its job. Zero until it starts or ends.
    #[prost(uint64, tag = "11")]
    pub change: u64,
    /// Set from when the master drops the run's output until the minion reports the run's end.
    #[prost(message, optional, tag = "12")]
    pub cut: Option<Cut>,
    /// How much longer than other runs it may take to stop.
    #[prost(uint64, tag = "13")]
    pub extra_grace_ms: u64,
    /// It is queued in a batch, and not offered yet. It has a `due_ms` only if its minion is absent.
    #[prost(bool, tag = "14")]
    pub awaits_turn: bool,
    /// Set if this run alone was cancelled.
    #[prost(string, optional, tag = "15")]
    pub cancelled_by: Option<String>,
    /// The state that began last, until the minion reports the run's end.
    #[prost(string, tag = "16")]
    pub current_state: String,
    #[prost(enumeration = "Place", tag = "17")]
    pub place: i32,
}

/// Where a queued run stands among those of its minion (rule 12).
#[derive(Clone, Copy, Debug, PartialEq, prost::Enumeration)]
pub enum Place {
    Open = 0,
    /// The minion was ready for it when no slot was free.
    InLine = 1,
    /// A slot is kept for it.
    Slot = 2,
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
    /// What other masters are told. No ledger has a use for a run that can no longer change.
    pub fn for_others(&self) -> Self {
        let bare = Self { status: self.status, ..Self::default() };
        match self.status() {
            _ if self.awaits_report() => self.clone(),
            Status::Lost => Self { late: Some(Default::default()), ..bare },
            _ => bare,
        }
    }

    /// That of the late outcome, if a lost run has one.
    pub fn latest_status(&self) -> Status {
        self.late.as_ref().map_or(self.status(), Outcome::status)
    }

    /// Whether the minion's output and outcome are still wanted.
    pub fn awaits_report(&self) -> bool {
        self.status().is_open() || (self.status() == Status::Lost && self.late.is_none())
    }
}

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
    /// It counts only while the key is accepted. A revocation from before then is undone.
    #[prost(uint64, tag = "12")]
    pub accepted_at_ms: u64,
}

impl KeyRecord {
    /// For when no link is left of a store whose last write was then. Returns whether it had one.
    pub fn unlink(&mut self, written_at_ms: u64) -> bool {
        if self.linked {
            self.last_seen_at_ms = self.last_seen_at_ms.max(Some(written_at_ms));
        }
        std::mem::take(&mut self.linked)
    }
}

/// Stored under the hash of its secret.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct TokenRecord {
    #[prost(uint64, tag = "1")]
    pub expires_at_ms: u64,
    #[prost(uint32, tag = "2")]
    pub uses_left: u32,
    #[prost(uint64, tag = "3")]
    pub created_at_ms: u64,
}

/// Stored under its name.
#[derive(Clone, PartialEq, Message)]
pub struct ApiTokenRecord {
    /// With no secret.
    #[prost(message, required, tag = "1")]
    pub token: ApiToken,
    /// The SHA-256 of the secret, in hex.
    #[prost(string, tag = "2")]
    pub hash: String,
}

/// Events of one commit, in order. It is stored under `last`.
#[derive(Clone, PartialEq, Message)]
pub struct EventPage {
    /// The sequence number of its last note.
    #[prost(uint64, tag = "1")]
    pub last: u64,
    #[prost(uint64, tag = "2")]
    pub at_ms: u64,
    #[prost(message, repeated, tag = "3")]
    pub notes: Vec<Note>,
}

impl EventPage {
    pub fn first(&self) -> u64 {
        self.last + 1 - self.notes.len() as u64
    }
}

/// An event. One about a job only points at the job's own records.
#[derive(Clone, PartialEq, Message)]
pub struct Note {
    #[prost(enumeration = "NoteKind", tag = "1")]
    pub kind: i32,
    #[prost(string, tag = "2")]
    pub jid: String,
    #[prost(string, tag = "3")]
    pub minion: String,
    #[prost(message, optional, boxed, tag = "4")]
    pub whole: Option<Box<Event>>,
}

#[derive(Clone, Copy, Debug, PartialEq, prost::Enumeration)]
pub enum NoteKind {
    Whole = 0,
    NewJob = 1,
    Started = 2,
    Ended = 3,
    Late = 4,
}
