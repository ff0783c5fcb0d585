//! `pkgrepo`: package repositories.

mod provider;
mod states;

use brine_module_api::{Module, state};

pub const MODULE: Module = Module {
    functions: &[],
    states: &[
        state!("pkgrepo.managed", states::Managed, Taken).lacks(states::lacks),
        state!("pkgrepo.absent", states::Absent, Taken).lacks(states::lacks),
    ],
};
