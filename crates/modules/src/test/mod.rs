//! `test`: functions and states with fixed results.

mod functions;
mod states;

use brine_module_api::{InPillar, Module, function, state};

pub const MODULE: Module = Module {
    functions: &[
        function!("test.echo", functions::echo, "Returns the text that it is given.")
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
        state!("test.nop", states::Fixed<true, false>, Taken),
        state!("test.succeed_without_changes", states::Fixed<true, false>, Taken),
        state!("test.succeed_with_changes", states::Fixed<true, true>, Taken),
        state!("test.fail_without_changes", states::Fixed<false, false>, Taken),
        state!("test.fail_with_changes", states::Fixed<false, true>, Taken),
        state!("test.configurable_test_state", states::Configurable, Refused)
            .ignored(&["allow_test_mode_failure"]),
        state!("test.show_notification", states::Notification, Warned),
        state!("test.check_pillar", states::CheckPillar, Refused).ignored(&["verbose"]),
    ],
};
