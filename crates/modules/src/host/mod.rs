//! `host`: the names of IP addresses in `/etc/hosts`.

mod provider;
pub(crate) mod states;

use brine_module_api::{Module, state};

pub const MODULE: Module = Module {
    functions: &[],
    states: &[
        state!("host.present", states::Present, Refused),
        state!("host.absent", states::Absent, Refused),
        state!("host.only", states::Only, Refused),
    ],
};

#[cfg(test)]
mod tests;
