//! The TCP port for minions: takes a connection through TLS and admission, until it is a link.

use std::error::Error;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use brine_ledger::LinkId;
use brine_ledger::keys::Applicant;
use brine_messages::duration::millis;
use brine_messages::limits::{self, HANDSHAKE, PENDING_HOLD, SMALL_MESSAGE};
use brine_messages::v1::admission::Verdict;
use brine_messages::v1::{Admission, Enroll, Welcome};
use brine_messages::{Fingerprint, PROTOCOL};
use brine_store::COMMIT_OUTPUT;
use brine_transport::tls::{Acceptor, ServerStream};
use brine_transport::zmtp::{Connection, SocketType};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot, watch};
use tokio::time::{Instant, timeout, timeout_at};

use super::Backend;
use super::handshakes::{HandshakePermit, Handshakes};
use super::link::Link;
use crate::channels::input::{Admit, Decision, Input};
use crate::channels::outbox;
use crate::host::capacity::Capacity;

/// The most messages from links without priority in the engine's queue. This bounds how long a
/// cycle takes, and they all share that cycle's one sync.
const MAX_BULK_MESSAGES: usize = 384;
/// How many connections may wait for a handshake permit. Any more are closed, and dial again.
const MAX_WAITING: usize = 4096;
const LONGEST_PROBE: Duration = Duration::from_secs(3);

type Peer = Connection<ServerStream>;
type EnrolError = Box<dyn Error + Send + Sync>;

/// The state that the tasks of all minions' connections share.
pub struct MinionPort {
    acceptor: Acceptor,
    pub(super) backend: Arc<Backend>,
    pub(super) lost_after: Duration,
    /// Limits the bytes of large messages that have been read and are not committed yet.
    pub(super) memory: Arc<Semaphore>,
    pub(super) bulk_permits: Arc<Semaphore>,
    pub(super) opened_at: Instant,
    keys_changed: watch::Receiver<()>,
    /// Limits the connections of pending keys that are held open. Any more are closed, and dial
    /// again.
    held: Semaphore,
    handshakes: Handshakes,
    waiting: Arc<Semaphore>,
    capacity: Capacity,
}

impl MinionPort {
    pub fn new(
        acceptor: Acceptor,
        backend: Arc<Backend>,
        lost_after: Duration,
        keys_changed: watch::Receiver<()>,
        capacity: Capacity,
    ) -> Self {
        Self {
            acceptor,
            backend,
            lost_after,
            memory: Semaphore::new(COMMIT_OUTPUT).into(),
            bulk_permits: Semaphore::new(MAX_BULK_MESSAGES).into(),
            opened_at: Instant::now(),
            keys_changed,
            held: Semaphore::new(capacity.unlinked()),
            handshakes: Handshakes::new(capacity.unlinked()),
            waiting: Semaphore::new(MAX_WAITING).into(),
            capacity,
        }
    }
}

pub async fn serve_minions(socket: TcpListener, port: MinionPort) {
    let port = Arc::new(port);
    for link in (1..).map(LinkId) {
        let (tcp, address) = match socket.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                super::accept_failed(error).await;
                continue;
            }
        };
        // Each connection's task holds a reference to `port`, so its count is the number of
        // connections.
        let may_wait = Arc::strong_count(&port) < port.capacity.links();
        let waiting = port.waiting.clone().try_acquire_owned().ok().filter(|_| may_wait);
        let ticket = match (port.handshakes.try_acquire(address.ip(), link), waiting) {
            (Some(permit), _) => Ok(permit),
            (None, Some(waiting)) => Err(waiting),
            (None, None) => {
                tracing::debug!(%address, "too many handshakes at once");
                continue;
            }
        };
        let port = port.clone();
        tokio::spawn(async move {
            // Boxed, so that a link doesn't carry the handshake's memory for life.
            match Box::pin(enrol(&port, tcp, address, link, ticket)).await {
                Ok(link) => link.serve(&port).await,
                Err(error) => tracing::debug!(%address, reason = error.to_string(), "no link"),
            }
        });
    }
}

