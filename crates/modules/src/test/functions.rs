//! The `test` functions, which check a minion and change nothing.

use brine_exec::spec::{CommandSpec, Returns};
use brine_module_api::Prepared;
use brine_module_api::types::{Nothing, Seconds};
use schemars::JsonSchema;
use serde::Deserialize;

pub fn ping(_: Nothing) -> Result<Prepared, String> {
    Ok(Prepared::value(true))
}

pub fn version(_: Nothing) -> Result<Prepared, String> {
    Ok(Prepared::value(brine_messages::VERSION))
}

#[derive(Deserialize, JsonSchema)]
pub struct Echo {
    /// The text to return.
    text: String,
}

pub fn echo(Echo { text }: Echo) -> Result<Prepared, String> {
    Ok(Prepared::value(text.as_str()))
}

#[derive(Deserialize, JsonSchema)]
pub struct Sleep {
    /// How long to wait: seconds, or a duration with a unit such as `2m`.
    length: Seconds,
}

/// Runs a real `sleep` under a supervisor, so that the run can time out, be cancelled and outlive
/// the minion's process like any other.
pub fn sleep(Sleep { length }: Sleep) -> Result<Prepared, String> {
    let argv = vec!["/bin/sleep".into(), length.0.as_secs_f64().to_string()];
    Ok(Prepared::Run(CommandSpec { argv, returns: Returns::True.into(), ..CommandSpec::default() }))
}
