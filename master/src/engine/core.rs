//! Everything that the engine has while its store is open, and its work between cycles.

use std::sync::Arc;
use std::time::{Duration, Instant};

use brine_store::{CheckpointReason, ReadPool, Result, Store};

use super::admission::Admission;
use super::context::Context;
use super::health::StoreHealth;
use super::links::Links;
use super::peers::Peers;
use super::recovery::Recovery;
use super::retention::Retention;
use super::state::State;
use super::stopwatch::Stopwatch;

/// While any timer runs, the engine wakes at least this often, so that it notices its own stalls.
const TICK: Duration = Duration::from_millis(500);
/// After this long without work, the master gives its free memory back to the system.
const IDLE_AFTER: Duration = Duration::from_secs(3);

/// An open store, and everything that is dropped with it when a commit fails.
pub struct Core {
    pub context: Arc<Context>,
    pub store: Box<dyn Store>,
    pub readers: Arc<dyn ReadPool>,
    pub health: StoreHealth,
    pub state: State,
    pub admission: Admission,
    pub links: Links,
    pub peers: Peers,
    pub retention: Retention,
    pub recovery: Recovery,
    pub stopwatch: Stopwatch,
    /// When a commit last changed more than the clock. `None` once the memory has been released.
    pub worked_at: Option<Instant>,
    /// When the next cycle must run even without inputs. `None` until that has been worked out.
    pub cycle_due: Option<Instant>,
}

impl Core {
    pub fn load(
        context: Arc<Context>,
        mut store: Box<dyn Store>,
        readers: Arc<dyn ReadPool>,
    ) -> Result<Self> {
        // While the store was closed, other masters may have deleted jobs.
        context.backups.break_off();
        let snapshot = store.load()?;
        store.end()?;
        let may_have_gone_back = snapshot.may_have_gone_back;
        let mut state = State::new(&context, snapshot, store.master());
        context.hub.advance(state.events.head(), false);
        let recovery = Recovery::open(&*context.platform, may_have_gone_back);
        state.api_tokens.revoke_again(|hash| recovery.has_revoked(hash));
        state.publish_api_tokens(&context);
        let now = context.platform.now();
        Ok(Self {
            store,
            readers,
            health: StoreHealth::default(),
            state,
            admission: Admission::new(context.capacity),
            links: Links::default(),
            peers: Peers::default(),
            retention: Retention::new(&context.config, now),
            recovery,
            stopwatch: Stopwatch::start(now),
            worked_at: None,
            cycle_due: None,
            context,
        })
    }

    /// Makes a core that was just loaded read-only, until [`try_to_write`](Self::try_to_write).
    pub fn with_fault(self, fault: String) -> Self {
        Self { health: StoreHealth::with_fault(fault), ..self }
    }

    pub fn is_writable(&self) -> bool {
        self.health.fault().is_none()
    }

    /// Becomes writable if the store has space, and otherwise read-only.
    pub fn try_to_write(&mut self) {
        self.health.update(&mut *self.store);
        self.stopwatch = Stopwatch::start(self.now());
    }

    pub fn now(&self) -> Instant {
        self.context.platform.now()
    }

    pub fn is_shared(&self) -> bool {
        self.store.master().is_some()
    }

    /// How long the engine may wait for inputs before it must run a cycle anyway.
    pub fn next_wait(&mut self) -> Duration {
        let now = self.now();
        // Ledger time has stood still for any reads that were served since the last cycle, so they
        // must not put off the next one.
        if let Some(due) = self.cycle_due {
            return due.saturating_duration_since(now);
        }
        let idle_at = self.worked_at.map(|at| at + IDLE_AFTER);
        let alarm = idle_at.into_iter().fold(self.retention.due(), Instant::min);
        let mut wait = alarm.saturating_duration_since(now);
        if let Some(due_ms) = self.state.ledger.next_due_in() {
            wait = wait.min(Duration::from_millis(due_ms)).min(TICK);
        }
        self.stopwatch.plan(wait);
        self.cycle_due = Some(now + wait);
        wait
    }

    pub fn prune(&mut self) -> Result<()> {
        let State { ledger, now_ms, .. } = &self.state;
        let Context { backups, platform, .. } = &*self.context;
        self.retention.prune(&mut *self.store, ledger, backups, &**platform, *now_ms)
    }

    /// Housekeeping, which comes last so that no reply waits for it.
    pub fn maintain(&mut self, stopping: bool) -> Result<()> {
        // A shared store is pruned during the cycle, under the write lock.
        if !self.is_shared() {
            self.prune()?;
        }
        self.retention.prune_parcels(&self.context.parcels, &*self.store, self.state.now_ms)?;
        if self.is_writable() {
            self.store.tidy()?;
            let reason = if stopping { CheckpointReason::Stop } else { CheckpointReason::Routine };
            self.store.checkpoint(reason)?;
        }
        let now = self.now();
        if self.worked_at.take_if(|at| now - *at >= IDLE_AFTER).is_some() {
            self.context.platform.release_memory();
        }
        Ok(())
    }
}
