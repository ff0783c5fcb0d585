use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::Path;

use brine_proto::files::FileError;
use brine_proto::limits::MIB;
use brine_proto::v1::Chunk;
use brine_proto::{Jid, MinionId, RequestId};
use prost::Message;
use sled::Batch;

use super::sled_dir::SledDir;
use super::tables::{Table, Tables, parse, put};
use super::{
    Archive, COMMIT_OUTPUT, Changes, EventPage, JobSpec, JobState, OpenJob, Result, Rows,
    RunRecord, RunWrite, Snapshot, Store, StoreError, output_log,
};

/// An output log up to this size needs no file.
const SMALL_OUTPUT: usize = 2900;

pub struct SledStore {
    tables: Tables,
    dir: SledDir,
    bytes: u64,
    event_bytes: u64,
}

fn job_key(table: Table, jid: Jid) -> Vec<u8> {
    table.key(&[&jid.as_str()])
}

fn run_key(table: Table, jid: Jid, minion: &MinionId) -> Vec<u8> {
    table.key(&[&jid.as_str(), &minion.as_str()])
}

fn change_key(jid: Jid, change: u64) -> Vec<u8> {
    Table::Changes.key(&[&jid.as_str(), &change.to_be_bytes()])
}

fn event_key(page: &EventPage) -> Vec<u8> {
    Table::Events.key(&[&page.last.to_be_bytes()])
}

fn event_size(pages: &[EventPage]) -> u64 {
    pages.iter().map(|page| page.encoded_len() as u64).sum()
}

fn with_id<K: std::str::FromStr, M>(row: Result<(Vec<u8>, M)>) -> Result<(K, M)> {
    row.and_then(|(suffix, record)| Ok((parse(&suffix)?, record)))
}

fn missing(what: &str, jid: Jid) -> StoreError {
    StoreError::Damaged(format!("{what} of job {jid} is missing"))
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
        let (dir, db) = SledDir::open(dir)?;
        let tables = Tables(db);
        let size = |table: Table| tables.get(&table.key(&[])).map(Option::unwrap_or_default);
        let store =
            Self { bytes: size(Table::Size)?, event_bytes: size(Table::EventSize)?, tables, dir };
        for (jid, ()) in store.all::<Jid, ()>(Table::Trash)? {
            store.empty_trash(jid)?;
        }
        Ok(store)
    }

    fn all<K: std::str::FromStr, M: Message + Default>(&self, table: Table) -> Result<Vec<(K, M)>> {
        self.tables.scan(table.key(&[]), None, None).map(with_id).collect()
    }

    /// Returns whether the job has files, which are then in the trash.
    fn delete_records(&mut self, jid: Jid) -> Result<bool> {
        let Some((spec, state)) = self.job(jid)? else { return Ok(false) };
        let mut batch = Batch::default();
        for table in
            [Table::Specs, Table::States, Table::Open, Table::Runs, Table::Changes, Table::Output]
        {
            self.tables.delete_all(&mut batch, &job_key(table, jid))?;
        }
        batch.remove(Table::Requests.key(&[&spec.request_id]));
        self.bytes = self.bytes.saturating_sub(state.bytes);
        put(&mut batch, Table::Size.key(&[]), &self.bytes);
        let has_files = self.dir.has_output(jid);
        if has_files {
            put(&mut batch, job_key(Table::Trash, jid), &());
        }
        self.tables.0.apply_batch(batch)?;
        Ok(has_files)
    }

    fn empty_trash(&self, jid: Jid) -> Result<()> {
        match self.dir.delete_output(jid) {
            Ok(()) => drop(self.tables.0.remove(job_key(Table::Trash, jid))?),
            Err(error) => tracing::warn!(%jid, "{error}; the next start will try again"),
        }
        Ok(())
    }

    fn add_run(
        &self,
        batch: &mut Batch,
        RunWrite { jid, minion, from, record }: &RunWrite,
    ) -> Result<()> {
        let old = self.run(*jid, minion)?;
        if old.as_ref().map(RunRecord::status) != *from {
            return Err(StoreError::Conflict(*jid, minion.clone()));
        }
        let old_change = old.map_or(0, |old| old.change);
        if record.change != old_change {
            if old_change > 0 {
                batch.remove(change_key(*jid, old_change));
            }
            put(batch, change_key(*jid, record.change), &minion.to_string());
        }
        put(batch, run_key(Table::Runs, *jid, minion), record);
        Ok(())
    }

    /// Files are synced before the batch that counts their new bytes. If that batch is lost, the
    /// same bytes are written again in the same place.
    fn add_output(&self, batch: &mut Batch, changes: &Changes) -> Result<()> {
        let mut logs = BTreeMap::new();
        for write in &changes.output {
            let (_, log) =
                logs.entry((write.jid, &write.minion)).or_insert((write.position, Vec::new()));
            output_log::encode(&write.chunks, log);
        }
        let mut files = Vec::new();
        for ((jid, minion), (mut position, mut log)) in logs {
            let key = run_key(Table::Output, jid, minion);
            if let Some(small) = self.tables.get::<Vec<u8>>(&key)? {
                (position, log) = (0, [small, log].concat());
                batch.remove(key.as_slice());
            }
            if position == 0 && log.len() <= SMALL_OUTPUT {
                put(batch, key, &log);
            } else {
                files.push((jid, minion, position, log));
            }
        }
        self.dir.write_output(&files)
    }

    /// Returns the new sum of all jobs' bytes.
    fn add_jobs(&self, batch: &mut Batch, changes: &Changes) -> Result<u64> {
        for (jid, spec) in &changes.new_jobs {
            put(batch, job_key(Table::Specs, *jid), &**spec);
            put(batch, Table::Requests.key(&[&spec.request_id]), &jid.to_string());
        }
        let mut bytes = self.bytes;
        for (jid, state) in &changes.job_states {
            let old: JobState = self.tables.get(&job_key(Table::States, *jid))?.unwrap_or_default();
            bytes = (bytes + state.bytes).saturating_sub(old.bytes);
            match (old.is_open(), state.is_open()) {
                (false, true) => put(batch, job_key(Table::Open, *jid), &()),
                (true, false) => batch.remove(job_key(Table::Open, *jid)),
                _ => {}
            }
            if !old.rests.is_empty() {
                self.tables.delete(batch, &job_key(Table::States, *jid))?;
            }
            put(batch, job_key(Table::States, *jid), state);
        }
        if bytes != self.bytes {
            put(batch, Table::Size.key(&[]), &bytes);
        }
        Ok(bytes)
    }

    fn set(&self, batch: &mut Batch, key: Vec<u8>, record: &Option<impl Message>) -> Result<()> {
        self.tables.delete(batch, &key)?;
        record.iter().for_each(|record| put(batch, key.clone(), record));
        Ok(())
    }
}

