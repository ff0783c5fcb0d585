//! `sys`: what the minion can do.

pub(crate) mod functions;

use brine_module_api::{Module, function};

pub const MODULE: Module = Module {
    functions: &[
        function!("sys.doc", functions::doc, "Returns each function's description."),
        function!(
            "sys.list_functions",
            functions::list_functions,
            "Returns the names of the minion's own functions."
        ),
    ],
    states: &[],
};
