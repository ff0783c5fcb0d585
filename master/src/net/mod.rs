//! The master's three sockets, and its side of HTTP. Each peer has one task and one bounded queue.
//!
//! The tasks reach the engine only through [`crate::channels`].

mod control;
mod enrolment;
mod events;
mod follow;
mod gateway;
mod handshakes;
mod link;
mod local;
mod mine;
mod queries;
mod readers;
mod targeting;
mod workers;

use std::sync::Arc;
use std::time::Duration;

use brine_fileserver::Roots;
use brine_sls::target::Nodegroups;
use tokio::sync::{Semaphore, mpsc, oneshot};

use crate::auth::access::Access;
use crate::backup::Backups;
use crate::channels::followers::Followers;
use crate::channels::input::{Input, Memory};
use crate::channels::permits::FairSemaphore;
use crate::minions::pillars::Pillars;
use crate::parcels::Parcels;
use crate::request_error::{RequestError, unanswered};
pub use control::serve_control;
pub use enrolment::{MinionPort, serve_minions};
pub use events::serve_events;
pub use gateway::Gateway;
pub use local::LocalSocket;
pub use readers::Readers;

/// The services that all peers' tasks share. Files never go through the engine.
pub struct Backend {
    pub engine: mpsc::Sender<Input>,
    pub readers: Readers,
    pub followers: Arc<Followers>,
    pub backups: Arc<Backups>,
    pub access: Access,
    pub roots: Roots,
    pub parcels: Arc<Parcels>,
    pub pillars: Pillars,
    pub nodegroups: Nodegroups,
    pub matchers: targeting::Matchers,
    pub mine: mine::MineReaders,
    /// Limits each caller's requests for which the engine may go through the whole fleet.
    pub fleet_scans: FairSemaphore,
    /// Limits the blocking threads that minions may keep busy, so that the rest are left for
    /// clients.
    pub file_threads: Semaphore,
}

impl Backend {
    /// Has the engine run `copy` on its memory, after the commit of all inputs that it has so far.
    async fn inspect<T: Send + 'static>(
        &self,
        copy: impl FnOnce(&Memory) -> T + Send + 'static,
    ) -> Result<T, RequestError> {
        let (reply, copied) = oneshot::channel();
        let inspection = Box::new(move |memory: &Memory| drop(reply.send(copy(memory))));
        let _ = self.engine.send(Input::Inspect(inspection)).await;
        copied.await.map_err(|_| unanswered())
    }

    /// Runs `work` on a thread that may block. `None` if the master is stopping.
    async fn run_blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Option<T> {
        let backend = self.clone();
        tokio::task::spawn_blocking(move || work(&backend)).await.ok()
    }
}

/// A peer's task takes no more from its queue while this much waits to be written.
const WRITE_BACKLOG: usize = 64 * 1024;

/// Logs a failed accept, and pauses. It fails when descriptors run out, and would fail again at
/// once.
async fn accept_failed(error: std::io::Error) {
    tracing::error!(
        "cannot accept a connection: {error}; if descriptors have run out, raise the master's limit"
    );
    tokio::time::sleep(Duration::from_millis(500)).await;
}
