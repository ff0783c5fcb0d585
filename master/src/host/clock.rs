//! The wall clock, as the ledger takes it.

use std::time::{SystemTime, UNIX_EPOCH};

/// The Unix time in microseconds.
pub fn wall_micros() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_micros() as u64)
}
