//! `state`: applying states, and showing what a tree compiles to.

mod functions;

use brine_module_api::{Module, function};

pub const MODULE: Module = Module {
    functions: &[
        function!(
            "state.apply",
            functions::apply,
            "Applies SLS files, or with none the highstate, and returns the result of each state. The run fails if any state does."
        )
        .job_only(),
        function!(
            "state.highstate",
            functions::highstate,
            "Applies all the SLS files that the top file gives this minion."
        )
        .job_only(),
        function!(
            "state.sls",
            functions::sls,
            "Applies SLS files, and those that they include."
        )
        .job_only(),
        function!(
            "state.sls_id",
            functions::sls_id,
            "Applies the states of one id in the given SLS files, and their requisites."
        )
        .job_only(),
        function!(
            "state.single",
            functions::single,
            "Applies one state that is given by its arguments, with no SLS file."
        )
        .job_only(),
        function!(
            "state.lint",
            functions::lint,
            "Makes a dry run, to learn whether the states still need Salt. Returns `can_drop_salt`, and what is behind that: `needs_python`, `needs_python_packages`, `needs_salt_library`, `unserved` and `errors`."
        )
        .job_only(),
        function!(
            "state.show_highstate",
            functions::show_highstate,
            "Returns the state declarations of all the SLS files that the top file gives this minion."
        )
        .job_only(),
        function!(
            "state.show_lowstate",
            functions::show_lowstate,
            "Returns the states of the highstate, in their order of execution."
        )
        .job_only(),
        function!(
            "state.show_top",
            functions::show_top,
            "Returns the SLS names that the top file gives this minion."
        )
        .job_only(),
        function!(
            "state.show_sls",
            functions::show_sls,
            "Returns the state declarations of SLS files, and of those that they include."
        )
        .job_only(),
        function!(
            "state.show_low_sls",
            functions::show_low_sls,
            "Returns the states of SLS files, and of those that they include, in order. As in Salt, it applies no `extend`, `exclude`, `use` or `_in` requisite."
        )
        .job_only(),
    ],
    states: &[],
};

#[cfg(test)]
mod tests;
