//! The `brine` binary: it parses a command line, carries it out, and displays the result.
//!
//! `route` and `args` parse, `commands` carries out, and `display` prints. The same binary also
//! serves as Brine's internal processes, such as the supervisor: see [`main`].

mod args;
mod bootstrap;
mod commands;
mod completion;
mod demo;
mod display;
mod failure;
mod install;
mod route;
mod runtime;
mod services;
mod shell;

use std::ffi::OsString;
use std::process::ExitCode;

use brine_exec::{supervisor, worker};
use brine_modules::REGISTRY;
use brine_pillar::renderer;
use clap::CommandFactory;

pub use completion::script as completion_script;
use failure::{Exit, Failure};
use services::respawner;

/// Brine starts its internal processes by running its own binary with a special `argv[0]`. Any
/// other name means that a user has typed a command.
pub fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    match arguments.first().and_then(|name| name.to_str()) {
        Some(supervisor::NAME) => return supervisor::main(),
        Some(worker::NAME) => {
            return worker::main(|call, program| REGISTRY.find_work(call, program));
        }
        Some(renderer::NAME) => return renderer::main(&REGISTRY),
        Some(respawner::NAME) => return respawner::main(),
        _ => {}
    }
    completion::answer_if_asked(grammar);
    match route::parse(arguments).and_then(commands::execute) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => report(failure),
    }
}

/// Prints the failure's message, and returns its exit status.
fn report(failure: Failure) -> ExitCode {
    match failure.exit {
        _ if failure.message.is_empty() => {}
        Exit::NoMatch | Exit::Interrupted => display::note(&failure.message),
        _ => display::note(&format!("error: {}", failure.message)),
    }
    ExitCode::from(failure.exit as u8)
}

/// One clap command with both a job's flags and every subcommand, for man pages and completions.
/// Parsing does not use it: `route` chooses one of two separate parsers.
pub fn grammar() -> clap::Command {
    let subcommands: Vec<_> = args::CommandArgs::command().get_subcommands().cloned().collect();
    (args::JobArgs::command().mut_args(|arg| {
        let is_shared = arg.get_id() == "dir";
        arg.global(is_shared)
    }))
    .subcommands(subcommands)
    .subcommand_negates_reqs(true)
    .disable_help_subcommand(true)
}
