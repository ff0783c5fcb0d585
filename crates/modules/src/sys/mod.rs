//! `sys`: what the minion can do.

mod functions;

use brine_module_api::{Module, function};

pub const MODULE: Module = Module {
    functions: &[
        function!(
            "sys.doc",
            functions::doc,
            "Returns the description of each built-in function, as `brine doc` shows it."
        ),
        function!(
            "sys.list_functions",
            functions::list_functions,
            "Returns the names of the minion's built-in functions."
        ),
    ],
    states: &[],
};
