//! How a function is declared, and what it returns.

use brine_exec::Executor;
use brine_exec::spec::{CommandSpec, Returns};
use brine_exec::worker::Work;
use brine_messages::v1::{Call, Outcome};
use serde_json::Value as Json;

use crate::binder::Parameter;

/// A function that a job, a template or a state can call. [`function!`](crate::function!) makes one.
pub struct Function {
    pub name: &'static str,
    pub summary: &'static str,
    /// Read from the struct of its arguments.
    pub parameters: fn() -> &'static [Parameter],
    /// Binds and checks a call's arguments, and has no effect. An error rejects the run.
    pub prepare: fn(&Call) -> Result<Prepared, String>,
    pub in_pillar: InPillar,
    /// No template, state or other function may call it.
    pub is_job_only: bool,
    /// To a template, a command's failure is a value to look at, and not an error.
    pub is_exit_status_a_value: bool,
    /// In a template it has a shell by default. As in Salt, other commands have none there.
    pub has_shell_in_templates: bool,
}

/// Whether a pillar template may call a function. Pillar is rendered on the master.
#[derive(Clone, Copy, PartialEq)]
pub enum InPillar {
    Never,
    /// It changes nothing, and runs no command of the caller's choice.
    Always,
    /// Only with `pillar_allow_cmd: true`.
    IfCommandsAllowed,
}

impl Function {
    pub const fn in_pillar(self, in_pillar: InPillar) -> Self {
        Self { in_pillar, ..self }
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
            is_job_only: false,
            is_exit_status_a_value: false,
            has_shell_in_templates: false,
        }
    }};
}

/// What a call needs, by its function.
#[allow(clippy::large_enum_variant)]
pub enum Prepared {
    /// Nothing: it is over already, and had no effect.
    Answer(Outcome),
    /// Only the grains.
    Reading(Box<dyn FnOnce(Json) -> Json>),
    /// A supervisor.
    Run(CommandSpec),
    /// A supervisor and a worker. The worker prepares the call again, and does the work.
    Work(CommandSpec, Work),
}

/// What the minion does about a call.
#[allow(clippy::large_enum_variant)]
pub enum Next {
    Answer(Outcome),
    Run(CommandSpec),
}

fn answer(value: Json) -> Outcome {
    Outcome { duration_ms: Some(0), ..brine_exec::outcome(Ok(value)) }
}

impl Prepared {
    pub fn work(
        plan: CommandSpec,
        work: impl FnOnce(&Executor) -> brine_exec::Result<Json> + 'static,
    ) -> Self {
        Self::work_for_outcome(plan, |executor| brine_exec::outcome(work(executor)))
    }

    pub fn work_for_outcome(
        plan: CommandSpec,
        work: impl FnOnce(&Executor) -> Outcome + 'static,
    ) -> Self {
        Self::Work(
            CommandSpec { returns: Returns::Reply.into(), log_level: "debug".into(), ..plan },
            Box::new(work),
        )
    }

    pub fn value(value: impl Into<Json>) -> Self {
        Self::Answer(answer(value.into()))
    }

    pub fn settle(self, grains: impl FnOnce() -> Json) -> Next {
        match self {
            Self::Answer(outcome) => Next::Answer(outcome),
            Self::Reading(read) => Next::Answer(answer(read(grains()))),
            Self::Run(plan) | Self::Work(plan, _) => Next::Run(plan),
        }
    }
}

/// For a function that needs a worker and no more. Even one that only reads takes one, as a disk
/// or a name service that hangs must not hold up the minion.
pub fn in_worker(
    work: impl FnOnce(&Executor) -> brine_exec::Result<Json> + 'static,
) -> Result<Prepared, String> {
    Ok(Prepared::work(CommandSpec::default(), work))
}
