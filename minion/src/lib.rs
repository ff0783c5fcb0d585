//! The minion: it links to a master, and runs each job under a runner of its own.

pub mod call;
pub mod functions;
mod grains;
mod home;
pub mod init;
pub mod journal;
mod network;
mod packages;
pub mod plan;
pub mod runner;
mod secrets;
mod service;
pub mod spool;
pub mod states;
pub mod trees;
mod web;
pub mod worker;

pub use home::choose_id;
pub use service::{Dialer, Link, LinkEvent, MinionError, serve};
