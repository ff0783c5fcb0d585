//! The one interface between a client and its master. Retries and typed requests are built on it.

use std::time::Duration;

use brine_messages::v1::{Event, reply, request};
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;

use super::error::ClientError;

/// A way to reach a master, which may fail. A channel makes single attempts, and leaves it to
/// [`retry`](super::retry) to repeat them.
pub trait Channel: Send + Sync {
    /// Sends a request once, and waits for its reply. A channel on which the master can fall
    /// silent gives up after `timeout`. The master's own errors are replies like any other.
    fn attempt(
        &mut self,
        request: request::Body,
        timeout: Duration,
    ) -> BoxFuture<'_, Result<reply::Body, AttemptError>>;

    /// Whether a request is sent again when the master replies that it is in doubt or unavailable.
    /// If not, the caller gets that reply at once.
    fn waits_for_recovery(&self) -> bool;

    /// Returns once the subscription is in force, so that no later event is missed.
    fn subscribe<'a>(
        &'a self,
        topic_prefix: &'a str,
    ) -> BoxFuture<'a, Result<Subscription, ClientError>>;

    /// A channel to the same master, which shares no connection with this one.
    fn duplicate(&self) -> Box<dyn Channel>;
}

/// Why an attempt has brought no reply.
pub enum AttemptError {
    /// Another attempt may succeed. The request may have reached the master. It holds the cause.
    Transient(String),
    /// The request is not to be repeated.
    Final(ClientError),
}

pub struct Subscription {
    /// The sequence number of the latest event when the subscription began.
    pub began_after: u64,
    /// Each later event, with its topic.
    pub events: BoxStream<'static, Result<(String, Event), ClientError>>,
}
