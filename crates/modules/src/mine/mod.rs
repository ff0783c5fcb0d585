//! `mine`: data that minions share through the master.

mod functions;

use brine_module_api::lint::InLint;
use brine_module_api::{Module, function};

pub const MODULE: Module = Module {
    functions: &[
        function!(
            "mine.get",
            functions::get,
            "Returns the mine's entries of one name for the targeted minions, as a map by minion."
        )
        .in_lint(InLint::MAP),
        function!(
            "mine.send",
            functions::send,
            "Calls a function, and stores its result in the mine, for other minions to read."
        ),
        function!(
            "mine.update",
            functions::update,
            "Calls the `mine_functions` of the config and the pillar, and stores their results in the mine."
        ),
        function!(
            "mine.delete",
            functions::delete,
            "Deletes one of this minion's entries from the mine."
        ),
        function!(
            "mine.flush",
            functions::flush,
            "Deletes all of this minion's entries from the mine."
        ),
    ],
    states: &[],
};
