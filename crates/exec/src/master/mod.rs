//! A worker's requests to the master, for files, its pillar or the mine. The minion relays each one
//! over its link.

pub mod client;
pub mod fetch;
pub mod streams;
