//! What Brine's tests and benchmarks share.

pub mod harness;
