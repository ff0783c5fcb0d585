//! The inputs that the network's tasks queue for the engine, and the engine's replies to them.

use std::sync::Arc;

use brine_ledger::keys::Applicant;
use brine_ledger::{LinkId, LinkOwner};
use brine_messages::MinionId;
use brine_messages::v1::error::Kind;
use brine_messages::v1::{Module, from_minion, reply, request, worker_request, worker_response};
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::outbox;
use super::permits::FairPermit;
use crate::auth::access::Caller;
use crate::minions::matching::{FleetSnapshot, Matched};
use crate::request_error::{RequestError, error_reply};

/// The most inputs in one commit, which is also the length of the engine's queue.
pub const MAX_INPUTS: usize = 1024;

pub enum Input {
    Admit(Box<Admit>),
    Message {
        minion: MinionId,
        link: LinkId,
        body: from_minion::Body,
        /// For a large message, its part of the memory that such messages may take. It is held
        /// until the commit.
        memory_permit: Option<OwnedSemaphorePermit>,
        /// One of the limited permits for bulk messages in the engine's queue. `None` if the link
        /// has priority.
        bulk_permit: Option<OwnedSemaphorePermit>,
    },
    /// The minion's grains, split from its Hello. The Hello follows as an input of its own.
    Grains {
        minion: MinionId,
        link: LinkId,
        grains: bytes::Bytes,
    },
    Closed {
        minion: MinionId,
        link: LinkId,
        reason: String,
    },
    Request(Box<Request>),
    FromWorker(Box<WorkerCall>),
    /// Asks for a snapshot of the minions, which is taken after the commit.
    Snapshot(oneshot::Sender<Arc<FleetSnapshot>>),
    /// A health check. The reply is `None` if the store can take jobs, and else says why not.
    Check {
        sets_gauges: bool,
        reply: oneshot::Sender<Option<String>>,
    },
    /// Another master may have committed.
    PeerCommitted,
    Stop,
}

pub struct Request {
    pub caller: Caller,
    pub body: request::Body,
    pub prepared: Prepared,
    pub reply: oneshot::Sender<reply::Body>,
}

pub struct WorkerCall {
    pub minion: MinionId,
    pub link: LinkId,
    /// `None` for a kind of request that this master does not know.
    pub body: Option<worker_request::Body>,
    /// For a scheduled job, what `_modules/` has under its function's name.
    pub module: Option<Module>,
    /// Dropping this closes the link, and the minion repeats the request on its next link.
    pub reply: oneshot::Sender<worker_response::Body>,
}

pub struct Admit {
    pub applicant: Applicant,
    /// The random id of the minion process.
    pub instance: u64,
    pub link: LinkId,
    pub outbox: outbox::Sender,
    /// The link of the last [`Decision::Contested`], and whether it answered.
    pub probed: Option<(LinkOwner, bool)>,
    pub reply: oneshot::Sender<Decision>,
}

pub enum Decision {
    Welcome,
    Pending(String),
    Refused(String),
    /// Another process has a link with this key. The receiver fires if that process still answers.
    Contested(LinkOwner, oneshot::Receiver<()>),
}

impl Input {
    /// Whether the engine may delay this input by a few milliseconds, to gather a larger commit.
    pub fn can_wait(&self) -> bool {
        match self {
            Self::Message { bulk_permit, .. } => bulk_permit.is_some(),
            Self::Request(request) => matches!(request.body, request::Body::Follow(_)),
            Self::Admit(_) | Self::Grains { .. } | Self::Closed { .. } | Self::PeerCommitted => {
                true
            }
            Self::FromWorker(_) | Self::Snapshot(_) | Self::Check { .. } | Self::Stop => false,
        }
    }

    /// Answers an input that cannot be served, because of `fault` in the store.
    pub fn refuse(self, fault: &str) {
        match self {
            Self::Admit(admit) => drop(
                admit.reply.send(Decision::Refused("the master's store is not working".into())),
            ),
            Self::Request(request) => {
                // A client that reads output is in the middle of following a job. `InDoubt` makes
                // it ask again.
                let is_output = matches!(request.body, request::Body::ReadOutput(_));
                let kind = if is_output { Kind::InDoubt } else { Kind::Unavailable };
                drop(request.reply.send(error_reply(kind, fault)))
            }
            Self::Check { reply, .. } => drop(reply.send(Some(fault.into()))),
            Self::Message { .. }
            | Self::Grains { .. }
            | Self::Closed { .. }
            | Self::FromWorker(_)
            | Self::Snapshot(_)
            | Self::PeerCommitted
            | Self::Stop => {}
        }
    }
}

/// The slow parts of a request, done by its own task so that the engine does not wait for them.
#[derive(Default)]
pub struct Prepared {
    /// For a Submit, what `_modules/` has under its function's name.
    pub module: Option<Module>,
    /// The minions that the target matches. `None` if the target is short enough for the engine to
    /// match.
    pub matched: Option<Result<Matched, RequestError>>,
    /// Limits the caller's searches. It is held until the engine has taken the request.
    pub _search_permit: Option<FairPermit>,
}
