//! What the CLI and the HTTP API both make of a master's answers. It needs only a client.

pub mod gist;
pub mod records;
pub mod retry;
pub mod salt;
