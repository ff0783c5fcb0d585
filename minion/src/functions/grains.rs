//! `grains.*`

use std::fs::{self, File};
use std::io::Write;

use brine_config::grains::{self as given, Grains};
use brine_files::Landing;
use brine_proto::files::At;
use brine_sls::{data, yaml};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::types::{Nothing, Words};
use super::{Prepared, in_worker};
use crate::grains;
use crate::worker::line::Line;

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
    /// What to give for a grain that is not set. Default: empty text.
    #[serde(default = "empty_text")]
    default: Json,
    /// What stands between the parts of a name. Default `:`.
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
    /// A name, or a path such as `ip4_interfaces:eth0:0`.
    key: String,
    #[serde(flatten)]
    lookup: Lookup,
}

pub fn get(Get { key, lookup }: Get) -> Result<Prepared, String> {
    reading(move |grains| lookup.find(&grains, &key))
}

#[derive(Deserialize, JsonSchema)]
pub struct Item {
    /// Every positional argument: names, or paths.
    #[serde(default)]
    keys: Words,
    #[serde(flatten)]
    lookup: Lookup,
}

pub fn item(Item { keys: Words(keys), lookup }: Item) -> Result<Prepared, String> {
    if keys.len() > 1000 {
        return Err("grains.item takes 1000 names at most: use grains.items.".into());
    }
    reading(move |grains| keys.iter().map(|key| (key, lookup.find(&grains, key))).collect())
}

#[derive(Deserialize, JsonSchema)]
pub struct Setting {
    /// The grain's name.
    key: String,
    /// Any value, in YAML.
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
    /// The grain's name.
    key: String,
}

pub fn delval(Key { key }: Key) -> Result<Prepared, String> {
    edit(key, |_| Ok(Some(Json::Null)))
}

pub fn delkey(Key { key }: Key) -> Result<Prepared, String> {
    edit(key, |_| Ok(None))
}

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

/// Returns `{key: new}`.
fn edit(
    key: String,
    change: impl FnOnce(Option<Json>) -> Result<Option<Json>, String> + 'static,
) -> Result<Prepared, String> {
    if key == "id" {
        return Err("The grain `id` is the minion's id, and cannot be changed.".into());
    }
    in_worker(move |shell| {
        let (home, describe) = (shell.home(), |error| format!("{error}."));
        let (dir, path) = (home.config_dir(), given::file(home.config_dir()));
        if given::in_config(dir).map_err(describe)?.contains_key(&key) {
            return Err(format!(
                "The minion's config sets the grain {key:.80}, and would win: change it there."
            )
            .into());
        }
        fs::create_dir_all(dir).at("create", dir)?;
        let turn = File::open(dir).and_then(|lock| lock.lock().map(|()| lock)).at("lock", dir)?;
        let mut set = given::in_file(dir).map_err(describe)?;
        // A list from `_grains/` must not lose its other items.
        let new = change(
            set.shift_remove(&key).or_else(|| grains::collect(home).ok()?.get(&key).cloned()),
        )?;
        set.extend(new.clone().map(|new| (key.clone(), new)));
        grains::check(&grains::core(home).into_iter().chain(set.clone()).collect())?;
        let text = yaml::emit(&set.into());
        Landing::at(&path)
            .and_then(|place| place.write(0o644, |mut file| file.write_all(text.as_bytes())))
            .at("write", &path)?;
        drop(turn);
        Line::reload_grains(home)?;
        Ok(json!({key: new}))
    })
}
