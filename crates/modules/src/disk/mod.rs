//! `disk`: free space.

pub(crate) mod functions;

use brine_module_api::{Module, function};

pub const MODULE: Module = Module {
    functions: &[function!(
        "disk.usage",
        functions::usage,
        "Returns what `df` says of each mount point."
    )],
    states: &[],
};
