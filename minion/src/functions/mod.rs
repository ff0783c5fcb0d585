//! The functions that a job can call. Each is a Rust function of one typed struct, from which
//! come its arguments' names, types, errors and reference page.

pub(crate) mod binding;
pub(crate) mod cmd;
mod cp;
mod event;
mod file;
mod grains;
pub(crate) mod http;
mod mine;
pub(crate) mod module;
mod network;
mod pillar;
mod pkg;
pub(crate) mod pkg_arguments;
mod queries;
pub(crate) mod reference;
mod saltutil;
mod service;
mod state;
mod status;
mod system;
mod table;
mod test;
pub(crate) mod types;
mod user;

use brine_proto::v1::{Call, Module, Outcome};
use brine_sls::suggest;
use serde_json::Value as Json;

use crate::plan::{Plan, Returns};
use crate::worker::{self, Shell};
pub use reference::{manual, reference};
use table::FUNCTIONS;

/// What a call needs, by its function.
#[allow(clippy::large_enum_variant)]
pub enum Prepared {
    /// Nothing: it is over already, and had no effect.
    Answer(Outcome),
    /// Only the grains.
    Reading(Box<dyn FnOnce(Json) -> Json>),
    /// A runner.
    Run(Plan),
    /// A runner and a worker. The worker prepares the call again, and does the work.
    Work(Plan, Box<dyn FnOnce(&Shell) -> Outcome>),
}

/// What the minion does about a call.
#[allow(clippy::large_enum_variant)]
pub enum Next {
    Answer(Outcome),
    Run(Plan),
}

fn answer(value: Json) -> Outcome {
    Outcome { duration_ms: Some(0), ..worker::outcome(Ok(value)) }
}

impl Prepared {
    fn work(plan: Plan, work: impl FnOnce(&Shell) -> worker::Result<Json> + 'static) -> Self {
        Self::work_for_outcome(plan, |shell| worker::outcome(work(shell)))
    }

    fn work_for_outcome(plan: Plan, work: impl FnOnce(&Shell) -> Outcome + 'static) -> Self {
        Self::Work(
            Plan { returns: Returns::Reply.into(), log_level: "debug".into(), ..plan },
            Box::new(work),
        )
    }

    fn value(value: impl Into<Json>) -> Self {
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
fn in_worker(
    work: impl FnOnce(&Shell) -> worker::Result<Json> + 'static,
) -> Result<Prepared, String> {
    Ok(Prepared::work(Plan::default(), work))
}

pub fn names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.iter().map(|function| function.name)
}

/// The names of a function's arguments.
pub fn keywords(name: &str) -> Vec<String> {
    let function = FUNCTIONS.iter().find(|function| function.name == name);
    function
        .into_iter()
        .flat_map(|function| (function.parameters)())
        .map(|parameter| parameter.name)
        .collect()
}

/// Checks a call, and has no effect. The minion's own functions win over a module's.
pub fn prepare(call: &Call, module: Option<Module>) -> Prepared {
    let result = match (FUNCTIONS.iter().find(|function| function.name == call.function), &module) {
        (Some(function), _) => (function.prepare)(call),
        _ if pillar::is_of_templates(&call.function) => pillar::as_in_template(call),
        (None, Some(module)) => module::call(module, call),
        (None, None) => {
            Err(format!("'{}' is not available: {}", call.function, advice(&call.function)))
        }
    };
    match result {
        Ok(Prepared::Work(plan, work)) => {
            Prepared::Work(Plan { call: Some(call.clone()), module, ..plan }, work)
        }
        Ok(prepared) => prepared,
        Err(reason) => {
            Prepared::Answer(Outcome::rejected(crate::secrets::blank_rejection(call, &reason)))
        }
    }
}

/// For a function that there is not.
pub fn advice(function: &str) -> String {
    let module = function.split('.').next().unwrap_or_default();
    let siblings: Vec<&str> =
        names().filter(|name| name.split('.').next() == Some(module)).collect();
    match suggest::closest(function, names().chain(brine_sls::template_functions())) {
        Some(name) => format!("did you mean `{name}`?"),
        None if siblings.is_empty() => "`brine doc` lists the functions.".into(),
        None => format!("this version has {}.", siblings.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use brine_sls::secrets::calls::{is_secret_argument, secret_at};

    use super::*;

    #[test]
    fn the_master_knows_the_position_of_every_secret_argument() {
        for function in FUNCTIONS {
            let parameters = (function.parameters)();
            for (position, name) in binding::positional_names(&parameters).enumerate() {
                let expected = Some(name).filter(|name| is_secret_argument(name));
                assert_eq!(secret_at(function.name, position), expected, "{}", function.name);
            }
        }
    }
}
