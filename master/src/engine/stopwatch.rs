//! Measures the time in which the master works, and notices the time in which it doesn't.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

/// Waking this much later than planned means that the master was frozen, or its disk was.
const STALL: Duration = Duration::from_secs(1);

pub fn wall_micros() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_micros() as u64)
}

pub struct Stopwatch {
    counted_to: Instant,
    planned: Duration,
}

pub enum Lap {
    Worked(u64),
    /// Only the time that the engine meant to wait counts as work.
    Stalled {
        worked_ms: u64,
        length: Duration,
    },
}

impl Stopwatch {
    pub fn start() -> Self {
        Self { counted_to: Instant::now(), planned: Duration::ZERO }
    }

    /// The engine means to wait this long at most.
    pub fn plan(&mut self, wait: Duration) {
        self.planned = wait;
    }

    pub fn lap(&mut self) -> Lap {
        let elapsed = self.counted_to.elapsed();
        let whole_ms = elapsed.as_millis() as u64;
        self.counted_to += Duration::from_millis(whole_ms);
        if elapsed > self.planned + STALL {
            Lap::Stalled {
                worked_ms: self.planned.as_millis() as u64,
                length: elapsed - self.planned,
            }
        } else {
            Lap::Worked(whole_ms)
        }
    }
}
