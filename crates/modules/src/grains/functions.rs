//! The `grains` functions, which read the grains and edit the minion's `grains` file.

use brine_config::grains::Grains;
use brine_module_api::types::{Nothing, VarArgs};
use brine_module_api::{Prepared, in_worker};
use brine_sls::data;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::provider;

fn reading(read: impl FnOnce(Json) -> Json + 'static) -> Result<Prepared, String> {
    Ok(Prepared::Reading(Box::new(read)))
}

pub fn items(_: Nothing) -> Result<Prepared, String> {
    reading(|grains| grains)
}

pub fn ls(_: Nothing) -> Result<Prepared, String> {
    reading(|mut grains| {
        grains.sort_all_objects();
        grains.as_object().into_iter().flat_map(Grains::keys).cloned().collect()
    })
}

#[derive(Deserialize, JsonSchema)]
struct Lookup {
    /// The value to return for a grain that is not set. Default: empty text.
    #[serde(default = "empty_text")]
    default: Json,
    /// The text that separates the levels of a nested grain's name. Default `:`.
    delimiter: Option<String>,
}

fn empty_text() -> Json {
    "".into()
}

impl Lookup {
    fn find(&self, grains: &Json, key: &str) -> Json {
        data::traverse(grains, key, self.delimiter.as_deref().unwrap_or(":"))
            .unwrap_or(&self.default)
            .clone()
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Get {
    /// The grain's name, or the path of a nested value such as `ip4_interfaces:eth0:0`.
    key: String,
    #[serde(flatten)]
    lookup: Lookup,
}

pub fn get(Get { key, lookup }: Get) -> Result<Prepared, String> {
    reading(move |grains| lookup.find(&grains, &key))
}

#[derive(Deserialize, JsonSchema)]
pub struct Item {
    /// The grains' names or the paths of nested values, as positional arguments. At most 1000.
    #[serde(default)]
    keys: VarArgs,
    #[serde(flatten)]
    lookup: Lookup,
}

pub fn item(Item { keys: VarArgs(keys), lookup }: Item) -> Result<Prepared, String> {
    if keys.len() > 1000 {
        return Err("grains.item takes 1000 names at most: use grains.items.".into());
    }
    reading(move |grains| keys.iter().map(|key| (key, lookup.find(&grains, key))).collect())
}

#[derive(Deserialize, JsonSchema)]
pub struct Setting {
    /// The name of a top-level grain.
    key: String,
    /// The value to set, append or remove, in YAML. `grains.append` adds each item of a list.
    val: Json,
}

pub fn setval(Setting { key, val }: Setting) -> Result<Prepared, String> {
    edit(key, |_| Ok(Some(val)))
}

pub fn append(Setting { key, val }: Setting) -> Result<Prepared, String> {
    edit_list(key, |list| {
        for item in val.as_array().cloned().unwrap_or_else(|| vec![val]) {
            if !list.contains(&item) {
                list.push(item);
            }
        }
    })
}

pub fn remove(Setting { key, val }: Setting) -> Result<Prepared, String> {
    edit_list(key, move |list| list.retain(|item| *item != val))
}

#[derive(Deserialize, JsonSchema)]
pub struct Key {
    /// The name of a top-level grain.
    key: String,
}

pub fn delval(Key { key }: Key) -> Result<Prepared, String> {
    edit(key, |_| Ok(Some(Json::Null)))
}

pub fn delkey(Key { key }: Key) -> Result<Prepared, String> {
    edit(key, |_| Ok(None))
}

/// Edits a grain that is a list. One that is not set counts as an empty list.
fn edit_list(
    key: String,
    change: impl FnOnce(&mut Vec<Json>) + 'static,
) -> Result<Prepared, String> {
    edit(key, |old| match old.filter(|old| !old.is_null()).unwrap_or(json!([])) {
        Json::Array(mut list) => {
            change(&mut list);
            Ok(Some(list.into()))
        }
        _ => Err("This grain is not a list: make it one with grains.setval.".into()),
    })
}

/// Prepares an edit of one grain, which returns `{key: new_value}`.
fn edit(
    key: String,
    change: impl FnOnce(Option<Json>) -> Result<Option<Json>, String> + 'static,
) -> Result<Prepared, String> {
    if key == "id" {
        return Err("The grain `id` is the minion's id, and cannot be changed.".into());
    }
    in_worker(move |executor| {
        let new = provider::edit(executor.minion(), &key, change)?;
        Ok(json!({key: new}))
    })
}
