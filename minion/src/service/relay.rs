//! The server on `minion.sock`, where workers send their requests for the master. Each message is
//! `length (u32 BE), protobuf`, and responses come in the order of their requests.
//!
//! When a request cannot get a response, as when the link goes down, its connection is closed. The
//! worker then connects and sends the request again.

use std::collections::HashMap;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use brine_messages::limits::WORKER_REQUESTS_IN_FLIGHT;
use brine_messages::v1::{WorkerRequest, WorkerResponse, worker_response};
use brine_sys::user;
use brine_transport::sockets::{self, SocketPath, WORKER_REQUESTS, WORKER_RESPONSES};
use prost::Message;
use tokio::io::AsyncWriteExt;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{mpsc, oneshot};

/// A worker's request, with the way back for its response. Dropping it closes the worker's
/// connection.
pub struct PendingRequest {
    pub request: WorkerRequest,
    reply: oneshot::Sender<WorkerResponse>,
}

impl PendingRequest {
    pub fn respond(self, body: worker_response::Body) {
        let _ = self.reply.send(WorkerResponse { id: 0, body: Some(body) });
    }
}

pub struct Relay {
    path: PathBuf,
    requests: mpsc::Receiver<PendingRequest>,
    /// The requests that have gone to the master, by their id on the link.
    in_flight: HashMap<u64, oneshot::Sender<WorkerResponse>>,
    last_id: u64,
}

impl Relay {
    /// A failure is only logged. A minion without the socket still runs commands, and one of those
    /// may fix the cause.
    pub fn listen(run_dir: &Path) -> Self {
        let path = run_dir.join(sockets::MINION);
        let (sender, requests) = mpsc::channel(1);
        let bind = || -> io::Result<UnixListener> {
            fs::create_dir_all(run_dir)?;
            let _ = fs::remove_file(&path);
            let listener =
                UnixListener::bind(SocketPath::new(run_dir, sockets::MINION)?.as_path())?;
            fs::set_permissions(&path, Permissions::from_mode(0o600))?;
            Ok(listener)
        };
        match bind() {
            Ok(listener) => drop(tokio::spawn(accept_all(listener, sender))),
            Err(error) => tracing::error!(
                "cannot listen on {}, so no function can reach the master: {error}",
                path.display()
            ),
        }
        Self { path, requests, in_flight: HashMap::new(), last_id: 0 }
    }

    /// Waits for a worker's request. Returns `None` at once if the link has no room for another.
    /// Safe to cancel.
    pub async fn next(&mut self) -> Option<PendingRequest> {
        // One of the link's requests is reserved for the minion's schedule.
        if self.in_flight.len() + 1 < WORKER_REQUESTS_IN_FLIGHT {
            self.requests.recv().await
        } else {
            None
        }
    }

    /// Gives the request its id on the link, and returns the message to send to the master.
    pub fn forward(&mut self, pending: PendingRequest) -> WorkerRequest {
        self.last_id += 1;
        self.in_flight.insert(self.last_id, pending.reply);
        WorkerRequest { id: self.last_id, ..pending.request }
    }

    /// Passes the master's response to the worker that waits for it.
    pub fn respond(&mut self, response: WorkerResponse) {
        if let Some(reply) = self.in_flight.remove(&response.id) {
            let _ = reply.send(response);
        }
    }

    pub fn unlinked(&mut self) {
        self.in_flight.clear();
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

async fn accept_all(listener: UnixListener, requests: mpsc::Sender<PendingRequest>) {
    let is_ours = |stream: &UnixStream| {
        stream.peer_cred().is_ok_and(|peer| [0, user::current_uid()].contains(&peer.uid()))
    };
    loop {
        match listener.accept().await {
            Ok((stream, _)) if is_ours(&stream) => {
                drop(tokio::spawn(serve(stream, requests.clone())))
            }
            Ok(_) => {}
            Err(_) => tokio::time::sleep(std::time::Duration::from_millis(500)).await,
        }
    }
}

/// Serves one worker's connection. Any failure ends it, so the result is always `None`.
async fn serve(mut stream: UnixStream, requests: mpsc::Sender<PendingRequest>) -> Option<()> {
    let (mut reader, mut writer) = stream.split();
    // The responses to come, in the order of their requests.
    let (expect, mut expected) = mpsc::channel(WORKER_REQUESTS_IN_FLIGHT);
    let read_requests = async {
        loop {
            let body = WORKER_REQUESTS.read_async(&mut reader).await.ok()?;
            let request = WorkerRequest::decode(body).ok()?;
            let (reply, response) = oneshot::channel();
            expect.send(response).await.ok()?;
            requests.send(PendingRequest { request, reply }).await.ok()?;
        }
    };
    let write_responses = async {
        loop {
            let response: WorkerResponse = expected.recv().await?.await.ok()?;
            writer.write_all(&WORKER_RESPONSES.encode(&response)).await.ok()?;
        }
    };
    tokio::select! {
        end = read_requests => end,
        end = write_responses => end,
    }
}
