//! The store in one folder: sled for what is current, and plain files for what is large or old.

mod checkpoint;
mod concurrent;
mod dir;
mod disk;
mod job_log;
mod log_cache;
mod open;
mod segments;
mod tables;

use std::cell::LazyCell;
use std::collections::{BTreeMap, btree_map};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

use brine_ledger::records::{
    ByKind, Changes, DataKind, EventPage, JobSpec, JobState, RunRecord, RunWrite, Snapshot,
};
use brine_messages::limits::{INLINE_OUTPUT, MIB};
use brine_messages::v1::Chunk;
use brine_messages::{Jid, MinionId, RequestId};
use brine_sys::files::FileError;
use parking_lot::Mutex;
use prost::Message;

use crate::{
    COMMIT_OUTPUT, CheckpointReason, Result, Rows, Store, StoreError, StoreReader, event_size,
    missing, open_job, output_log, unless_damaged,
};
pub use concurrent::{SledReaders, SledWriter};
use disk::{Disk, PendingWrite};
use job_log::{Head, JobLog};
use log_cache::LogCache;
use segments::{Row, SegmentedTable};
use tables::{Table, parse, put};

/// A job that is open for longer than this no longer keeps later jobs from moving to a segment.
const OPEN_JOB_WAIT_MS: u64 = 600_000;

/// The size of a full segment of jobs. It is smaller in unit tests, which need many segments.
const SEGMENT_BYTES: usize = if cfg!(test) { MIB / 8 } else { MIB };

pub struct SledStore {
    disk: Disk,
    jobs: SegmentedTable<Head>,
    events: SegmentedTable<EventPage>,
    logs: Mutex<LogCache>,
}

/// The jobs that a commit changes, each with its earlier state. A new job has none.
type Changed = BTreeMap<Jid, (JobLog, Option<JobState>)>;

fn request_key(request_id: &str) -> Vec<u8> {
    Table::Requests.key(&[&request_id])
}

fn open_key(jid: Jid) -> Vec<u8> {
    Table::Open.key(&[&jid.as_str()])
}

fn tag(request_id: &str) -> u32 {
    crc32fast::hash(request_id.as_bytes())
}

fn with_id<K: std::str::FromStr, M>(row: Result<Row<M>>) -> Result<(K, M)> {
    row.and_then(|(suffix, record)| Ok((parse(&suffix)?, record)))
}

impl SledStore {
    /// Opens or creates the store. The caller must hold the lock of the data folder.
    pub fn open(dir: &Path) -> Result<Self> {
        let is_full = |error: &io::Error| {
            matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
        };
        Self::try_open(dir).map_err(|error| match &error {
            StoreError::Sled(sled::Error::Io(source))
            | StoreError::File(FileError { source, .. })
                if is_full(source) =>
            {
                StoreError::Full(dir.into())
            }
            _ => error,
        })
    }

    fn try_open(dir: &Path) -> Result<Self> {
        let disk = Disk::open(dir)?;
        let mut store = Self {
            jobs: SegmentedTable::open(Table::Jobs, SEGMENT_BYTES, &disk)?,
            events: SegmentedTable::open(Table::Events, SEGMENT_BYTES / 4, &disk)?,
            logs: LogCache::new().into(),
            disk,
        };
        store.close_damaged_jobs()?;
        Ok(store)
    }

    /// Gives up each open job whose log is damaged, as it could never be finished. Its open runs
    /// count as lost from now on, and each query about it fails with the cause.
    fn close_damaged_jobs(&mut self) -> Result<()> {
        for (jid, ()) in self.all::<Jid, ()>(Table::Open)? {
            let log = self.log(jid).and_then(|log| log.ok_or_else(|| missing("the record", jid)));
            let cause = match log.and_then(|log| log.verify()) {
                Err(error) if error.is_damage() => error,
                Err(error) => return Err(error),
                Ok(()) => continue,
            };
            tracing::error!(%jid, "{cause}; the job is given up, and none of its runs will start");
            self.logs.get_mut().take(jid);
            let mut pending = self.disk.begin_write();
            pending.batch.remove(open_key(jid));
            if let Some(head) = unless_damaged(self.head(jid))? {
                self.jobs.remove(&self.disk, &mut pending, [jid].into_iter())?;
                put(&mut pending.batch, request_key(&head.request_id), &jid.to_string());
                self.jobs.put(&mut pending, jid.as_ref(), &head.given_up(&cause));
            }
            self.disk.commit(pending)?;
        }
        Ok(())
    }