async fn enrol(
    port: &MinionPort,
    tcp: TcpStream,
    address: SocketAddr,
    id: LinkId,
    ticket: Result<HandshakePermit, OwnedSemaphorePermit>,
) -> Result<Link, EnrolError> {
    let mut permit = match ticket {
        Ok(permit) => permit,
        Err(_waiting) => timeout(HANDSHAKE / 2, port.handshakes.acquire(address.ip(), id)).await?,
    };
    let (mut peer, key, enroll) = tokio::select! {
        greeted = timeout(HANDSHAKE, greet(port, tcp)) => greeted??,
        () = permit.revoked() => return Err("too many handshakes at once".into()),
    };
    let applicant = match applicant(&enroll, key, address) {
        Ok(applicant) => applicant,
        Err(reason) => return refuse(peer, reason).await,
    };

    let mut permit = Some(permit);
    let mut held = None;
    let mut probed = None;
    let mut keys_changed = port.keys_changed.clone();
    let hold_until = Instant::now() + PENDING_HOLD;
    loop {
        keys_changed.mark_unchanged();
        let (outbox, outgoing) = outbox::channel();
        let (reply, decision) = oneshot::channel();
        let admit = Admit {
            applicant: applicant.clone(),
            instance: enroll.instance,
            link: id,
            outbox,
            probed,
            reply,
        };
        port.backend
            .engine
            .send(Input::Admit(Box::new(admit)))
            .await
            .map_err(|_| "the master is stopping")?;
        match decision.await? {
            Decision::Welcome => {
                let welcome = Welcome {
                    protocol: PROTOCOL.min(enroll.protocol),
                    lost_after_ms: millis(port.lost_after),
                };
                peer.queue(&Admission { verdict: Some(Verdict::Welcome(welcome)) });
                peer.set_limit(limits::MESSAGE);
                return Ok(Link::new(applicant.id, id, peer, outgoing));
            }
            Decision::Refused(reason) => return refuse(peer, reason).await,
            Decision::Contested(rival, answer) => {
                let wait = (port.lost_after / 3).min(LONGEST_PROBE);
                probed = Some((rival, matches!(timeout(wait, answer).await, Ok(Ok(())))));
            }
            Decision::Pending(reason) => {
                if permit.take().is_some() {
                    peer.queue(&Admission { verdict: Some(Verdict::Pending(reason)) });
                    timeout(HANDSHAKE, peer.flush()).await??;
                    held = port.held.try_acquire().ok();
                }
                held.as_ref().ok_or("too many pending keys are connected")?;
                tokio::select! {
                    changed = timeout_at(hold_until, keys_changed.changed()) => changed??,
                    _ = peer.receive::<Enroll>() => return Err("a pending key may send nothing more".into()),
                }
            }
        }
    }
}

async fn greet(
    port: &MinionPort,
    tcp: TcpStream,
) -> Result<(Box<Peer>, Fingerprint, Enroll), EnrolError> {
    let (stream, key) = port.acceptor.accept(tcp).await?;
    let mut peer = Box::new(Connection::new(stream, SocketType::Router, SMALL_MESSAGE));
    let enroll = peer.receive().await?;
    Ok((peer, key, enroll))
}

fn applicant(enroll: &Enroll, key: Fingerprint, address: SocketAddr) -> Result<Applicant, String> {
    if enroll.protocol == 0 {
        return Err("the first message must be Enroll, with a protocol version".into());
    }
    Ok(Applicant {
        id: enroll.minion.parse().map_err(|error| format!("{error}"))?,
        key,
        token: (!enroll.token.is_empty()).then(|| Fingerprint::of(&enroll.token)),
        version: enroll.version.chars().filter(char::is_ascii_graphic).take(40).collect(),
        address: address.ip().to_canonical().to_string(),
    })
}

async fn refuse(mut peer: Box<Peer>, reason: String) -> Result<Link, EnrolError> {
    peer.queue(&Admission { verdict: Some(Verdict::Refused(reason.clone())) });
    timeout(HANDSHAKE, peer.flush()).await??;
    Err(reason.into())
}
