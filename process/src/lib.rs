//! The one way to start, watch and kill a process. All of Brine's `unsafe` is in this crate.

pub mod cgroup;
pub mod descriptors;
pub mod host;
mod launch;
pub mod memory;
pub mod notify;
mod reap;
pub mod signals;
mod table;
pub mod tree;
pub mod user;

pub use launch::{Folder, Isolation, Launch, settle_as_dependent};
pub use nix::sys::signal::Signal;
pub use reap::{Exit, Reaped, reap, wait_for};
pub use table::Process;
