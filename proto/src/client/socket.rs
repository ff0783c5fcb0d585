//! The channel over the master's local sockets: requests on `control.sock`, and events from
//! `events.sock`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use brine_messages::v1::error::Kind;
use brine_messages::v1::{Event, ReadEvents, Reply, Request, reply, request};
use brine_messages::{PROTOCOL, limits, topics};
use brine_transport::sockets;
use futures_util::future::BoxFuture;
use futures_util::{StreamExt, stream};
use prost::Message;
use tokio::time;
use zeromq::{DealerSocket, SocketSend, SubSocket};

use super::channel::{AttemptError, Channel, Subscription};
use super::error::ClientError;
use super::monitored::Monitored;
use super::retry;

/// How long the master may take to say why it has refused a subscription.
const EXPLANATION_TIMEOUT: Duration = Duration::from_secs(1);

pub struct SocketChannel {
    dir: PathBuf,
    /// Made on first use, and again after a failure.
    connection: Option<Monitored<DealerSocket>>,
    /// Until a master has been reached once, a failure to connect is final. So a command fails at
    /// once if no master is running, and still outlasts a restart.
    has_connected: bool,
    sudo_user: String,
    last_id: u64,
}

impl SocketChannel {
    pub fn new(dir: PathBuf) -> Self {
        let sudo_user = std::env::var("SUDO_USER").unwrap_or_default();
        Self { dir, connection: None, has_connected: false, sudo_user, last_id: 0 }
    }

    /// Gives the request the next id.
    fn encode(&mut self, body: request::Body) -> Result<Vec<u8>, ClientError> {
        self.last_id += 1;
        let request = Request {
            id: self.last_id,
            protocol: PROTOCOL,
            body: Some(body),
            sudo_user: self.sudo_user.clone(),
        };
        let bytes = request.encode_to_vec();
        if bytes.len() > limits::MESSAGE {
            let message =
                format!("a request may hold {} MiB at most", limits::MESSAGE / limits::MIB);
            return Err(ClientError::refused(Kind::Invalid, message));
        }
        Ok(bytes)
    }

    /// Moves the connection out, so that a request which fails or is cancelled drops it. Otherwise
    /// the next request could read the reply to this one.
    async fn take_connection(
        &mut self,
        timeout: Duration,
    ) -> Result<Monitored<DealerSocket>, AttemptError> {
        if let Some(connection) = self.connection.take() {
            return Ok(connection);
        }
        match Monitored::connect(&self.dir, sockets::CONTROL, timeout).await {
            Ok(connection) => {
                self.has_connected = true;
                Ok(connection)
            }
            Err(error) if self.has_connected => Err(AttemptError::Transient(error.to_string())),
            Err(error) => Err(AttemptError::Final(error)),
        }
    }
}

impl Channel for SocketChannel {
    fn attempt(
        &mut self,
        request: request::Body,
        timeout: Duration,
    ) -> BoxFuture<'_, Result<reply::Body, AttemptError>> {
        Box::pin(async move {
            let bytes = self.encode(request).map_err(AttemptError::Final)?;
            let mut connection = self.take_connection(timeout.min(limits::HANDSHAKE)).await?;
            let result =
                time::timeout(timeout, exchange(&mut connection, bytes, self.last_id)).await;
            match result {
                Ok(Ok(reply)) => {
                    self.connection = Some(connection);
                    Ok(reply)
                }
                Ok(Err(error @ ClientError::BadReply(_))) => Err(AttemptError::Final(error)),
                Ok(Err(error)) => Err(AttemptError::Transient(error.to_string())),
                Err(_) => Err(AttemptError::Transient("it does not answer".into())),
            }
        })
    }

    fn waits_for_recovery(&self) -> bool {
        true
    }

    fn subscribe<'a>(
        &'a self,
        topic_prefix: &'a str,
    ) -> BoxFuture<'a, Result<Subscription, ClientError>> {
        Box::pin(async move {
            match subscribe(&self.dir, topic_prefix).await {
                Ok(subscription) => Ok(subscription),
                Err(error) => Err(refusal_to_read_events(&self.dir).await.unwrap_or(error)),
            }
        })
    }

    fn duplicate(&self) -> Box<dyn Channel> {
        Box::new(Self { has_connected: self.has_connected, ..Self::new(self.dir.clone()) })
    }
}

async fn exchange(
    connection: &mut Monitored<DealerSocket>,
    request: Vec<u8>,
    id: u64,
) -> Result<reply::Body, ClientError> {
    connection.socket.send(request.into()).await.map_err(|_| ClientError::Disconnected)?;
    let frame = connection.receive().await?.pop().unwrap_or_default();
    match Reply::decode(frame) {
        // The master replies with id 0 when it cannot read a request at all.
        Ok(Reply { id: got, body: Some(body), .. }) if got == id || got == 0 => Ok(body),
        Ok(_) => Err(ClientError::BadReply("it answers nothing that was asked".into())),
        Err(error) => Err(ClientError::BadReply(error.to_string())),
    }
}

async fn subscribe(dir: &Path, topic_prefix: &str) -> Result<Subscription, ClientError> {
    let mut connection =
        Monitored::<SubSocket>::connect(dir, sockets::EVENTS, limits::HANDSHAKE).await?;
    for prefix in [topic_prefix, topics::SUBSCRIBED] {
        connection.socket.subscribe(prefix).await.map_err(|_| ClientError::Disconnected)?;
    }
    let confirmation = async {
        loop {
            let (topic, event) = receive_event(&mut connection).await?;
            if topic == topics::SUBSCRIBED {
                return Ok::<_, ClientError>(event.sequence);
            }
        }
    };
    let began_after = time::timeout(limits::HANDSHAKE, confirmation)
        .await
        .map_err(|_| ClientError::Disconnected)??;
    let events = stream::unfold(connection, |mut connection| async move {
        let event = receive_event(&mut connection).await;
        Some((event, connection))
    });
    Ok(Subscription { began_after, events: events.boxed() })
}

async fn receive_event(
    connection: &mut Monitored<SubSocket>,
) -> Result<(String, Event), ClientError> {
    let Ok([topic, payload]) = <[_; 2]>::try_from(connection.receive().await?) else {
        return Err(ClientError::BadReply("an event does not have two frames".into()));
    };
    let event = Event::decode(payload).map_err(|error| ClientError::BadReply(error.to_string()))?;
    Ok((String::from_utf8_lossy(&topic).into_owned(), event))
}

/// The master's refusal, if this user may not read events. `events.sock` has no way to give a
/// reason and just closes the connection, so this asks for no events on `control.sock`.
async fn refusal_to_read_events(dir: &Path) -> Option<ClientError> {
    let no_events = ReadEvents { after: u64::MAX, ..ReadEvents::default() };
    let mut channel = SocketChannel::new(dir.into());
    let reply =
        retry::request(&mut channel, request::Body::ReadEvents(no_events), EXPLANATION_TIMEOUT);
    reply.await.err().filter(|error| error.is(Kind::NotAllowed))
}
