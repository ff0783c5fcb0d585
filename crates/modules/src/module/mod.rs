//! `module`: states that call a function.

mod states;

use brine_module_api::{Module, state};

pub const MODULE: Module = Module {
    functions: &[],
    states: &[state!("module.run", states::Run, Taken), state!("module.wait", states::Wait, Taken)],
};
