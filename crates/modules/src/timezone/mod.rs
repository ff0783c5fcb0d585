//! `timezone`: the host's time zone.

pub(crate) mod states;

use brine_module_api::{Module, state};

pub const MODULE: Module =
    Module { functions: &[], states: &[state!("timezone.system", states::System, Refused)] };
