//! `disk`: free space.

mod functions;

use brine_module_api::lint::InLint;
use brine_module_api::{Module, function};

pub const MODULE: Module = Module {
    functions: &[function!(
        "disk.usage",
        functions::usage,
        "Returns the size and the use of each mount point, as `df` gives them."
    )
    .in_lint(InLint::MAP)],
    states: &[],
};

#[cfg(test)]
mod tests;
