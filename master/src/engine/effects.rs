//! Carries out what a committed batch allows: messages, log lines and events.

use brine_proto::v1::event::Body;
use brine_proto::v1::{self, Status};
use brine_proto::{Jid, MinionId};

use super::Outgoing;
use super::queries::job_view;
use super::turn::Core;
use crate::ledger::{Effect, Notice};
use crate::store::Result;

impl Core {
    pub(super) fn carry_out(&mut self, effects: Vec<Effect>) {
        for effect in effects {
            match effect {
                Effect::Send(link, message) => {
                    let Some(handle) = self.links.get(&link) else { continue };
                    // A link must never skip a message, so one that is full ends. Its task will
                    // report that.
                    if handle.outbox.try_send(Outgoing::Message(message)).is_err() {
                        tracing::debug!(minion = %handle.minion, "the link takes no more messages");
                        self.links.remove(&link);
                    }
                }
                Effect::Close(link) => drop(self.links.remove(&link)),
                Effect::Announce(notice) => {
                    log(&notice);
                    if self.context.hub.has_subscribers() {
                        match self.event(notice) {
                            Ok(event) => event
                                .into_iter()
                                .for_each(|event| self.context.hub.publish(self.now_ms, event)),
                            Err(error) => tracing::error!("cannot publish an event: {error}"),
                        }
                    }
                }
            }
        }
    }

    pub(super) fn announce_keys(&self, changes: Vec<v1::KeyChange>) {
        for change in changes {
            tracing::info!(minion = %change.minion, fingerprint = %change.fingerprint, "key {}", change.state().name());
            self.context.hub.publish(self.now_ms, Body::Key(change));
        }
    }

    fn event(&self, notice: Notice) -> Result<Option<Body>> {
        let link = |minion: MinionId, reason| v1::LinkChange {
            address: self
                .keys
                .get(&minion)
                .map(|record| record.address.clone())
                .unwrap_or_default(),
            minion: minion.to_string(),
            reason,
        };
        Ok(match notice {
            Notice::NewJob(jid, minions) => self.store.job(jid)?.map(|(spec, state)| {
                let minions = minions.iter().map(MinionId::to_string).collect();
                Body::NewJob(v1::NewJob { job: Some(job_view(jid, spec, state)), minions })
            }),
            // The same commit may have taken the run further than its event tells.
            Notice::Started(jid, minion) => self.stored_run(jid, &minion)?.map(|run| {
                Body::Started(v1::Run {
                    status: Status::Running.into(),
                    outcome: None,
                    late: None,
                    output_end: 0,
                    ..run
                })
            }),
            Notice::Output(output) => Some(Body::Output(output)),
            Notice::Ended(jid, minion, _) => {
                self.stored_run(jid, &minion)?.map(|run| Body::Ret(v1::Run { late: None, ..run }))
            }
            Notice::Late(jid, minion, _) => self.stored_run(jid, &minion)?.map(Body::Late),
            Notice::Stray(..) | Notice::OutputCut(..) => None,
            Notice::Up(minion) => Some(Body::Up(link(minion, String::new()))),
            Notice::Down(minion, reason) => Some(Body::Down(link(minion, reason))),
        })
    }

    fn stored_run(&self, jid: Jid, minion: &MinionId) -> Result<Option<v1::Run>> {
        let found = self.store.job(jid)?.zip(self.store.run(jid, minion)?);
        Ok(found.map(|((spec, _), record)| self.run_view(jid, &spec, minion, record)))
    }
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
        Notice::Stray(jid, minion) => {
            tracing::warn!(%jid, %minion, "a run that the master doesn't know has ended")
        }
        Notice::OutputCut(jid, minion) => {
            tracing::warn!(%jid, %minion, "open jobs hold more than keep_jobs_bytes, so the rest of this run's output is dropped")
        }
        Notice::Up(minion) => tracing::info!(%minion, "up"),
        Notice::Down(minion, reason) => tracing::info!(%minion, reason, "down"),
    }
}
