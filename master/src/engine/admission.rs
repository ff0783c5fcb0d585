//! Decides whether a connecting host gets a link. Each accepted key has at most one link.

use std::time::{Duration, Instant};

use brine_ledger::keys::Verdict;
use brine_ledger::{Effect, LinkOwner, Notice};
use brine_messages::MinionId;
use tokio::sync::oneshot;

use super::cycle::Core;
use super::{Admit, Decision};
use crate::net::outbox;

const LOG_LIMIT_EVERY: Duration = Duration::from_secs(60);

pub struct LinkHandle {
    pub minion: MinionId,
    pub outbox: outbox::Sender,
}

impl Core {
    pub(super) fn admit(&mut self, admit: Admit) -> (oneshot::Sender<Decision>, Decision) {
        let Admit { applicant, instance, link, outbox, probed, reply } = admit;
        let id = &applicant.id;
        let address = &applicant.address;
        let mut verdict = self.keys.decide(&applicant, self.now_ms);

        // A minion process drops its old link before it dials again. A different process with the
        // same key may be a clone, so probe the old link first.
        let rival = self.ledger.link_owner(id).filter(|(_, other)| *other != instance);
        if let (Verdict::Accepted, Some((old, _))) = (&verdict, rival) {
            match probed.filter(|(probed, _)| *probed == old) {
                None => {
                    let answer = match old {
                        LinkOwner::Here(link) => {
                            self.links.get(&link).map(|old| old.outbox.probe())
                        }
                        LinkOwner::Other(_) => Some(self.peers.probe(id)),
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
                    verdict = self.keys.refuse(id, conflict, self.now_ms);
                }
                Some((_, false)) => {}
            }
        }

        let decision = match verdict {
            Verdict::Pending(reason) => Decision::Pending(reason),
            Verdict::Refused(reason) => {
                let is_new_conflict =
                    self.keys.get(id).is_some_and(|record| record.conflict_at_ms == self.now_ms);
                match is_new_conflict {
                    true => tracing::warn!(minion = %id, reason, "refused a link"),
                    false => tracing::debug!(minion = %id, reason, "refused a link"),
                }
                Decision::Refused(reason)
            }
            Verdict::Accepted if self.is_full() && self.ledger.link_of(id).is_none() => {
                let reason = self.context.capacity.limit_message();
                if self.logged_limit_at.is_none_or(|at| at.elapsed() > LOG_LIMIT_EVERY) {
                    self.logged_limit_at = Some(Instant::now());
                    tracing::error!(minion = %id, reason, "refused a link");
                }
                Decision::Refused(reason)
            }
            Verdict::Accepted => {
                self.ledger.admit(id, link, instance);
                self.links.insert(link, LinkHandle { minion: id.clone(), outbox });
                self.keys.update(id, |record| {
                    (record.version, record.address) = (applicant.version.clone(), address.clone())
                });
                Decision::Welcome
            }
        };
        (reply, decision)
    }

    fn is_full(&self) -> bool {
        self.links.len() >= self.context.capacity.links()
    }

    /// Updates the key record of each minion that came up or went down.
    pub(super) fn note_presence(&mut self, effects: &[Effect]) {
        for effect in effects {
            if let Effect::Announce(Notice::Up(id) | Notice::Down(id, _)) = effect {
                let presence = (self.ledger.last_seen(id), self.ledger.is_up(id));
                self.keys.update(id, |record| (record.last_seen_at_ms, record.linked) = presence);
            }
        }
    }
}
