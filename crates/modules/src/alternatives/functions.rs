//! The functions of `alternatives`.

use brine_module_api::{Prepared, in_worker};
use schemars::JsonSchema;
use serde::Deserialize;

use super::provider;

#[derive(Deserialize, JsonSchema)]
pub struct Alternative {
    /// The name of the group of alternatives, such as `editor`.
    name: String,
}

pub fn show_current(Alternative { name }: Alternative) -> Result<Prepared, String> {
    in_worker(move |_| Ok(provider::current_target(&name).map_or(false.into(), Into::into)))
}
