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
//! | `host` | The master's user, folders, key files and limits. |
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
