//! `control.sock`: a ROUTER that passes requests to the engine.

use std::sync::Arc;
use std::time::Duration;

use brine_messages::PROTOCOL;
use brine_messages::limits::{HANDSHAKE, MESSAGE, SMALL_MESSAGE};
use brine_messages::v1::error::Kind;
use brine_messages::v1::request::Body;
use brine_messages::v1::{self, Reply, reply};
use brine_transport::zmtp::{Connection, SocketType, Step, ZmtpError};
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use prost::Message;
use tokio::net::UnixStream;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::{Backend, LocalSocket, WRITE_BACKLOG};
use crate::auth::access::Caller;
use crate::channels::input::{Input, Prepared, Request};
use crate::minions::matching;
use crate::parcels::{self, User};
use crate::request_error::error_reply;

/// How many requests of one connection are served at once. The next is not read until one ends.
const IN_FLIGHT: usize = 64;
const MODULE_LOOK_UP: Duration = Duration::from_secs(5);

pub async fn serve_control(socket: LocalSocket, backend: Arc<Backend>) {
    socket
        .accept_all(|stream, uid| {
            let backend = backend.clone();
            async move {
                let caller = match backend.access.operator(uid) {
                    None if backend.access.has_guests() => {
                        backend.run_blocking(move |it| it.access.guest(uid)).await.flatten()
                    }
                    operator => operator,
                };
                match caller {
                    Some(caller) => serve(stream, caller, backend).await,
                    None => timeout(HANDSHAKE, reject(stream)).await.unwrap_or(Ok(())),
                }
            }
        })
        .await;
}

async fn reject(stream: UnixStream) -> Result<(), ZmtpError> {
    let mut connection = Connection::new(stream, SocketType::Router, SMALL_MESSAGE);
    let request: v1::Request = connection.receive().await?;
    let body = error_reply(
        Kind::NotAllowed,
        "not allowed: run as root, as the master's user, or as one whom publisher_acl names",
    );
    connection.queue(&Reply { id: request.id, protocol: PROTOCOL, body: Some(body) });
    connection.flush().await
}