    fn all<K: std::str::FromStr, M: Message + Default>(&self, table: Table) -> Result<Vec<(K, M)>> {
        self.disk.tables.scan(table.key(&[]), None, None).map(with_id).collect()
    }

    /// How many segments of jobs there are, and how many of events.
    #[cfg(test)]
    pub(super) fn segments(&self) -> [usize; 2] {
        let metas =
            |table: Table| self.disk.tables.0.scan_prefix(Table::Segments.key(&[&[table as u8]]));
        [Table::Jobs, Table::Events].map(|table| metas(table).count())
    }

    fn head(&self, jid: Jid) -> Result<Option<Head>> {
        self.jobs.get(&self.disk, jid.as_ref())
    }

    fn read_log(&self, jid: Jid) -> Result<Option<JobLog>> {
        self.head(jid)?.map(|head| JobLog::open(head, &self.disk)).transpose()
    }

    fn log(&self, jid: Jid) -> Result<Option<Arc<JobLog>>> {
        if let Some(log) = self.logs.lock().get(jid) {
            return Ok(Some(log));
        }
        let log = self.read_log(jid)?.map(JobLog::check_counts).transpose()?.map(Arc::new);
        Ok(log.inspect(|log| self.logs.lock().put(jid, log.clone())))
    }

    /// Reads a job's runs in the order in which `next` names their minions.
    fn walk<'a>(
        &'a self,
        jid: Jid,
        mut next: impl FnMut(&JobLog) -> Option<MinionId> + 'a,
    ) -> Rows<'a, (MinionId, RunRecord)> {
        match self.log(jid) {
            Err(error) => Box::new([Err(error)].into_iter()),
            Ok(log) => Box::new(std::iter::from_fn(move || {
                let (log, minion) = log.as_ref().and_then(|log| Some((log, next(log)?)))?;
                let record = log.run(&minion).transpose()?;
                Some(record.map(|record| (minion, record)))
            })),
        }
    }

    fn states(&self, past: Option<Jid>, ascending: bool) -> Rows<'_, (Jid, JobState)> {
        let heads = self.jobs.rows(&self.disk, past.as_ref().map(Jid::as_ref), ascending);
        Box::new(heads.map(|row| with_id(row).map(|(jid, head)| (jid, head.state))))
    }

    fn change<'a>(&self, changed: &'a mut Changed, jid: Jid) -> Result<&'a mut JobLog> {
        let (log, _) = match changed.entry(jid) {
            btree_map::Entry::Occupied(entry) => entry.into_mut(),
            btree_map::Entry::Vacant(entry) => {
                let cached = self.logs.lock().take(jid);
                let log = cached.map(Ok).or_else(|| self.read_log(jid).transpose());
                let log = log.ok_or_else(|| missing("the record", jid))??;
                let state = log.state.clone();
                entry.insert((log, Some(state)))
            }
        };
        Ok(log)
    }

    fn add_runs(&self, changed: &mut Changed, runs: &[RunWrite]) -> Result<()> {
        for RunWrite { jid, minion, from, record } in runs {
            let log = self.change(changed, *jid)?;
            if log.status(minion) != *from {
                return Err(StoreError::Conflict(*jid, minion.clone()));
            }
            log.add_run(minion, record);
        }
        Ok(())
    }

    /// Appends output to the job's log while it is small, and else to the run's own file. Files are
    /// synced before the sled batch that counts their new bytes. If that batch is lost, the same
    /// bytes are later written again at the same position.
    fn add_output(&self, changed: &mut Changed, changes: &Changes) -> Result<()> {
        let mut outputs = BTreeMap::new();
        for write in &changes.output {
            let (_, bytes) =
                outputs.entry((write.jid, &write.minion)).or_insert((write.position, Vec::new()));
            output_log::encode(&write.chunks, write.position, bytes);
        }
        let mut files = Vec::new();
        for ((jid, minion), (position, bytes)) in outputs {
            let log = self.change(changed, jid)?;
            let is_small = position + bytes.len() as u64 <= INLINE_OUTPUT as u64;
            if is_small && (position == 0 || log.has_output(minion)) {
                log.add_output(minion, &bytes);
            } else if let Some(start) = unless_damaged(log.take_output(minion))? {
                files.push((jid, minion, 0, [start, bytes].concat()));
            } else {
                files.push((jid, minion, position, bytes));
            }
        }
        self.disk.dir.write_output(&files)
    }

    fn add_jobs(&mut self, pending: &mut PendingWrite, changes: &Changes) -> Result<()> {
        let new = changes.new_jobs.iter().map(|(jid, spec)| (*jid, (JobLog::new(spec), None)));
        let mut changed: Changed = new.collect();
        self.add_runs(&mut changed, &changes.runs)?;
        self.add_output(&mut changed, changes)?;
        for (jid, state) in &changes.job_states {
            self.change(&mut changed, *jid)?.state = state.clone();
        }

        let known = changed.iter().filter(|(_, (_, old))| old.is_some()).map(|(jid, _)| *jid);
        let left_segments = self.jobs.remove(&self.disk, pending, known)?;
        for (jid, (mut log, old)) in changed {
            let head = log.seal(&self.disk, pending)?;
            self.jobs.put(pending, jid.as_ref(), &head);
            if old.is_none() || left_segments.contains(&jid) {
                put(&mut pending.batch, request_key(&head.request_id), &jid.to_string());
            }
            let old = old.unwrap_or_default();
            let bytes = &mut pending.root.job_bytes;
            *bytes = (*bytes + head.state.bytes).saturating_sub(old.bytes);
            match (old.is_open(), head.state.is_open()) {
                (false, true) => put(&mut pending.batch, open_key(jid), &()),
                (true, false) => pending.batch.remove(open_key(jid)),
                _ => {}
            }
            self.logs.get_mut().put(jid, log.into());
        }
        Ok(())
    }

    fn set(
        &self,
        pending: &mut PendingWrite,
        key: Vec<u8>,
        record: &Option<impl Message>,
    ) -> Result<()> {
        self.disk.tables.delete(&mut pending.batch, &key)?;
        record.iter().for_each(|record| put(&mut pending.batch, key.clone(), record));
        Ok(())
    }
}

