//! `user`: local users.

pub(crate) mod functions;
pub(crate) mod states;

use brine_module_api::{InPillar, Module, function, state};

pub const MODULE: Module = Module {
    functions: &[function!(
        "user.info",
        functions::info,
        "Returns a user's ids, groups, home and shell, or an empty map."
    )
    .in_pillar(InPillar::Always)],
    states: &[
        state!("user.present", states::Present, Refused)
            .ignored(&["loginclass"])
            .unsupported(&["local"]),
        state!("user.absent", states::Absent, Refused).unsupported(&["local"]),
    ],
};
