//! Calls to the operating system: the one way to start, watch and kill a process, and the one way
//! to open and write a path that a user has named. All of Brine's `unsafe` is in this crate.

pub mod cgroup;
pub mod descriptors;
pub mod files;
pub mod host;
pub mod landlock;
mod launch;
pub mod memory;
pub mod notify;
pub mod paths;
mod reap;
pub mod signals;
mod table;
pub mod thread;
pub mod tree;
pub mod user;

pub use nix::sys::signal::Signal;

pub use launch::{Folder, Isolation, Launch, become_dependent};
pub use reap::{Exit, Reaped, reap, wait_for};
pub use table::Process;
