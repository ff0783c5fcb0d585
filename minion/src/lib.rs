//! The minion: it links to a master, and runs each job under a runner of its own.

pub mod functions;
pub mod init;
pub mod journal;
mod packages;
pub mod plan;
pub mod runner;
mod service;
pub mod spool;
pub mod worker;

pub use service::{MinionError, choose_id, serve};
