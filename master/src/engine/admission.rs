//! Decides whether a connecting host gets a link. Each accepted key has at most one link.

use std::time::{Duration, Instant};

use brine_ledger::LinkOwner;
use brine_ledger::keys::Verdict;
use tokio::sync::oneshot;

use super::links::Links;
use super::peers::Peers;
use super::state::State;
use crate::channels::input::{Admit, Decision};
use crate::host::capacity::Capacity;

const LOG_LIMIT_EVERY: Duration = Duration::from_secs(60);

pub struct Admission {
    capacity: Capacity,
    /// When the log last said that the limit on descriptors keeps minions out.
    logged_limit_at: Option<Instant>,
}

impl Admission {
    pub fn new(capacity: Capacity) -> Self {
        Self { capacity, logged_limit_at: None }
    }

    /// Returns the decision and where to send it, which must wait until after the commit.
    pub fn admit(
        &mut self,
        admit: Admit,
        state: &mut State,
        links: &mut Links,
        peers: &mut Peers,
    ) -> (oneshot::Sender<Decision>, Decision) {
        let Admit { applicant, instance, link, outbox, probed, reply } = admit;
        let id = &applicant.id;
        let address = &applicant.address;
        let mut verdict = state.keys.decide(&applicant, state.now_ms);

        // A minion process drops its old link before it dials again. A different process with the
        // same key may be a clone, so probe the old link first.
        let rival = state.ledger.link_owner(id).filter(|(_, other)| *other != instance);
        if let (Verdict::Accepted, Some((old, _))) = (&verdict, rival) {
            match probed.filter(|(probed, _)| *probed == old) {
                None => {
                    let answer = match old {
                        LinkOwner::Here(link) => links.probe(link),
                        LinkOwner::Other(_) => Some(peers.probe(id)),
                    };
                    if let Some(answer) = answer {
                        return (reply, Decision::Contested(old, answer));
                    }
                }
                Some((_, true)) => {
                    let conflict = format!(
                        "a second host, at {address}, has the key of {id}, which is linked and answers; on the \
                         clone, remove minion.key and set another id"
                    );
                    verdict = state.keys.refuse(id, conflict, state.now_ms);
                }
                Some((_, false)) => {}
            }
        }

        let decision = match verdict {
            Verdict::Pending(reason) => Decision::Pending(reason),
            Verdict::Refused(reason) => {
                let is_new_conflict =
                    state.keys.get(id).is_some_and(|record| record.conflict_at_ms == state.now_ms);
                match is_new_conflict {
                    true => tracing::warn!(minion = %id, reason, "refused a link"),
                    false => tracing::debug!(minion = %id, reason, "refused a link"),
                }
                Decision::Refused(reason)
            }
            Verdict::Accepted
                if links.count() >= self.capacity.links() && state.ledger.link_of(id).is_none() =>
            {
                let reason = self.capacity.limit_message();
                if self.logged_limit_at.is_none_or(|at| at.elapsed() > LOG_LIMIT_EVERY) {
                    self.logged_limit_at = Some(Instant::now());
                    tracing::error!(minion = %id, reason, "refused a link");
                }
                Decision::Refused(reason)
            }
            Verdict::Accepted => {
                state.ledger.admit(id, link, instance);
                links.insert(link, id.clone(), outbox);
                state.keys.update(id, |record| {
                    record.version = applicant.version.clone();
                    record.address = address.clone();
                });
                Decision::Welcome
            }
        };
        (reply, decision)
    }
}
