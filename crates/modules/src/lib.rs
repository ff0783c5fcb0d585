//! Brine's built-in functions and states, in one folder for each of Salt's modules.
//!
//! A folder's `mod.rs` declares the module's functions and states. Its `provider` works on the host
//! in Rust's types, and its `functions` and `states` adapt that to Salt's arguments and results. A
//! module with little work of its own has no provider, and `user` and `group` share one:
//! `accounts`. `CONTRIBUTING.md` shows how to add a module.

mod accounts;
mod alternatives;
mod archive;
mod cmd;
mod config;
mod cp;
mod cron;
mod disk;
mod event;
mod file;
mod git;
mod grains;
mod group;
mod host;
mod http;
mod ini;
mod mine;
mod module;
mod mount;
mod network;
mod pillar;
mod pip;
mod pkg;
mod pkgrepo;
mod saltutil;
#[cfg(test)]
mod sandbox;
pub mod service;
mod ssh_auth;
mod ssh_known_hosts;
mod state;
mod status;
mod sys;
mod sysctl;
mod system;
mod test;
mod timezone;
mod user;
mod virtualenv;

use brine_module_api::Registry;

/// Every built-in module. Those that call functions by a name that the user gives, or render a
/// tree, refer back to this registry.
pub static REGISTRY: Registry = Registry::new(
    &[
        alternatives::MODULE,
        archive::MODULE,
        cmd::MODULE,
        config::MODULE,
        cp::MODULE,
        cron::MODULE,
        disk::MODULE,
        event::MODULE,
        file::MODULE,
        git::MODULE,
        grains::MODULE,
        group::MODULE,
        host::MODULE,
        http::MODULE,
        ini::MODULE,
        mine::MODULE,
        module::MODULE,
        mount::MODULE,
        network::MODULE,
        pillar::MODULE,
        pip::MODULE,
        pkg::MODULE,
        pkgrepo::MODULE,
        saltutil::MODULE,
        service::MODULE,
        ssh_auth::MODULE,
        ssh_known_hosts::MODULE,
        state::MODULE,
        status::MODULE,
        sys::MODULE,
        sysctl::MODULE,
        system::MODULE,
        test::MODULE,
        timezone::MODULE,
        user::MODULE,
        virtualenv::MODULE,
    ],
    pillar::functions::as_in_template,
    |executor, call, is_in_tree| brine_apply::jobs::run(&REGISTRY, executor, call, is_in_tree),
);

#[cfg(test)]
mod tests;
