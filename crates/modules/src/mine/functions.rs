//! The `mine` functions: results that a minion shares with the others, through the master.

use brine_apply::tree::{self, Choice, Opened};
use brine_exec::context::MasterAccess;
use brine_exec::master::client::{MasterClient, unexpected};
use brine_exec::{Executor, Failure};
use brine_messages::limits::{KIB, MINE};
use brine_messages::v1::{
    self, ChangeMine, GetMine, Mine, MineEntry, worker_request, worker_response,
};
use brine_module_api::types::{Keywords, Nothing, VarArgs};
use brine_module_api::{Prepared, in_worker};
use brine_sls::pillar::Merging;
use brine_sls::secrets::{is_secret_name, mask_named};
use brine_sls::target::kind_named;
use brine_sls::{Keywords as Map, data};
use prost::Message;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::REGISTRY;

/// A value as text. The items of a list get commas between them.
fn comma_separated(value: &Json) -> String {
    match value {
        Json::Array(items) => {
            items.iter().map(brine_sls::python::text).collect::<Vec<_>>().join(",")
        }
        other => brine_sls::python::text(other),
    }
}

fn target(expression: &Json, kind: Option<&str>) -> Result<v1::Target, String> {
    let kind = kind_named(kind.unwrap_or("glob"))?.into();
    Ok(v1::Target { kind, expression: comma_separated(expression), ..v1::Target::default() })
}

#[derive(Deserialize, JsonSchema)]
pub struct Get {
    /// The target that selects the minions whose entries to return, such as `web*`.
    tgt: Json,
    /// The entry's name. For several names, with commas between them or as a list, the result is a
    /// map by name, and then by minion.
    fun: Json,
    /// The kind of target in `tgt`: `glob`, `list`, `pcre`, `grain`, `grain_pcre`, `ipcidr`,
    /// `nodegroup` or `compound`. Default `glob`.
    tgt_type: Option<String>,
    /// Leave out this minion's own entries. Default false.
    #[serde(default)]
    exclude_minion: bool,
}

pub fn get(Get { tgt, fun, tgt_type, exclude_minion }: Get) -> Result<Prepared, String> {
    let names: Vec<String> = comma_separated(&fun).split(',').map(String::from).collect();
    let request =
        GetMine { target: Some(target(&tgt, tgt_type.as_deref())?), names: names.clone() };
    in_worker(move |executor| {
        // With no master, nothing has been shared.
        if executor.minion().master_access() == MasterAccess::Local {
            return Ok(json!({}));
        }
        let worker_response::Body::Data(json) = MasterClient::open(executor.minion())?
            .request(worker_request::Body::GetMine(request))?
        else {
            return Err(unexpected());
        };
        let mut found: Map = serde_json::from_slice(&json).map_err(|_| unexpected())?;
        if exclude_minion {
            for entries in found.values_mut().filter_map(Json::as_object_mut) {
                entries.shift_remove(&executor.minion().id);
            }
        }
        Ok(match &names[..] {
            [name] if !fun.is_array() => found.remove(name).unwrap_or(json!({})),
            _ => found.into(),
        })
    })
}

/// Calls the function of the entry `name`. The keywords `mine_function`, `allow_tgt` and
/// `allow_tgt_type` are for the mine, and the function does not get them.
fn collect_entry(
    opened: &Opened,
    name: &str,
    args: Vec<Json>,
    mut keywords: Map,
) -> Result<MineEntry, String> {
    let [function, readers, kind] =
        ["mine_function", "allow_tgt", "allow_tgt_type"].map(|key| keywords.shift_remove(key));
    let readers = readers
        .map(|readers| target(&readers, kind.as_ref().and_then(Json::as_str)))
        .transpose()?;
    let function = function.as_ref().and_then(Json::as_str).unwrap_or(name);
    if function.starts_with("mine.") {
        return Err("the mine cannot hold its own functions".into());
    }
    // As in `pillar.get db:password`, the key that is looked up may be a secret's name.
    let key = args.first().or(keywords.get("key")).and_then(Json::as_str).unwrap_or_default();
    let key = key.split(':').find(|part| is_secret_name(part)).unwrap_or_default().to_owned();
    // Blank secrets, since the master stores the mine unencrypted and other minions read it.
    let value = brine_exec::secrets::blank_data(data::untyped(
        opened.caller.at(&opened.tree.view("base")).value(function, args, keywords)?,
    ));
    Ok(MineEntry { value: Some(mask_named(&key, value).into()), readers })
}

