//! The `brine` binary: its arguments, and what it shows.

mod args;
mod commands;
mod demo;
mod display;
mod failure;
mod route;

use std::ffi::OsString;
use std::process::ExitCode;

use brine_minion::runner;

pub fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    if arguments.first().is_some_and(|name| name == runner::NAME) {
        return runner::main();
    }
    match route::parse(arguments).and_then(commands::execute) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => failure.report(),
    }
}
