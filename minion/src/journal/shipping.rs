//! Reports runs to the master on one link. Runs are served round-robin, each run's reports go in
//! order, and a window bounds the output that the master has not stored yet.

use std::collections::BTreeMap;

use brine_exec::spool::{Record, Spools};
use brine_messages::Jid;
use brine_messages::limits::{CHUNK, MIB};
use brine_messages::v1::from_minion::Body;
use brine_messages::v1::{self, Chunk};

use super::run::Run;

/// Bytes of spool that may be sent and not yet stored, over all runs.
const WINDOW: u64 = 2 * MIB as u64;

/// How far one run has been reported on this link.
struct Shipment {
    /// The offset in the spool up to which output has been sent.
    sent: u64,
    /// The offset in the spool up to which the master has stored the output.
    stored: u64,
    skip_output: bool,
    started_sent: bool,
    ended_sent: bool,
}

#[derive(Default)]
pub struct Shipping {
    shipments: BTreeMap<Jid, Shipment>,
    last_served: Option<Jid>,
}

impl Shipping {
    /// Begins to report a run, from the offset `cursor` in its spool.
    pub fn resume(&mut self, jid: Jid, cursor: u64, skip_output: bool) {
        let shipment = Shipment {
            sent: cursor,
            stored: cursor,
            skip_output,
            started_sent: skip_output,
            ended_sent: false,
        };
        self.shipments.insert(jid, shipment);
    }

    pub fn stored(&mut self, jid: Jid, cursor: u64) {
        if let Some(shipment) = self.shipments.get_mut(&jid) {
            shipment.stored = cursor.clamp(shipment.stored, shipment.sent);
        }
    }

    /// Forgets an acked run. Returns false, and does nothing, if its Ended was not sent (rule 5).
    pub fn finish(&mut self, jid: Jid) -> bool {
        self.shipments.get(&jid).is_some_and(|shipment| shipment.ended_sent)
            && self.shipments.remove(&jid).is_some()
    }

    /// The next report of the first run after the last one served that has something to send.
    pub fn next(&mut self, runs: &BTreeMap<Jid, Run>, spools: &mut impl Spools) -> Option<Body> {
        let in_flight: u64 =
            self.shipments.values().map(|shipment| shipment.sent - shipment.stored).sum();
        let mut round_robin: Vec<(&Jid, &mut Shipment)> = self.shipments.iter_mut().collect();
        let served = round_robin.partition_point(|(jid, _)| Some(**jid) <= self.last_served);
        round_robin.rotate_left(served);
        round_robin.into_iter().find_map(|(jid, shipment)| {
            let report = shipment.next(*jid, runs.get(jid)?, in_flight < WINDOW, spools)?;
            self.last_served = Some(*jid);
            Some(report)
        })
    }
}

impl Shipment {
    fn next(
        &mut self,
        jid: Jid,
        run: &Run,
        window_open: bool,
        spools: &mut impl Spools,
    ) -> Option<Body> {
        if run.has_started() && !self.started_sent {
            self.started_sent = true;
            return Some(Body::Started(v1::Started { jid: jid.to_string() }));
        }
        // Rule 5: Ended waits for the output.
        if !self.skip_output && self.sent < run.output_end {
            return window_open.then(|| Body::Output(self.gather(jid, run.output_end, spools)));
        }
        let outcome = run.outcome().filter(|_| !self.ended_sent)?;
        self.ended_sent = true;
        Some(Body::Ended(v1::Ended { jid: jid.to_string(), outcome: Some(outcome.clone()) }))
    }

    /// About one chunk's worth of the output that is not sent yet. The output ends at `end`.
    fn gather(&mut self, jid: Jid, end: u64, spools: &mut impl Spools) -> v1::Output {
        let cursor = self.sent;
        let mut chunks = Vec::new();
        while self.sent < end && self.sent - cursor < CHUNK as u64 {
            self.sent = match spools.read(jid, self.sent) {
                Some((Record::Output(chunk), next)) => {
                    chunks.push(chunk);
                    next
                }
                Some((_, next)) => next,
                // The journal has read this record before, so the spool has been damaged since.
                None => {
                    chunks.push(Chunk::missing(end - self.sent));
                    end
                }
            };
        }
        v1::Output { jid: jid.to_string(), cursor, next: self.sent, chunks }
    }
}
