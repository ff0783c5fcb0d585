//! `user`: local users.

mod functions;
mod info;
mod states;

use brine_module_api::lint::InLint;
use brine_module_api::{InPillar, Module, function, state};

pub const MODULE: Module = Module {
    functions: &[function!(
        "user.info",
        functions::info,
        "Returns a user's ids, groups, home, shell and comment fields, or an empty map if there is no such user."
    )
        .in_lint(InLint::MAP)
    .in_pillar(InPillar::Always)],
    states: &[
        state!("user.present", states::Present, Refused)
            .ignored(&["loginclass"])
            .unsupported(&["local"]),
        state!("user.absent", states::Absent, Refused).unsupported(&["local"]),
    ],
};

#[cfg(test)]
mod tests;
