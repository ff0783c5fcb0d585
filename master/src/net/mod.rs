//! The master's three sockets. Each peer has one task and one bounded queue.

mod control;
mod enrolment;
mod events;
mod handshakes;
mod link;
mod local;

use std::time::Duration;

pub use control::serve_control;
pub use enrolment::{Gate, serve_minions};
pub use events::{Hub, serve_events};
pub use local::{LocalSocket, Operators};

/// A peer's task takes no more from its queue while this much waits to be written.
const WRITE_BACKLOG: usize = 64 * 1024;

/// An accept fails when descriptors run out, and would fail again at once.
async fn accept_failed(error: std::io::Error) {
    tracing::error!(
        "cannot accept a connection: {error}; if descriptors have run out, raise the master's limit"
    );
    tokio::time::sleep(Duration::from_millis(500)).await;
}
