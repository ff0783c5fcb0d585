//! `grains`: the host's grains.

mod functions;
mod provider;

use brine_module_api::{Module, function};

pub const MODULE: Module = Module {
    functions: &[
        function!("grains.get", functions::get, "Returns the value of one grain."),
        function!("grains.item", functions::item, "Returns a map of the named grains."),
        function!("grains.items", functions::items, "Returns all grains."),
        function!("grains.ls", functions::ls, "Returns the names of all grains."),
        function!(
            "grains.setval",
            functions::setval,
            "Sets a grain in the minion's `grains` file, and returns once the master has the new value."
        ).changes_grains(),
        function!(
            "grains.append",
            functions::append,
            "Adds a value to a grain that is a list, unless the list has it, and stores the list in the minion's `grains` file."
        ).changes_grains(),
        function!(
            "grains.remove",
            functions::remove,
            "Removes a value from a grain that is a list, and stores the list in the minion's `grains` file."
        ).changes_grains(),
        function!(
            "grains.delval",
            functions::delval,
            "Sets a grain to `None` in the minion's `grains` file."
        ).changes_grains(),
        function!(
            "grains.delkey",
            functions::delkey,
            "Deletes a grain from the minion's `grains` file."
        ).changes_grains(),
    ],
    states: &[],
};

#[cfg(test)]
mod tests;
