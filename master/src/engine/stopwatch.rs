//! Measures the master's working time, and notices stalls, which must not count against minions.

use std::time::{Duration, Instant};

/// Waking this much later than planned means that the master was frozen, or its disk was.
const STALL: Duration = Duration::from_secs(1);

pub struct Stopwatch {
    counted_to: Instant,
    planned: Duration,
}

pub enum Elapsed {
    Worked(u64),
    /// The master was stalled for `length`. Only the time that it had planned to wait counts as
    /// work.
    Stalled {
        worked_ms: u64,
        length: Duration,
    },
}

impl Stopwatch {
    pub fn start(now: Instant) -> Self {
        Self { counted_to: now, planned: Duration::ZERO }
    }

    /// Records the longest that the engine means to wait before its next cycle.
    pub fn plan(&mut self, wait: Duration) {
        self.planned = wait;
    }

    pub fn lap(&mut self, now: Instant) -> Elapsed {
        let elapsed = now - self.counted_to;
        let whole_ms = elapsed.as_millis() as u64;
        self.counted_to += Duration::from_millis(whole_ms);
        if elapsed > self.planned + STALL {
            Elapsed::Stalled {
                worked_ms: self.planned.as_millis() as u64,
                length: elapsed - self.planned,
            }
        } else {
            Elapsed::Worked(whole_ms)
        }
    }
}
