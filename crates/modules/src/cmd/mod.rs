//! `cmd`: commands and scripts.

mod functions;
pub(crate) mod provider;
mod states;

use brine_module_api::lint::{InLint, Source, StateInputs};
use brine_module_api::{InPillar, Module, function, state};

const ALL_RESULTS: InLint =
    InLint::StandIn(r#"{"pid": 0, "retcode": 0, "stdout": "", "stderr": ""}"#);

pub const MODULE: Module = Module {
    functions: &[
        function!("cmd.retcode", functions::retcode, "Runs a command, and returns its exit code.")
            .in_lint(InLint::StandIn("0"))
            .in_pillar(InPillar::IfCommandsAllowed)
            .exit_status_is_a_value(),
        function!(
            "cmd.run",
            functions::run,
            "Runs a command, and returns stdout and stderr as one text."
        )
        .in_pillar(InPillar::IfCommandsAllowed)
        .exit_status_is_a_value(),
        function!(
            "cmd.run_all",
            functions::run_all,
            "Runs a command, and returns `pid`, `retcode`, `stdout` and `stderr`."
        )
        .in_lint(ALL_RESULTS)
        .in_pillar(InPillar::IfCommandsAllowed)
        .exit_status_is_a_value(),
        function!(
            "cmd.run_stderr",
            functions::run_stderr,
            "Runs a command, and returns its stderr."
        )
        .in_pillar(InPillar::IfCommandsAllowed)
        .exit_status_is_a_value(),
        function!(
            "cmd.run_stdout",
            functions::run_stdout,
            "Runs a command, and returns its stdout."
        )
        .in_pillar(InPillar::IfCommandsAllowed)
        .exit_status_is_a_value(),
        function!("cmd.shell", functions::run, "Runs a command as `cmd.run` does. Unlike `cmd.run`, it uses a shell by default in a template too.")
            .in_pillar(InPillar::IfCommandsAllowed)
            .exit_status_is_a_value()
            .with_shell_in_templates(),
        function!(
            "cmd.script",
            functions::script,
            "Fetches a script, runs it, and returns `pid`, `retcode`, `stdout` and `stderr`."
        )
        .with_raw_output()
        .in_lint(ALL_RESULTS)
        .exit_status_is_a_value(),
        function!("cmd.which", functions::which, "Returns a program's path, or `None` if the host has no such program.")
            .in_lint(InLint::StandIn("null"))
            .in_pillar(InPillar::Always),
        function!("cmd.has_exec", functions::has_exec, "Returns whether the host has a program of this name.")
            .in_lint(InLint::FALSE)
            .in_pillar(InPillar::Always),
    ],
    states: &[
        state!("cmd.run", states::Run, Warned).with_mod_watch()
            .ignored(&["use_vt", "password"])
            .unsupported(&["root", "template", "clean_env", "redirect_stderr", "output_encoding"]),
        state!("cmd.wait", states::Wait, Warned).with_mod_watch()
            .ignored(&["use_vt", "password"])
            .unsupported(&["root", "template", "clean_env", "redirect_stderr", "output_encoding"]),
        state!("cmd.watch", states::Wait, Warned).with_mod_watch()
            .ignored(&["use_vt", "password"])
            .unsupported(&["root", "template", "clean_env", "redirect_stderr", "output_encoding"]),
        state!("cmd.script", states::Script, Variables).with_mod_watch()
            .inputs(StateInputs { source: Source::FileOrName, ..StateInputs::USUAL })
            .ignored(&["use_vt", "password"])
            .unsupported(&["root", "clean_env", "redirect_stderr", "output_encoding"]),
    ],
};

#[cfg(test)]
mod tests;
