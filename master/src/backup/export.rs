//! Reads a store as it was at one moment, a page at a time, while the master goes on writing.
//!
//! Only keys and open runs can change, so those are copied at the start. The rest is read as it
//! is needed: output only grows, and no job is deleted meanwhile. A lost run may thus come with
//! a late outcome that is newer than the backup.

use std::collections::{BTreeMap, VecDeque};

use brine_ledger::records::{ByKind, DataKind, JobState, KeyRecord, Meta, RunRecord};
use brine_messages::limits::MIB;
use brine_messages::v1::Chunk;
use brine_messages::{Jid, MinionId};
use brine_store::{Result, StoreReader, whole_job};
use bytes::Bytes;
use prost::Message;

use super::format::{self, Entry, Job, Key, Run};

/// Entries in one page, so that other work doesn't wait long.
const PAGE_ENTRIES: u64 = 2000;

pub struct Export {
    meta: Option<Meta>,
    keys: std::vec::IntoIter<(MinionId, KeyRecord)>,
    minion_data: ByKind<BTreeMap<MinionId, Bytes>>,
    newest_job: Jid,
    open_states: BTreeMap<Jid, JobState>,
    open_runs: BTreeMap<(Jid, MinionId), RunRecord>,

    /// The job, and in `run` the run, that were written last.
    job: Option<Jid>,
    run: Option<MinionId>,
    /// The current job's next runs, read ahead.
    ahead: VecDeque<(MinionId, RunRecord)>,
    /// The part of the current run's output that is not written yet.
    output: std::ops::Range<u64>,
    entries: u64,
}

impl Export {
    pub fn begin(store: &dyn StoreReader) -> Result<Self> {
        let snapshot = store.load()?;
        let mut open_states = BTreeMap::new();
        let mut open_runs = BTreeMap::new();
        for job in snapshot.open_jobs {
            open_states.insert(job.jid, job.state);
            open_runs.extend(job.runs.into_iter().map(|(minion, run)| ((job.jid, minion), run)));
        }
        Ok(Self {
            meta: Some(snapshot.meta),
            keys: snapshot.keys.into_iter(),
            minion_data: snapshot.minion_data.map(BTreeMap::from_iter),
            newest_job: Jid::from_unix_micros(snapshot.meta.last_jid_micros),
            open_states,
            open_runs,
            job: None,
            run: None,
            ahead: VecDeque::new(),
            output: 0..0,
            entries: 0,
        })
    }

    /// The next part of the file, and whether more follows.
    pub fn page(&mut self, store: &dyn StoreReader) -> Result<(Vec<u8>, bool)> {
        let mut page = Vec::new();
        let full_at = self.entries + PAGE_ENTRIES;
        while page.len() < MIB && self.entries < full_at {
            let entries = self.next(store)?;
            if entries.is_empty() {
                format::put(&mut page, Entry::End(self.entries));
                return Ok((page, false));
            }
            self.entries += entries.len() as u64;
            entries.into_iter().for_each(|entry| format::put(&mut page, entry));
        }
        Ok((page, true))
    }

    fn next(&mut self, store: &dyn StoreReader) -> Result<Vec<Entry>> {
        if let Some(meta) = self.meta.take() {
            return Ok(vec![Entry::Meta(meta)]);
        }
        if let Some((minion, record)) = self.keys.next() {
            let mut key = Key::new(minion.to_string(), record);
            for kind in DataKind::ALL {
                *key.data(kind) = self.minion_data[kind].remove(&minion);
            }
            return Ok(vec![Entry::Key(key)]);
        }
        if let Some((jid, minion)) = self.job.zip(self.run.as_ref())
            && !self.output.is_empty()
        {
            let page = store.output(jid, minion, self.output.start, self.output.end)?;
            let (chunks, next) = page.unwrap_or_else(|| {
                tracing::warn!(%jid, %minion, "the run's output is damaged; the backup has a gap for the rest of it");
                (vec![Chunk::missing(self.output.end - self.output.start)], self.output.end)
            });
            self.output.start = next;
            return Ok(chunks.into_iter().map(Entry::Output).collect());
        }
        match self.next_run(store)? {
            Some(run) => Ok(vec![run]),
            None => Ok(self.next_job(store)?.into_iter().collect()),
        }
    }

    fn next_run(&mut self, store: &dyn StoreReader) -> Result<Option<Entry>> {
        let Some(jid) = self.job else { return Ok(None) };
        if self.ahead.is_empty() {
            let mut rows = store.runs(jid, self.run.as_ref());
            let mut bytes = 0;
            while bytes < MIB / 4
                && let Some((minion, record)) = rows.next().transpose()?
            {
                bytes += size_of::<RunRecord>() + record.encoded_len();
                self.ahead.push_back((minion, record));
            }
        }
        Ok(self.ahead.pop_front().map(|(minion, record)| {
            let record = self.open_runs.remove(&(jid, minion.clone())).unwrap_or(record);
            self.run = Some(minion.clone());
            self.output = 0..record.output_end;
            Entry::Run(Run { minion: minion.to_string(), record })
        }))
    }

    fn next_job(&mut self, store: &dyn StoreReader) -> Result<Option<Entry>> {
        for row in store.jobs_after(self.job) {
            let (jid, _) = row?;
            if jid > self.newest_job {
                break;
            }
            let Some((spec, state)) = whole_job(store, jid)? else {
                tracing::warn!(%jid, "the job is damaged, so the backup leaves it out");
                continue;
            };
            self.job = Some(jid);
            self.run = None;
            let state = self.open_states.remove(&jid).unwrap_or(state);
            return Ok(Some(Entry::Job(Job { jid: jid.to_string(), spec, state })));
        }
        Ok(None)
    }
}
