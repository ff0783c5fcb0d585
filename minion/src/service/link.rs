//! The link: the minion's one connection to a master. It is either up, or being dialled.

use std::pin::Pin;
use std::time::Duration;

use brine_messages::limits::{self, MESSAGE};
use brine_messages::v1::{FromMaster, FromMinion, from_master, from_minion};
use brine_transport::tls::ClientStream;
use brine_transport::zmtp::{Connection, Step, ZmtpError};
use prost::Message;
use tokio::time::{Instant, sleep_until};

use super::dialer::{Dialer, Welcomed};

/// Heartbeats that may go missing before the minion dials again.
const MISSED_HEARTBEATS: u32 = 3;
/// A master that leaves this many bytes unread counts as gone, even if it still sends.
const MAX_BACKLOG: usize = 16 * MESSAGE;

#[allow(clippy::large_enum_variant, reason = "each is used at once, and none is kept")]
pub enum LinkEvent {
    Up {
        lost_after_ms: u64,
    },
    Down,
    Message(from_master::Body),
    /// There is room to send more.
    Drained,
}

struct Up {
    dialer: Dialer,
    connection: Connection<ClientStream>,
    since: Instant,
    silence_limit: Duration,
    /// When bytes last came from the master, and how many had come by then.
    heard_at: Instant,
    heard_bytes: u64,
}

enum State {
    Dialling(Pin<Box<dyn Future<Output = (Dialer, Welcomed)>>>),
    Up(Box<Up>),
}

pub struct Link(State);

impl Link {
    pub fn new(dialer: Dialer) -> Self {
        Self(State::Dialling(Box::pin(dialer.dial())))
    }

    /// With no link the message is dropped. The protocol repeats whatever matters on the next link.
    pub fn send(&mut self, message: from_minion::Body) {
        if let State::Up(up) = &mut self.0 {
            up.connection.queue(&FromMinion { body: Some(message) });
        }
    }

    pub fn is_up(&self) -> bool {
        matches!(self.0, State::Up(_))
    }

    /// Bytes that are queued and not yet written. With no link there is never room, so it is the
    /// maximum.
    pub fn backlog(&self) -> usize {
        match &self.0 {
            State::Up(up) => up.connection.backlog(),
            State::Dialling(_) => usize::MAX,
        }
    }

    /// Closes the connection, and only then dials again.
    pub fn hang_up(&mut self, reason: &str) {
        if let State::Up(up) = &self.0 {
            tracing::warn!(reason, "the link is down");
            *self = Self::new(up.dialer.after_link(up.since.elapsed()));
        }
    }

    /// Dials or reads until something happens. Safe to cancel.
    pub async fn next(&mut self) -> LinkEvent {
        match &mut self.0 {
            State::Dialling(dialling) => {
                let (dialer, Welcomed { connection, lost_after }) = dialling.await;
                let now = Instant::now();
                let heard_bytes = connection.received();
                let silence_limit = limits::heartbeat(lost_after) * MISSED_HEARTBEATS;
                self.0 = State::Up(Box::new(Up {
                    dialer,
                    connection,
                    since: now,
                    silence_limit,
                    heard_at: now,
                    heard_bytes,
                }));
                LinkEvent::Up { lost_after_ms: brine_messages::duration::millis(lost_after) }
            }
            State::Up(up) => up.next().await.unwrap_or_else(|reason| {
                self.hang_up(&reason);
                LinkEvent::Down
            }),
        }
    }
}

impl Up {
    /// An error is the reason to hang up.
    async fn next(&mut self) -> Result<LinkEvent, String> {
        loop {
            if self.connection.backlog() > MAX_BACKLOG {
                return Err("the master does not read".into());
            }
            let step = tokio::select! {
                biased;
                step = self.connection.step() => Some(step.map_err(|error| error.to_string())?),
                () = sleep_until(self.heard_at + self.silence_limit) => None,
            };
            if self.connection.received() > self.heard_bytes {
                self.heard_at = Instant::now();
                self.heard_bytes = self.connection.received();
            } else if self.heard_at.elapsed() >= self.silence_limit {
                return Err("the master has gone silent".into());
            }
            match step {
                Some(Step::Message(mut frames)) => {
                    let message = FromMaster::decode(frames.pop().unwrap_or_default());
                    // A message of an unknown kind is from a newer master, and safe to skip.
                    if let Some(body) =
                        message.map_err(|error| ZmtpError::from(error).to_string())?.body
                    {
                        return Ok(LinkEvent::Message(body));
                    }
                }
                Some(_) => return Ok(LinkEvent::Drained),
                None => {}
            }
        }
    }
}
