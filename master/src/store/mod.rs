//! The narrow interface behind which the master keeps everything, and its two back ends.

mod checkpoint;
mod copy;
mod disk;
mod job_log;
mod log_cache;
mod output_log;
mod postgres;
mod records;
mod shelves;
mod sled_dir;
mod sled_open;
mod sled_store;
mod tables;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;

use brine_messages::v1::{Chunk, Status};
use brine_messages::{Jid, MinionId, RequestId};
use brine_sys::files::FileError;
use brine_transport::tls::Fingerprint;
use bytes::Bytes;
use prost::Message;

pub use copy::{Copied, copy};
pub use output_log::stored_size;
pub(crate) use postgres::ParcelTables;
pub use postgres::{Database, PostgresStore};
pub use records::{
    ApiTokenRecord, Cut, EventPage, JobSpec, JobState, KeyRecord, Lease, MasterId, Memo, Meta,
    Note, NoteKind, Pacing, Place, Printed, Revocation, RunRecord, Seat, Term, Timeline,
    TokenRecord,
};
pub(crate) use sled_dir::free_space;
pub use sled_store::SledStore;

/// The most output that one commit holds.
pub const COMMIT_OUTPUT: usize = 4 << 20;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// Nothing was written.
    #[error("the disk that holds {} is full: free some space, and the master will go on", .0.display())]
    Full(PathBuf),
    /// Nothing was written.
    #[error("the run of {0} on {1} was changed by another writer")]
    Conflict(Jid, MinionId),
    #[error(
        "the store in {place} has format {found:?}, and this Brine reads format {reads}: use the Brine that wrote it, or a newer one"
    )]
    Format { place: String, found: String, reads: u32 },
    /// It may well come back by itself.
    #[error(
        "the database at {place} is not available: {cause}; the master goes on when it is back"
    )]
    Away { place: String, cause: String },
    #[error("the database at {place} has refused: {cause}")]
    Refused { place: String, cause: String },
    /// Nothing was written.
    #[error("this master is too far behind the others, and loads the store again")]
    Behind,
    /// The operator must choose.
    #[error("{0}")]
    Unfit(String),
    #[error("the store is damaged: {0}")]
    Damaged(String),
    #[error(transparent)]
    File(#[from] FileError),
    #[error("the store failed: {0}")]
    Sled(#[from] sled::Error),
}

impl StoreError {
    /// Whether a file is wrong or missing, so that trying again is no use.
    pub fn is_damage(&self) -> bool {
        use std::io::ErrorKind::{NotFound, UnexpectedEof};
        match self {
            Self::File(error) => matches!(error.source.kind(), NotFound | UnexpectedEof),
            other => matches!(other, Self::Damaged(_)),
        }
    }

    /// Whether a commit that failed this way may have taken effect.
    pub fn leaves_doubt(&self) -> bool {
        !matches!(self, Self::Full(_) | Self::Conflict(..) | Self::Behind)
    }
}

pub type Result<T, E = StoreError> = std::result::Result<T, E>;
pub type Rows<'a, T> = Box<dyn Iterator<Item = Result<T>> + 'a>;

/// For a record whose loss must not stop the work on others: it is logged, and counts as absent.
pub fn unless_damaged<T>(result: Result<Option<T>>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_damage() => {
            tracing::error!("{error}; what was there is left out");
            Ok(None)
        }
        result => result,
    }
}

/// What the master holds in memory, as it was last committed.
#[derive(Default)]
pub struct Snapshot {
    pub meta: Meta,
    pub timeline: Timeline,
    /// The store was rebuilt from a copy that may lack commits. It says so until its next timeline.
    pub may_have_gone_back: bool,
    pub revocations: Vec<(Fingerprint, Revocation)>,
    pub keys: Vec<(MinionId, KeyRecord)>,
    pub tokens: Vec<(Fingerprint, TokenRecord)>,
    pub api_tokens: Vec<(String, ApiTokenRecord)>,
    /// Each is an encoded `Value`.
    pub grains: Vec<(MinionId, Bytes)>,
    /// Each is an encoded `Mine`.
    pub mine: Vec<(MinionId, Bytes)>,
    pub open_jobs: Vec<OpenJob>,
    /// Only a shared store has these two.
    pub seats: Vec<(MinionId, Seat)>,
    pub leases: Vec<(MasterId, Lease)>,
}

