//! Shares a limited amount of concurrent work between callers, so that none can take it all.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub struct Slots {
    all: Arc<Semaphore>,
    per_caller: usize,
    callers: Mutex<HashMap<String, Weak<Semaphore>>>,
}

/// Dropping it frees the slot.
pub struct Slot {
    _permits: [Option<OwnedSemaphorePermit>; 2],
}

impl Slots {
    pub fn new(in_all: usize, per_caller: usize) -> Self {
        Self { all: Arc::new(Semaphore::new(in_all)), per_caller, callers: Mutex::default() }
    }

    /// A caller that has its share waits behind its own requests, and not in the common queue.
    pub async fn take(&self, caller: &str) -> Slot {
        let own = self.share_of(caller).acquire_owned().await.ok();
        Slot { _permits: [own, self.all.clone().acquire_owned().await.ok()] }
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
        let slots = Slots::new(3, 2);
        let held = [(); 2].map(|()| slots.take("busy").now_or_never().unwrap());
        let mut queued = [(); 20].map(|()| Box::pin(slots.take("busy")));
        assert!(queued.iter_mut().all(|take| take.now_or_never().is_none()));

        let other = slots.take("other").now_or_never();
        assert!(other.is_some());
        assert!(slots.take("third").now_or_never().is_none());
        drop(held);
        assert!(queued[0].as_mut().now_or_never().is_some());
    }
}
