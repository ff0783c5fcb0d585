//! The engine's end of each link that this master holds.

use std::collections::HashMap;
use std::sync::Arc;

use brine_ledger::LinkId;
use brine_messages::{MinionId, v1};
use tokio::sync::oneshot;

use crate::channels::outbox::{self, Outbox};

struct Link {
    minion: MinionId,
    outbox: outbox::Sender,
}

/// Dropping this closes every link.
#[derive(Default)]
pub struct Links(HashMap<LinkId, Link>);

impl Links {
    pub fn insert(&mut self, id: LinkId, minion: MinionId, outbox: outbox::Sender) {
        self.0.insert(id, Link { minion, outbox });
    }

    pub fn close(&mut self, id: LinkId) {
        self.0.remove(&id);
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// How many messages wait in all outboxes together.
    pub fn queued(&self) -> usize {
        self.0.values().map(|link| link.outbox.queued()).sum()
    }

    /// The receiver fires when the minion next answers a heartbeat. `None` if the link is gone.
    pub fn probe(&self, id: LinkId) -> Option<oneshot::Receiver<()>> {
        self.0.get(&id).map(|link| link.outbox.probe())
    }

    /// Queues a message, or drops it if the link is gone. The caller must wake the outboxes in
    /// `due`.
    pub fn send(&mut self, id: LinkId, message: Arc<v1::FromMaster>, due: &mut Vec<Arc<Outbox>>) {
        let Some(link) = self.0.get(&id) else { return };
        // A link must never skip a message, so a link with a full outbox is closed. Its task then
        // reports that to the engine.
        if !link.outbox.push(message, due) {
            tracing::debug!(minion = %link.minion, "the link takes no more messages");
            self.close(id);
        }
    }
}
