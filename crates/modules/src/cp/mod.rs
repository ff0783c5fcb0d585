//! `cp`: files from and to the master's file server.

pub(crate) mod functions;

use brine_module_api::{Module, function};

pub const MODULE: Module = Module {
    functions: &[
        function!(
            "cp.cache_file",
            functions::cache_file,
            "Fetches a file of the master's into the cache, and returns its path there."
        ),
        function!(
            "cp.get_file",
            functions::get_file,
            "Copies a file of the master's into place, and returns its path."
        ),
        function!(
            "cp.list_master",
            functions::list_master,
            "Returns the paths of the master's files."
        ),
        function!(
            "cp.list_master_dirs",
            functions::list_master_dirs,
            "Returns the paths of the master's folders."
        ),
        function!(
            "cp.collect",
            functions::collect,
            "The job of `brine cp --from`: sends files to the master."
        ),
        function!(
            "cp.receive",
            functions::receive,
            "The job of `brine cp`: puts files in place, and returns `True` for each."
        ),
    ],
    states: &[],
};
