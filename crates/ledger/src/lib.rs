//! What the master decides, as pure state machines with no clock, socket or file.
//!
//! - [`Ledger`] has the jobs and their runs, the rolling jobs, and the masters' leases.
//! - [`keys`] decides which minion key may use which id, and [`revocations`] remembers the keys
//!   and tokens that must never work again.
//! - [`records`] has what these write to the store, and read back from it.
//! - [`cycle`] has the order in which a master calls the ledger, commits, and acts.
//!
//! The master's engine and the simulation both drive this code.

pub mod cycle;
mod jobs;
pub mod keys;
pub mod records;
pub mod revocations;

pub use jobs::{
    Effect, LeaseTiming, Ledger, LinkId, LinkOwner, Notice, PendingCommit, Settings,
    is_valid_value, restore_run,
};
