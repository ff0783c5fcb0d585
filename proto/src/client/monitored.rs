//! A `zeromq` socket that reports a failed or lost connection at once.
//!
//! The crate hides a missing or refusing socket behind 30 s of retries, and its `recv` waits for
//! ever once the peer is gone. So this probes with a plain connection first, and watches the
//! socket's monitor while it receives.

use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use brine_transport::sockets::SocketPath;
use bytes::Bytes;
use futures_channel::mpsc::Receiver;
use futures_util::StreamExt;
use tokio::net::UnixStream;
use zeromq::{Socket, SocketEvent, SocketRecv};

use super::error::ClientError;

pub struct Monitored<S> {
    pub socket: S,
    monitor: Receiver<SocketEvent>,
}

impl<S: Socket + SocketRecv> Monitored<S> {
    pub async fn connect(dir: &Path, name: &str, timeout: Duration) -> Result<Self, ClientError> {
        let no_master = |cause: String| ClientError::NoMaster { path: dir.join(name), cause };
        let from_io = |error: std::io::Error| match error.kind() {
            ErrorKind::PermissionDenied => ClientError::NotAllowed { path: dir.join(name) },
            ErrorKind::NotFound | ErrorKind::ConnectionRefused => {
                no_master("it is not running".into())
            }
            _ => no_master(error.to_string()),
        };
        let path = SocketPath::new(dir, name).map_err(from_io)?;
        UnixStream::connect(path.as_path()).await.map_err(from_io)?;

        let mut socket = S::new();
        let monitor = socket.monitor();
        let endpoint = format!("ipc://{}", path.as_path().display());
        match tokio::time::timeout(timeout, socket.connect(&endpoint)).await {
            Ok(Ok(())) => Ok(Self { socket, monitor }),
            Ok(Err(error)) => Err(no_master(format!("it broke off the handshake ({error})"))),
            Err(_) => Err(no_master("it is stopped or overloaded".into())),
        }
    }

    /// The frames of the next message. Safe to cancel.
    pub async fn receive(&mut self) -> Result<Vec<Bytes>, ClientError> {
        loop {
            tokio::select! {
                biased;
                message = self.socket.recv() => {
                    return message.map(|frames| frames.into_vec()).map_err(|_| ClientError::Disconnected);
                }
                event = self.monitor.next() => {
                    if matches!(event, None | Some(SocketEvent::Disconnected(_))) {
                        return Err(ClientError::Disconnected);
                    }
                }
            }
        }
    }
}
