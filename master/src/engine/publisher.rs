//! Publishes committed events to subscribers, along with the runs' output and the steps of their
//! states. Those two are not stored as events, and have no sequence number.

use std::collections::VecDeque;

use brine_ledger::records::{EventPage, SharedOutput};
use brine_messages::states::{self, Step};
use brine_messages::v1::event::Body;
use brine_messages::v1::{self, Event};
use brine_store::Result;

use crate::channels::hub::Hub;
use crate::query::events::numbered;
use crate::query::jobs::JobReader;

pub struct Publisher<'a> {
    pub hub: &'a Hub,
    pub jobs: JobReader<'a>,
    pub now_ms: u64,
}

impl Publisher<'_> {
    /// Publishes the stored events, with each piece of output in its position among them.
    pub fn publish<'a>(
        &self,
        pages: impl Iterator<Item = &'a EventPage>,
        mut outputs: VecDeque<SharedOutput>,
    ) -> Result<()> {
        let mut outputs_before = |sequence: u64| {
            let count = outputs.partition_point(|piece| piece.after < sequence);
            outputs.drain(..count).try_for_each(|piece| self.publish_output(piece.output))
        };
        let mut last_job = None;
        for page in pages {
            for (sequence, record) in numbered(page) {
                outputs_before(sequence)?;
                let event = self.jobs.event(record, sequence, page.at_ms, &mut last_job)?;
                event.iter().for_each(|event| self.hub.publish(event));
            }
        }
        outputs_before(u64::MAX)
    }

    fn publish_output(&self, output: v1::RunOutput) -> Result<()> {
        let publish = |output: v1::RunOutput| {
            let steps = state_steps(&output);
            for body in [Body::Output(output)].into_iter().chain(steps) {
                let event = Event { at_ms: self.now_ms, sequence: 0, body: Some(body) };
                self.hub.publish(&event);
            }
        };
        let mut position = output.position;
        let end = output.next;
        let run = output.jid.parse().ok().zip(output.minion.parse().ok());
        let Some((jid, minion)) = run.filter(|_| output.chunks.is_empty() && position < end) else {
            publish(output);
            return Ok(());
        };
        while position < end
            && let Some((chunks, next)) = self.jobs.store.output(jid, &minion, position, end)?
        {
            publish(v1::RunOutput { chunks, position, next, ..output.clone() });
            position = next;
        }
        Ok(())
    }
}

fn state_steps(output: &v1::RunOutput) -> Vec<Body> {
    let event = |step| {
        let (key, number, total, result) = match step {
            Step::Began { key, number, total } => (key, number, total, None),
            Step::Ended { key, number, total, result } => (key, number, total, Some(result.into())),
            Step::Planned { .. } | Step::Whole { .. } | Step::Over => return None,
        };
        let jid = output.jid.clone();
        let minion = output.minion.clone();
        Some(Body::State(v1::StateStep { jid, minion, key, number, total, result }))
    };
    output.chunks.iter().flat_map(states::steps).filter_map(event).collect()
}
