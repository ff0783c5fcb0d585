//! Live events only, with no replay.

use std::path::Path;

use brine_messages::v1::Event;
use futures_util::StreamExt;

use super::channel::{Channel, Subscription};
use super::error::ClientError;
use super::socket::SocketChannel;

/// A subscription to the master's events. It misses what happens while it is not connected. Use
/// [`Events`](super::Events) to miss nothing.
pub struct Subscriber(Subscription);

impl Subscriber {
    /// Connects to `events.sock` in `dir`. Returns once the subscription is in force, so no later
    /// event is missed.
    pub async fn connect(dir: &Path, topic_prefix: &str) -> Result<Self, ClientError> {
        Self::on(&SocketChannel::new(dir.into()), topic_prefix).await
    }

    pub(super) async fn on(channel: &dyn Channel, topic_prefix: &str) -> Result<Self, ClientError> {
        channel.subscribe(topic_prefix).await.map(Self)
    }

    /// The sequence number of the latest event when the subscription began.
    pub(super) fn began_after(&self) -> u64 {
        self.0.began_after
    }

    /// The next topic and event. After an error, connect again. Safe to cancel.
    pub async fn next(&mut self) -> Result<(String, Event), ClientError> {
        self.0.events.next().await.unwrap_or(Err(ClientError::Disconnected))
    }
}
