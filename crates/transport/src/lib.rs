//! How messages travel: TLS between a minion and its master, ZMTP frames, and local sockets.

pub mod sockets;
pub mod tls;
pub mod zmtp;
