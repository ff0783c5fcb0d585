//! `sysctl`: kernel parameters.

mod provider;
pub(crate) mod states;

use brine_module_api::{Module, state};

pub const MODULE: Module =
    Module { functions: &[], states: &[state!("sysctl.present", states::Present, Refused)] };
