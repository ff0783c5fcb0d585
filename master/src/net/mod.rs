//! The master's three sockets, and its side of HTTP. Each peer has one task and one bounded queue.

mod asks;
mod control;
mod enrolment;
mod events;
mod gateway;
mod handshakes;
mod link;
mod local;
mod mine;
pub mod outbox;
mod slots;
pub mod targeting;

use std::sync::Arc;
use std::time::Duration;

use brine_fileserver::Roots;
use brine_sls::target::Nodegroups;
use tokio::sync::{Semaphore, mpsc};

use crate::access::Access;
use crate::engine::Input;
use crate::parcels::Parcels;
use crate::pillars::Pillars;
pub use control::serve_control;
pub use enrolment::{Gate, serve_minions};
pub use events::{Hub, serve_events};
pub use gateway::Gateway;
pub use local::LocalSocket;
pub use slots::{Slot, Slots};

/// What a peer's task passes requests to. Files never go through the engine.
pub struct Backend {
    pub engine: mpsc::Sender<Input>,
    pub access: Access,
    pub roots: Roots,
    pub parcels: Arc<Parcels>,
    pub pillars: Pillars,
    pub nodegroups: Nodegroups,
    pub matchers: targeting::Matchers,
    pub mine: mine::MineReaders,
    /// The searches that may wait for the engine at once.
    pub searches: Slots,
    /// The threads that minions may keep busy. The others are for clients.
    pub file_threads: Semaphore,
}

impl Backend {
    /// For work that may block. `None` if the master is stopping.
    async fn aside<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Option<T> {
        let backend = self.clone();
        tokio::task::spawn_blocking(move || work(&backend)).await.ok()
    }
}

/// A peer's task takes no more from its queue while this much waits to be written.
const WRITE_BACKLOG: usize = 64 * 1024;

/// An accept fails when descriptors run out, and would fail again at once.
async fn accept_failed(error: std::io::Error) {
    tracing::error!(
        "cannot accept a connection: {error}; if descriptors have run out, raise the master's limit"
    );
    tokio::time::sleep(Duration::from_millis(500)).await;
}
