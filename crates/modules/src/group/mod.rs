//! `group`: local groups.

mod states;

use brine_module_api::{Module, state};

pub const MODULE: Module = Module {
    functions: &[],
    states: &[
        state!("group.present", states::Present, Refused).unsupported(&["local"]),
        state!("group.absent", states::Absent, Refused).unsupported(&["local"]),
    ],
};

#[cfg(test)]
mod tests;