impl Archive for SledStore {
    fn jid_of(&self, request: &RequestId) -> Result<Option<Jid>> {
        let jid: Option<String> = self.tables.get(&Table::Requests.key(&[&request.as_str()]))?;
        jid.map(|jid| parse(jid.as_bytes())).transpose()
    }

    fn job(&self, jid: Jid) -> Result<Option<(JobSpec, JobState)>> {
        Ok(self
            .tables
            .get(&job_key(Table::Specs, jid))?
            .zip(self.tables.get(&job_key(Table::States, jid))?))
    }

    fn run(&self, jid: Jid, minion: &MinionId) -> Result<Option<RunRecord>> {
        self.tables.get(&run_key(Table::Runs, jid, minion))
    }
}

impl Store for SledStore {
    fn load(&self) -> Result<Snapshot> {
        let open_job = |(jid, ())| {
            let (spec, state) = self.job(jid)?.ok_or_else(|| missing("the record", jid))?;
            let runs = self
                .runs(jid, None)
                .filter(|row| row.as_ref().map_or(true, |(_, run)| run.status().is_open()));
            Ok(OpenJob { jid, spec, state, runs: runs.collect::<Result<_>>()? })
        };
        Ok(Snapshot {
            meta: self.tables.get(&Table::Meta.key(&[]))?.unwrap_or_default(),
            keys: self.all(Table::Keys)?,
            tokens: self.all(Table::Tokens)?,
            grains: self.all(Table::Grains)?,
            mine: self.all(Table::Mine)?,
            open_jobs: self.all(Table::Open)?.into_iter().map(open_job).collect::<Result<_>>()?,
        })
    }

