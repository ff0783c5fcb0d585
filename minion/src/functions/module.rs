//! The operator's own functions: programs in `_modules/`, which take JSON and answer in it.

use std::path::Path;

use brine_proto::v1::{Call, FileName, Module};
use brine_sls::arguments;
use serde_json::{Value as Json, json};

use super::{Prepared, in_worker};
use crate::grains;
use crate::worker::{self, Command, Done, Failure, Shell, fetch};

pub fn call(module: &Module, call: &Call) -> Result<Prepared, String> {
    let (function, path) = (call.function.clone(), module.path.clone());
    if !module.obstacle.is_empty() {
        return Err(format!("'{function}' is not available: {}", module.obstacle));
    }
    let (args, kwargs) = arguments::all_untyped(call);
    in_worker(move |shell| {
        let home = shell.home();
        let program =
            fetch::cache(home, &FileName { saltenv: "base".into(), path: path.clone() })?.path;
        let name = function.split_once('.').map_or("", |(_, name)| name);
        let request = json!({"function": name, "args": args, "kwargs": kwargs, "grains": grains::collect(home)?});
        ask(shell, &path, &program, |command| command.args([name]).stdin(format!("{request}\n")))
    })
}

/// Runs a program of `_modules/` or `_grains/`, and reads its reply. Errors call it by `name`.
pub(super) fn ask(
    shell: &Shell,
    name: &str,
    program: &Path,
    prepare: impl FnOnce(Command) -> Command,
) -> worker::Result<Json> {
    let program = program.to_string_lossy();
    let rename =
        |failure: Failure| Failure { reason: failure.reason.replace(&*program, name), ..failure };
    shell
        .run(prepare(Command::new([&*program]).errors_streamed()))
        .and_then(read_reply)
        .map_err(rename)
}

fn read_reply(done: Done) -> worker::Result<Json> {
    let fault = match (serde_json::from_str(&done.stdout), done.code) {
        (Ok(value), 0) => return Ok(value),
        (Ok(value), retcode) => {
            return Err(Failure { value: Some(value), retcode, ..done.failure() });
        }
        (Err(_), _) if done.stdout.trim().is_empty() => "no reply".into(),
        (Err(error), _) => format!("a reply that is not JSON ({error})"),
    };
    let failure = done.failure_as(&format!("exited with status {} and {fault}", done.code));
    Err(Failure { retcode: done.code.max(1), ..failure })
}