impl StoreReader for SledStore {
    fn load(&self) -> Result<Snapshot> {
        let mut minion_data = ByKind::default();
        for kind in DataKind::ALL {
            minion_data[kind] = self.all(Table::of(kind))?;
        }
        let open_job = |(jid, ())| open_job(self, jid);
        Ok(Snapshot {
            meta: self.disk.root.meta,
            may_have_gone_back: self.disk.root.may_have_gone_back,
            timeline: self.disk.tables.get(&Table::Timeline.key(&[]))?.unwrap_or_default(),
            revocations: self.all(Table::Revocations)?,
            keys: self.all(Table::Keys)?,
            tokens: self.all(Table::Tokens)?,
            api_tokens: self.all(Table::ApiTokens)?,
            minion_data,
            open_jobs: self.all(Table::Open)?.into_iter().map(open_job).collect::<Result<_>>()?,
            ..Snapshot::default()
        })
    }

    fn jobs_before(&self, before: Option<Jid>) -> Rows<'_, (Jid, JobState)> {
        self.states(before, false)
    }

    fn jobs_after(&self, after: Option<Jid>) -> Rows<'_, (Jid, JobState)> {
        self.states(after, true)
    }

    fn runs(&self, jid: Jid, after: Option<&MinionId>) -> Rows<'_, (MinionId, RunRecord)> {
        let mut last = after.cloned();
        self.walk(jid, move |log| Some(last.insert(log.minion_after(last.as_ref())?).clone()))
    }

    fn changed_runs(&self, jid: Jid, mut after: u64) -> Rows<'_, (MinionId, RunRecord)> {
        self.walk(jid, move |log| {
            let (change, minion) = log.change_after(after)?;
            after = change;
            Some(minion)
        })
    }

    fn output(
        &self,
        jid: Jid,
        minion: &MinionId,
        position: u64,
        end: u64,
    ) -> Result<Option<(Vec<Chunk>, u64)>> {
        if position >= end {
            return Ok((position == end).then_some((Vec::new(), end)));
        }
        let length = (end - position).min(output_log::WINDOW as u64) as usize;
        // If a small output is damaged, this goes on to look for a file, finds none, and returns a
        // gap.
        let small = self.log(jid)?.map_or(Ok(None), |log| unless_damaged(log.output(minion)))?;
        let window = match small {
            Some(small) => small.into_iter().skip(position as usize).take(length).collect(),
            None => match self.disk.dir.read_output(jid, minion, position, length)? {
                Some(log) => log,
                None => return Ok(Some((vec![Chunk::missing(end - position)], end))),
            },
        };
        Ok(output_log::read(window.into(), position, end))
    }

    fn events_after(&self, sequence: u64) -> Rows<'_, EventPage> {
        let pages = self.events.rows(&self.disk, Some(&sequence.to_be_bytes()), true);
        Box::new(pages.map(|row| Ok(row?.1)))
    }

    fn last_event(&self) -> Result<u64> {
        Ok(self.disk.root.meta.last_event)
    }

    fn jid_of(&self, request: &RequestId) -> Result<Option<Jid>> {
        let request = request.as_str();
        let jid = match self.disk.tables.get::<String>(&request_key(request))? {
            Some(jid) => Some(jid.into_bytes()),
            None => (self.jobs.tagged(&self.disk, tag(request))?.into_iter())
                .find_map(|(jid, head)| (head.request_id == request).then_some(jid)),
        };
        jid.map(|jid| parse(&jid)).transpose()
    }

    fn job(&self, jid: Jid) -> Result<Option<(JobSpec, JobState)>> {
        // Release the cache before `spec`, which may read a file.
        let cached = self.logs.lock().get(jid);
        if let Some(log) = cached {
            return Ok(Some((log.spec()?, log.state.clone())));
        }
        let Some(head) = self.head(jid)? else { return Ok(None) };
        let state = head.state.clone();
        Ok(Some((head.spec(&self.disk)?, state)))
    }

    fn run(&self, jid: Jid, minion: &MinionId) -> Result<Option<RunRecord>> {
        unless_damaged(self.log(jid).and_then(|log| log.map_or(Ok(None), |log| log.run(minion))))
    }
}

