//! The function `config.get`.

use brine_apply::tree::Choice;
use brine_module_api::{Prepared, in_worker};
use brine_sls::Keywords;
use brine_sls::secrets::{is_secret_name, mask_named};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::pillar::functions::look_up;

#[derive(Deserialize, JsonSchema)]
pub struct Setting {
    /// The key to look up. Colons separate the levels of a nested one: `db:port`.
    key: String,
    /// The value to return if there is no such key. Default: empty text.
    default: Option<Json>,
}

pub fn get(Setting { key, default }: Setting) -> Result<Prepared, String> {
    let args = [json!(key), default.unwrap_or(json!(""))];
    in_worker(move |executor| {
        let value = look_up(executor, "config.get", &args, &Keywords::new(), Choice::default())?;
        let name = key.split(':').find(|part| is_secret_name(part)).unwrap_or_default();
        Ok(if executor.is_nested() { value } else { mask_named(name, value) })
    })
}
