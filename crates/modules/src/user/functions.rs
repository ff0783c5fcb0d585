//! The `user` functions.

use brine_module_api::{Prepared, in_worker};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
pub struct Name {
    /// The user's name.
    name: String,
}

pub fn info(Name { name }: Name) -> Result<Prepared, String> {
    in_worker(move |_| super::info::of(&name).map_err(|error| error.reason.into()))
}
