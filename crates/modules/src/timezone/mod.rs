//! `timezone`: the host's time zone.

mod provider;
pub(crate) mod states;

use brine_module_api::{Module, state};

pub const MODULE: Module =
    Module { functions: &[], states: &[state!("timezone.system", states::System, Refused)] };
