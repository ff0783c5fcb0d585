//! `ini`: options in INI files.

pub(crate) mod provider;
pub(crate) mod states;

use brine_module_api::{Module, state};

pub const MODULE: Module = Module {
    functions: &[],
    states: &[
        state!("ini.options_present", states::OptionsPresent, Refused).unsupported(&["encoding"])
    ],
};
