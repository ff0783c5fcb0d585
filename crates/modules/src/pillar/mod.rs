//! `pillar`: the minion's pillar.

pub(crate) mod functions;

use brine_module_api::{Module, function};

pub const MODULE: Module = Module {
    functions: &[
        function!("pillar.get", functions::get, "Returns one value of the pillar."),
        function!(
            "pillar.item",
            functions::item,
            "Returns a map of the pillar's keys that are named."
        ),
        function!(
            "pillar.items",
            functions::item,
            "The same. With no keys, both return all of it."
        ),
        function!("pillar.ls", functions::ls, "Returns the pillar's keys."),
    ],
    states: &[],
};
