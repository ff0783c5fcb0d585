//! Stores a run's output, within the job's `max_output` and the limit that all open jobs share.

use brine_messages::Jid;
use brine_messages::limits::{CHUNK, INLINE_OUTPUT, OUTPUT_TAIL};
use brine_messages::states::{self, Key, Step};
use brine_messages::v1::{self, Chunk, Outcome};

use super::Notice;
use super::minion::MinionCtx;
use crate::records::{Cut, OutputWrite, stored_size};

/// The bytes that count against `max_output`. A gap counts as one, or a minion could send any
/// number of gaps.
fn weight(chunks: &[Chunk]) -> u64 {
    chunks.iter().map(|chunk| chunk.data.len().max(1) as u64).sum()
}

impl MinionCtx<'_> {
    /// Stores output, or drops it if the open jobs are too large. An error names the minion's
    /// violation of the protocol.
    pub fn take_output(&mut self, jid: Jid, mut chunks: Vec<Chunk>) -> Result<(), &'static str> {
        chunks.retain(|chunk| chunk.gap > 0 || !chunk.data.is_empty());
        let allowed = self.shared.job(jid).max_output + (OUTPUT_TAIL + CHUNK) as u64;
        let is_over_limit = self.shared.loaded_bytes > self.shared.settings.max_loaded_bytes;
        let record = &self.run(jid).record;
        if chunks.iter().any(|chunk| chunk.data.len() > CHUNK)
            || record.output_bytes + weight(&chunks) > allowed
        {
            return Err("it sent more output than max_output allows");
        }
        // Even over the limit each run may store a little, so that the operator can still run
        // commands to look into the trouble.
        if record.cut.is_none() && !(is_over_limit && record.output_bytes >= INLINE_OUTPUT as u64) {
            self.store_output(jid, chunks);
            return Ok(());
        }
        if record.cut.is_none() {
            self.shared.announce(Notice::OutputCut(jid, self.id.clone()));
        }
        let cut = self.change(jid).cut.get_or_insert_default();
        for chunk in chunks {
            cut.by_master += chunk.data.len() as u64;
            cut.by_supervisor = cut.by_supervisor.saturating_add(chunk.gap);
        }
        Ok(())
    }

    /// Call it when the minion reports the run's end. All output that was dropped becomes one gap.
    pub fn close_output(&mut self, jid: Jid, outcome: &mut Outcome) {
        self.change(jid).current_state.clear();
        if let Some(Cut { by_master, by_supervisor }) = self.change(jid).cut.take() {
            outcome.truncated_bytes = outcome.truncated_bytes.saturating_add(by_master);
            self.store_output(jid, vec![Chunk::missing(by_master.saturating_add(by_supervisor))]);
        }
    }

    fn store_output(&mut self, jid: Jid, chunks: Vec<Chunk>) {
        let size = chunks.iter().map(stored_size).sum();
        let record = self.change_visibly(jid, size);
        let position = record.output_end;
        record.output_end += size;
        record.output_bytes += weight(&chunks);
        for step in chunks.iter().flat_map(states::steps) {
            if let Step::Began { key, number, total } = step {
                record.current_state = Key::parse(&key).describe(number, total);
            }
        }

        let minion = self.id.clone();
        self.shared.output.push(OutputWrite { jid, minion, position, chunks: chunks.clone() });
        self.shared.announce(Notice::Output(v1::RunOutput {
            jid: jid.to_string(),
            minion: self.id.to_string(),
            chunks,
            position,
            next: position + size,
        }));
    }
}
