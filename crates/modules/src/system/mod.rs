//! `system`: rebooting.

mod functions;
mod provider;

use brine_module_api::{Module, function};

pub const MODULE: Module = Module {
    functions: &[
        function!(
            "system.reboot",
            functions::reboot,
            "Reboots the host, once the master has stored this run's outcome. If the master stays away for a minute, the host reboots all the same and reports afterwards."
        )
        .job_only(),
    ],
    states: &[],
};
