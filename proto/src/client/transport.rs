use brine_messages::v1::{Event, reply, request};
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;

/// The way to a master for a client in the master's own process. It knows who is asking.
pub trait Transport: Send + Sync {
    fn request(&self, body: request::Body) -> BoxFuture<'_, reply::Body>;

    /// The sequence number of the latest event, and the topics and events that follow it. The
    /// stream ends rather than miss one. An event with no body stands for stored events up to its
    /// number, of which `ReadEvents` may show some.
    fn subscribe(&self, topic_prefix: &str) -> (u64, BoxStream<'static, (String, Event)>);
}
