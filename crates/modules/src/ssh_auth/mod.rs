//! `ssh_auth`: the public keys in a user's `authorized_keys`.

pub(crate) mod provider;
pub(crate) mod states;

use brine_module_api::{Module, state};

pub const MODULE: Module = Module {
    functions: &[],
    states: &[
        state!("ssh_auth.present", states::Present, Warned)
            .ignored(&["enc", "fingerprint_hash_type"]),
        state!("ssh_auth.absent", states::Absent, Refused)
            .ignored(&["enc", "fingerprint_hash_type"]),
    ],
};
