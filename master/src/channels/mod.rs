//! The queues between the network's tasks and the engine's thread. Both sides import these, and
//! neither imports the other.

pub mod followers;
pub mod hub;
pub mod input;
pub mod outbox;
pub mod permits;
pub mod store_status;