/// What other masters have done since this one's last turn.
#[derive(Default)]
pub struct News {
    /// Oldest first, and with no output and no outcome but `lost`.
    pub commits: Vec<Changes>,
    /// The time since anyone's last commit.
    pub age_ms: u64,
    /// Masters that have lost their session, and so can never commit again.
    pub gone: Vec<MasterId>,
    /// This master has lost its connection since its last turn, and has made a new one.
    pub has_reconnected: bool,
}

pub struct OpenJob {
    pub jid: Jid,
    pub spec: JobSpec,
    pub state: JobState,
    /// Only those that are open.
    pub runs: Vec<(MinionId, RunRecord)>,
}

/// One commit: all of it, or none.
#[derive(Clone, Default)]
pub struct Changes {
    pub meta: Option<Meta>,
    pub timeline: Option<Timeline>,
    pub new_jobs: Vec<(Jid, Arc<JobSpec>)>,
    pub job_states: Vec<(Jid, JobState)>,
    pub runs: Vec<RunWrite>,
    pub output: Vec<OutputWrite>,
    /// `None` deletes, here and for the next five.
    pub revocations: Vec<(Fingerprint, Option<Revocation>)>,
    pub keys: Vec<(MinionId, Option<KeyRecord>)>,
    pub tokens: Vec<(Fingerprint, Option<TokenRecord>)>,
    pub api_tokens: Vec<(String, Option<ApiTokenRecord>)>,
    pub grains: Vec<(MinionId, Option<Bytes>)>,
    pub mine: Vec<(MinionId, Option<Bytes>)>,
    pub events: Vec<EventPage>,
    /// Only a shared store gets the last three.
    pub seats: Vec<(MinionId, Option<Seat>)>,
    pub leases: Vec<(MasterId, Option<Lease>)>,
    pub memo: Memo,
}

impl Changes {
    /// About how many bytes a store will write.
    pub fn size(&self) -> usize {
        let chunks = self.output.iter().flat_map(|write| &write.chunks);
        (chunks.map(|chunk| chunk.data.len()))
            .chain(self.new_jobs.iter().map(|(_, spec)| spec.encoded_len()))
            .chain(self.runs.iter().map(|write| write.record.encoded_len()))
            .chain(
                self.grains
                    .iter()
                    .chain(&self.mine)
                    .map(|(_, bytes)| bytes.as_ref().map_or(0, Bytes::len)),
            )
            .chain(self.events.iter().map(Message::encoded_len))
            .sum()
    }

    pub fn is_empty(&self) -> bool {
        self.meta.is_none() && self.leases.is_empty() && self.is_routine()
    }

