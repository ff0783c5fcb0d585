//! `http`: HTTP requests.

mod functions;

use brine_module_api::lint::InLint;
use brine_module_api::{InPillar, Module, function};

pub const MODULE: Module = Module {
    functions: &[
        function!(
            "http.query",
            functions::query,
            "Makes an HTTP request, and returns a map with the response's `body`. No connection or cookie outlives the call. The run fails if there is no response, or its status is 400 or more."
        )
        .in_lint(InLint::MAP)
        .in_pillar(InPillar::IfCommandsAllowed),
    ],
    states: &[],
};

#[cfg(test)]
mod tests;
