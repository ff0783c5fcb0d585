//! `control.sock`: a ROUTER that passes requests to the engine.

use std::sync::Arc;

use brine_proto::PROTOCOL;
use brine_proto::limits::{HANDSHAKE, MESSAGE, SMALL_MESSAGE};
use brine_proto::v1::error::Kind;
use brine_proto::v1::request::Body;
use brine_proto::v1::{self, Reply, reply};
use brine_proto::zmtp::{Connection, SocketType, Step, ZmtpError};
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use prost::Message;
use tokio::net::UnixStream;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::{LocalSocket, WRITE_BACKLOG};
use crate::engine::{Input, Request, error_reply};

/// Requests of one connection that are served at once. The next is not read until one ends.
const IN_FLIGHT: usize = 64;

pub async fn serve_control(socket: LocalSocket, engine: mpsc::Sender<Input>) {
    socket
        .accept_all(|stream, user| {
            let engine = engine.clone();
            async move {
                match user {
                    Some(user) => serve(stream, user, engine).await,
                    None => timeout(HANDSHAKE, turn_away(stream)).await.unwrap_or(Ok(())),
                }
            }
        })
        .await;
}

async fn turn_away(stream: UnixStream) -> Result<(), ZmtpError> {
    let mut connection = Connection::new(stream, SocketType::Router, SMALL_MESSAGE);
    let request: v1::Request = connection.receive().await?;
    let body = error_reply(Kind::NotAllowed, "not allowed: run as root, or as the master's user");
    connection.queue(&Reply { id: request.id, protocol: PROTOCOL, body: Some(body) });
    connection.flush().await
}

async fn serve(
    stream: UnixStream,
    user: Arc<str>,
    engine: mpsc::Sender<Input>,
) -> Result<(), ZmtpError> {
    let mut connection = Connection::new(stream, SocketType::Router, MESSAGE);
    let mut in_flight = FuturesUnordered::new();
    loop {
        // A client that doesn't read its replies holds up only itself.
        if connection.backlog() > WRITE_BACKLOG || in_flight.len() == IN_FLIGHT {
            connection.flush().await?;
        }
        let step = tokio::select! {
            step = connection.step(), if in_flight.len() < IN_FLIGHT => step,
            Some(frames) = in_flight.next() => {
                let frames: Vec<Bytes> = frames;
                connection.queue_frames(&frames);
                continue;
            }
        };
        match step {
            Ok(Step::Message(frames)) => match ask(frames, &user, &engine).await {
                // One at a time, so that pages never pile up for a client that doesn't read.
                asked if asked.is_page => connection.queue_frames(&asked.reply().await),
                asked => in_flight.push(asked.reply()),
            },
            Ok(_) => {}
            Err(error @ ZmtpError::TooLarge { .. }) => {
                let body = Some(error_reply(Kind::Invalid, error.to_string()));
                connection.queue(&Reply { id: 0, protocol: PROTOCOL, body });
                return connection.flush().await;
            }
            Err(error) => return Err(error),
        }
    }
}

/// A request whose reply is on its way.
struct Asked {
    /// The frames before the request, which go back unchanged.
    envelope: Vec<Bytes>,
    id: u64,
    answer: oneshot::Receiver<reply::Body>,
    /// The reply may be a large page, and comes without a wait.
    is_page: bool,
}

impl Asked {
    async fn reply(mut self) -> Vec<Bytes> {
        let body = self.answer.await.unwrap_or_else(|_| {
            error_reply(Kind::InDoubt, "the master is stopping, or reopening its store")
        });
        let reply = Reply { id: self.id, protocol: PROTOCOL, body: Some(body) };
        self.envelope.push(reply.encode_to_vec().into());
        self.envelope
    }
}

/// This must be polled to its end. A send that is left waiting keeps its place in the engine's
/// queue, and enough of those shut everyone else out.
async fn ask(mut frames: Vec<Bytes>, user: &Arc<str>, engine: &mpsc::Sender<Input>) -> Asked {
    let (reply, answer) = oneshot::channel();
    let (id, body) = match v1::Request::decode(frames.pop().unwrap_or_default()) {
        Err(error) => (0, Err(format!("this is not a brine.v1.Request: {error}"))),
        Ok(v1::Request { id, body, protocol }) => {
            let body = body.filter(|_| protocol <= PROTOCOL).ok_or_else(|| {
                format!(
                    "the request is empty, or needs a protocol newer than this master's {PROTOCOL}"
                )
            });
            (id, body)
        }
    };
    let is_page = matches!(
        body,
        Ok(Body::ListJobs(_)
            | Body::ListRuns(_)
            | Body::ListMinions(_)
            | Body::ReadOutput(_)
            | Body::ReadBackup(_))
    );
    match body {
        Ok(body) => {
            let request = Request { user: user.clone(), body, reply };
            let _ = engine.send(Input::Request(Box::new(request))).await;
        }
        Err(message) => drop(reply.send(error_reply(Kind::Invalid, message))),
    }
    Asked { envelope: frames, id, answer, is_page }
}