    /// Whether it tells of nothing but that time has passed.
    pub fn is_routine(&self) -> bool {
        self.job_states.is_empty()
            && self.timeline.is_none()
            && self.revocations.is_empty()
            && self.runs.is_empty()
            && self.keys.is_empty()
            && self.tokens.is_empty()
            && self.api_tokens.is_empty()
            && self.grains.is_empty()
            && self.mine.is_empty()
            && self.events.is_empty()
            && self.seats.is_empty()
            && self.memo == Memo::default()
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

/// Counts only together with the run's new `output_end`.
#[derive(Clone)]
pub struct OutputWrite {
    pub jid: Jid,
    pub minion: MinionId,
    pub position: u64,
    pub chunks: Vec<Chunk>,
}

/// The look-ups that the ledger makes for what it no longer holds in memory.
pub trait Archive {
    fn jid_of(&self, request: &RequestId) -> Result<Option<Jid>>;
    fn job(&self, jid: Jid) -> Result<Option<(JobSpec, JobState)>>;
    fn run(&self, jid: Jid, minion: &MinionId) -> Result<Option<RunRecord>>;
}

/// Why a checkpoint is asked for.
#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    /// It is written only if one is due.
    Routine,
    /// What an operator has deleted must leave the disk now.
    Deletion,
    /// No commit will follow it.
    Stop,
}

pub trait Store: Archive + Send {
    fn load(&self) -> Result<Snapshot>;
    /// This master's id, if others may share the store.
    fn master(&self) -> Option<MasterId> {
        None
    }
    /// Begins a turn, in which no other master can commit (rule 15). The first news follow the
    /// first `load`. `others` are the masters that may be gone.
    fn begin(&mut self, _others: &[MasterId]) -> Result<News> {
        Ok(News::default())
    }
    /// Ends a turn that has no commit. Outside a turn, reads show one moment until this is called.
    fn end(&mut self) -> Result<()> {
        Ok(())
    }
    /// Returns once the changes would survive a power cut. After an error, open the store anew.
    fn commit(&mut self, changes: &Changes) -> Result<()>;
    /// Does a little housekeeping, which changes nothing that can be read. Call it between commits.
    /// Returns whether there may be more to do.
    fn tidy(&mut self) -> Result<bool>;
    /// Keeps a second copy of what is current, if this store needs one against damage. Call it
    /// between commits.
    fn checkpoint(&mut self, _: Occasion) -> Result<()> {
        Ok(())
    }
    /// Succeeds if the largest commit would fit.
    fn check_room(&mut self) -> Result<()>;

    /// Newest first.
    fn jobs_before(&self, before: Option<Jid>) -> Rows<'_, (Jid, JobState)>;
    /// Oldest first.
    fn jobs_after(&self, after: Option<Jid>) -> Rows<'_, (Jid, JobState)>;
    /// By minion id.
    fn runs(&self, jid: Jid, after: Option<&MinionId>) -> Rows<'_, (MinionId, RunRecord)>;
    /// The runs whose `change` is above `after`, in that order.
    fn changed_runs(&self, jid: Jid, after: u64) -> Rows<'_, (MinionId, RunRecord)>;
    /// Whole chunks from `position` towards `end`, about 1 MiB at most, and the next position.
    /// `None` if no chunk starts at `position`.
    fn output(
        &self,
        jid: Jid,
        minion: &MinionId,
        position: u64,
        end: u64,
    ) -> Result<Option<(Vec<Chunk>, u64)>>;

    /// The sum of every job's `bytes`.
    fn bytes(&self) -> u64;
    fn delete_jobs(&mut self, jids: &[Jid]) -> Result<()>;

    /// The pages that hold an event with a higher sequence number, oldest first.
    fn events_after(&self, sequence: u64) -> Rows<'_, EventPage>;
    fn event_bytes(&self) -> u64;
    fn delete_events(&mut self, pages: &[EventPage]) -> Result<()>;
}

fn missing(what: &str, jid: Jid) -> StoreError {
    StoreError::Damaged(format!("{what} of job {jid} is missing"))
}

fn open_job(store: &dyn Store, jid: Jid) -> Result<OpenJob> {
    let (spec, state) = store.job(jid)?.ok_or_else(|| missing("the record", jid))?;
    let runs = store.runs(jid, None);
    let runs = runs.filter(|row| row.as_ref().map_or(true, |(_, run)| run.status().is_open()));
    Ok(OpenJob { jid, spec, state, runs: runs.collect::<Result<_>>()? })
}

/// For whoever copies jobs: `None` if one of the job's records is damaged, which is logged.
pub fn whole_job(store: &dyn Store, jid: Jid) -> Result<Option<(JobSpec, JobState)>> {
    let runs = || store.runs(jid, None).try_for_each(|row| row.map(drop));
    unless_damaged(runs().and_then(|()| store.job(jid)))
}

fn event_size(pages: &[EventPage]) -> u64 {
    pages.iter().map(|page| page.encoded_len() as u64).sum()
}
