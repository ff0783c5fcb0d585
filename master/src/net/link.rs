//! An admitted minion's connection: messages both ways, and heartbeats.

use std::sync::Arc;
use std::time::Duration;

use brine_ledger::LinkId;
use brine_messages::MinionId;
use brine_messages::limits::{self, KIB};
use brine_messages::v1::{FromMaster, FromMinion, Heartbeat, from_master, from_minion};
use brine_store::COMMIT_OUTPUT;
use brine_transport::tls::ServerStream;
use brine_transport::zmtp::{Connection, Step};
use bytes::Bytes;
use prost::Message;
use tokio::sync::oneshot;
use tokio::time::{MissedTickBehavior, interval_at};

use super::workers::WorkerRequests;
use super::{MinionPort, WRITE_BACKLOG};
use crate::channels::input::Input;
use crate::channels::outbox::{Outbox, Outgoing};
use crate::minions::grains;

/// How many heartbeats may go unanswered. They are counted and not timed, so that a stall of the
/// master costs only one.
const MISSED_HEARTBEATS: u32 = 3;

/// All links' heartbeats are aligned to this many instants in a period, so that an idle master
/// wakes seldom.
const BEATS: u32 = 64;

pub struct Link {
    minion: MinionId,
    id: LinkId,
    peer: Box<Connection<ServerStream>>,
    outgoing: Arc<Outbox>,
    probes: Vec<oneshot::Sender<()>>,
    requests: WorkerRequests,
}

impl Link {
    pub fn new(
        minion: MinionId,
        id: LinkId,
        peer: Box<Connection<ServerStream>>,
        outgoing: Arc<Outbox>,
    ) -> Self {
        Self { minion, id, peer, outgoing, probes: Vec::new(), requests: WorkerRequests::default() }
    }

    pub async fn serve(mut self, port: &MinionPort) {
        let Err(reason) = self.relay(port).await;
        let Self { minion, id, peer, .. } = self;
        drop(peer);
        let _ = port.backend.engine.send(Input::Closed { minion, link: id, reason }).await;
    }

    async fn relay(&mut self, port: &MinionPort) -> Result<std::convert::Infallible, String> {
        let period = limits::heartbeat(port.lost_after);
        let age = port.opened_at.elapsed();
        let beat =
            age.div_duration_f64(period / BEATS).floor() * period.as_secs_f64() / f64::from(BEATS);
        let mut heartbeats =
            interval_at(port.opened_at + Duration::from_secs_f64(beat) + period, period);
        heartbeats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut missed = 0;
        let mut heard_bytes = 0;
        loop {
            if self.peer.backlog() < WRITE_BACKLOG {
                self.requests.begin(&self.minion, self.id, &port.backend);
            }
            tokio::select! {
                biased;
                outgoing = self.outgoing.next(), if self.peer.backlog() < WRITE_BACKLOG => match outgoing {
                    Some(Outgoing::Message(message)) => self.peer.queue(&*message),
                    Some(Outgoing::Probe(probe)) => {
                        self.probes.retain(|earlier| !earlier.is_closed());
                        self.probes.push(probe);
                        self.ping();
                    }
                    None => return Err("the master closed the link".into()),
                },
                _ = heartbeats.tick() => {
                    missed = if self.peer.received() > heard_bytes { 0 } else { missed + 1 };
                    heard_bytes = self.peer.received();
                    if missed == MISSED_HEARTBEATS || self.outgoing.is_closed() {
                        return Err("it has stopped answering".into());
                    }
                    self.ping();
                }
                Some(response) = self.requests.next() => {
                    let response = response.ok_or("the master is stopping, or reopening its store")?;
                    self.peer.queue(&FromMaster { body: Some(from_master::Body::Response(response)) });
                }
                step = self.peer.step() => {
                    if let Step::Message(mut frames) = step.map_err(|error| error.to_string())? {
                        self.forward(frames.pop().unwrap_or_default(), port).await?;
                    }
                }
            }
        }
    }

    fn ping(&mut self) {
        if self.peer.backlog() < WRITE_BACKLOG {
            self.peer.queue(&FromMaster { body: Some(from_master::Body::Heartbeat(Heartbeat {})) });
        }
    }

    async fn forward(&mut self, frame: Bytes, port: &MinionPort) -> Result<(), String> {
        let memory_permit = match frame.len() {
            size if size > KIB => {
                port.memory.clone().acquire_many_owned(size.min(COMMIT_OUTPUT) as u32).await.ok()
            }
            _ => None,
        };
        let message = FromMinion::decode(frame)
            .map_err(|error| format!("it sent a message that cannot be decoded: {error}"))?;
        let mut body = message.body.ok_or("it sent a message of an unknown kind")?;
        let minion = self.minion.clone();
        let link = self.id;
        let send = async |input| {
            port.backend
                .engine
                .send(input)
                .await
                .map_err(|_| String::from("the master is stopping"))
        };
        match body {
            from_minion::Body::Request(request) => {
                return self.requests.add(request).map_err(String::from);
            }
            from_minion::Body::Heartbeat(_) => {
                self.probes.drain(..).for_each(|probe| probe.send(()).unwrap_or(()))
            }
            from_minion::Body::Hello(ref mut hello) => {
                let encoded = grains::encode(&hello.grains.take().unwrap_or_default());
                match encoded {
                    Ok(grains) => {
                        send(Input::Grains { minion: minion.clone(), link, grains }).await?
                    }
                    Err(reason) => tracing::warn!(%minion, reason, "its earlier grains are kept"),
                }
            }
            _ => {}
        }
        // Take this permit after the one for memory, so that a large message that waits for memory
        // holds up no small one.
        let bulk_permit = tokio::select! {
            biased;
            () = self.outgoing.prioritized() => None,
            bulk_permit = port.bulk_permits.clone().acquire_owned() => bulk_permit.ok(),
        };
        send(Input::Message { minion, link, body, memory_permit, bulk_permit }).await
    }
}
