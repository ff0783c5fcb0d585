//! Reads a store as it was at one moment, a page at a time, while the master goes on writing.
//!
//! Only keys and open runs can change, so those are copied at the start. The rest is read as it
//! is needed: output only grows, and no job is deleted meanwhile. A lost run may thus come with
//! a late outcome that is newer than the backup.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use brine_ledger::records::{ByKind, DataKind, JobState, KeyRecord, Meta, RunRecord};
use brine_messages::limits::MIB;
use brine_messages::v1::Chunk;
use brine_messages::{Jid, MinionId};
use brine_store::{Result, StoreReader, whole_job};
use bytes::Bytes;
use prost::Message;

use super::format::{self, Entry, Job, Key, Run};

/// Entries in one page, which keeps a reader thread for only a moment.
const PAGE_ENTRIES: u64 = 2000;

/// What was copied at the start.
struct Start {
    meta: Meta,
    keys: Vec<(MinionId, KeyRecord)>,
    minion_data: ByKind<BTreeMap<MinionId, Bytes>>,
    open_states: BTreeMap<Jid, JobState>,
    open_runs: BTreeMap<(Jid, MinionId), RunRecord>,
}

/// A position in a backup. It is cheap to clone.
#[derive(Clone)]
pub struct Export {
    start: Arc<Start>,
    keys_written: usize,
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
        let start = Start {
            meta: snapshot.meta,
            keys: snapshot.keys,
            minion_data: snapshot.minion_data.map(BTreeMap::from_iter),
            open_states,
            open_runs,
        };
        Ok(Self {
            start: Arc::new(start),
            keys_written: 0,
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
        if self.entries == 0 {
            return Ok(vec![Entry::Meta(self.start.meta)]);
        }
        if let Some((minion, record)) = self.start.keys.get(self.keys_written) {
            self.keys_written += 1;
            let mut key = Key::new(minion.to_string(), record.clone());
            for kind in DataKind::ALL {
                *key.data(kind) = self.start.minion_data[kind].get(minion).cloned();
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
            let record =
                self.start.open_runs.get(&(jid, minion.clone())).cloned().unwrap_or(record);
            self.run = Some(minion.clone());
            self.output = 0..record.output_end;
            Entry::Run(Run { minion: minion.to_string(), record })
        }))
    }

    fn next_job(&mut self, store: &dyn StoreReader) -> Result<Option<Entry>> {
        for row in store.jobs_after(self.job) {
            let (jid, _) = row?;
            if jid > Jid::from_unix_micros(self.start.meta.last_jid_micros) {
                break;
            }
            let Some((spec, state)) = whole_job(store, jid)? else {
                tracing::warn!(%jid, "the job is damaged, so the backup leaves it out");
                continue;
            };
            self.job = Some(jid);
            self.run = None;
            let state = self.start.open_states.get(&jid).cloned().unwrap_or(state);
            return Ok(Some(Entry::Job(Job { jid: jid.to_string(), spec, state })));
        }
        Ok(None)
    }
}
