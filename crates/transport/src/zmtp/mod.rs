//! ZMTP 3.1, ZeroMQ's wire protocol, with the NULL mechanism and a bound on every message.
//!
//! The `zeromq` crate has no TLS and no frame limit, so the links and every listening socket use
//! this.

mod codec;
mod connection;

pub use codec::{Decoder, Item, SocketType, ZmtpError, encode_message, opening};
pub use connection::{Connection, Step};
