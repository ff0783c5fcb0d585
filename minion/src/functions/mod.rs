//! The functions that a job can call. Each is a Rust function of one typed struct, from which
//! come its arguments' names, types, errors and reference page.

mod binding;
mod cmd;
mod reference;
mod test;
mod types;

use brine_proto::v1::{Call, Outcome, Status, Value};
use brine_sls::suggest;

use crate::plan::Plan;
use binding::{Declaration, declare};
pub use reference::reference;

const FUNCTIONS: &[Declaration] = &[
    declare!("cmd.retcode", cmd::retcode, "Runs a command, and returns its exit code."),
    declare!("cmd.run", cmd::run, "Runs a command, and returns stdout and stderr as one text."),
    declare!(
        "cmd.run_all",
        cmd::run_all,
        "Runs a command, and returns `pid`, `retcode`, `stdout` and `stderr`."
    ),
    declare!("cmd.run_stderr", cmd::run_stderr, "Runs a command, and returns its stderr."),
    declare!("cmd.run_stdout", cmd::run_stdout, "Runs a command, and returns its stdout."),
    declare!("cmd.shell", cmd::run, "The same as `cmd.run`."),
    declare!("test.echo", test::echo, "Returns its text."),
    declare!("test.ping", test::ping, "Returns `True`."),
    declare!("test.sleep", test::sleep, "Waits, and returns `True`."),
    declare!("test.version", test::version, "Returns the minion's version of Brine."),
];

#[allow(clippy::large_enum_variant)]
pub enum Prepared {
    /// The run is over already, and had no effect.
    Answer(Outcome),
    /// The run needs a runner.
    Run(Plan),
}

impl Prepared {
    fn value(value: impl Into<Value>) -> Self {
        let outcome = Outcome::new(Status::Succeeded, Some(true), "");
        Self::Answer(Outcome {
            value: Some(value.into()),
            retcode: Some(0),
            duration_ms: Some(0),
            ..outcome
        })
    }
}

/// Checks a call, and has no effect.
pub fn prepare(call: &Call) -> Prepared {
    let result = match FUNCTIONS.iter().find(|function| function.name == call.function) {
        Some(function) => (function.prepare)(call),
        None => {
            let names = || FUNCTIONS.iter().map(|function| function.name);
            let advice = match suggest::closest(&call.function, names()) {
                Some(name) => format!("did you mean `{name}`?"),
                None => format!("this minion has {}.", names().collect::<Vec<_>>().join(", ")),
            };
            Err(format!("'{}' is not available: {advice}", call.function))
        }
    };
    result.unwrap_or_else(|reason| Prepared::Answer(Outcome::rejected(reason)))
}
