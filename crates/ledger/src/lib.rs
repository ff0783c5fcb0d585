//! What the master decides, as pure state machines with no clock, socket or file.
//!
//! - [`Ledger`] has the jobs and their runs, the rolling jobs, and the masters' leases.
//! - [`keys`] decides which minion key may use which id, and [`revocations`] remembers the keys
//!   and tokens that must never work again.
//! - [`records`] has what these write to the store, and read back from it.
//! - [`in_memory`] is a store for the simulation and the fuzzer.

pub mod in_memory;
mod jobs;
pub mod keys;
pub mod records;
pub mod revocations;

pub use jobs::{
    Effect, LeaseTiming, Ledger, LinkId, LinkOwner, Notice, PendingCommit, Settings,
    is_valid_value, restore_run,
};