impl Store for SledStore {
    fn commit(&mut self, changes: &Changes) -> Result<()> {
        self.disk.dir.require_space(changes.size())?;

        let mut pending = self.disk.begin_write();
        self.add_jobs(&mut pending, changes)?;
        if changes.timeline.is_some() {
            self.set(&mut pending, Table::Timeline.key(&[]), &changes.timeline)?;
            pending.root.may_have_gone_back = false;
        }
        for (hash, record) in &changes.revocations {
            self.set(&mut pending, Table::Revocations.key(&[&hash.hex()]), record)?;
        }
        for (minion, record) in &changes.keys {
            self.set(&mut pending, Table::Keys.key(&[&minion.as_str()]), record)?;
        }
        for (hash, record) in &changes.tokens {
            self.set(&mut pending, Table::Tokens.key(&[&hash.to_string()]), record)?;
        }
        for (name, record) in &changes.api_tokens {
            self.set(&mut pending, Table::ApiTokens.key(&[name]), record)?;
        }
        for kind in DataKind::ALL {
            for (minion, data) in &changes.minion_data[kind] {
                self.set(&mut pending, Table::of(kind).key(&[&minion.as_str()]), data)?;
            }
        }
        for page in &changes.events {
            self.events.put(&mut pending, &page.last.to_be_bytes(), page);
        }
        pending.root.event_bytes += event_size(&changes.events);
        pending.root.meta = changes.meta.unwrap_or(pending.root.meta);
        self.disk.commit(pending)
    }

