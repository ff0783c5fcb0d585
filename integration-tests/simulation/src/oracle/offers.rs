//! Rules 12, 14 and 15: a run that is free to start has been offered on its minion's link. Nothing
//! else would show a missing Offer, as such a run ends with a true `undelivered`.

use std::collections::BTreeSet;

use brine_ledger::LinkId;
use brine_ledger::records::{RunRecord, SlotState};
use brine_messages::v1::Status;
use brine_messages::v1::from_master::Body;
use brine_messages::{Jid, MinionId};

use brine_ledger::in_memory::MemoryStore;

/// The Offers that no Start or Withdraw has followed yet.
#[derive(Default)]
pub struct Offers(BTreeSet<(LinkId, Jid)>);

fn may_start(record: &RunRecord) -> bool {
    record.status() == Status::Queued
        && !record.awaits_release
        && record.slot_state() != SlotState::Waiting
}

impl Offers {
    pub fn sent(&mut self, link: LinkId, message: &Body) {
        let on_link = |jid: &str| (link, jid.parse().unwrap());
        match message {
            Body::Offer(offer) => self.0.insert(on_link(&offer.jid)),
            Body::Start(start) => self.0.remove(&on_link(&start.jid)),
            Body::Withdraw(withdraw) => self.0.remove(&on_link(&withdraw.jid)),
            _ => false,
        };
    }

    pub fn check(
        &self,
        store: &MemoryStore,
        link_of: impl Fn(&MinionId) -> Option<LinkId>,
        may_be_held: impl Fn(Jid) -> bool,
    ) {
        for ((jid, minion), _) in store.runs.iter().filter(|(_, record)| may_start(record)) {
            let is_offered = link_of(minion).is_none_or(|link| self.0.contains(&(link, *jid)));
            assert!(
                is_offered || may_be_held(*jid),
                "promise 1: {minion} is up, and is not offered job {jid}"
            );
        }
    }
}
