//! Where the master keeps everything durable, behind the traits [`StoreReader`] and [`Store`].
//!
//! There are two back ends: [`SledStore`], in a folder that one master has to itself, and
//! [`PostgresStore`], which several masters can share. The records are those of
//! [`brine_ledger::records`]. One thread writes, and other threads read through a [`ReadPool`].
//! Rule numbers refer to `docs/protocol.md`.

mod copy;
mod embedded;
mod error;
mod output_log;
mod parcels;
mod postgres;
mod space;
#[cfg(test)]
mod tests;

use brine_ledger::records::{
    Archive, ChangeFeed, Changes, EventPage, JobSpec, JobState, MasterId, OpenJob, RunRecord,
    Snapshot,
};
use brine_messages::v1::Chunk;
use brine_messages::{Jid, MinionId, RequestId};
use prost::Message;

pub use copy::{Copied, copy};
pub use embedded::{SledReaders, SledStore, SledWriter};
pub use error::{Result, StoreError, unless_damaged};
pub use parcels::ParcelStore;
pub use postgres::{Database, ParcelTables, PostgresReaders, PostgresStore};
pub use space::free_space;

/// The most output that one commit holds.
pub const COMMIT_OUTPUT: usize = 4 << 20;

pub type Rows<'a, T> = Box<dyn Iterator<Item = Result<T>> + 'a>;

/// Why a checkpoint is asked for.
#[derive(Clone, Copy, PartialEq)]
pub enum CheckpointReason {
    /// The checkpoint is written only if one is due.
    Routine,
    /// An operator has deleted a job, which must leave the disk now.
    Deletion,
    /// The master is stopping, so no commit will follow.
    Stop,
}

/// The half of a store that only reads. Queries, replays and backups need no more.
pub trait StoreReader {
    /// The job that was submitted with this request id.
    fn jid_of(&self, request: &RequestId) -> Result<Option<Jid>>;
    fn job(&self, jid: Jid) -> Result<Option<(JobSpec, JobState)>>;
    fn run(&self, jid: Jid, minion: &MinionId) -> Result<Option<RunRecord>>;
    fn load(&self) -> Result<Snapshot>;
    /// The jobs older than `before`, newest first.
    fn jobs_before(&self, before: Option<Jid>) -> Rows<'_, (Jid, JobState)>;
    /// The jobs newer than `after`, oldest first.
    fn jobs_after(&self, after: Option<Jid>) -> Rows<'_, (Jid, JobState)>;
    /// The job's runs on the minions after `after`, in the order of their ids.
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
    /// The pages that hold an event with a higher sequence number, oldest first.
    fn events_after(&self, sequence: u64) -> Rows<'_, EventPage>;
    /// The sequence number of the latest event, even if that event has been deleted.
    fn last_event(&self) -> Result<u64>;
}

/// Lets any thread read what has been committed, while another thread writes.
pub trait ReadPool: Send + Sync {
    /// Calls `query`, which sees at least every commit that had returned before this call.
    ///
    /// A long query may see later commits as it goes on, but never a job that is half deleted. If
    /// a job is deleted under it, or its connection breaks, `query` is called again. So only the
    /// last call's result counts, and only if this returns `Ok`.
    fn read(&self, query: &mut dyn FnMut(&dyn StoreReader)) -> Result<()>;

    /// Calls `query` only if the job is small, and can be read now with no wait for a lock, a disk
    /// or a database. `query` must read nothing but that job, its runs and their output.
    fn read_if_at_hand(&self, _: Jid, _query: &mut dyn FnMut(&dyn StoreReader)) {}
}

impl dyn ReadPool {
    /// Like [`read`](ReadPool::read), and returns the result that counts.
    pub fn query<T, E: From<StoreError>>(
        &self,
        mut query: impl FnMut(&dyn StoreReader) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut answer = Err(StoreError::Closed.into());
        self.read(&mut |store| answer = query(store))?;
        answer
    }
}

/// A store as the ledger's [`Archive`].
pub struct StoreArchive<'a>(pub &'a dyn StoreReader);

impl Archive for StoreArchive<'_> {
    type Error = StoreError;

    fn jid_of(&self, request: &RequestId) -> Result<Option<Jid>> {
        self.0.jid_of(request)
    }

    fn job(&self, jid: Jid) -> Result<Option<(JobSpec, JobState)>> {
        unless_damaged(self.0.job(jid))
    }

    fn run(&self, jid: Jid, minion: &MinionId) -> Result<Option<RunRecord>> {
        self.0.run(jid, minion)
    }
}

/// A store with its writing half, which only the engine and the offline commands use.
pub trait Store: StoreReader + Send {
    /// This master's id, if others may share the store.
    fn master(&self) -> Option<MasterId> {
        None
    }
    /// On a shared store, takes the write lock, so that no other master can commit (rule 15).
    /// Returns what the others have committed since the last call, or else since the first `load`.
    /// `others` are the masters whose sessions are to be checked.
    fn begin(&mut self, _others: &[MasterId]) -> Result<ChangeFeed> {
        Ok(ChangeFeed::default())
    }
    /// Whether the other masters have done no more than renew their leases since the last `begin`.
    /// It takes no lock.
    fn is_caught_up(&mut self) -> Result<bool> {
        Ok(true)
    }
    /// Releases the write lock when there is nothing to commit. Without the lock, all reads see one
    /// snapshot, until this is called.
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
    fn checkpoint(&mut self, _: CheckpointReason) -> Result<()> {
        Ok(())
    }
    /// Succeeds if the largest commit would fit.
    fn check_space(&mut self) -> Result<()>;

    /// The sum of every job's `bytes`.
    fn bytes(&self) -> u64;
    fn event_bytes(&self) -> u64;

    fn delete_jobs(&mut self, jids: &[Jid]) -> Result<()>;

    fn delete_events(&mut self, pages: &[EventPage]) -> Result<()>;
}

fn missing(what: &str, jid: Jid) -> StoreError {
    StoreError::Damaged(format!("{what} of job {jid} is missing"))
}

fn open_job(store: &dyn StoreReader, jid: Jid) -> Result<OpenJob> {
    let (spec, state) = store.job(jid)?.ok_or_else(|| missing("the record", jid))?;
    let runs = store.runs(jid, None);
    let runs = runs.filter(|row| row.as_ref().map_or(true, |(_, run)| run.status().is_open()));
    Ok(OpenJob { jid, spec, state, runs: runs.collect::<Result<_>>()? })
}

/// Reads a job after checking all its runs, for copies and backups. If any record is damaged, that
/// is logged and the result is `None`.
pub fn whole_job(store: &dyn StoreReader, jid: Jid) -> Result<Option<(JobSpec, JobState)>> {
    let runs = || store.runs(jid, None).try_for_each(|row| row.map(drop));
    unless_damaged(runs().and_then(|()| store.job(jid)))
}

fn event_size(pages: &[EventPage]) -> u64 {
    pages.iter().map(|page| page.encoded_len() as u64).sum()
}
