//! What the network's tasks and the engine say to each other.

use std::sync::Arc;

use brine_ledger::keys::Applicant;
use brine_ledger::{Holder, LinkId};
use brine_messages::MinionId;
use brine_messages::v1::error::Kind;
use brine_messages::v1::{Module, from_minion, reply, request, worker_request, worker_response};
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::error_reply;
use crate::access::Caller;
use crate::net::targeting::{Matched, Refusal, Snapshot};
use crate::net::{Slot, outbox};

pub enum Input {
    Admit(Box<Admit>),
    Message {
        minion: MinionId,
        link: LinkId,
        body: from_minion::Body,
        /// A large message's share of the memory for such, until it is committed.
        share: Option<OwnedSemaphorePermit>,
        /// Its place in the queue, unless its link is favoured.
        place: Option<OwnedSemaphorePermit>,
    },
    /// Those of a Hello, which follows without them.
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
    FromWorker(Box<MinionAsk>),
    /// Answered after the commit.
    Snapshot(oneshot::Sender<Arc<Snapshot>>),
    /// Answered by why the store takes no job, if it takes none.
    Check {
        sets_gauges: bool,
        reply: oneshot::Sender<Option<String>>,
    },
    /// Another master may have committed.
    Look,
    Stop,
}

pub struct Request {
    pub caller: Caller,
    pub body: request::Body,
    pub looked_up: LookedUp,
    pub reply: oneshot::Sender<reply::Body>,
}

pub struct MinionAsk {
    pub minion: MinionId,
    pub link: LinkId,
    /// `None` for one of a kind that this master doesn't know.
    pub body: Option<worker_request::Body>,
    /// For a job, what `_modules/` has under its function's name.
    pub module: Option<Module>,
    /// Dropping it ends the link, and the ask comes again on the next.
    pub reply: oneshot::Sender<worker_response::Body>,
}

pub struct Admit {
    pub applicant: Applicant,
    /// Which minion process this is.
    pub instance: u64,
    pub link: LinkId,
    pub outbox: outbox::Sender,
    /// The link of the last [`Decision::Contested`], and whether it answered.
    pub probed: Option<(Holder, bool)>,
    pub reply: oneshot::Sender<Decision>,
}

pub enum Decision {
    Welcome,
    Pending(String),
    Refused(String),
    /// Another process has a link with this key. The receiver fires if that one still answers.
    Contested(Holder, oneshot::Receiver<()>),
}

impl Input {
    /// Whether a few milliseconds hardly matter to it.
    pub(super) fn can_wait(&self) -> bool {
        match self {
            Self::Message { place, .. } => place.is_some(),
            Self::Request(request) => matches!(request.body, request::Body::Follow(_)),
            Self::Admit(_) | Self::Grains { .. } | Self::Closed { .. } | Self::Look => true,
            Self::FromWorker(_) | Self::Snapshot(_) | Self::Check { .. } | Self::Stop => false,
        }
    }

    /// Answers an input that cannot be served, because of `fault` in the store.
    pub(super) fn refuse(self, fault: &str) {
        match self {
            Self::Admit(admit) => drop(
                admit.reply.send(Decision::Refused("the master's store is not working".into())),
            ),
            Self::Request(request) => {
                // Whoever reads output is in the middle of following a job, and asks again.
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
            | Self::Look
            | Self::Stop => {}
        }
    }
}

/// What has been prepared for a request, because the engine must not wait for it.
#[derive(Default)]
pub struct LookedUp {
    /// For a Submit, what `_modules/` has under its function's name.
    pub module: Option<Module>,
    /// `None` for a target that is short enough for the engine to match.
    pub matched: Option<Result<Matched, Refusal>>,
    /// Held until the engine has taken the request.
    pub _search_slot: Option<Slot>,
}
