//! `saltutil`: the minion's own jobs, grains and extensions.

pub(crate) mod functions;

use brine_module_api::{Module, function};

pub const MODULE: Module = Module {
    functions: &[
        function!(
            "saltutil.kill_job",
            functions::kill_job,
            "Cancels this minion's run of a job, and leaves those of others."
        ),
        function!("saltutil.term_job", functions::kill_job, "The same as `saltutil.kill_job`."),
        function!(
            "saltutil.find_job",
            functions::find_job,
            "Returns a job's entry in `saltutil.running`, or an empty map."
        ),
        function!(
            "saltutil.running",
            functions::running,
            "Returns the jobs that are running on this minion."
        ),
        function!(
            "saltutil.refresh_grains",
            functions::refresh_grains,
            "Collects the grains anew, with the programs of `_grains/` that it has, and returns once the master knows."
        ),
        function!(
            "saltutil.refresh_pillar",
            functions::refresh_pillar,
            "Returns `True` if the pillar renders. No call needs it, as each gets a fresh one."
        ),
        function!(
            "saltutil.sync_all",
            functions::sync_all,
            "Fetches `_grains/` and `_modules/`, refreshes the grains, and returns what has changed."
        ),
        function!("saltutil.sync_grains", functions::sync_grains, "The same for `_grains/` alone."),
        function!(
            "saltutil.sync_modules",
            functions::sync_modules,
            "The same for `_modules/` alone. A call fetches its module anyway."
        ),
    ],
    states: &[],
};
