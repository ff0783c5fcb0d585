//! `cp`: files from and to the master's file server.

mod functions;
mod globs;

use brine_module_api::lint::InLint;
use brine_module_api::{Module, function};

pub const MODULE: Module = Module {
    functions: &[
        function!(
            "cp.cache_file",
            functions::cache_file,
            "Fetches a file from the master into the minion's cache, and returns its path there. If there is no such file, a job fails, and a template or a module gets empty text."
        ),
        function!(
            "cp.get_file",
            functions::get_file,
            "Copies a file from the master to a path on the minion, and returns that path. A missing file is treated as by `cp.cache_file`."
        ),
        function!(
            "cp.list_master",
            functions::list_master,
            "Returns the paths of the master's files."
        )
        .in_lint(InLint::TreeFiles),
        function!(
            "cp.list_master_dirs",
            functions::list_master_dirs,
            "Returns the paths of the master's folders."
        )
        .in_lint(InLint::TreeFolders),
        function!(
            "cp.collect",
            functions::collect,
            "Sends files from the minion to the master, and returns `True`. `brine cp --from` submits it."
        ),
        function!(
            "cp.receive",
            functions::receive,
            "Fetches the files that `brine cp` has put on the master, writes them, and returns `True` for each path. `brine cp` submits it."
        ),
    ],
    states: &[],
};

#[cfg(test)]
mod tests;
