//! `alternatives`: the links of Debian's and Red Hat's `update-alternatives`.

pub(crate) mod functions;
mod provider;
pub(crate) mod states;

use brine_module_api::{Module, function, state};

pub const MODULE: Module = Module {
    functions: &[function!(
        "alternatives.show_current",
        functions::show_current,
        "Returns the path that a group of alternatives points at, or `False` if there is no such group."
    )],
    states: &[
        state!("alternatives.install", states::Install, Refused),
        state!("alternatives.set", states::Set, Refused),
    ],
};
