//! How messages travel: TLS between a minion and its master, ZMTP, length-prefixed frames, and
//! local sockets.

pub mod framing;
pub mod sockets;
pub mod tls;
pub mod zmtp;
