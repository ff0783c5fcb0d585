//! `event`: events on the master's bus.

mod functions;

use brine_module_api::{Module, function};

pub const MODULE: Module = Module {
    functions: &[function!(
        "event.send",
        functions::send,
        "Publishes an event on the topic `brine/minion/ID/event/TAG`, and returns `True` once it is stored."
    )],
    states: &[],
};
