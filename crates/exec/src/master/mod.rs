//! What a worker asks of the master: files, its pillar, the mine. Its minion passes each request on.

pub mod client;
pub mod fetch;
pub mod streams;
