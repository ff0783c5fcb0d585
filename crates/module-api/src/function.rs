//! How a function is declared, and what it returns.

use brine_exec::Executor;
use brine_exec::spec::{CommandSpec, Returns};
use brine_exec::worker::Work;
use brine_messages::v1::{Call, Outcome};
use serde_json::Value as Json;

use crate::binder::Parameter;
use crate::lint::InLint;

/// A function that a job, a template or a state can call. [`function!`](crate::function!) makes
/// one.
pub struct Function {
    pub name: &'static str,
    /// What the function does and returns, for `brine doc` and the reference page.
    pub summary: &'static str,
    /// The fields of the function's struct of arguments.
    pub parameters: fn() -> &'static [Parameter],
    /// Binds and checks a call's arguments, and has no effect. An error rejects the run.
    pub prepare: fn(&Call) -> Result<Prepared, String>,
    pub in_pillar: InPillar,
    pub in_lint: InLint,
    /// Only a job may call the function: no template, state or other function.
    pub is_job_only: bool,
    /// When the function's command fails, a template gets its result, and not an error.
    pub is_exit_status_a_value: bool,
    /// When a template calls the function, `python_shell` is true by default. Without this property
    /// it is false by default there, as in Salt.
    pub has_shell_in_templates: bool,
    /// The job's output is returned as it was printed, even where it repeats a secret argument.
    pub has_raw_output: bool,
    /// After a state or a module has called the function, the run collects the grains again.
    pub changes_grains: bool,
}

/// Whether a pillar template may call a function. Pillar is rendered on the master.
#[derive(Clone, Copy, PartialEq)]
pub enum InPillar {
    Never,
    /// The function changes nothing, and runs no command of the caller's choice.
    Always,
    /// Only if the master's config has `pillar_allow_cmd: true`.
    IfCommandsAllowed,
}

impl Function {
    pub const fn in_pillar(self, in_pillar: InPillar) -> Self {
        Self { in_pillar, ..self }
    }

    pub const fn in_lint(self, in_lint: InLint) -> Self {
        Self { in_lint, ..self }
    }

    pub const fn with_raw_output(self) -> Self {
        Self { has_raw_output: true, ..self }
    }

    pub const fn changes_grains(self) -> Self {
        Self { changes_grains: true, ..self }
    }

    pub const fn job_only(self) -> Self {
        Self { is_job_only: true, ..self }
    }

    pub const fn exit_status_is_a_value(self) -> Self {
        Self { is_exit_status_a_value: true, ..self }
    }

    pub const fn with_shell_in_templates(self) -> Self {
        Self { has_shell_in_templates: true, ..self }
    }
}

/// Declares a [`Function`] from its name, a `fn(Arguments) -> Result<Prepared, String>`, and the
/// summary that `brine doc` shows.
#[macro_export]
macro_rules! function {
    ($name:literal, $function:path, $summary:literal) => {{
        fn parameters() -> &'static [$crate::binder::Parameter] {
            static PARAMETERS: std::sync::OnceLock<Vec<$crate::binder::Parameter>> =
                std::sync::OnceLock::new();
            PARAMETERS.get_or_init(|| $crate::binder::parameters($function))
        }
        $crate::Function {
            name: $name,
            summary: $summary,
            parameters,
            prepare: |call| $crate::binder::apply($function, parameters(), call),
            in_pillar: $crate::InPillar::Never,
            in_lint: $crate::lint::InLint::TEXT,
            has_raw_output: false,
            changes_grains: false,
            is_job_only: false,
            is_exit_status_a_value: false,
            has_shell_in_templates: false,
        }
    }};
}

/// A call whose arguments are checked, with what it needs to run.
#[allow(clippy::large_enum_variant)]
pub enum Prepared {
    /// The outcome is known already, such as a rejection, and the call has had no effect.
    Answer(Outcome),
    /// The return value is computed from the grains alone, so the call needs no process.
    Reading(Box<dyn FnOnce(Json) -> Json>),
    /// One command, which runs under a supervisor.
    Run(CommandSpec),
    /// Rust code, which runs in a worker process under a supervisor. A closure cannot be sent to
    /// another process, so the worker prepares the call again to get it.
    Work(CommandSpec, Work),
}

/// What the minion does with a call: answer at once, or start a supervisor.
#[allow(clippy::large_enum_variant)]
pub enum Next {
    Answer(Outcome),
    Run(CommandSpec),
}

fn answer(value: Json) -> Outcome {
    Outcome { duration_ms: Some(0), ..brine_exec::outcome(Ok(value)) }
}

impl Prepared {
    /// Work for a worker that gives a return value. `command` has the settings of its supervisor.
    pub fn work(
        command: CommandSpec,
        work: impl FnOnce(&Executor) -> brine_exec::Result<Json> + 'static,
    ) -> Self {
        Self::work_for_outcome(command, |executor| brine_exec::outcome(work(executor)))
    }

    /// Like [`work`](Self::work), for work that gives the whole outcome.
    pub fn work_for_outcome(
        command: CommandSpec,
        work: impl FnOnce(&Executor) -> Outcome + 'static,
    ) -> Self {
        Self::Work(
            CommandSpec { returns: Returns::Reply.into(), log_level: "debug".into(), ..command },
            Box::new(work),
        )
    }

    /// A call that succeeds at once with this value.
    pub fn value(value: impl Into<Json>) -> Self {
        Self::Answer(answer(value.into()))
    }

    /// Answers the call if it needs no process. `grains` is called only if the call reads them.
    pub fn into_next(self, grains: impl FnOnce() -> Json) -> Next {
        match self {
            Self::Answer(outcome) => Next::Answer(outcome),
            Self::Reading(read) => Next::Answer(answer(read(grains()))),
            Self::Run(command) | Self::Work(command, _) => Next::Run(command),
        }
    }
}

/// Prepares work for a worker with default settings. Even a function that only reads the host uses
/// a worker, so that a disk or a name service that hangs cannot hold up the minion.
pub fn in_worker(
    work: impl FnOnce(&Executor) -> brine_exec::Result<Json> + 'static,
) -> Result<Prepared, String> {
    Ok(Prepared::work(CommandSpec::default(), work))
}
