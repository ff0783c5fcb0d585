//! The minion: it links to a master, and runs each job under a runner of its own.

pub mod functions;
pub mod journal;
pub mod plan;
pub mod runner;
mod service;
pub mod spool;

pub use service::{MinionError, serve};
