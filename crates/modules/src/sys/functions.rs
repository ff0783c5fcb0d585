//! The `sys` functions, which describe the registry's functions.

use brine_module_api::types::VarArgs;
use brine_module_api::{Prepared, reference};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::REGISTRY;

#[derive(Deserialize, JsonSchema)]
pub struct Names {
    /// The functions to include, as positional arguments: names of functions or of modules, or
    /// globs. Default: all.
    #[serde(default)]
    names: VarArgs,
}

pub fn doc(Names { names }: Names) -> Result<Prepared, String> {
    Ok(Prepared::value(serde_json::Value::from_iter(reference::functions::manual(
        &REGISTRY, &names.0,
    ))))
}

pub fn list_functions(Names { names }: Names) -> Result<Prepared, String> {
    let all = REGISTRY.function_names();
    let mut names: Vec<&str> = all.filter(|name| reference::is_selected(&names.0, name)).collect();
    names.sort();
    Ok(Prepared::value(names))
}
