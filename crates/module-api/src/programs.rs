//! The operator's own functions: programs in `_modules/`, which read a JSON request from stdin and
//! print a JSON response.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use brine_exec::master::fetch;
use brine_exec::{Command, Completed, Executor, Failure};
use brine_messages::v1::{Call, FileName};
use brine_sls::arguments;
use serde_json::{Value as Json, json};

use crate::Prepared;

/// Prepares a call of the program at `path`. `pillar` is `None` if it does not render.
pub fn call(path: &str, call: &Call, grains: Json, pillar: Option<Json>) -> Prepared {
    let (args, kwargs) = arguments::all_untyped(call);
    let name = call.function.split_once('.').map_or("", |(_, name)| name).to_owned();
    let request = json!({"function": name, "args": args, "kwargs": kwargs, "grains": grains, "pillar": pillar});
    let file = FileName { saltenv: "base".into(), path: path.into() };
    Prepared::work(Default::default(), move |executor| {
        let program = fetch::cache(executor.minion(), &file)?.path;
        run(executor, &file.path, &program, |command| {
            command.args([name]).stdin(format!("{request}\n"))
        })
    })
}

/// Runs a program of `_modules/` or `_grains/`, and parses its response. Errors name the program by
/// `name`, and not by its path in the cache. `prepare` adds to the command.
pub fn run(
    executor: &Executor,
    name: &str,
    program: &Path,
    prepare: impl FnOnce(Command) -> Command,
) -> brine_exec::Result<Json> {
    check_first_line(program, name)?;
    let program = program.to_string_lossy();
    let rename =
        |failure: Failure| Failure { reason: failure.reason.replace(&*program, name), ..failure };
    executor
        .run(prepare(Command::new([&*program]).errors_streamed()))
        .and_then(read_reply)
        .map_err(rename)
}

/// Rejects a script whose `#!` line ends in CR LF, or names a missing interpreter. For both, the
/// kernel would say only that there is no such file.
pub fn check_first_line(program: &Path, name: &str) -> Result<(), String> {
    let mut head = Vec::new();
    let _ = File::open(program).and_then(|file| file.take(256).read_to_end(&mut head));
    let head = String::from_utf8_lossy(&head);
    let Some((line, _)) = head.strip_prefix("#!").and_then(|rest| rest.split_once('\n')) else {
        return Ok(());
    };
    match line.split_whitespace().next() {
        _ if line.ends_with('\r') => {
            Err(format!("{name:.200} has the line ends of Windows: save it with LF alone."))
        }
        Some(path) if path.starts_with('/') && !Path::new(path).exists() => {
            Err(format!("{name:.200} needs {path}, which this minion lacks."))
        }
        _ => Ok(()),
    }
}

fn read_reply(done: Completed) -> brine_exec::Result<Json> {
    let problem = match (serde_json::from_str(&done.stdout), done.code) {
        (Ok(value), 0) => return Ok(value),
        (Ok(value), retcode) => {
            return Err(Failure { value: Some(value), retcode, ..done.failure() });
        }
        (Err(_), _) if done.stdout.trim().is_empty() => "no reply".into(),
        (Err(error), _) => format!(
            "a reply that is not JSON ({:?}; {error})",
            format!("{:.40}", done.stdout.trim())
        ),
    };
    let failure = done.failure_as(&format!("exited with status {} and {problem}", done.code));
    Err(Failure { retcode: done.code.max(1), ..failure })
}
