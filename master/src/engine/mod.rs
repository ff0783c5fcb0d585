//! The commit loop: the one thread that owns the ledger, the keys and the store.
//!
//! Nothing may leave the master before the change behind it is on disk (rule 11). If a Start went
//! out and a crash then lost its record, the run could start a second time.
//!
//! The naive way to keep that rule is to handle one input at a time: decide, write, sync, reply.
//! But a sync takes milliseconds, and a job for 10,000 minions brings tens of thousands of
//! messages, so the fleet would spend minutes waiting for the disk. Committing from many threads
//! would not help, as decisions depend on each other: two minions' outcomes compete for a rolling
//! job's next release, and a cancel races a Ready.
//!
//! So one thread makes all decisions, and commits them in groups. Each *cycle* does this:
//!
//! 1. It takes all inputs that have queued up since the last cycle.
//! 2. On a shared store it takes the write lock, and applies the other masters' commits.
//! 3. It decides each input against the state in memory, so each sees the ones before it. The
//!    writes, the messages and the replies are only collected.
//! 4. It commits all the writes with one sync.
//! 5. It sends the messages, wakes the followers of jobs, hands the events to the publisher's
//!    thread, and replies.
//!
//! While one commit syncs, the next cycle's inputs queue up. So an idle master commits each input
//! at once, and a busy one makes larger commits and not more of them.
//!
//! Queries do not come here: `net/readers.rs` reads the committed store on other threads. Those
//! that need the engine's memory, such as which minions are up, get a copy after step 4. On a
//! shared store, inputs that only read are served without the write lock.
//!
//! If the commit fails, the state in memory is ahead of the store, and it may be unknown whether
//! the write took effect. Nothing is undone. The engine drops that state, with the collected
//! messages and every link, tells the waiting clients, and loads the store again. To a minion this
//! is a crash of the master, which the protocol must survive anyway. Until the store takes writes
//! again, the master answers queries if it can, and refuses everything else.
//!
//! [`Engine`] is the loop and its recovery, and `cycle.rs` is one cycle. The simulation runs this
//! same code, on a [`Platform`](crate::host::platform::Platform) of its own.

mod admission;
mod commands;
mod context;
mod core;
mod cycle;
mod effects;
mod event_log;
mod gauges;
mod health;
mod inputs;
mod links;
mod mine;
mod peers;
mod publisher;
mod recovery;
mod replies;
mod retention;
mod state;
mod stopwatch;
mod submissions;
mod workers;

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use std::vec::Drain;

use brine_store::StoreError;
use tokio::runtime::Runtime;
use tokio::sync::mpsc;
use tokio::time::timeout;

use self::core::Core;
use crate::channels::input::{Input, MAX_INPUTS};
use crate::channels::store_status::StoreStatus;
pub use context::{Context, Setup};

/// With more than `LARGE_FLEET` links, a cycle with at least `BUSY_INPUTS` inputs makes the next
/// cycle wait up to `GATHER` for more.
const LARGE_FLEET: usize = 500;
const BUSY_INPUTS: usize = 4;
const GATHER: Duration = Duration::from_millis(5);
const RETRY_STORE: Duration = Duration::from_secs(1);
const POLL_LOADING: Duration = Duration::from_millis(20);
/// Each failed commit closes every link, so the pause before the next try doubles, up to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Runs the commit loop, and loads the store again whenever a cycle has failed.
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
        let retry_at = context.platform.now() + RETRY_STORE;
        Ok(Self { context, core, loading: None, retry_at, last_failure: None })
    }

    fn load(context: &Arc<Context>) -> brine_store::Result<Core> {
        let (store, readers) = context.platform.open_store()?;
        Core::load(context.clone(), store, readers).inspect(|_| context.platform.release_memory())
    }

    /// Runs cycles until it is told to stop. It blocks its thread, and uses `runtime` only to wait
    /// for inputs.
    pub fn run(mut self, mut inbox: mpsc::Receiver<Input>, runtime: &Runtime) {
        let mut inputs = Vec::new();
        let mut last_count = 0;
        // Queries wait for this first cycle.
        self.step(inputs.drain(..), false);
        loop {
            let wait = self.next_wait();
            let receive = async { timeout(wait, inbox.recv_many(&mut inputs, MAX_INPUTS)).await };
            let closed = runtime.block_on(receive) == Ok(0);
            if last_count >= BUSY_INPUTS
                && self.core.as_ref().is_ok_and(|core| core.links.count() > LARGE_FLEET)
            {
                gather(&mut inbox, &mut inputs);
            }
            last_count = inputs.len();
            let stopping = closed || inputs.iter().any(|input| matches!(input, Input::Stop));

            self.step(inputs.drain(..), stopping);
            if stopping {
                return;
            }
        }
    }

    /// How long the caller may wait for inputs before it must call [`step`](Self::step) anyway.
    pub fn next_wait(&mut self) -> Duration {
        match &mut self.core {
            Ok(core) if core.is_writable() => core.next_wait(),
            _ if self.loading.is_some() => POLL_LOADING,
            _ => self.retry_at.saturating_duration_since(self.context.platform.now()),
        }
    }

    /// Runs one cycle, or refuses the inputs if there is no store.
    pub fn step(&mut self, inputs: Drain<Input>, stopping: bool) {
        self.recover();
        // The cycle takes the core by value, and drops it if a step fails.
        match std::mem::replace(&mut self.core, Err(String::new())) {
            Ok(core) => match cycle::run(core, inputs, stopping) {
                Ok(core) => self.core = Ok(core),
                Err(error) => self.fail(&error),
            },
            Err(fault) => {
                inputs.for_each(|input| input.refuse(&fault));
                self.core = Err(fault);
            }
        }
        self.announce_store();
    }

    /// Tells the reader threads if the store has been replaced, or has failed.
    fn announce_store(&self) {
        let status = match &self.core {
            Ok(core) => StoreStatus::Open(core.readers.clone()),
            Err(fault) => StoreStatus::Failed(fault.clone()),
        };
        if *self.context.store_status.borrow() != status {
            self.context.store_status.send_replace(status);
        }
    }

    /// Loads the store again after a failed cycle, and sets the time for the next attempt to write.
    fn fail(&mut self, error: &StoreError) {
        tracing::error!("{error}; refusing jobs until the store works again");
        self.core = Err(error.to_string());
        self.context.hub.disconnect_all();
        self.reload();
        let now = self.context.platform.now();
        if matches!(error, StoreError::Unavailable { .. } | StoreError::Behind) {
            self.retry_at = now;
            return;
        }
        let pause = match self.last_failure {
            Some((at, pause)) if now - at < pause + LONGEST_PAUSE => LONGEST_PAUSE.min(2 * pause),
            _ => RETRY_STORE,
        };
        self.last_failure = Some((now, pause));
        self.retry_at = now + pause;
    }

    /// Loads the store again if the core was dropped. The new core answers queries, but writes
    /// nothing until `try_to_write` succeeds.
    fn reload(&mut self) {
        let Err(fault) = &self.core else { return };
        let loaded = match self.loading.take() {
            None if !self.context.platform.has_remote_store() => Self::load(&self.context),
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
        let is_due = self.context.platform.now() >= self.retry_at;
        if is_due || self.loading.is_some() {
            self.reload();
        }
        if is_due && self.loading.is_none() {
            if let Ok(core) = &mut self.core
                && !core.is_writable()
            {
                core.try_to_write();
            }
            self.retry_at = self.context.platform.now() + RETRY_STORE;
        }
    }
}

/// Waits a moment for more messages of large jobs, as one commit costs as much as handling a
/// hundred messages.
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
