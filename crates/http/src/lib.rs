//! The master's HTTP server: Brine's own API, salt-api's routes, metrics and the dashboard.
//!
//! It knows the master only through the trait [`Master`]. Each HTTP request becomes requests of an
//! ordinary client, so the master alone decides what a token may do.

mod api;
mod app;
mod dashboard;
mod error;
mod guard;
mod input;
mod limits;
mod permits;
mod probes;
mod routes;
mod salt;
mod server;
mod session;
mod stream;

use std::sync::Arc;

use brine_messages::v1::ApiToken;
use brine_proto::client::Transport;
use futures_util::future::BoxFuture;

pub use server::{Server, StartError};

/// What the HTTP server needs from the master.
pub trait Master: Send + Sync {
    /// Finds the token that has this secret, even if it has expired. The transport sends requests
    /// to the master with that token's rights.
    fn sign_in(&self, secret: &str) -> Option<(ApiToken, Arc<dyn Transport>)>;

    /// Checks that the master can take a job now, and otherwise says why not. With `sets_gauges`,
    /// the master also updates its metrics.
    fn check(&self, sets_gauges: bool) -> BoxFuture<'_, Result<(), String>>;
}
