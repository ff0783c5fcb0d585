//! The channel of a client that runs in the master's own process, as the HTTP server's clients do.

use std::sync::Arc;
use std::time::Duration;

use brine_messages::v1::{Event, reply, request};
use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;

use super::channel::{AttemptError, Channel, Subscription};
use super::error::ClientError;

/// What a master offers to a client in its own process. Each value stands for one caller, and
/// applies that caller's rights.
pub trait Transport: Send + Sync {
    fn request(&self, body: request::Body) -> BoxFuture<'_, reply::Body>;

    /// The sequence number of the latest event, and the topics and events that follow it. The
    /// stream ends rather than miss one. An event with no body says that there are stored events
    /// up to its number, of which `ReadEvents` gives those that the caller may see.
    fn subscribe(&self, topic_prefix: &str) -> (u64, BoxStream<'static, (String, Event)>);
}

/// The master cannot be away from its own process, so no attempt fails or times out.
pub struct InProcess(pub Arc<dyn Transport>);

impl Channel for InProcess {
    fn attempt(
        &mut self,
        request: request::Body,
        _timeout: Duration,
    ) -> BoxFuture<'_, Result<reply::Body, AttemptError>> {
        Box::pin(async move { Ok(self.0.request(request).await) })
    }

    /// An HTTP client is told at once, and decides for itself whether to try again.
    fn waits_for_recovery(&self) -> bool {
        false
    }

    fn subscribe<'a>(
        &'a self,
        topic_prefix: &'a str,
    ) -> BoxFuture<'a, Result<Subscription, ClientError>> {
        Box::pin(async move {
            let (began_after, events) = self.0.subscribe(topic_prefix);
            Ok(Subscription { began_after, events: events.map(Ok).boxed() })
        })
    }

    fn duplicate(&self) -> Box<dyn Channel> {
        Box::new(Self(self.0.clone()))
    }
}
