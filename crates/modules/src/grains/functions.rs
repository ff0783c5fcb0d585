//! `grains.*`

use std::fs::{self, File};
use std::path::Path;

use brine_config::grains::{self as given, Grains};
use brine_exec::master::client::MasterClient;
use brine_module_api::disk::Text;
use brine_module_api::types::{Nothing, Words};
use brine_module_api::{Prepared, in_worker};
use brine_sls::{data, yaml};
use brine_sys::files::At;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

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

/// The lines of a key at the top of the file, without the comments before the next one.
fn lines_of(text: &Text, key: &str) -> Option<std::ops::Range<usize>> {
    let yaml::Kind::Map(entries) = yaml::parse(&text.with_lf()).ok()?.kind else { return None };
    let mut keys = entries.iter().map(|(own, _)| own).skip_while(|own| own.name != key);
    let start = keys.next()?.line.saturating_sub(1);
    let next = keys.next().map_or(usize::MAX, |next| next.line.saturating_sub(1));
    let lines = text.lines().enumerate().take(next).skip(start);
    let (last, _) = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')).last()?;
    Some(start..last + 1)
}

fn holds(text: &Text, all: &Json) -> bool {
    let read = |node: yaml::Node| if node.is_null() { json!({}) } else { node.to_json() };
    yaml::parse(&text.with_lf()).is_ok_and(|node| read(node) == *all)
}

/// Rewrites only the lines of `key`, so that comments and the other grains stay as they are written.
fn save(path: &Path, key: &str, all: Grains) -> brine_exec::Result<()> {
    let entry = all.get(key).map(|value| yaml::emit(&json!({key: value}))).unwrap_or_default();
    let all = Json::from(all);
    let mut text = Text::read(path).map_err(|fault| fault.reason)?.unwrap_or_default();
    if holds(&text, &all) {
        return Ok(());
    }
    match lines_of(&text, key) {
        Some(lines) => text.splice(lines, entry.lines()),
        None => text.extend(entry.lines()),
    }
    // In a map between braces, or one with anchors, a key has no lines of its own.
    if !holds(&text, &all) {
        text.splice(0..usize::MAX, yaml::emit(&all).lines());
    }
    Ok(text.save(path).map_err(|fault| fault.reason)?)
}

/// Returns `{key: new}`.
fn edit(
    key: String,
    change: impl FnOnce(Option<Json>) -> Result<Option<Json>, String> + 'static,
) -> Result<Prepared, String> {
    if key == "id" {
        return Err("The grain `id` is the minion's id, and cannot be changed.".into());
    }
    in_worker(move |executor| {
        let (minion, describe) = (executor.minion(), |error| format!("{error}."));
        let (dir, path) = (minion.config_dir(), given::file(minion.config_dir()));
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
            set.shift_remove(&key)
                .or_else(|| brine_grains::collect(minion).ok()?.get(&key).cloned()),
        )?;
        set.extend(new.clone().map(|new| (key.clone(), new)));
        brine_grains::check(&brine_grains::core(minion).into_iter().chain(set.clone()).collect())?;
        save(&path, &key, set)?;
        drop(turn);
        MasterClient::reload_grains(minion)?;
        Ok(json!({key: new}))
    })
}
