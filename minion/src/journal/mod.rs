//! The minion's side of every run, as a pure state machine.
//!
//! Messages and the time go in, spools are seen through [`Spools`], and every effect comes out as
//! an [`Action`]. The caller must carry out the actions, in order, before it calls in again.
//! Rule numbers refer to `docs/protocol.md`.

mod run;
mod shipping;

use std::collections::BTreeMap;

use brine_exec::spec::{CommandSpec, Deadline};
use brine_exec::spool::Spools;
use brine_messages::Jid;
use brine_messages::v1::{self, Outcome, Value, from_master, from_minion};
use brine_module_api::Next;
use brine_modules::REGISTRY;
use brine_sys::Process;
use brine_sys::tree::Traces;
use bytes::Bytes;
use prost::Message;

use run::Run;
use shipping::Shipping;

/// The most offers that wait for their Start at once.
const MAX_OFFERS: usize = 16_384;
/// In bytes. A longer receipt is ignored.
const MAX_RECEIPT: usize = 256;

/// An effect that the journal asks its caller for.
#[allow(clippy::large_enum_variant)]
pub enum Action {
    Send(from_minion::Body),
    /// Close the connection. The journal already counts as unlinked.
    DropLink(&'static str),
    /// Create and lock the spool, then start the supervisor. If that fails, call
    /// [`Journal::launch_failed`].
    Launch {
        jid: Jid,
        command: CommandSpec,
        deadline: Option<Deadline>,
        max_output: u64,
    },
    /// Send SIGCONT, in case the supervisor is stopped. If `cancel` is set, first tell it to
    /// cancel.
    Wake {
        supervisor: Process,
        cancel: bool,
    },
    /// Kill the supervisor and what is left of its run, and later call [`Journal::swept`].
    Sweep {
        jid: Jid,
        traces: Traces,
    },
    /// Delete the run's spool, as the master has stored its outcome.
    Delete(Jid),
    /// Store the receipt, so that the minion can pass it to [`Journal::set_receipt`] after a
    /// restart.
    SaveReceipt(Bytes),
}

/// The state that lasts only as long as one link.
struct Link {
    /// How long after its Ready a Start is good (rule 1).
    start_window_ms: u64,
    /// The runs that have been answered with Ready and wait for Start, each with the time of its
    /// Ready and the command to run.
    offers: BTreeMap<Jid, (u64, CommandSpec)>,
    shipping: Shipping,
}

pub struct Journal {
    /// Kept encoded between uses, as that takes far less memory.
    grains: Vec<u8>,
    /// The latest receipt that a master has sent (rule 17).
    receipt: Bytes,
    boot_id: String,
    runs: BTreeMap<Jid, Run>,
    link: Option<Link>,
    actions: Vec<Action>,
}

impl Journal {
    /// Takes over the runs that an earlier minion left.
    pub fn new(boot_id: String, spools: &mut impl Spools) -> Self {
        let runs = spools.list().into_iter().map(|jid| (jid, Run::default())).collect();
        Self {
            grains: Vec::new(),
            receipt: Bytes::new(),
            boot_id,
            runs,
            link: None,
            actions: Vec::new(),
        }
    }

    pub fn set_receipt(&mut self, receipt: &[u8]) {
        if receipt.len() <= MAX_RECEIPT {
            // A copy, so that it doesn't keep a read buffer alive.
            self.receipt = Bytes::copy_from_slice(receipt);
        }
    }

    pub fn set_grains(&mut self, grains: &Value) {
        self.grains = grains.encode_to_vec();
    }

    pub fn has_grains(&self) -> bool {
        !self.grains.is_empty()
    }

    pub fn take_actions(&mut self) -> Vec<Action> {
        std::mem::take(&mut self.actions)
    }

    /// A master has welcomed the minion. Any earlier connection must be closed already (rule 2).
    pub fn linked(&mut self, lost_after_ms: u64, spools: &mut impl Spools) {
        let listed = self.runs.keys().map(Jid::to_string).collect();
        self.send(from_minion::Body::Hello(v1::Hello {
            spools: listed,
            epoch: spools.epoch().into(),
            grains: Value::decode(self.grains.as_slice()).ok(),
            receipt: self.receipt.clone(),
        }));
        self.link = Some(Link {
            start_window_ms: lost_after_ms / 2,
            offers: BTreeMap::new(),
            shipping: Shipping::default(),
        });
    }

    pub fn unlinked(&mut self) {
        self.link = None;
    }

    /// Takes a message from the master. `now` is on the host's uptime clock, as in every method of
    /// the journal.
    pub fn receive(&mut self, now: u64, message: from_master::Body) {
        if let Err(reason) = self.handle(now, message) {
            self.unlinked();
            self.actions.push(Action::DropLink(reason));
        }
    }

