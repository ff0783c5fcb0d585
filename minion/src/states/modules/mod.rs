//! The states, by Salt's modules. Each is a struct of its arguments, whose comments are its manual.

pub mod alternatives;
pub mod archive;
pub mod cmd;
pub mod cron;
pub mod file;
pub mod git;
pub mod group;
pub mod host;
pub mod ini;
pub mod known_hosts;
pub mod module;
pub mod mount;
pub mod own;
pub mod pip;
pub mod pkg;
pub mod pkgrepo;
pub mod service;
pub mod ssh_auth;
pub mod sysctl;
pub mod test;
pub mod timezone;
pub mod user;
