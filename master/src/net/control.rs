//! `control.sock`: a ROUTER that passes requests to the engine.

use std::sync::Arc;

use brine_proto::PROTOCOL;
use brine_proto::limits::{HANDSHAKE, MESSAGE, SMALL_MESSAGE};
use brine_proto::v1::error::Kind;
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
            Ok(Step::Message(frames)) => in_flight.push(answer(frames, &user, &engine)),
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

/// The last frame is the request. Those before it are an envelope, which goes back unchanged.
async fn answer(
    mut frames: Vec<Bytes>,
    user: &Arc<str>,
    engine: &mpsc::Sender<Input>,
) -> Vec<Bytes> {
    let (id, body) = match v1::Request::decode(frames.pop().unwrap_or_default()) {
        Err(error) => {
            (0, error_reply(Kind::Invalid, format!("this is not a brine.v1.Request: {error}")))
        }
        Ok(v1::Request { id, body: Some(body), protocol }) if protocol <= PROTOCOL => {
            (id, ask(user, body, engine).await)
        }
        Ok(v1::Request { id, .. }) => (
            id,
            error_reply(
                Kind::Invalid,
                format!(
                    "the request is empty, or needs a protocol newer than this master's {PROTOCOL}"
                ),
            ),
        ),
    };
    frames.push(Reply { id, protocol: PROTOCOL, body: Some(body) }.encode_to_vec().into());
    frames
}

async fn ask(
    user: &Arc<str>,
    body: v1::request::Body,
    engine: &mpsc::Sender<Input>,
) -> reply::Body {
    let (reply, answer) = oneshot::channel();
    let _ =
        engine.send(Input::Request(Box::new(Request { user: user.clone(), body, reply }))).await;
    answer.await.unwrap_or_else(|_| {
        error_reply(Kind::InDoubt, "the master is stopping, or reopening its store")
    })
}