    /// An error is the reason to drop the link.
    fn handle(&mut self, now: u64, message: from_master::Body) -> Result<(), &'static str> {
        use from_master::Body;
        let parse = |jid: &str| jid.parse::<Jid>().map_err(|_| "the master sent an invalid jid");
        let Some(link) = &mut self.link else { return Ok(()) };
        match message {
            Body::Heartbeat(_) => {
                link.offers.retain(|_, (ready_at, _)| now - *ready_at <= link.start_window_ms);
                self.send(from_minion::Body::Heartbeat(v1::Heartbeat {}));
            }
            Body::Offer(offer) => {
                let jid = parse(&offer.jid)?;
                if self.runs.contains_key(&jid) || link.offers.len() == MAX_OFFERS {
                    return Err("the master offered a run that is here already, or too many runs");
                }
                let prepared = REGISTRY.prepare(&offer.call.unwrap_or_default(), offer.module);
                let grains =
                    || Value::decode(self.grains.as_slice()).unwrap_or_default().into_json();
                let reply = match prepared.into_next(grains) {
                    Next::Run(command) => {
                        let extra_grace_ms = command.extra_grace_ms;
                        link.offers.insert(jid, (now, command));
                        from_minion::Body::Ready(v1::Ready { jid: offer.jid, extra_grace_ms })
                    }
                    Next::Answer(outcome) => from_minion::Body::Answer(v1::Answer {
                        jid: offer.jid,
                        outcome: Some(outcome),
                    }),
                };
                self.send(reply);
            }
            Body::Response(_) => {}
            Body::Receipt(receipt) if receipt.signed == self.receipt => {}
            Body::Receipt(receipt) => {
                self.set_receipt(&receipt.signed);
                self.actions.push(Action::SaveReceipt(self.receipt.clone()));
            }
            Body::Withdraw(withdraw) => drop(link.offers.remove(&parse(&withdraw.jid)?)),
            Body::Start(start) => {
                let jid = parse(&start.jid)?;
                let fresh = link
                    .offers
                    .remove(&jid)
                    .filter(|(ready_at, _)| now - ready_at <= link.start_window_ms);
                let (_, command) = fresh.ok_or("a Start came too long after its Ready")?;
                let length = start.deadline_ms.into_iter().chain(command.timeout_ms).min();
                let deadline = length
                    .map(|length_ms| Deadline { at_ms: now.saturating_add(length_ms), length_ms });
                link.shipping.resume(jid, 0, false);
                self.runs.insert(jid, Run::launched(now));
                self.actions.push(Action::Launch {
                    jid,
                    command,
                    deadline,
                    max_output: start.max_output,
                });
            }
            Body::Resume(resume) => {
                let jid = parse(&resume.jid)?;
                if self.runs.contains_key(&jid) {
                    link.shipping.resume(jid, resume.cursor, resume.skip_output);
                }
            }
            Body::Stored(stored) => link.shipping.stored(parse(&stored.jid)?, stored.cursor),
            Body::Cancel(cancel) => {
                if let Some(run) = self.runs.get_mut(&parse(&cancel.jid)?) {
                    run.cancel();
                }
            }
            Body::Ack(ack) => {
                let jid = parse(&ack.jid)?;
                if link.shipping.finish(jid) {
                    self.runs.remove(&jid);
                    self.actions.push(Action::Delete(jid));
                }
            }
        }
        Ok(())
    }

    /// Nothing was started for an [`Action::Launch`].
    pub fn launch_failed(&mut self, jid: Jid, reason: String) {
        if let Some(run) = self.runs.get_mut(&jid) {
            run.reject(Outcome::rejected(reason));
        }
    }

    /// An [`Action::Sweep`] is over. `survivors` names the processes that it could not kill.
    pub fn swept(&mut self, jid: Jid, survivors: Vec<String>) {
        if let Some(run) = self.runs.get_mut(&jid) {
            run.swept(survivors);
        }
    }

    /// Reads what is new in every spool, and checks on the supervisors. Returns true if more is
    /// left to read, so that the caller should poll again at once.
    pub fn poll(&mut self, now: u64, spools: &mut impl Spools) -> bool {
        let mut more = false;
        for (jid, run) in &mut self.runs {
            more |= run.poll(*jid, now, &self.boot_id, spools, &mut self.actions);
        }
        more
    }

    /// Whether any run has yet to end, so that [`poll`](Self::poll) is needed now and then.
    pub fn is_watching(&self) -> bool {
        self.runs.values().any(|run| run.outcome().is_none())
    }

    /// The next Started, Output or Ended to send. Call this only when the link has room, so that
    /// bulk data never queues in front of other messages.
    pub fn next_report(&mut self, spools: &mut impl Spools) -> Option<from_minion::Body> {
        self.link.as_mut()?.shipping.next(&self.runs, spools)
    }

    fn send(&mut self, message: from_minion::Body) {
        self.actions.push(Action::Send(message));
    }
}
