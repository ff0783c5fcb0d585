//! Shares a [`SledStore`] between the thread that writes and the threads that answer queries.
//!
//! sled has no snapshots, and shows a batch before it is synced. So the store is behind a
//! read-write lock, which the writer holds until its commit is durable. A query holds the lock for
//! a short slice of time, and then lets a waiting writer in. Nothing may borrow from the store
//! across such a pause, so rows are copied out in batches, each of which starts after the last key
//! of the one before.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use brine_ledger::records::{Changes, EventPage, JobSpec, JobState, RunRecord, Snapshot};
use brine_messages::v1::Chunk;
use brine_messages::{Jid, MinionId, RequestId};
use parking_lot::{RwLock, RwLockReadGuard};

use super::SledStore;
use crate::{CheckpointReason, ReadPool, Result, Rows, Store, StoreError, StoreReader};

/// How long a query may keep the writer waiting, apart from the one read that is under way.
const SLICE: Duration = Duration::from_millis(1);
/// Batches double from one row up to this, as many callers want only the first few rows.
const MAX_BATCH: usize = 256;

/// `None` once the store is closed.
type Slot = Option<SledStore>;

/// The one handle that can write. Dropping it closes the store, whatever readers there are.
pub struct SledWriter(Arc<RwLock<Slot>>);

pub struct SledReaders(Arc<RwLock<Slot>>);

impl SledStore {
    pub fn share(self) -> (SledWriter, SledReaders) {
        let store = Arc::new(RwLock::new(Some(self)));
        (SledWriter(store.clone()), SledReaders(store))
    }
}

impl SledWriter {
    fn write<T>(&self, work: impl FnOnce(&mut SledStore) -> Result<T>) -> Result<T> {
        work(self.0.write().as_mut().ok_or(StoreError::Closed)?)
    }
}

impl Drop for SledWriter {
    fn drop(&mut self) {
        *self.0.write() = None;
    }
}

impl Store for SledWriter {
    fn commit(&mut self, changes: &Changes) -> Result<()> {
        let mut slot = self.0.write();
        let result = slot.as_mut().ok_or(StoreError::Closed)?.commit(changes);
        // A failed commit may have left its changes in the caches or in sled, where no reader may
        // see them.
        result.inspect_err(|_| *slot = None)
    }

    fn tidy(&mut self) -> Result<bool> {
        self.write(SledStore::tidy)
    }

    fn checkpoint(&mut self, reason: CheckpointReason) -> Result<()> {
        self.write(|store| store.checkpoint(reason))
    }

    fn check_space(&mut self) -> Result<()> {
        self.write(SledStore::check_space)
    }

    fn bytes(&self) -> u64 {
        self.0.read().as_ref().map_or(0, SledStore::bytes)
    }

    fn event_bytes(&self) -> u64 {
        self.0.read().as_ref().map_or(0, SledStore::event_bytes)
    }

    fn delete_jobs(&mut self, jids: &[Jid]) -> Result<()> {
        self.write(|store| store.delete_jobs(jids))
    }

    fn delete_events(&mut self, pages: &[EventPage]) -> Result<()> {
        self.write(|store| store.delete_events(pages))
    }
}

impl ReadPool for SledReaders {
    fn read(&self, query: &mut dyn FnMut(&dyn StoreReader)) -> Result<()> {
        loop {
            let reader = Query::new(self.0.read());
            query(&reader);
            if reader.guard.borrow().is_none() {
                return Err(StoreError::Closed);
            }
            if !reader.has_lost_a_job.get() {
                return Ok(());
            }
        }
    }

    fn read_if_at_hand(&self, jid: Jid, query: &mut dyn FnMut(&dyn StoreReader)) {
        let slot = self.0.try_read();
        let Some(store) = slot.as_deref().and_then(Option::as_ref) else { return };
        let is_at_hand = store.logs.lock().get(jid).is_some_and(|log| log.is_small());
        if is_at_hand {
            query(store);
        }
    }
}

/// A way to reach the locked store. Each is a [`StoreReader`].
trait Access {
    fn with<T>(&self, read: impl FnOnce(&SledStore) -> Result<T>) -> Result<T>;

    /// Like [`with`](Self::with), to read the runs or the output of a job.
    fn with_job<T>(&self, _: Jid, read: impl FnOnce(&SledStore) -> Result<T>) -> Result<T> {
        self.with(read)
    }

    /// Called when a look-up has found this job.
    fn note_job(&self, _: Jid) {}

    /// Called for each row, as the caller's work on the rows of one batch may take long.
    fn pause_if_due(&self) {}
}

/// Nothing can change while the writer reads, and its reads never wait.
impl Access for SledWriter {
    fn with<T>(&self, read: impl FnOnce(&SledStore) -> Result<T>) -> Result<T> {
        read(self.0.read().as_ref().ok_or(StoreError::Closed)?)
    }
}

/// One attempt at a query.
struct Query<'a> {
    guard: RefCell<RwLockReadGuard<'a, Slot>>,
    slice_began: Cell<Instant>,
    found_jobs: RefCell<HashSet<Jid>>,
    /// One of `found_jobs` was deleted during a pause, so what was read of it is incomplete.
    has_lost_a_job: Cell<bool>,
}

