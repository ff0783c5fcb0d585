//! `pillar`: the minion's pillar.

pub(crate) mod functions;

use brine_module_api::{Module, function};

pub const MODULE: Module = Module {
    functions: &[
        function!("pillar.get", functions::get, "Returns one value of the pillar."),
        function!(
            "pillar.item",
            functions::item,
            "Returns a map of the named keys of the pillar, or with no keys the whole pillar."
        ),
        function!(
            "pillar.items",
            functions::item,
            "Returns the whole pillar, or a map of the named keys, as `pillar.item` does."
        ),
        function!("pillar.ls", functions::ls, "Returns the pillar's top-level keys."),
    ],
    states: &[],
};