    fn tidy(&mut self) -> Result<bool> {
        self.logs.get_mut().shrink();
        let lately = self.disk.root.meta.written_at_ms.saturating_sub(OPEN_JOB_WAIT_MS);
        let lately = LazyCell::new(|| Jid::from_unix_micros(lately.saturating_mul(1000)));
        let is_cold = |(jid, head): &Row<Head>| !head.state.is_open() || **jid < *lately.as_ref();
        let mut pending = self.disk.begin_write();
        if let Some(rows) = self.jobs.due(&self.disk, is_cold)? {
            let requests = || rows.iter().map(|(_, head)| head.request_id.as_str());
            requests().for_each(|request| pending.batch.remove(request_key(request)));
            let tags: Vec<u32> = requests().map(tag).collect();
            self.jobs.seal_segment(&self.disk, &mut pending, rows, &tags)?;
        } else if let Some(rows) = self.events.due(&self.disk, |_| true)? {
            self.events.seal_segment(&self.disk, &mut pending, rows, &[])?;
        } else {
            return Ok(false);
        }
        self.disk.apply(pending).map(|_| true)
    }

    fn checkpoint(&mut self, reason: CheckpointReason) -> Result<()> {
        self.disk.checkpoint(reason)
    }

    fn check_space(&mut self) -> Result<()> {
        if self.disk.dir.require_space(COMMIT_OUTPUT + MIB).is_err() {
            self.disk.delete_garbage(Table::OldFiles)?;
        }
        let dir = &self.disk.dir;
        dir.require_space(COMMIT_OUTPUT + MIB)?;
        dir.restore_ballast()?;
        dir.require_space(COMMIT_OUTPUT + MIB)?;
        dir.probe()
    }

    fn bytes(&self) -> u64 {
        self.disk.root.job_bytes
    }

    fn event_bytes(&self) -> u64 {
        self.disk.root.event_bytes
    }

    fn delete_jobs(&mut self, jids: &[Jid]) -> Result<()> {
        if jids.is_empty() {
            return Ok(());
        }
        let mut pending = self.disk.begin_write();
        for jid in jids {
            let head = unless_damaged(self.head(*jid))?.unwrap_or_default();
            self.logs.get_mut().take(*jid);
            pending.batch.remove(request_key(&head.request_id));
            pending.batch.remove(open_key(*jid));
            pending.root.job_bytes = pending.root.job_bytes.saturating_sub(head.state.bytes);
            head.file.inspect(|number| pending.discard_file(*number));
            if self.disk.dir.has_output(*jid) {
                pending.discard_output(*jid);
            }
        }
        self.jobs.remove(&self.disk, &mut pending, jids.iter())?;
        self.disk.apply(pending).map(drop)
    }

    fn delete_events(&mut self, pages: &[EventPage]) -> Result<()> {
        if pages.is_empty() {
            return Ok(());
        }
        let mut pending = self.disk.begin_write();
        let keys = pages.iter().map(|page| page.last.to_be_bytes());
        self.events.remove(&self.disk, &mut pending, keys)?;
        pending.root.event_bytes = pending.root.event_bytes.saturating_sub(event_size(pages));
        self.disk.apply(pending).map(drop)
    }
}
