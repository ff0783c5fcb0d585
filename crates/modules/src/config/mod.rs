//! `config`: values of the minion's config, grains or pillar.

mod functions;

use brine_module_api::{Module, function};

pub const MODULE: Module = Module {
    functions: &[function!(
        "config.get",
        functions::get,
        "Returns a value of the minion's config, or else of its grains, or else of its pillar."
    )],
    states: &[],
};
