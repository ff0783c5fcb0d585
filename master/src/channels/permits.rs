//! A semaphore with a limit for each caller as well as a total, so that no caller can take every
//! permit.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub struct FairSemaphore {
    all: Arc<Semaphore>,
    per_caller: usize,
    callers: Mutex<HashMap<String, Weak<Semaphore>>>,
}

/// Dropping this returns the permit.
pub struct FairPermit {
    _permits: [Option<OwnedSemaphorePermit>; 2],
}

impl FairSemaphore {
    pub fn new(in_all: usize, per_caller: usize) -> Self {
        Self { all: Arc::new(Semaphore::new(in_all)), per_caller, callers: Mutex::default() }
    }

    /// Waits for a permit. A caller at its limit waits behind its own requests, and not in the
    /// common queue.
    pub async fn take(&self, caller: &str) -> FairPermit {
        let own = self.share_of(caller).acquire_owned().await.ok();
        FairPermit { _permits: [own, self.all.clone().acquire_owned().await.ok()] }
    }

    fn share_of(&self, caller: &str) -> Arc<Semaphore> {
        let mut callers = self.callers.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(share) = callers.get(caller).and_then(Weak::upgrade) {
            return share;
        }
        // Forget idle callers before the map would grow.
        if callers.len() == callers.capacity() {
            callers.retain(|_, share| share.strong_count() > 0);
        }
        let share = Arc::new(Semaphore::new(self.per_caller));
        callers.insert(caller.into(), Arc::downgrade(&share));
        share
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_caller_with_a_long_queue_holds_up_only_itself() {
        let permits = FairSemaphore::new(3, 2);
        let held = [(); 2].map(|()| permits.take("busy").now_or_never().unwrap());
        let mut queued = [(); 20].map(|()| Box::pin(permits.take("busy")));
        assert!(queued.iter_mut().all(|take| take.now_or_never().is_none()));

        let other = permits.take("other").now_or_never();
        assert!(other.is_some());
        assert!(permits.take("third").now_or_never().is_none());
        drop(held);
        assert!(queued[0].as_mut().now_or_never().is_some());
    }
}
