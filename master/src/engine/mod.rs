//! The one thread that owns the ledger, the keys and the store.
//!
//! It takes all the inputs that have piled up, commits what they change with one sync, and only
//! then sends, publishes and answers. So commits group by themselves under load, and nobody ever
//! sees state that is not on disk.

mod admission;
mod backups;
mod commands;
mod cycle;
mod effects;
mod events;
mod gauges;
mod history;
mod input;
mod mine;
mod minions;
mod peers;
mod queries;
mod recovery;
mod retention;
mod retries;
mod secrets;
mod stopwatch;
mod submissions;
mod workers;

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use brine_config::MasterConfig;
use brine_messages::v1;
use brine_messages::v1::error::Kind;
use brine_store::{Database, StoreError};
use brine_sys::memory;
use tokio::runtime::Runtime;
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;

use crate::api_tokens::TokenIndex;
use crate::capacity::Capacity;
use crate::metrics::Metrics;
use crate::net::{Hub, outbox};
use crate::parcels::Parcels;
use crate::store_location;
use cycle::Core;
pub use input::{Admit, Decision, Input, Prepared, Request, WorkerCall};
pub use stopwatch::wall_micros;

/// The most inputs in one commit, which is also the length of the engine's queue.
pub const MAX_INPUTS: usize = 1024;
/// With more than `LARGE_FLEET` links, a cycle with at least `BUSY_INPUTS` inputs makes the next
/// cycle wait up to `GATHER` for more.
const LARGE_FLEET: usize = 500;
const BUSY_INPUTS: usize = 4;
const GATHER: Duration = Duration::from_millis(5);
const RETRY_STORE: Duration = Duration::from_secs(1);
const POLL_LOADING: Duration = Duration::from_millis(20);
/// Each failed commit closes every link, so the pause before the next try doubles, up to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// The settings and channels that last as long as the process, even when the store is opened anew.
pub struct Context {
    pub config: MasterConfig,
    pub database: Option<Database>,
    /// What other masters call this one.
    pub name: String,
    pub info: v1::Info,
    pub key: brine_transport::tls::Fingerprint,
    /// Signs the receipts of commits.
    pub receipt_key: [u8; 32],
    pub secrets_key: brine_messages::sealing::Key,
    pub hub: Arc<Hub>,
    pub parcels: Arc<Parcels>,
    /// Tells the connections of pending keys to ask for admission again.
    pub keys_changed: watch::Sender<()>,
    pub capacity: Capacity,
    pub waker: outbox::Waker,
    /// Gives the HTTP server the API tokens, once they are committed.
    pub token_index: watch::Sender<TokenIndex>,
    pub metrics: Arc<Metrics>,
}

pub struct Engine {
    context: Arc<Context>,
    /// The loaded state, or the reason why the store could not be loaded.
    core: Result<Core, String>,
    /// The thread that is loading from a database. That may take long, and meanwhile clients must
    /// be refused at once.
    loading: Option<JoinHandle<brine_store::Result<Core>>>,
    retry_at: Instant,
    /// When a commit last failed, and the pause that followed.
    last_failure: Option<(Instant, Duration)>,
}

impl Engine {
    pub fn open(context: Context) -> brine_store::Result<Self> {
        let context = Arc::new(context);
        let mut core = match Self::load(&context) {
            Err(error @ (StoreError::Full(_) | StoreError::Unavailable { .. })) => {
                tracing::error!("{error}");
                Err(error.to_string())
            }
            loaded => Ok(loaded?),
        };
        core.iter_mut().for_each(Core::try_to_write);
        let retry_at = Instant::now() + RETRY_STORE;
        Ok(Self { context, core, loading: None, retry_at, last_failure: None })
    }

    fn load(context: &Arc<Context>) -> brine_store::Result<Core> {
        let store = store_location::open(
            &context.config,
            context.database.as_ref(),
            context.key,
            &context.secrets_key,
        )?;
        Core::load(context.clone(), store).inspect(|_| memory::release_heap())
    }

