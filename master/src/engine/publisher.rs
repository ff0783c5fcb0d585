//! The thread that publishes committed events to subscribers, along with the runs' output and the
//! steps of their states. Those two are not stored as events, and have no sequence number.
//!
//! A stored event only points to its job's records, so publishing it means reading the store.

use std::collections::VecDeque;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, OnceLock};

use brine_ledger::records::{EventPage, SharedOutput};
use brine_messages::states::{self, Step};
use brine_messages::v1::event::Body;
use brine_messages::v1::{self, Event};
use brine_store::{ReadPool, Result, StoreError};

use crate::auth::secrets::Secrets;
use crate::channels::hub::Audience;
use crate::query::events::numbered;
use crate::query::jobs::JobReader;

/// How many commits may wait to be published. Beyond that the engine waits, and its next commit is
/// the larger for it.
const QUEUED_COMMITS: usize = 4;

/// What one cycle has to publish.
pub struct Batch {
    pub audience: Audience,
    pub store: Arc<dyn ReadPool>,
    pub pages: Vec<EventPage>,
    pub outputs: VecDeque<SharedOutput>,
    pub now_ms: u64,
}

/// The engine's end of the thread, which starts with the first batch.
pub struct Publisher {
    secrets: Arc<Secrets>,
    queue: OnceLock<SyncSender<Batch>>,
}

#[derive(Debug, thiserror::Error)]
enum PublishError {
    #[error("its job has been deleted, or is damaged")]
    JobGone,
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Publisher {
    pub fn new(secrets: Arc<Secrets>) -> Self {
        Self { secrets, queue: OnceLock::new() }
    }

    /// Subscribers who would miss an event are disconnected, and can then replay it.
    pub fn send(&self, batch: Batch) {
        let queue = self.queue.get_or_init(|| {
            let (queue, batches) = sync_channel::<Batch>(QUEUED_COMMITS);
            let secrets = self.secrets.clone();
            let thread = std::thread::Builder::new().name("brine-publisher".into());
            let started = thread.spawn(move || {
                for mut batch in batches {
                    if let Err(error) = batch.publish(&secrets) {
                        tracing::warn!(
                            "disconnected the subscribers, as an event cannot be read: {error}"
                        );
                        batch.audience.disconnect();
                    }
                }
            });
            if let Err(error) = started {
                tracing::error!("cannot start the thread that publishes events: {error}");
            }
            queue
        });
        if let Err(unsent) = queue.send(batch) {
            unsent.0.audience.disconnect();
        }
    }
}

impl Batch {
    /// Publishes the stored events, with each piece of output in its position among them.
    fn publish(&mut self, secrets: &Secrets) -> Result<(), PublishError> {
        for page in std::mem::take(&mut self.pages) {
            let events = self.store.query(|store| {
                let jobs = JobReader { store, secrets };
                let mut last_job = None;
                let expand =
                    |(sequence, record)| jobs.event(record, sequence, page.at_ms, &mut last_job);
                numbered(&page).map(expand).collect::<Result<Vec<_>>>()
            })?;
            for event in events {
                let event = event.ok_or(PublishError::JobGone)?;
                self.publish_output_before(event.sequence)?;
                self.audience.publish(&event);
            }
        }
        Ok(self.publish_output_before(u64::MAX)?)
    }

    fn publish_output_before(&mut self, sequence: u64) -> Result<()> {
        let count = self.outputs.partition_point(|piece| piece.after < sequence);
        let pieces = Vec::from_iter(self.outputs.drain(..count));
        pieces.into_iter().try_for_each(|piece| self.publish_output(piece.output))
    }

    fn publish_output(&self, output: v1::RunOutput) -> Result<()> {
        let publish = |output: v1::RunOutput| {
            let steps = state_steps(&output);
            for body in [Body::Output(output)].into_iter().chain(steps) {
                let event = Event { at_ms: self.now_ms, sequence: 0, body: Some(body) };
                self.audience.publish(&event);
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
            && let Some((chunks, next)) =
                self.store.query(|store| store.output(jid, &minion, position, end))?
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
