//! The master's HTTP side: its own API, salt-api's routes, metrics and the dashboard.
//!
//! It knows the master only as a [`Master`], so each request becomes requests of an ordinary
//! client, and the master alone decides what a token may do.

mod api;
mod app;
mod dashboard;
mod error;
mod guard;
mod input;
mod limits;
mod probes;
mod salt;
mod server;
mod session;
mod stream;

use std::sync::Arc;

use brine_messages::v1::ApiToken;
use brine_proto::client::Transport;
use futures_util::future::BoxFuture;

pub use server::{Server, StartError};

pub trait Master: Send + Sync {
    /// The token that has this secret, though it may have expired, and its way to the master.
    fn sign_in(&self, secret: &str) -> Option<(ApiToken, Arc<dyn Transport>)>;

    /// The error is why no job can be taken now.
    fn check(&self, sets_gauges: bool) -> BoxFuture<'_, Result<(), String>>;
}
