//! `control.sock`: a ROUTER that passes commands to the engine, and queries to the reader threads.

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

use super::queries::is_query;
use super::{Backend, LocalSocket, WRITE_BACKLOG};
use crate::auth::access::Caller;
use crate::channels::input::{Input, Prepared, Request};
use crate::minions::matching;
use crate::parcels::{self, User};
use crate::request_error::{error_reply, unanswered};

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
    let commands = OpenCommands::default();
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
            Ok(Step::Message(frames)) => match dispatch(frames, &caller, &commands, &backend).await
            {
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

/// Counts a connection's commands (the requests that are not queries) that have no reply yet. Each
/// holds a clone of this value.
#[derive(Clone, Default)]
struct OpenCommands(Arc<()>);

impl OpenCommands {
    fn is_empty(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }
}

/// A request whose reply is on its way.
struct PendingReply {
    /// The frames before the request, which go back unchanged.
    envelope: Vec<Bytes>,
    id: u64,
    answer: oneshot::Receiver<reply::Body>,
    /// The reply may be a large page, and the request is no long poll such as Follow.
    is_page: bool,
    _command: Option<OpenCommands>,
}

impl PendingReply {
    async fn reply(mut self) -> Vec<Bytes> {
        let body = self.answer.await.unwrap_or_else(|_| unanswered().into_reply());
        let reply = Reply { id: self.id, protocol: PROTOCOL, body: Some(body) };
        self.envelope.push(reply.encode_to_vec().into());
        self.envelope
    }
}

/// Decodes a request, checks the caller's rights, and passes it on. This future must be polled to
/// its end: a send that is left waiting keeps its reservation in the engine's queue, and enough of
/// those shut everyone else out.
async fn dispatch(
    mut frames: Vec<Bytes>,
    caller: &Caller,
    commands: &OpenCommands,
    backend: &Arc<Backend>,
) -> PendingReply {
    let (reply, answer) = oneshot::channel();
    let (id, request) = match v1::Request::decode(frames.pop().unwrap_or_default()) {
        Err(error) => {
            (0, Err(error_reply(Kind::Invalid, format!("this is not a brine.v1.Request: {error}"))))
        }
        Ok(request) => (request.id, admit(request, caller)),
    };
    let is_page = request.as_ref().is_ok_and(|(_, body)| is_page(body));
    let is_query = request.as_ref().is_ok_and(|(_, body)| is_query(body));
    // A query must see the commands that were sent before it, even if the client has not waited for
    // their replies. The engine takes inputs in order, so an empty `inspect` returns after their
    // commit.
    if is_query && !commands.is_empty() {
        let _ = backend.inspect(|_| ()).await;
    }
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
    let _command = (!is_query).then(|| commands.clone());
    PendingReply { envelope: frames, id, answer, is_page, _command }
}

/// Starts a query. For any other request, does its slow parts and queues it for the engine.
pub(super) async fn forward(
    caller: Caller,
    body: Body,
    mut reply: oneshot::Sender<reply::Body>,
    backend: &Arc<Backend>,
) {
    if is_query(&body) {
        let backend = backend.clone();
        // A query has a task of its own, so that it holds no permit while its client is not
        // reading.
        tokio::spawn(async move {
            tokio::select! {
                answer = backend.query(&caller, body) => drop(reply.send(answer)),
                () = reply.closed() => {}
            }
        });
        return;
    }
    let prepared = match &body {
        Body::Submit(submit) => prepare(&caller, submit, backend).await,
        _ => Prepared::default(),
    };
    let request = Request { caller, body, prepared, reply };
    let _ = backend.engine.send(Input::Request(Box::new(request))).await;
}

async fn prepare(caller: &Caller, submit: &v1::Submit, backend: &Arc<Backend>) -> Prepared {
    let function = submit.call.as_ref().map(|call| call.function.clone()).unwrap_or_default();
    let module = module_of(function.clone(), backend).await;
    let mut prepared = Prepared { module, ..Prepared::default() };
    let is_guest = caller.guest_name().is_some();
    // The engine chooses a retry's minions, and matches a guest's grants against each of them.
    match submit.target.as_ref().filter(|_| submit.retry_of.is_empty()) {
        Some(target) if is_guest || !matching::is_short(target) => {
            prepared.matched = Some(backend.match_job(caller, function, target).await);
            prepared.is_allowed = true;
        }
        None if is_guest => {
            prepared._scan_permit = Some(backend.fleet_scans.take(&caller.name).await)
        }
        _ => {}
    }
    prepared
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
