//! Carries out the effects of a commit that has succeeded: messages to minions, log lines, metrics
//! and events.

use std::collections::VecDeque;
use std::time::SystemTime;

use brine_ledger::records::{EventKind, EventPage, SharedOutput};
use brine_ledger::{Effect, Notice};
use brine_messages::MinionId;
use brine_messages::states::{self, Step};
use brine_messages::v1::event::Body;
use brine_messages::v1::{self, Event, Status};
use brine_store::Result;

use super::cycle::Core;
use super::events::numbered;

/// An effect, with the sequence number of the latest event up to and including it. That number puts
/// a piece of output in order among the stored events.
pub(super) type SequencedEffect = (u64, Effect);

impl Core {
    pub(super) fn note_key(&mut self, change: v1::KeyChange) {
        tracing::info!(minion = %change.minion, fingerprint = %change.fingerprint, "key {}", change.state().name());
        self.events.add(Body::Key(change));
    }

    /// Adds an event for each effect that has one, to be stored in the same commit.
    pub(super) fn note_effects(&mut self, effects: Vec<Effect>) -> Vec<SequencedEffect> {
        let note = |effect| {
            if let Effect::Announce(notice) = &effect {
                self.note(notice);
            }
            (self.events.latest(), effect)
        };
        effects.into_iter().map(note).collect()
    }

    fn note(&mut self, notice: &Notice) {
        let link = |minion: &MinionId, reason: &str| v1::LinkChange {
            address: self.keys.get(minion).map(|record| record.address.clone()).unwrap_or_default(),
            minion: minion.to_string(),
            reason: reason.into(),
        };
        match notice {
            Notice::NewJob(jid) => self.events.add_job_event(EventKind::NewJob, *jid, None),
            Notice::Started(jid, minion) => {
                self.events.add_job_event(EventKind::Started, *jid, Some(minion))
            }
            Notice::Ended(jid, minion, _) => {
                self.events.add_job_event(EventKind::Ended, *jid, Some(minion))
            }
            Notice::Late(jid, minion, _) => {
                self.events.add_job_event(EventKind::Late, *jid, Some(minion))
            }
            Notice::Up(minion) => self.events.add(Body::Up(link(minion, ""))),
            Notice::Down(minion, reason) => self.events.add(Body::Down(link(minion, reason))),
            Notice::Output(_)
            | Notice::UnknownRunEnded(..)
            | Notice::OutputCut(..)
            | Notice::LeaseExpired(_) => {}
            Notice::WentBack { .. } => self.events.skip_to(super::wall_micros()),
        }
    }

    pub(super) fn carry_out(&mut self, effects: Vec<SequencedEffect>, pages: &[EventPage]) {
        let (earlier_pages, mut outputs) = self.peers.take_unpublished();
        let mut due = Vec::new();
        let now = SystemTime::now();
        let mut last_offer = None;
        for (after, effect) in effects {
            match effect {
                Effect::Send(link, message) => {
                    let message = self.with_secrets(message, &mut last_offer);
                    let Some(handle) = self.links.get(&link) else { continue };
                    // A link must never skip a message, so a link with a full outbox is closed. Its
                    // task then reports that to the engine.
                    if !handle.outbox.push(message, &mut due) {
                        tracing::debug!(minion = %handle.minion, "the link takes no more messages");
                        self.links.remove(&link);
                    }
                }
                Effect::Close(link) => drop(self.links.remove(&link)),
                Effect::Announce(Notice::Output(output)) => {
                    outputs.push_back(SharedOutput { after, output })
                }
                Effect::Announce(notice) => {
                    self.context.metrics.count(&notice, now);
                    log(&notice)
                }
            }
        }
        self.context.waker.wake(due);
        if self.context.hub.advance(self.events.head())
            && let Err(error) = self.publish(earlier_pages.iter().chain(pages), outputs)
        {
            tracing::error!("cannot publish an event: {error}");
            self.context.hub.disconnect_all();
        }
    }

    /// Publishes the stored events, with each piece of output in its position among them.
    fn publish<'a>(
        &self,
        pages: impl Iterator<Item = &'a EventPage>,
        mut outputs: VecDeque<SharedOutput>,
    ) -> Result<()> {
        let mut outputs_before = |sequence: u64| {
            let count = outputs.partition_point(|shared_output| shared_output.after < sequence);
            outputs
                .drain(..count)
                .try_for_each(|shared_output| self.publish_output(shared_output.output))
        };
        let mut last_job = None;
        for page in pages {
            for (sequence, note) in numbered(page) {
                outputs_before(sequence)?;
                let event = self.event(note, sequence, page.at_ms, &mut last_job)?;
                event.iter().for_each(|event| self.context.hub.publish(event));
            }
        }
        outputs_before(u64::MAX)
    }

    fn publish_output(&self, output: v1::RunOutput) -> Result<()> {
        let publish = |output: v1::RunOutput| {
            let steps = state_steps(&output);
            for body in [Body::Output(output)].into_iter().chain(steps) {
                let event = Event { at_ms: self.now_ms, sequence: 0, body: Some(body) };
                self.context.hub.publish(&event);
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
            && let Some((chunks, next)) = self.store.output(jid, &minion, position, end)?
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

fn log(notice: &Notice) {
    match notice {
        Notice::NewJob(..) | Notice::Output(_) => {}
        Notice::Started(jid, minion) => tracing::debug!(%jid, %minion, "the run has started"),
        Notice::Ended(jid, minion, Status::Succeeded) => {
            tracing::debug!(%jid, %minion, status = "succeeded", "the run has ended")
        }
        Notice::Ended(jid, minion, status) => {
            tracing::info!(%jid, %minion, status = status.name(), "the run has ended")
        }
        Notice::Late(jid, minion, status) => {
            tracing::info!(%jid, %minion, status = status.name(), "a lost run has its late outcome")
        }
        Notice::UnknownRunEnded(jid, minion) => {
            tracing::warn!(%jid, %minion, "a run that the master doesn't know has ended")
        }
        Notice::OutputCut(jid, minion) => {
            tracing::warn!(%jid, %minion, "open jobs hold more than keep_jobs_bytes, so the rest of this run's output is dropped")
        }
        Notice::LeaseExpired(master) => {
            tracing::warn!(master, "a master is gone or silent, and has lost its lease")
        }
        Notice::WentBack { witness, lost_runs } => {
            super::recovery::log_going_back(witness.as_ref(), *lost_runs)
        }
        Notice::Up(minion) => tracing::info!(%minion, "up"),
        Notice::Down(minion, reason) => tracing::info!(%minion, reason, "down"),
    }
}
