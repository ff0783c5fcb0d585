use std::path::Path;
use std::time::Duration;

use brine_messages::v1::error::Kind;
use brine_messages::v1::{Event, ReadEvents};
use brine_messages::{limits, topics};
use brine_transport::sockets;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use prost::Message;
use zeromq::SubSocket;

use super::socket::Watched;
use super::{Client, ClientError};

enum Source {
    Socket(Watched<SubSocket>),
    Transport(BoxStream<'static, (String, Event)>),
}

/// A connection to `events.sock`. It misses what happens while it is not connected, and
/// [`Events`](super::Events) does not.
pub struct Subscriber {
    source: Source,
    /// The sequence number of the latest event when the subscription began.
    pub(super) began_after: u64,
}

impl Subscriber {
    /// Returns once the subscription is in force, so no later event is missed.
    pub async fn connect(dir: &Path, topic_prefix: &str) -> Result<Self, ClientError> {
        let error = match Self::subscribe(dir, topic_prefix).await {
            Ok(subscriber) => return Ok(subscriber),
            Err(error) => error,
        };
        // A PUB socket turns a stranger away without a word. The control socket can say why.
        let nothing = ReadEvents { after: u64::MAX, ..ReadEvents::default() };
        match Client::new(dir).with_patience(Duration::from_secs(1)).read_events(nothing).await {
            Err(ClientError::Refused(why)) if why.kind() == Kind::NotAllowed => {
                Err(ClientError::Refused(why))
            }
            _ => Err(error),
        }
    }

    pub(super) async fn beside(client: &Client, topic_prefix: &str) -> Result<Self, ClientError> {
        let Some(transport) = &client.transport else {
            return Self::connect(&client.dir, topic_prefix).await;
        };
        let (began_after, events) = transport.subscribe(topic_prefix);
        Ok(Self { source: Source::Transport(events), began_after })
    }

    async fn subscribe(dir: &Path, topic_prefix: &str) -> Result<Self, ClientError> {
        let mut connection =
            Watched::<SubSocket>::connect(dir, sockets::EVENTS, limits::HANDSHAKE).await?;
        for prefix in [topic_prefix, topics::SUBSCRIBED] {
            connection.socket.subscribe(prefix).await.map_err(|_| ClientError::Disconnected)?;
        }
        let mut subscriber = Self { source: Source::Socket(connection), began_after: 0 };
        let confirmed = async {
            loop {
                if let (topic, event) = subscriber.next().await?
                    && topic == topics::SUBSCRIBED
                {
                    return Ok::<_, ClientError>(event.sequence);
                }
            }
        };
        subscriber.began_after = tokio::time::timeout(limits::HANDSHAKE, confirmed)
            .await
            .map_err(|_| ClientError::Disconnected)??;
        Ok(subscriber)
    }

    /// The next topic and event. After an error, connect again. Safe to cancel.
    pub async fn next(&mut self) -> Result<(String, Event), ClientError> {
        let frames = match &mut self.source {
            Source::Socket(connection) => connection.receive().await?,
            Source::Transport(events) => {
                return events.next().await.ok_or(ClientError::Disconnected);
            }
        };
        let Ok([topic, payload]) = <[_; 2]>::try_from(frames) else {
            return Err(ClientError::BadReply("an event does not have two frames".into()));
        };
        let event =
            Event::decode(payload).map_err(|error| ClientError::BadReply(error.to_string()))?;
        Ok((String::from_utf8_lossy(&topic).into_owned(), event))
    }
}
