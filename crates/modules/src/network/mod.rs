//! `network`: the host's interfaces and addresses.

mod functions;

use brine_module_api::lint::InLint;
use brine_module_api::{InPillar, Module, function};

pub const MODULE: Module = Module {
    functions: &[
        function!(
            "network.interfaces",
            functions::interfaces,
            "Returns each interface's state and addresses."
        )
        .in_lint(InLint::MAP)
        .in_pillar(InPillar::Always),
        function!("network.ip_addrs", functions::ip_addrs, "Returns the host's IPv4 addresses.")
            .in_lint(InLint::StandIn(r#"["192.0.2.1"]"#))
            .in_pillar(InPillar::Always),
    ],
    states: &[],
};

#[cfg(test)]
mod tests;
