use std::path::Path;
use std::time::Duration;

use prost::Message;
use zeromq::SubSocket;

use super::socket::Watched;
use super::{Client, ClientError};
use crate::v1::{Event, error::Kind};
use crate::{limits, sockets, topics};

/// A connection to `events.sock`. Events are best effort: to miss nothing of a job, use
/// [`Client::follow`].
pub struct Subscriber {
    connection: Watched<SubSocket>,
}

impl Subscriber {
    /// Returns once the subscription is in force, so no later event is missed.
    pub async fn connect(dir: &Path, topic_prefix: &str) -> Result<Self, ClientError> {
        let error = match Self::subscribe(dir, topic_prefix).await {
            Ok(subscriber) => return Ok(subscriber),
            Err(error) => error,
        };
        // A PUB socket turns a stranger away without a word. The control socket can say why.
        match Client::new(dir).with_patience(Duration::from_secs(1)).info().await {
            Err(ClientError::Refused(why)) if why.kind() == Kind::NotAllowed => {
                Err(ClientError::Refused(why))
            }
            _ => Err(error),
        }
    }

    async fn subscribe(dir: &Path, topic_prefix: &str) -> Result<Self, ClientError> {
        let connection =
            Watched::<SubSocket>::connect(dir, sockets::EVENTS, limits::HANDSHAKE).await?;
        let mut subscriber = Self { connection };
        for prefix in [topic_prefix, topics::SUBSCRIBED] {
            let socket = &mut subscriber.connection.socket;
            socket.subscribe(prefix).await.map_err(|_| ClientError::Disconnected)?;
        }
        let confirmed = async {
            while subscriber.next().await?.0 != topics::SUBSCRIBED {}
            Ok::<(), ClientError>(())
        };
        tokio::time::timeout(limits::HANDSHAKE, confirmed)
            .await
            .map_err(|_| ClientError::Disconnected)??;
        Ok(subscriber)
    }

    /// The next topic and event. After an error, connect again. Safe to cancel.
    pub async fn next(&mut self) -> Result<(String, Event), ClientError> {
        let Ok([topic, payload]) = <[_; 2]>::try_from(self.connection.receive().await?) else {
            return Err(ClientError::BadReply("an event does not have two frames".into()));
        };
        let event =
            Event::decode(payload).map_err(|error| ClientError::BadReply(error.to_string()))?;
        Ok((String::from_utf8_lossy(&topic).into_owned(), event))
    }
}
