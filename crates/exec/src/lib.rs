//! Runs things on a minion. Each run has a [`supervisor`] process, which starts its command and
//! writes what happens to a [`spool`]. A function that is not one plain command runs in a
//! [`worker`] process, which runs its commands through an [`Executor`].

pub mod context;
mod executor;
mod failure;
pub mod master;
pub mod memory_limit;
pub mod secrets;
pub mod spec;
pub mod spool;
pub mod supervisor;
pub mod web;
pub mod worker;
mod worker_protocol;

pub use executor::{
    Command, Companion, Completed, ExecOptions, Executor, Launched, Launcher, RunOutput,
    TRANSACTION_GRACE, find_program, set_search_path_of_thread, stop,
};
pub use failure::{Failure, Result, outcome};
