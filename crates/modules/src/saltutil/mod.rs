//! `saltutil`: the minion's own jobs, grains and extensions.

mod functions;
mod sync;

use brine_module_api::{Module, function};

pub const MODULE: Module = Module {
    functions: &[
        function!(
            "saltutil.kill_job",
            functions::kill_job,
            "Cancels this minion's run of a job. The job goes on on other minions."
        ),
        function!(
            "saltutil.term_job",
            functions::kill_job,
            "Cancels this minion's run of a job, exactly as `saltutil.kill_job` does."
        ),
        function!(
            "saltutil.find_job",
            functions::find_job,
            "Returns a job's entry in `saltutil.running`, or an empty map if the job is not running on this minion."
        ),
        function!(
            "saltutil.running",
            functions::running,
            "Returns the other jobs that are running on this minion."
        ),
        function!(
            "saltutil.refresh_grains",
            functions::refresh_grains,
            "Collects the grains anew, with the programs of `_grains/` that the minion has fetched, and returns once the master has them."
        ),
        function!(
            "saltutil.refresh_pillar",
            functions::refresh_pillar,
            "Returns `True` if the pillar renders. No other call needs this first, as each gets a fresh pillar."
        ),
        function!(
            "saltutil.sync_all",
            functions::sync_all,
            "Fetches the programs of `_modules/` and `_grains/`, refreshes the grains, and returns the programs that have changed."
        ),
        function!(
            "saltutil.sync_grains",
            functions::sync_grains,
            "Fetches the programs of `_grains/`, refreshes the grains, and returns the programs that have changed."
        ),
        function!(
            "saltutil.sync_modules",
            functions::sync_modules,
            "Fetches the programs of `_modules/`, and returns those that have changed. No call needs this first, as each fetches its own program."
        ),
    ],
    states: &[],
};
