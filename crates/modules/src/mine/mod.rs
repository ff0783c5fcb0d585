//! `mine`: data that minions share through the master.

pub(crate) mod functions;

use brine_module_api::{Module, function};

pub const MODULE: Module = Module {
    functions: &[
        function!(
            "mine.get",
            functions::get,
            "Returns what minions have shared under a name, by minion."
        ),
        function!("mine.send", functions::send, "Calls a function, and shares its result."),
        function!(
            "mine.update",
            functions::update,
            "Calls the `mine_functions`, and shares their results."
        ),
        function!("mine.delete", functions::delete, "Deletes one of this minion's entries."),
        function!("mine.flush", functions::flush, "Deletes all of them."),
    ],
    states: &[],
};
