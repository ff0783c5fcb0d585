//! The part of the test harness that links no part of Brine but `brine-sys`, so that any crate's
//! tests can use it.

pub mod deploy_user;
mod minion;
pub mod needs;
mod pgbouncer;
mod postgres;
mod processes;
mod record;
mod recording_server;
mod wait;
mod web;

pub use minion::TestMinion;
pub use pgbouncer::PgBouncer;
pub use postgres::Postgres;
pub use processes::{
    Usage, children, cpu_time, family, heap_kib, io_bytes, process, spawn_lock, usage,
};
pub use record::Record;
pub use recording_server::RecordingServer;
pub use wait::{TIMEOUT, block_on, let_pass, until, until_at_any_pace, until_some};
pub use web::{WebServer, self_signed};
