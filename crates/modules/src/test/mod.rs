//! `test`: functions and states with fixed results.

mod functions;
mod states;

use brine_module_api::lint::{InLint, StateInputs};
use brine_module_api::{InPillar, Module, function, state};

pub const MODULE: Module = Module {
    functions: &[
        function!("test.echo", functions::echo, "Returns the text that it is given.")
            .in_lint(InLint::Called)
            .in_pillar(InPillar::Always),
        function!(
            "test.ping",
            functions::ping,
            "Returns `True`, which shows that the minion answers."
        ),
        function!("test.sleep", functions::sleep, "Waits for the given time, and returns `True`."),
        function!("test.version", functions::version, "Returns the minion's version of Brine."),
    ],
    states: &[
        state!("test.nop", states::Fixed<true, false>, Taken).with_mod_watch(),
        state!("test.succeed_without_changes", states::Fixed<true, false>, Taken).with_mod_watch(),
        state!("test.succeed_with_changes", states::Fixed<true, true>, Taken).with_mod_watch(),
        state!("test.fail_without_changes", states::Fixed<false, false>, Taken)
            .with_mod_watch()
            .inputs(StateInputs { always_fails: true, ..StateInputs::USUAL }),
        state!("test.fail_with_changes", states::Fixed<false, true>, Taken)
            .with_mod_watch()
            .inputs(StateInputs { always_fails: true, ..StateInputs::USUAL }),
        state!("test.configurable_test_state", states::Configurable, Refused)
            .with_mod_watch()
            .ignored(&["allow_test_mode_failure"]),
        state!("test.show_notification", states::Notification, Warned).with_mod_watch(),
        state!("test.check_pillar", states::CheckPillar, Refused)
            .inputs(StateInputs {
                pillar_keys: &["present", "boolean", "integer", "string", "listing", "dictionary"],
                ..StateInputs::USUAL
            })
            .ignored(&["verbose"]),
    ],
};

#[cfg(test)]
mod tests;
