//! Copies the whole contents of one store into an empty one, for `--migrate-to`.

use brine_ledger::records::{
    Changes, DataKind, OutputWrite, RunRecord, RunWrite, Snapshot, stored_size,
};
use brine_messages::limits::MIB;
use brine_messages::v1::Chunk;
use brine_messages::{Jid, MinionId};

use crate::{Result, Store, StoreReader, whole_job};

/// The most rows in one commit.
const ROWS: usize = 2000;

#[derive(Default)]
pub struct Copied {
    pub keys: usize,
    pub jobs: u64,
    pub open_runs: u64,
}

struct Copier<'a> {
    from: &'a dyn StoreReader,
    to: &'a mut dyn Store,
    changes: Changes,
    rows: usize,
    bytes: usize,
}

/// Copies `from` into `to`. Nothing else may write to either store meanwhile.
pub fn copy(from: &dyn StoreReader, to: &mut dyn Store) -> Result<Copied> {
    let Snapshot {
        meta, timeline, revocations, mut keys, tokens, api_tokens, mut minion_data, ..
    } = from.load()?;
    for (_, record) in &mut keys {
        record.unlink(meta.written_at_ms);
    }
    let mut copied = Copied { keys: keys.len(), ..Copied::default() };
    let mut copier = Copier { from, to, changes: Changes::default(), rows: 0, bytes: 0 };
    copier.changes.timeline = Some(timeline);
    copier.records(revocations, |changes| &mut changes.revocations)?;
    copier.records(keys, |changes| &mut changes.keys)?;
    copier.records(tokens, |changes| &mut changes.tokens)?;
    copier.records(api_tokens, |changes| &mut changes.api_tokens)?;
    for kind in DataKind::ALL {
        let records = std::mem::take(&mut minion_data[kind]);
        copier.records(records, |changes| &mut changes.minion_data[kind])?;
    }
    for row in from.jobs_after(None) {
        let (jid, _) = row?;
        let Some((spec, state)) = whole_job(from, jid)? else { continue };
        copier.add(&spec, |changes, spec| changes.new_jobs.push((jid, spec.clone().into())))?;
        copier.changes.job_states.push((jid, state));
        for row in from.runs(jid, None) {
            let (minion, record) = row?;
            copied.open_runs += u64::from(record.status().is_open());
            copier.run(jid, minion, record)?;
        }
        copied.jobs += 1;
    }
    for page in from.events_after(0) {
        copier.add(&page?, |changes, page| changes.events.push(page.clone()))?;
    }
    copier.to.commit(&Changes { meta: Some(meta), ..copier.changes })?;
    Ok(copied)
}

impl Copier<'_> {
    fn add<M: prost::Message>(
        &mut self,
        row: &M,
        put: impl FnOnce(&mut Changes, &M),
    ) -> Result<()> {
        if self.rows >= ROWS || self.bytes >= MIB {
            self.to.commit(&std::mem::take(&mut self.changes))?;
            self.rows = 0;
            self.bytes = 0;
        }
        self.rows += 1;
        self.bytes += row.encoded_len();
        put(&mut self.changes, row);
        Ok(())
    }

    fn records<K, M: prost::Message + Clone>(
        &mut self,
        all: Vec<(K, M)>,
        table: impl Fn(&mut Changes) -> &mut Vec<(K, Option<M>)>,
    ) -> Result<()> {
        all.into_iter().try_for_each(|(name, record)| {
            self.add(&record, |changes, record| table(changes).push((name, Some(record.clone()))))
        })
    }

    /// Copies a run and its output. Damaged output becomes a gap, which is shorter, so positions
    /// are counted anew.
    fn run(&mut self, jid: Jid, minion: MinionId, mut record: RunRecord) -> Result<()> {
        let mut read = 0;
        let end = std::mem::take(&mut record.output_end);
        while read < end {
            let (chunks, next) = self.from.output(jid, &minion, read, end)?.unwrap_or_else(|| {
                tracing::warn!(%jid, %minion, "the run's output is damaged, so its rest is a gap");
                (vec![Chunk::missing(end - read)], end)
            });
            for chunk in &chunks {
                let minion = minion.clone();
                let position = record.output_end;
                record.output_end += stored_size(chunk);
                self.add(chunk, |changes, chunk| {
                    let chunks = vec![chunk.clone()];
                    changes.output.push(OutputWrite { jid, minion, position, chunks })
                })?;
            }
            read = next;
        }
        self.add(&record, |changes, record| {
            changes.runs.push(RunWrite { jid, minion, from: None, record: record.clone() })
        })
    }
}
