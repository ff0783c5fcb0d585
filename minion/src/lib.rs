//! The minion service: it links to a master, and runs each job under a supervisor of its own.

pub mod call;
mod identity;
pub mod journal;
mod service;

pub use identity::choose_id;
pub use service::{Dialer, Link, LinkEvent, MinionError, serve};