    /// Runs cycles until it is told to stop. It blocks its thread, and uses `runtime` only to wait
    /// for inputs.
    pub fn run(mut self, mut inbox: mpsc::Receiver<Input>, runtime: &Runtime) {
        let mut inputs = Vec::new();
        let mut last_count = 0;
        loop {
            let wait = match &mut self.core {
                Ok(core) if core.fault().is_none() => core.next_wait(),
                _ if self.loading.is_some() => POLL_LOADING,
                _ => self.retry_at.saturating_duration_since(Instant::now()),
            };
            let receive = async { timeout(wait, inbox.recv_many(&mut inputs, MAX_INPUTS)).await };
            let closed = runtime.block_on(receive) == Ok(0);
            if last_count >= BUSY_INPUTS
                && self.core.as_ref().is_ok_and(|core| core.links.len() > LARGE_FLEET)
            {
                gather(&mut inbox, &mut inputs);
            }
            last_count = inputs.len();
            let stopping = closed || inputs.iter().any(|input| matches!(input, Input::Stop));

            self.recover();
            match &mut self.core {
                Ok(core) => {
                    if let Err(error) = core.cycle(inputs.drain(..), stopping) {
                        self.fail(&error);
                    }
                }
                Err(fault) => inputs.drain(..).for_each(|input| input.refuse(fault)),
            }
            if stopping {
                return;
            }
        }
    }

    /// Handles a failed cycle. The ledger is now ahead of the store. Dropping it, and every link
    /// with it, makes this the same as a crash, which the protocol already survives.
    fn fail(&mut self, error: &StoreError) {
        tracing::error!("{error}; refusing jobs until the store works again");
        self.core = Err(error.to_string());
        self.context.hub.disconnect_all();
        self.reload();
        if matches!(error, StoreError::Unavailable { .. } | StoreError::Behind) {
            self.retry_at = Instant::now();
            return;
        }
        let pause = match self.last_failure {
            Some((at, pause)) if at.elapsed() < pause + LONGEST_PAUSE => {
                LONGEST_PAUSE.min(2 * pause)
            }
            _ => RETRY_STORE,
        };
        self.last_failure = Some((Instant::now(), pause));
        self.retry_at = Instant::now() + pause;
    }

    /// Loads the store again if the core was dropped. The new core answers queries, but writes
    /// nothing until `try_to_write` succeeds.
    fn reload(&mut self) {
        let Err(fault) = &self.core else { return };
        let loaded = match self.loading.take() {
            None if self.context.database.is_none() => Self::load(&self.context),
            Some(thread) if thread.is_finished() => {
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            }
            thread => {
                let context = self.context.clone();
                let builder = std::thread::Builder::new();
                self.loading = thread.or_else(|| builder.spawn(move || Self::load(&context)).ok());
                return;
            }
        };
        match loaded {
            Ok(core) => self.core = Ok(core.with_fault(fault.clone())),
            Err(error) if error.to_string() == *fault => {}
            Err(error) => {
                tracing::error!("cannot open the store yet: {error}");
                self.core = Err(error.to_string());
            }
        }
    }

    fn recover(&mut self) {
        let is_due = Instant::now() >= self.retry_at;
        if is_due || self.loading.is_some() {
            self.reload();
        }
        if is_due && self.loading.is_none() {
            if let Ok(core) = &mut self.core
                && core.fault().is_some()
            {
                core.try_to_write();
            }
            self.retry_at = Instant::now() + RETRY_STORE;
        }
    }
}

/// Waits a moment for more bulk messages, as a commit costs as much as a hundred of them.
fn gather(inbox: &mut mpsc::Receiver<Input>, inputs: &mut Vec<Input>) {
    let until = Instant::now() + GATHER;
    while inputs.len() < MAX_INPUTS / 4
        && inputs.iter().all(Input::can_wait)
        && Instant::now() < until
    {
        std::thread::sleep(GATHER / 8);
        inputs.extend(std::iter::from_fn(|| inbox.try_recv().ok()).take(MAX_INPUTS - inputs.len()));
    }
}

/// Why a client's request fails.
enum RequestError {
    Refused(Kind, String),
    Store(StoreError),
}

impl From<StoreError> for RequestError {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

fn invalid(cause: impl ToString) -> RequestError {
    RequestError::Refused(Kind::Invalid, cause.to_string())
}

fn not_allowed(cause: String) -> RequestError {
    RequestError::Refused(Kind::NotAllowed, format!("not allowed: {cause}"))
}

fn no_job(name: impl std::fmt::Display) -> RequestError {
    RequestError::Refused(
        Kind::NotFound,
        format!("there is no job {name}: `brine jobs` lists those that are kept"),
    )
}

pub fn error_reply(kind: Kind, message: impl Into<String>) -> v1::reply::Body {
    v1::reply::Body::Error(v1::Error { kind: kind.into(), message: message.into() })
}
