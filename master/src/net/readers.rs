//! The threads that answer queries, so that no commit waits for a query.
//!
//! They read the store through its [`ReadPool`](brine_store::ReadPool), which shows only what is committed (rule 11). A
//! command is answered after its commit, so a client's next query sees it, on any master.

use std::io;
use std::sync::Arc;

use brine_messages::Jid;
use brine_messages::v1::error::Kind;
use brine_store::StoreError;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::watch;

use crate::auth::access::Caller;
use crate::auth::secrets::Secrets;
use crate::channels::permits::FairSemaphore;
use crate::channels::store_status::StoreStatus;
use crate::query::jobs::JobReader;
use crate::request_error::{RequestError, unanswered};

/// The threads for each [`Cost`]. On PostgreSQL each thread also takes a connection. One caller may
/// use all threads of a kind but one.
const LOOK_UP_THREADS: usize = 3;
const SEARCH_THREADS: usize = 3;
/// The threads that match targets. They read no store, and have permits of their own.
pub const MATCH_THREADS: usize = 16;

/// Each kind has threads of its own, so that searches never delay the result of a job.
#[derive(Clone, Copy)]
pub enum Cost {
    /// The query reads about as much as it returns.
    LookUp,
    /// The query may go through thousands of jobs, events or minions.
    Search,
}

pub struct Readers {
    threads: Handle,
    look_ups: FairSemaphore,
    searches: FairSemaphore,
    status: watch::Receiver<StoreStatus>,
    secrets: Arc<Secrets>,
}

fn refusal(fault: &str) -> RequestError {
    RequestError::Refused(Kind::Unavailable, fault.into())
}

impl Readers {
    /// A runtime that only lends its blocking threads. The network's runtime will not do, as a
    /// file system that hangs can take all of those.
    pub fn threads() -> io::Result<Runtime> {
        Builder::new_current_thread()
            .max_blocking_threads(LOOK_UP_THREADS + SEARCH_THREADS + MATCH_THREADS)
            .thread_name("brine-reader")
            .build()
    }

    pub fn new(
        threads: Handle,
        status: watch::Receiver<StoreStatus>,
        secrets: Arc<Secrets>,
    ) -> Self {
        let permits = |threads| FairSemaphore::new(threads, threads - 1);
        Self {
            threads,
            look_ups: permits(LOOK_UP_THREADS),
            searches: permits(SEARCH_THREADS),
            status,
            secrets,
        }
    }

    /// A receiver that fires when the engine next replaces its store, or loses it.
    pub(super) fn watch_store(&self) -> watch::Receiver<StoreStatus> {
        let mut status = self.status.clone();
        status.mark_unchanged();
        status
    }

    /// Fails with the store's fault if the engine has no store.
    pub(super) fn require_store(&self) -> Result<(), RequestError> {
        match &*self.status.borrow() {
            StoreStatus::Failed(fault) => Err(refusal(fault)),
            _ => Ok(()),
        }
    }

    /// Runs `work` on a reader thread, once the caller has a permit for one.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        caller: &Caller,
        cost: Cost,
        work: impl FnOnce(&Caller) -> Result<T, RequestError> + Send + 'static,
    ) -> Result<T, RequestError> {
        let permits = match cost {
            Cost::LookUp => &self.look_ups,
            Cost::Search => &self.searches,
        };
        let permit = permits.take(&caller.name).await;
        let caller = caller.clone();
        // The thread has the permit, since it works on even if the client leaves.
        let thread = self.threads.spawn_blocking(move || {
            let _permit = permit;
            work(&caller)
        });
        let failed = |_| RequestError::Refused(Kind::InDoubt, "the query was broken off".into());
        thread.await.map_err(failed)?
    }

    /// Runs `work` on one of the [`MATCH_THREADS`], for a caller who has a permit for it. `None` if
    /// the master is stopping.
    pub(super) async fn run_match<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        self.threads.spawn_blocking(work).await.ok()
    }

    /// Runs a query about one job right here, if the job is small and in the store's memory. That
    /// costs less than the hops to a reader thread and back, which would delay every small job.
    pub(super) fn read_if_at_hand<T>(&self, jid: Jid, query: impl Fn(JobReader) -> T) -> Option<T> {
        let StoreStatus::Open(pool) = self.status.borrow().clone() else { return None };
        let secrets = &self.secrets;
        let mut answer = None;
        pool.read_if_at_hand(jid, &mut |store| answer = Some(query(JobReader { store, secrets })));
        answer
    }

    /// Runs `query` against the store, on a reader thread. It may be called more than once.
    pub(super) async fn read<T: Send + 'static>(
        &self,
        caller: &Caller,
        cost: Cost,
        query: impl Fn(JobReader, &Caller) -> Result<T, RequestError> + Send + Sync + 'static,
    ) -> Result<T, RequestError> {
        let query = Arc::new(query);
        let mut changes = self.status.clone();
        loop {
            let status = changes.borrow_and_update().clone();
            let attempt = async {
                let pool = match status {
                    StoreStatus::Starting => return None,
                    StoreStatus::Failed(fault) => return Some(Err(refusal(&fault))),
                    StoreStatus::Open(pool) => pool,
                };
                let secrets = self.secrets.clone();
                let query = query.clone();
                let work = move |caller: &Caller| {
                    pool.query(|store| query(JobReader { store, secrets: &secrets }, caller))
                };
                match self.run(caller, cost, work).await {
                    // The engine is opening the store again, and will announce the result.
                    Err(RequestError::Store(StoreError::Closed)) => None,
                    answer => Some(answer),
                }
            };
            tokio::select! {
                Some(answer) = attempt => return answer,
                changed = changes.changed() => changed.map_err(|_| unanswered())?,
            }
        }
    }
}
