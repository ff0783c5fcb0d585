//! What Brine's tests and benchmarks share.

pub mod chaos;
pub mod harness;
pub mod swarm;
