//! `ssh_known_hosts`: lines of `known_hosts`.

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
