//! `sys`: what the minion can do.

mod functions;

use brine_module_api::{Module, function};

pub const MODULE: Module = Module {
    functions: &[
        function!(
            "sys.doc",
            functions::doc,
            "Returns the description of each function: the built-in ones, those of the tree's Python, and those of Salt's library."
        ),
        function!(
            "sys.list_functions",
            functions::list_functions,
            "Returns the names of the functions that `sys.doc` describes."
        ),
    ],
    states: &[],
};
