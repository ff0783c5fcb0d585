//! `module`: states that call a function.

mod states;

use brine_module_api::{Module, state};

pub const MODULE: Module = Module {
    functions: &[],
    states: &[
        state!("module.run", states::Run, Taken).with_mod_watch(),
        state!("module.wait", states::Wait, Taken).with_mod_watch(),
    ],
};
