//! The host's account database. It is the provider of both `user` and `group`, each of which needs
//! the other's entries, and other modules look up users through it.
//!
//! A change is returned as a [`Command`](brine_exec::Command) of `useradd` and its kin, for the
//! caller's executor to run. So a state learns of a missing program while it plans.

pub mod groups;
pub mod shadow;
pub mod users;
