//! `status`: the host's load, time and uptime.

mod functions;

use brine_module_api::{InPillar, Module, function};

pub const MODULE: Module = Module {
    functions: &[
        function!(
            "status.loadavg",
            functions::loadavg,
            "Returns the host's load averages over 1, 5 and 15 minutes."
        ),
        function!("status.time", functions::time, "Returns the host's local time as text.")
            .in_pillar(InPillar::Always),
        function!("status.uptime", functions::uptime, "Returns how long the host has been up."),
    ],
    states: &[],
};

#[cfg(test)]
mod tests;