fn change(executor: &Executor, change: ChangeMine) -> brine_exec::Result<Json> {
    if change.encoded_len() > MINE {
        return Err(format!("A minion's mine may hold {} KiB at most.", MINE / KIB).into());
    }
    MasterClient::open(executor.minion())?
        .request(worker_request::Body::ChangeMine(change))
        .map(|_| true.into())
}

#[derive(Deserialize, JsonSchema)]
pub struct Send {
    /// The entry's name, which is also the function to call unless `mine_function=` names one.
    name: String,
    /// Further positional arguments are passed to the function.
    #[serde(default)]
    args: VarArgs,
    /// Any other keyword is passed to the function, except `mine_function=`, and `allow_tgt=` and
    /// `allow_tgt_type=`, which give a target for the minions that may read the entry.
    #[serde(default)]
    kwargs: Keywords,
}

pub fn send(Send { name, args, kwargs }: Send) -> Result<Prepared, String> {
    in_worker(move |executor| {
        let opened = tree::open_leniently(&REGISTRY, executor, Choice::default())?;
        let entry =
            collect_entry(&opened, &name, args.0.into_iter().map(Json::from).collect(), kwargs.0)?;
        change(
            executor,
            ChangeMine {
                add: Some(Mine { entries: [(name, entry)].into() }),
                ..ChangeMine::default()
            },
        )
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct Update {
    /// First delete all of this minion's entries. Default false.
    #[serde(default)]
    clear: bool,
    /// A map of entries' names to their functions' arguments, to use instead of the
    /// `mine_functions` of the config and the pillar.
    mine_functions: Option<Map>,
}

/// The `mine_functions` of the pillar and of the minion's config, which wins.
fn configured(executor: &Executor, opened: &Opened) -> brine_exec::Result<Json> {
    if let Some(reason) = &opened.caller.pillar_error {
        return Err(reason.as_str().into());
    }
    let mut all = opened.tree.facts().pillar.get("mine_functions").cloned().unwrap_or(json!({}));
    let own = executor.minion().config()?.opts.remove("mine_functions").filter(Json::is_object);
    Merging { overwrites: true, merges_lists: false }.merge(&mut all, own.unwrap_or(json!({})));
    Ok(all)
}

/// The entries that work are stored even if others fail.
pub fn update(Update { clear, mine_functions }: Update) -> Result<Prepared, String> {
    in_worker(move |executor| {
        let opened = tree::open_leniently(&REGISTRY, executor, Choice::default())?;
        let Json::Object(all) = mine_functions
            .map_or_else(|| configured(executor, &opened), |given| Ok(given.into()))?
        else {
            return Err(String::from("The pillar's mine_functions must be a map.").into());
        };
        let mut mine = Mine::default();
        let mut failures = Vec::new();
        for (name, definition) in all {
            let items = if let Json::Array(items) = definition { items } else { vec![definition] };
            let (maps, args): (Vec<_>, Vec<_>) =
                items.into_iter().filter(|item| !item.is_null()).partition(Json::is_object);
            let keywords = maps.iter().filter_map(Json::as_object).flat_map(Map::clone).collect();
            match collect_entry(&opened, &name, args, keywords) {
                Ok(entry) => drop(mine.entries.insert(name, entry)),
                Err(reason) => {
                    failures.push(format!("The mine's `{name}` is not updated: {reason}"))
                }
            }
        }
        if clear || !mine.entries.is_empty() {
            change(executor, ChangeMine { clear, add: Some(mine), remove: Vec::new() })?;
        }
        if failures.is_empty() { Ok(true.into()) } else { Err(Failure::from(failures.join("\n"))) }
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct Delete {
    /// The name of the entry to delete.
    fun: String,
}

pub fn delete(Delete { fun }: Delete) -> Result<Prepared, String> {
    in_worker(move |executor| {
        change(executor, ChangeMine { remove: vec![fun], ..ChangeMine::default() })
    })
}

pub fn flush(_: Nothing) -> Result<Prepared, String> {
    in_worker(|executor| change(executor, ChangeMine { clear: true, ..ChangeMine::default() }))
}
