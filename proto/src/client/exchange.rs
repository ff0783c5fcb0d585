//! One request and its reply, across restarts of the master.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use brine_messages::v1::error::Kind;
use brine_messages::v1::{Reply, Request, reply, request};
use brine_messages::{PROTOCOL, limits};
use brine_transport::sockets;
use prost::Message;
use tokio::time::{Instant, sleep, timeout};
use zeromq::{DealerSocket, SocketSend};

use super::socket::Watched;
use super::{ClientError, Transport};

const RETRY_PAUSE: Duration = Duration::from_millis(50);
const ALARM_SLACK: Duration = Duration::from_secs(1);

/// A connection to `control.sock`, made on first use.
///
/// If no master is there at first, a request fails at once. After that, requests are repeated
/// until the master is back or [`patience`](Self::with_patience) runs out.
pub struct Client {
    pub(super) dir: PathBuf,
    pub(super) patience: Duration,
    /// In place of the socket.
    pub(super) transport: Option<Arc<dyn Transport>>,
    connection: Option<Watched<DealerSocket>>,
    has_connected: bool,
    sudo_user: String,
    last_id: u64,
}

impl Client {
    /// `dir` holds the master's sockets: `/run/brine` unless its `root_dir` is set.
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self {
            dir: dir.into(),
            patience: Duration::from_secs(60),
            transport: None,
            connection: None,
            has_connected: false,
            sudo_user: std::env::var("SUDO_USER").unwrap_or_default(),
            last_id: 0,
        }
    }

    /// A client with no socket. It repeats no request.
    pub fn over(transport: Arc<dyn Transport>) -> Self {
        Self { transport: Some(transport), ..Self::new("") }
    }

    /// For a program that makes one call. The `zeromq` crate compiles a regular expression for its
    /// first address, and this has another thread do that meanwhile.
    pub fn warm_up() {
        let _ = std::thread::Builder::new().spawn(|| "ipc://".parse::<zeromq::Endpoint>().is_ok());
    }

    /// How long the master may stay away. Default 60 s.
    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// A client of the same master, with a connection of its own.
    pub fn another(&self) -> Self {
        Self {
            has_connected: self.has_connected,
            transport: self.transport.clone(),
            ..Self::new(&self.dir).with_patience(self.patience)
        }
    }

    /// Sends any request. An error reply becomes [`ClientError::Refused`].
    pub async fn request(&mut self, body: request::Body) -> Result<reply::Body, ClientError> {
        if let Some(transport) = &self.transport {
            return match transport.request(body).await {
                reply::Body::Error(error) => Err(ClientError::Refused(error)),
                body => Ok(body),
            };
        }
        let is_follow = matches!(body, request::Body::Follow(_));
        let wait = match &body {
            request::Body::Follow(follow) => Duration::from_millis(follow.wait_ms),
            _ => Duration::ZERO,
        };
        self.last_id += 1;
        let bytes = Request {
            id: self.last_id,
            protocol: PROTOCOL,
            body: Some(body),
            sudo_user: self.sudo_user.clone(),
        }
        .encode_to_vec();
        if bytes.len() > limits::MESSAGE {
            let message =
                format!("a request may hold {} MiB at most", limits::MESSAGE / limits::MIB);
            return Err(ClientError::refused(Kind::Invalid, message));
        }

        let mut give_up = Instant::now() + wait + self.patience;
        // Once one attempt may have reached the master, "nothing was done" is no longer true.
        let mut in_doubt = false;
        loop {
            let left = give_up.saturating_duration_since(Instant::now());
            let cause = match self.connected(left.min(limits::HANDSHAKE)).await {
                Err(error) if !self.has_connected => return Err(error),
                Err(error) => error.to_string(),
                Ok(connection) => {
                    match timeout(left, exchange(connection, &bytes, self.last_id)).await {
                        Ok(Ok((connection, body))) => {
                            self.connection = Some(connection);
                            match body {
                                reply::Body::Error(error) => match error.kind() {
                                    Kind::InDoubt => error.message,
                                    Kind::Unavailable if in_doubt || is_follow => error.message,
                                    _ => return Err(ClientError::Refused(error)),
                                },
                                body => return Ok(body),
                            }
                        }
                        Ok(Err(error @ ClientError::BadReply(_))) => return Err(error),
                        Ok(Err(error)) => error.to_string(),
                        Err(_) => "it does not answer".into(),
                    }
                }
            };
            // The count starts at the first failure, unless that was a whole wait in silence. An
            // alarm that rang late means that this process was suspended, not the master.
            let waited_in_silence = Instant::now() >= give_up && give_up.elapsed() < ALARM_SLACK;
            if !in_doubt && !waited_in_silence {
                give_up = Instant::now() + self.patience;
            }
            in_doubt = true;
            if Instant::now() >= give_up {
                return Err(ClientError::Away { waited: self.patience, cause });
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    /// Hands the connection over, so that a request that fails or is cancelled drops it.
    async fn connected(&mut self, limit: Duration) -> Result<Watched<DealerSocket>, ClientError> {
        let connection = match self.connection.take() {
            Some(connection) => connection,
            None => Watched::connect(&self.dir, sockets::CONTROL, limit).await?,
        };
        self.has_connected = true;
        Ok(connection)
    }
}

async fn exchange(
    mut connection: Watched<DealerSocket>,
    request: &[u8],
    id: u64,
) -> Result<(Watched<DealerSocket>, reply::Body), ClientError> {
    connection.socket.send(request.to_vec().into()).await.map_err(|_| ClientError::Disconnected)?;
    let frame = connection.receive().await?.pop().unwrap_or_default();
    match Reply::decode(frame) {
        // The master answers with id 0 when it cannot read a request at all.
        Ok(Reply { id: got, body: Some(body), .. }) if got == id || got == 0 => {
            Ok((connection, body))
        }
        Ok(_) => Err(ClientError::BadReply("it answers nothing that was asked".into())),
        Err(error) => Err(ClientError::BadReply(error.to_string())),
    }
}
