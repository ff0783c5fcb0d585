//! Works out the answers to the requests that only read. Each answer is one bounded page.
//!
//! Nothing here can change the ledger or the store, or knows which thread it is on.
//! `net/queries.rs` calls it on the reader threads, and the engine uses a few of its look-ups to
//! decide commands.

pub mod events;
pub mod follow;
mod history;
pub mod jobs;
pub mod minions;
pub mod paging;
pub mod retries;
pub mod targets;
