//! `grains`: the host's grains.

pub(crate) mod functions;

use brine_module_api::{Module, function};

pub const MODULE: Module = Module {
    functions: &[
        function!("grains.get", functions::get, "Returns one grain."),
        function!("grains.item", functions::item, "Returns a map of the grains that are named."),
        function!("grains.items", functions::items, "Returns all grains."),
        function!("grains.ls", functions::ls, "Returns the names of all grains."),
        function!(
            "grains.setval",
            functions::setval,
            "Sets a grain in the file `grains`, and returns once the master knows."
        ),
        function!(
            "grains.append",
            functions::append,
            "Adds to a list in the file `grains`, unless it is there."
        ),
        function!("grains.remove", functions::remove, "Takes from a list in the file `grains`."),
        function!(
            "grains.delval",
            functions::delval,
            "Sets a grain to `None` in the file `grains`."
        ),
        function!("grains.delkey", functions::delkey, "Deletes a grain from the file `grains`."),
    ],
    states: &[],
};
