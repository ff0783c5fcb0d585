//! [`Client`]: a channel to a master, and how long that master may stay away.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use brine_messages::v1::{reply, request};

use super::channel::Channel;
use super::error::ClientError;
use super::in_process::{InProcess, Transport};
use super::retry;
use super::socket::SocketChannel;

const DEFAULT_OUTAGE_TIMEOUT: Duration = Duration::from_secs(60);

/// Sends requests to a master, one at a time. It connects on first use.
///
/// If no master is there at first, a request fails at once. After that, requests are repeated
/// until the master is back, for up to the time set by [`with_patience`](Self::with_patience).
pub struct Client {
    pub(super) channel: Box<dyn Channel>,
    pub(super) outage_timeout: Duration,
}

impl Client {
    /// `dir` holds the master's sockets: `/run/brine` unless its `root_dir` is set.
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self::on(SocketChannel::new(dir.into()))
    }

    /// A client in the master's own process. It uses no socket, and repeats no request.
    pub fn over(transport: Arc<dyn Transport>) -> Self {
        Self::on(InProcess(transport))
    }

    fn on(channel: impl Channel + 'static) -> Self {
        Self { channel: Box::new(channel), outage_timeout: DEFAULT_OUTAGE_TIMEOUT }
    }

    /// Speeds up a short-lived program, if it calls this early. The `zeromq` crate compiles a
    /// regular expression for its first address, and this has another thread do that meanwhile.
    pub fn warm_up() {
        let _ = std::thread::Builder::new().spawn(|| "ipc://".parse::<zeromq::Endpoint>().is_ok());
    }

    /// Sets how long the master may stay away before a request fails. Default 60 s.
    pub fn with_patience(self, outage_timeout: Duration) -> Self {
        Self { outage_timeout, ..self }
    }

    /// A client of the same master, with a connection of its own.
    pub fn another(&self) -> Self {
        Self { channel: self.channel.duplicate(), outage_timeout: self.outage_timeout }
    }

    /// Sends any request. An error reply becomes [`ClientError::Refused`].
    pub async fn request(&mut self, body: request::Body) -> Result<reply::Body, ClientError> {
        retry::request(&mut *self.channel, body, self.outage_timeout).await
    }
}
