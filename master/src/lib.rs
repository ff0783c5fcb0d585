//! The master: it keeps the ledger of jobs, links to minions, and answers clients.
//!
//! [`ledger`] and [`keys`] decide, [`store`] remembers, `engine` joins the three on one thread,
//! and `net` does the talking.

mod access;
pub mod account;
mod api_tokens;
pub mod backup;
mod capacity;
mod commit_record;
mod compressed;
mod engine;
mod grains;
mod metrics;
mod net;
mod parcels;
mod pillars;
mod secrets_key;
mod service;
mod store_location;

pub use service::{MasterError, serve};
