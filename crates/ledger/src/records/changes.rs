//! What passes between the ledger and a store: a commit going in, and a snapshot, other masters'
//! commits and single look-ups coming out.

use std::sync::Arc;

use brine_messages::v1::{Chunk, Status};
use brine_messages::{Fingerprint, Jid, MinionId, RequestId};
use bytes::Bytes;
use prost::Message;

use super::{
    ApiTokenRecord, ByKind, EventPage, JobSpec, JobState, KeyRecord, Lease, LinkRecord, MasterId,
    Meta, PeerMessages, Revocation, RunRecord, Timeline, TokenRecord,
};

/// What the master holds in memory, as it was last committed.
#[derive(Default)]
pub struct Snapshot {
    pub meta: Meta,
    pub timeline: Timeline,
    /// The store was rebuilt from a checkpoint that may lack commits. This stays set until a new
    /// timeline is committed.
    pub may_have_gone_back: bool,
    pub revocations: Vec<(Fingerprint, Revocation)>,
    pub keys: Vec<(MinionId, KeyRecord)>,
    pub tokens: Vec<(Fingerprint, TokenRecord)>,
    pub api_tokens: Vec<(String, ApiTokenRecord)>,
    pub minion_data: ByKind<Vec<(MinionId, Bytes)>>,
    pub open_jobs: Vec<OpenJob>,
    /// This and `leases` are empty unless the store is shared.
    pub link_records: Vec<(MinionId, LinkRecord)>,
    pub leases: Vec<(MasterId, Lease)>,
}

/// What the other masters have done since this master's last cycle.
#[derive(Default)]
pub struct ChangeFeed {
    /// Their commits, oldest first. These carry no output, and no outcome except `lost`.
    pub commits: Vec<Changes>,
    /// The time since the last commit of any master.
    pub age_ms: u64,
    /// Masters that have lost their session, and so can never commit again.
    pub gone: Vec<MasterId>,
    /// This master has lost its connection to the database since its last cycle, and has made a new
    /// one.
    pub has_reconnected: bool,
}

pub struct OpenJob {
    pub jid: Jid,
    pub spec: JobSpec,
    pub state: JobState,
    /// Only the open runs.
    pub runs: Vec<(MinionId, RunRecord)>,
}

/// The writes of one commit. A store makes all of them, or none. Where a record is an `Option`,
/// `None` deletes it.
#[derive(Clone, Default)]
pub struct Changes {
    pub meta: Option<Meta>,
    pub timeline: Option<Timeline>,
    pub new_jobs: Vec<(Jid, Arc<JobSpec>)>,
    pub job_states: Vec<(Jid, JobState)>,
    pub runs: Vec<RunWrite>,
    pub output: Vec<OutputWrite>,
    pub revocations: Vec<(Fingerprint, Option<Revocation>)>,
    pub keys: Vec<(MinionId, Option<KeyRecord>)>,
    pub tokens: Vec<(Fingerprint, Option<TokenRecord>)>,
    pub api_tokens: Vec<(String, Option<ApiTokenRecord>)>,
    pub minion_data: ByKind<Vec<(MinionId, Option<Bytes>)>>,
    pub events: Vec<EventPage>,
    /// This, `leases` and `peer_messages` are only for a shared store.
    pub link_records: Vec<(MinionId, Option<LinkRecord>)>,
    pub leases: Vec<(MasterId, Option<Lease>)>,
    pub peer_messages: PeerMessages,
}

impl Changes {
    /// About how many bytes a store will write.
    pub fn size(&self) -> usize {
        let chunks = self.output.iter().flat_map(|write| &write.chunks);
        let data = self
            .minion_data
            .values()
            .flatten()
            .map(|(_, bytes)| bytes.as_ref().map_or(0, Bytes::len));
        (chunks.map(|chunk| chunk.data.len()))
            .chain(self.new_jobs.iter().map(|(_, spec)| spec.encoded_len()))
            .chain(self.runs.iter().map(|write| write.record.encoded_len()))
            .chain(data)
            .chain(self.events.iter().map(Message::encoded_len))
            .sum()
    }

    pub fn is_empty(&self) -> bool {
        self.meta.is_none() && self.leases.is_empty() && self.is_clock_only()
    }

    /// Whether the commit records only that time has passed: at most the clock and the leases.
    pub fn is_clock_only(&self) -> bool {
        self.job_states.is_empty()
            && self.timeline.is_none()
            && self.revocations.is_empty()
            && self.runs.is_empty()
            && self.keys.is_empty()
            && self.tokens.is_empty()
            && self.api_tokens.is_empty()
            && self.minion_data.values().all(Vec::is_empty)
            && self.events.is_empty()
            && self.link_records.is_empty()
            && self.peer_messages == PeerMessages::default()
    }
}

/// A compare-and-set on the run's status (rule 7).
#[derive(Clone)]
pub struct RunWrite {
    pub jid: Jid,
    pub minion: MinionId,
    /// `None` for a new run.
    pub from: Option<Status>,
    pub record: RunRecord,
}

/// An append to a run's output log. Readers see it only once the run's new `output_end` is stored.
#[derive(Clone)]
pub struct OutputWrite {
    pub jid: Jid,
    pub minion: MinionId,
    pub position: u64,
    pub chunks: Vec<Chunk>,
}

/// The size of the header that the store puts before each chunk of output.
pub const CHUNK_HEADER: usize = 13;

/// The bytes that a chunk adds to its run's output log. Positions in that log count these.
pub fn stored_size(chunk: &Chunk) -> u64 {
    (CHUNK_HEADER + if chunk.gap > 0 { 8 } else { chunk.data.len() }) as u64
}

/// Read access to the store, for the jobs and runs that the ledger has dropped from memory.
pub trait Archive {
    /// The ledger only passes this on to its caller.
    type Error;

    /// The job that was submitted with this request id.
    fn jid_of(&self, request: &RequestId) -> Result<Option<Jid>, Self::Error>;
    /// A job whose record is damaged must read as `None`, so that it stops no other work.
    fn job(&self, jid: Jid) -> Result<Option<(JobSpec, JobState)>, Self::Error>;
    fn run(&self, jid: Jid, minion: &MinionId) -> Result<Option<RunRecord>, Self::Error>;
}
