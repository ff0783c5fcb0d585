//! The master: it keeps the ledger of jobs, holds the minions' links, and answers clients.
//!
//! Each folder imports only from those below it in this list:
//!
//! | Folder | Job |
//! |---|---|
//! | `service` | Starts and stops a master, and wires the rest together. |
//! | `net` | A task for each peer: the minions' port, the two Unix sockets, and HTTP. Also the threads that answer queries. |
//! | `engine` | The commit loop: the one thread that changes [`brine_ledger`] and writes to [`brine_store`]. |
//! | `query` | Works out the answers to the requests that only read. |
//! | [`backup`] | Backup, restore and migration. |
//! | `channels` | The queues between `net` and `engine`. |
//! | `parcels` | The files of `brine cp`. |
//! | `minions` | Grains, the mine, pillar, and matching targets. |
//! | `auth` | Callers, their rights and tokens, and the secrets in jobs. |
//! | `host` | The master's user, folders, key files, clocks and limits. |
//!
//! The files `metrics.rs` and `request_error.rs` are shared by these folders.
//!
//! Rule numbers in comments refer to `docs/protocol.md`.

mod auth;
pub mod backup;
mod channels;
mod engine;
mod host;
mod metrics;
mod minions;
mod net;
mod parcels;
mod query;
mod request_error;
mod service;

pub use host::{MasterError, account};
pub use service::serve;

/// The engine with no sockets around it, and what its caller must supply. The simulation runs it.
pub mod headless {
    pub use crate::auth::access::Caller;
    pub use crate::auth::secrets::Secrets;
    pub use crate::channels::input::{Admit, Decision, Input, Request, WorkerCall};
    pub use crate::channels::outbox;
    pub use crate::engine::{Context, Engine, Setup};
    pub use crate::host::capacity::Capacity;
    pub use crate::host::commit_record::{CommitRecord, Recorded};
    pub use crate::host::platform::Platform;
    pub use crate::metrics::Metrics;
}
