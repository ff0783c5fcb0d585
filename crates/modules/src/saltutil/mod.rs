//! `saltutil`: the minion's own jobs, grains and extensions.

mod functions;
mod python;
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
            "Collects the grains anew, with the Python of `_grains/` and the programs there that the minion has fetched, and returns once the master has them."
        ).changes_grains(),
        function!(
            "saltutil.refresh_pillar",
            functions::refresh_pillar,
            "Returns `True` if the pillar renders. No other call needs this first, as each gets a fresh pillar."
        ),
        function!(
            "saltutil.refresh_modules",
            functions::refresh_modules,
            "Returns `True`. No call needs this first, as each loads its modules anew."
        ),
        function!(
            "saltutil.sync_all",
            functions::sync_all,
            "Does what the other `saltutil.sync_*` functions do, and returns a map of their results."
        ).changes_grains(),
        function!(
            "saltutil.sync_grains",
            functions::sync_grains,
            "Fetches the Python and the programs of `_grains/`, refreshes the grains, and returns the files that have changed since the last sync."
        ).changes_grains(),
        function!(
            "saltutil.sync_modules",
            functions::sync_modules,
            "Fetches `_modules/`, and returns the files that have changed since the last sync. No call needs this first, as each gets them as they are."
        ),
        function!(
            "saltutil.sync_renderers",
            functions::sync_renderers,
            "Fetches `_renderers/`, and returns the files that have changed since the last sync. No call needs this first, as each gets them as they are."
        ),
        function!(
            "saltutil.sync_states",
            functions::sync_states,
            "Fetches `_states/`, and returns the files that have changed since the last sync. No call needs this first, as each gets them as they are."
        ),
        function!(
            "saltutil.sync_utils",
            functions::sync_utils,
            "Fetches `_utils/`, and returns the files that have changed since the last sync. No call needs this first, as each gets them as they are."
        ),
    ],
    states: &[],
};
