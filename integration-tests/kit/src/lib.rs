//! The part of the harness that knows nothing of Brine, so that any crate's tests can use it.

pub mod needs;
mod pgbouncer;
mod postgres;
mod processes;
mod wait;

pub use pgbouncer::PgBouncer;
pub use postgres::Postgres;
pub use processes::{Usage, children, cpu_time, family, heap_kib, io_bytes, process, usage};
pub use wait::{PATIENCE, block_on, let_pass, until, until_at_any_pace, until_some};
