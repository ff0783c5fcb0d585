//! The inputs that the network's tasks queue for the engine, and the engine's replies to them.

use std::sync::Arc;

use brine_ledger::keys::{Applicant, Keys};
use brine_ledger::{Ledger, LinkId, LinkOwner};
use brine_messages::MinionId;
use brine_messages::v1::error::Kind;
use brine_messages::v1::{Module, from_minion, reply, request, worker_request, worker_response};
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::outbox;
use super::permits::FairPermit;
use crate::auth::access::Caller;
use crate::minions::data::MinionData;
use crate::minions::matching::{FleetSnapshot, Matched};
use crate::request_error::{RequestError, error_reply};

/// The most inputs in one commit, which is also the length of the engine's queue.
pub const MAX_INPUTS: usize = 1024;

// Most inputs are messages, so boxing those would cost an allocation each and save little.
#[allow(clippy::large_enum_variant)]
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
    Inspect(Inspection),
    /// A health check. The reply is `None` if the store can take jobs, and else says why not.
    Check {
        sets_gauges: bool,
        reply: oneshot::Sender<Option<String>>,
    },
    /// Another master may have committed.
    PeerCommitted,
    /// The next commit tells the other masters to delete no job.
    BackupBegins,
    Stop,
}

/// Copies a little out of the engine's memory, after the commit. It runs on the engine's thread, so
/// it must leave any slow work to its sender.
pub type Inspection = Box<dyn FnOnce(&Memory) + Send>;

/// What the engine has in memory, at a moment when all of it is committed.
pub struct Memory<'a> {
    pub keys: &'a Keys,
    pub ledger: &'a Ledger,
    pub data: &'a MinionData,
    /// The sequence number of the latest event.
    pub last_event: u64,
    pub now_ms: u64,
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
            Self::Admit(_)
            | Self::Grains { .. }
            | Self::Closed { .. }
            | Self::Inspect(_)
            | Self::PeerCommitted => true,
            Self::Request(_)
            | Self::FromWorker(_)
            | Self::Snapshot(_)
            | Self::Check { .. }
            | Self::BackupBegins
            | Self::Stop => false,
        }
    }

    /// Whether the engine can serve this input without changing anything that is stored.
    pub fn only_reads(&self) -> bool {
        use worker_request::Body::{GetPillar, GetRunKey, GetTree, ListRunning, UseParcel};
        match self {
            Self::Snapshot(_) | Self::Inspect(_) | Self::Check { .. } => true,
            Self::Request(request) => {
                matches!(request.body, request::Body::GetInfo(_) | request::Body::ListApiTokens(_))
            }
            Self::FromWorker(call) => matches!(
                call.body,
                Some(GetPillar(_) | GetRunKey(_) | GetTree(_) | ListRunning(_) | UseParcel(_))
            ),
            Self::Admit(_)
            | Self::Message { .. }
            | Self::Grains { .. }
            | Self::Closed { .. }
            | Self::PeerCommitted
            | Self::BackupBegins
            | Self::Stop => false,
        }
    }

    /// Answers an input that cannot be served, because of `fault` in the store.
    pub fn refuse(self, fault: &str) {
        match self {
            Self::Admit(admit) => drop(
                admit.reply.send(Decision::Refused("the master's store is not working".into())),
            ),
            Self::Request(request) => {
                drop(request.reply.send(error_reply(Kind::Unavailable, fault)))
            }
            Self::Check { reply, .. } => drop(reply.send(Some(fault.into()))),
            Self::Message { .. }
            | Self::Grains { .. }
            | Self::Closed { .. }
            | Self::FromWorker(_)
            | Self::Snapshot(_)
            | Self::Inspect(_)
            | Self::PeerCommitted
            | Self::BackupBegins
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
    /// The caller may call the function on all minions in `matched`.
    pub is_allowed: bool,
    /// Limits a guest's retries that wait for the engine. It is held until the engine has taken the
    /// request.
    pub _scan_permit: Option<FairPermit>,
}
