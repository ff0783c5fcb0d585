//! What the CLI and the HTTP API share: turning the master's responses into JSON records and into
//! Salt's shapes, and Salt's runners. This crate reaches the master only through a client.

pub mod grouping;
pub mod records;
pub mod retry;
pub mod salt;
pub mod verdict;
