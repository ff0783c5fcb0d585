//! `test.*`: functions that check a minion and change nothing.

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
    /// Seconds, or a duration such as `2m`.
    length: Seconds,
}

/// Goes through a supervisor, so that it can time out, be cancelled and outlive its minion.
pub fn sleep(Sleep { length }: Sleep) -> Result<Prepared, String> {
    let argv = vec!["/bin/sleep".into(), length.0.as_secs_f64().to_string()];
    Ok(Prepared::Run(CommandSpec { argv, returns: Returns::True.into(), ..CommandSpec::default() }))
}
