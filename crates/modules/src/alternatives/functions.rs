//! `alternatives.*`

use brine_module_api::{Prepared, in_worker};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
pub struct Alternative {
    /// For example `editor`.
    name: String,
}

pub fn show_current(Alternative { name }: Alternative) -> Result<Prepared, String> {
    in_worker(move |_| {
        let target = std::fs::read_link(format!("/etc/alternatives/{name}"));
        Ok(target.map_or(false.into(), |path| path.to_string_lossy().into()))
    })
}