impl<'a> Query<'a> {
    fn new(guard: RwLockReadGuard<'a, Slot>) -> Self {
        Self {
            guard: guard.into(),
            slice_began: Instant::now().into(),
            found_jobs: RefCell::default(),
            has_lost_a_job: false.into(),
        }
    }
}

impl Access for Query<'_> {
    fn with<T>(&self, read: impl FnOnce(&SledStore) -> Result<T>) -> Result<T> {
        self.pause_if_due();
        read(self.guard.borrow().as_ref().ok_or(StoreError::Closed)?)
    }

    fn with_job<T>(&self, jid: Jid, read: impl FnOnce(&SledStore) -> Result<T>) -> Result<T> {
        self.with(|store| {
            if self.found_jobs.borrow().contains(&jid) && matches!(store.log(jid), Ok(None)) {
                self.has_lost_a_job.set(true);
            }
            read(store)
        })
    }

    fn note_job(&self, jid: Jid) {
        self.found_jobs.borrow_mut().insert(jid);
    }

    fn pause_if_due(&self) {
        if self.slice_began.get().elapsed() >= SLICE {
            RwLockReadGuard::bump(&mut self.guard.borrow_mut());
            self.slice_began.set(Instant::now());
        }
    }
}

/// Iterates over the rows after the key `start`, a batch at a time. `job` is the job whose runs
/// they are, if they are runs. An error ends the rows.
fn batched<'a, K: 'a, T: 'a>(
    access: &'a impl Access,
    job: Option<Jid>,
    start: K,
    rows_after: impl for<'s> Fn(&'s SledStore, &K) -> Rows<'s, T> + 'a,
    key_of: impl Fn(&T) -> K + 'a,
) -> Rows<'a, T> {
    let mut next = Some((start, 1));
    let mut batch = Vec::new().into_iter();
    Box::new(std::iter::from_fn(move || {
        access.pause_if_due();
        if batch.len() == 0 {
            let (key, most) = next.take()?;
            let read = |store: &SledStore| Ok(take_batch(rows_after(store, &key), most));
            let taken = match job {
                Some(jid) => access.with_job(jid, read),
                None => access.with(read),
            };
            let (rows, may_have_more) = taken.unwrap_or_else(|error| (vec![Err(error)], false));
            if let Some(Ok(last)) = rows.last().filter(|_| may_have_more) {
                next = Some((key_of(last), MAX_BATCH.min(2 * most)));
            }
            batch = rows.into_iter();
        }
        batch.next()
    }))
}

/// Takes up to `most` rows, or as many as one slice allows. Also returns whether more may follow.
fn take_batch<T>(rows: Rows<T>, most: usize) -> (Vec<Result<T>>, bool) {
    let began = Instant::now();
    let mut batch = Vec::new();
    for row in rows {
        let has_failed = row.is_err();
        batch.push(row);
        if has_failed || batch.len() == most || began.elapsed() >= SLICE {
            return (batch, !has_failed);
        }
    }
    (batch, false)
}

impl<A: Access> StoreReader for A {
    fn jid_of(&self, request: &RequestId) -> Result<Option<Jid>> {
        self.with(|store| store.jid_of(request))
    }

    fn job(&self, jid: Jid) -> Result<Option<(JobSpec, JobState)>> {
        Ok(self.with(|store| store.job(jid))?.inspect(|_| self.note_job(jid)))
    }

    fn run(&self, jid: Jid, minion: &MinionId) -> Result<Option<RunRecord>> {
        self.with_job(jid, |store| store.run(jid, minion))
    }

    fn load(&self) -> Result<Snapshot> {
        self.with(SledStore::load)
    }

    fn jobs_before(&self, before: Option<Jid>) -> Rows<'_, (Jid, JobState)> {
        batched(self, None, before, |store, jid| store.jobs_before(*jid), |(jid, _)| Some(*jid))
    }

    fn jobs_after(&self, after: Option<Jid>) -> Rows<'_, (Jid, JobState)> {
        batched(self, None, after, |store, jid| store.jobs_after(*jid), |(jid, _)| Some(*jid))
    }

    fn runs(&self, jid: Jid, after: Option<&MinionId>) -> Rows<'_, (MinionId, RunRecord)> {
        batched(
            self,
            Some(jid),
            after.cloned(),
            move |store, minion| store.runs(jid, minion.as_ref()),
            |(minion, _)| Some(minion.clone()),
        )
    }

    fn changed_runs(&self, jid: Jid, after: u64) -> Rows<'_, (MinionId, RunRecord)> {
        batched(
            self,
            Some(jid),
            after,
            move |store, change| store.changed_runs(jid, *change),
            |(_, record)| record.change,
        )
    }

    fn output(
        &self,
        jid: Jid,
        minion: &MinionId,
        position: u64,
        end: u64,
    ) -> Result<Option<(Vec<Chunk>, u64)>> {
        self.with_job(jid, |store| store.output(jid, minion, position, end))
    }

    fn events_after(&self, sequence: u64) -> Rows<'_, EventPage> {
        batched(self, None, sequence, |store, last| store.events_after(*last), |page| page.last)
    }

    fn last_event(&self) -> Result<u64> {
        self.with(SledStore::last_event)
    }
}