async fn serve(stream: UnixStream, caller: Caller, backend: Arc<Backend>) -> Result<(), ZmtpError> {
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
            Ok(Step::Message(frames)) => match dispatch(frames, &caller, &backend).await {
                // Serve pages one at a time, so that they never pile up for a client that does not
                // read.
                request if request.is_page => connection.queue_frames(&request.reply().await),
                request => in_flight.push(request.reply()),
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
struct PendingReply {
    /// The frames before the request, which go back unchanged.
    envelope: Vec<Bytes>,
    id: u64,
    answer: oneshot::Receiver<reply::Body>,
    /// The reply may be a large page, and comes without a wait.
    is_page: bool,
}

impl PendingReply {
    async fn reply(mut self) -> Vec<Bytes> {
        let body = self.answer.await.unwrap_or_else(|_| unanswered());
        let reply = Reply { id: self.id, protocol: PROTOCOL, body: Some(body) };
        self.envelope.push(reply.encode_to_vec().into());
        self.envelope
    }
}

/// Decodes a request, checks the caller's rights, and passes it on. This future must be polled to
/// its end: a send that is left waiting keeps its reservation in the engine's queue, and enough of
/// those shut everyone else out.
async fn dispatch(mut frames: Vec<Bytes>, caller: &Caller, backend: &Arc<Backend>) -> PendingReply {
    let (reply, answer) = oneshot::channel();
    let (id, request) = match v1::Request::decode(frames.pop().unwrap_or_default()) {
        Err(error) => {
            (0, Err(error_reply(Kind::Invalid, format!("this is not a brine.v1.Request: {error}"))))
        }
        Ok(request) => (request.id, admit(request, caller)),
    };
    let is_page = request.as_ref().is_ok_and(|(_, body)| is_page(body));
    match request {
        Ok((caller, Body::UseParcel(request))) => {
            match backend
                .run_blocking(move |it| it.parcels.serve(&request, User::Client(&caller)))
                .await
            {
                Some(Ok(data)) => drop(reply.send(reply::Body::Parcel(v1::ParcelPiece { data }))),
                Some(Err(error)) => {
                    let is_away = error.kind() == std::io::ErrorKind::NotConnected;
                    let kind = if is_away { Kind::InDoubt } else { Kind::Unavailable };
                    drop(reply.send(error_reply(kind, parcels::explain(&error))))
                }
                None => {}
            }
        }
        Ok((caller, body)) => forward(caller, body, reply, backend).await,
        Err(refusal) => drop(reply.send(refusal)),
    }
    PendingReply { envelope: frames, id, answer, is_page }
}

/// Does the slow parts of a request, and queues it for the engine.
pub(super) async fn forward(
    caller: Caller,
    body: Body,
    reply: oneshot::Sender<reply::Body>,
    backend: &Arc<Backend>,
) {
    let mut prepared = Prepared::default();
    let mut target = None;
    match &body {
        Body::Submit(submit) => {
            let function = submit.call.as_ref().map(|call| call.function.clone());
            prepared.module = module_of(function.unwrap_or_default(), backend).await;
            // The engine chooses a retry's minions.
            target = submit.target.as_ref().filter(|_| submit.retry_of.is_empty());
        }
        Body::PreviewTarget(preview) => target = preview.target.as_ref(),
        _ => {}
    }
    if let Some(target) = target.filter(|target| !matching::is_short(target)) {
        prepared.matched = Some(backend.match_target(&caller, target).await);
    }
    if is_search(&caller, &body) {
        prepared._search_permit = Some(backend.searches.take(&caller.name).await);
    }
    let request = Request { caller, body, prepared, reply };
    let _ = backend.engine.send(Input::Request(Box::new(request))).await;
}

pub(super) fn unanswered() -> reply::Body {
    error_reply(Kind::InDoubt, "the master is stopping, or reopening its store")
}

/// Looks for a function in `_modules/`. If the file system hangs, calls of such modules fail after
/// a timeout, and built-in functions still run.
pub(super) async fn module_of(function: String, backend: &Arc<Backend>) -> Option<v1::Module> {
    let found =
        timeout(MODULE_LOOK_UP, backend.run_blocking(move |it| it.roots.module(&function))).await;
    found.map(Option::flatten).unwrap_or_else(|_| {
        tracing::warn!("the file system of file_roots does not answer, which holds up every job");
        let unavailable_reason =
            "the master cannot look in _modules, as its file_roots do not answer.".into();
        Some(v1::Module { unavailable_reason, ..Default::default() })
    })
}

#[allow(clippy::result_large_err)]
fn admit(request: v1::Request, caller: &Caller) -> Result<(Caller, Body), reply::Body> {
    match request.body.filter(|_| request.protocol <= PROTOCOL) {
        Some(body) if caller.may_request(&body) => {
            Ok((caller.through_sudo(&request.sudo_user), body))
        }
        Some(_) => Err(error_reply(
            Kind::NotAllowed,
            format!(
                "not allowed: publisher_acl does not let {} do this, so run it as root",
                caller.name
            ),
        )),
        None => Err(error_reply(
            Kind::Invalid,
            format!(
                "the request is empty, or needs a protocol newer than this master's {PROTOCOL}"
            ),
        )),
    }
}

fn is_page(request: &Body) -> bool {
    matches!(
        request,
        Body::ListJobs(_)
            | Body::ListRuns(_)
            | Body::ListMinions(_)
            | Body::GetMinion(_)
            | Body::ListApiTokens(_)
            | Body::PreviewTarget(_)
            | Body::PlanRetry(_)
            | Body::ReadOutput(_)
            | Body::ReadEvents(_)
            | Body::ReadBackup(_)
            | Body::UseParcel(_)
    )
}

/// Whether the engine may go through thousands of jobs, events or minions for a short request.
fn is_search(caller: &Caller, request: &Body) -> bool {
    match request {
        Body::ListJobs(_)
        | Body::ListMinions(_)
        | Body::PreviewTarget(_)
        | Body::PlanRetry(_)
        | Body::ReadEvents(_) => true,
        // A guest's grants are matched against each of the job's minions.
        Body::Submit(_) => !caller.sees_all(),
        _ => false,
    }
}
