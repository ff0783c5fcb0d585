//! The library for programs that submit jobs or subscribe to events: the [`client`], and the
//! messages in [`v1`].

pub mod client;

pub use brine_messages::{IdError, Jid, MinionId, PROTOCOL, RequestId, VERSION, v1};
