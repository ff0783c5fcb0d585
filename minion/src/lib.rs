//! The minion service: it links to a master, and runs each job under a supervisor of its own.
//!
//! The [`journal`] decides what happens to each run, and [`serve`] connects it to the link, the
//! spools and the supervisors. [`call`] runs one function without the service.

pub mod call;
mod error;
mod identity;
pub mod journal;
mod service;

pub use error::MinionError;
pub use identity::choose_id;
pub use service::{Dialer, Link, LinkEvent, serve};
