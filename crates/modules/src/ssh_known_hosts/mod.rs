//! `ssh_known_hosts`: the host keys in a `known_hosts` file.

mod provider;
pub(crate) mod states;

use brine_module_api::{Module, state};

pub const MODULE: Module = Module {
    functions: &[],
    states: &[
        state!("ssh_known_hosts.present", states::Present, Refused)
            .ignored(&["fingerprint_hash_type"]),
        state!("ssh_known_hosts.absent", states::Absent, Refused),
    ],
};

#[cfg(test)]
mod tests;