    fn commit(&mut self, changes: &Changes) -> Result<()> {
        self.dir.require_space(changes.size())?;

        let mut batch = Batch::default();
        changes.runs.iter().try_for_each(|write| self.add_run(&mut batch, write))?;
        self.add_output(&mut batch, changes)?;
        let bytes = self.add_jobs(&mut batch, changes)?;
        for (minion, record) in &changes.keys {
            self.set(&mut batch, Table::Keys.key(&[&minion.as_str()]), record)?;
        }
        for (hash, record) in &changes.tokens {
            self.set(&mut batch, Table::Tokens.key(&[&hash.to_string()]), record)?;
        }
        for (minion, grains) in &changes.grains {
            self.set(&mut batch, Table::Grains.key(&[&minion.as_str()]), grains)?;
        }
        for (minion, mine) in &changes.mine {
            self.set(&mut batch, Table::Mine.key(&[&minion.as_str()]), mine)?;
        }
        if !changes.events.is_empty() {
            changes.events.iter().for_each(|page| put(&mut batch, event_key(page), page));
            self.event_bytes += event_size(&changes.events);
            put(&mut batch, Table::EventSize.key(&[]), &self.event_bytes);
        }
        if let Some(meta) = &changes.meta {
            put(&mut batch, Table::Meta.key(&[]), meta);
        }
        self.tables.0.apply_batch(batch)?;
        self.bytes = bytes;
        self.dir.sync(&self.tables.0)
    }

    fn check_room(&mut self) -> Result<()> {
        self.dir.require_space(COMMIT_OUTPUT + MIB)?;
        self.dir.restore_ballast()?;
        self.dir.require_space(COMMIT_OUTPUT + MIB)?;
        self.dir.probe()
    }

    fn jobs_before(&self, before: Option<Jid>) -> Rows<'_, (Jid, JobState)> {
        let before = before.as_ref().map(|jid| jid.as_str().as_bytes());
        Box::new(self.tables.scan(Table::States.key(&[]), None, before).rev().map(with_id))
    }

    fn jobs_after(&self, after: Option<Jid>) -> Rows<'_, (Jid, JobState)> {
        let after = after.as_ref().map(|jid| jid.as_str().as_bytes());
        Box::new(self.tables.scan(Table::States.key(&[]), after, None).map(with_id))
    }

    fn runs(&self, jid: Jid, after: Option<&MinionId>) -> Rows<'_, (MinionId, RunRecord)> {
        let after = after.map(|minion| minion.as_str().as_bytes());
        Box::new(self.tables.scan(job_key(Table::Runs, jid), after, None).map(with_id))
    }

    fn changed_runs(&self, jid: Jid, after: u64) -> Rows<'_, (MinionId, RunRecord)> {
        let changes = self.tables.scan::<String>(
            job_key(Table::Changes, jid),
            Some(&after.to_be_bytes()),
            None,
        );
        Box::new(changes.map(move |row| {
            let minion = parse(row?.1.as_bytes())?;
            let record = self.run(jid, &minion)?.ok_or_else(|| missing("a run", jid))?;
            Ok((minion, record))
        }))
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
        let length = (end - position).min(MIB as u64) as usize;
        let log = match self.tables.get::<Vec<u8>>(&run_key(Table::Output, jid, minion))? {
            Some(small) => small.into_iter().skip(position as usize).take(length).collect(),
            None => match self.dir.read_output(jid, minion, position, length)? {
                Some(log) => log,
                None => return Ok(Some((vec![Chunk::missing(end - position)], end))),
            },
        };
        let chunks = output_log::decode(log.into());
        let next = position + chunks.iter().map(output_log::stored_size).sum::<u64>();
        Ok((next > position).then_some((chunks, next)))
    }

    fn bytes(&self) -> u64 {
        self.bytes
    }

    fn delete_jobs(&mut self, jids: &[Jid]) -> Result<()> {
        let mut with_files = Vec::new();
        for jid in jids {
            with_files.extend(self.delete_records(*jid)?.then_some(*jid));
        }
        if !with_files.is_empty() {
            // A job must not come back after a crash without its output.
            self.dir.sync(&self.tables.0)?;
        }
        with_files.into_iter().try_for_each(|jid| self.empty_trash(jid))
    }

    fn events_after(&self, sequence: u64) -> Rows<'_, EventPage> {
        let pages = self.tables.scan(Table::Events.key(&[]), Some(&sequence.to_be_bytes()), None);
        Box::new(pages.map(|row| Ok(row?.1)))
    }

    fn event_bytes(&self) -> u64 {
        self.event_bytes
    }

    fn delete_events(&mut self, pages: &[EventPage]) -> Result<()> {
        if pages.is_empty() {
            return Ok(());
        }
        let mut batch = Batch::default();
        pages.iter().try_for_each(|page| self.tables.delete(&mut batch, &event_key(page)))?;
        self.event_bytes = self.event_bytes.saturating_sub(event_size(pages));
        put(&mut batch, Table::EventSize.key(&[]), &self.event_bytes);
        Ok(self.tables.0.apply_batch(batch)?)
    }
}
