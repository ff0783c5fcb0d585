//! `state`: applying states, and showing what a tree compiles to.

pub(crate) mod functions;

use brine_module_api::{Module, function};

pub const MODULE: Module = Module {
    functions: &[
        function!("state.apply", functions::apply, "Applies states, and returns the result of each. The run fails if any of them does.").job_only(),
        function!("state.highstate", functions::highstate, "Applies all that the top file gives this minion.").job_only(),
        function!("state.sls", functions::sls, "Applies SLS files, and those that they include.").job_only(),
        function!("state.sls_id", functions::sls_id, "Applies the states of one id in those files, and their requisites.").job_only(),
        function!("state.single", functions::single, "Applies one state that is in no file.").job_only(),
        function!("state.show_highstate", functions::show_highstate, "Returns the declarations of all that the top file gives this minion.").job_only(),
        function!("state.show_lowstate", functions::show_lowstate, "Returns those states in their order of execution.").job_only(),
        function!("state.show_top", functions::show_top, "Returns the SLS names that the top file gives this minion.").job_only(),
        function!("state.show_sls", functions::show_sls, "Returns the declarations of SLS files, and of those that they include.").job_only(),
        function!("state.show_low_sls", functions::show_low_sls, "Returns those states in order. As in Salt, it applies no `extend`, `exclude`, `use` or `_in` requisite.").job_only(),
    ],
    states: &[
    ],
};
