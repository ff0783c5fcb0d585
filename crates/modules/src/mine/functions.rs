//! `mine.*`: results that a minion shares with the others, through the master.

use brine_apply::tree::{self, Choice};
use brine_exec::context::MasterAccess;
use brine_exec::master::client::{MasterClient, unexpected};
use brine_exec::{Executor, Failure};
use brine_messages::limits::{KIB, MINE};
use brine_messages::v1::{
    self, ChangeMine, GetMine, Mine, MineEntry, worker_request, worker_response,
};
use brine_module_api::calls::Caller;
use brine_module_api::types::{Keywords, Nothing, Words};
use brine_module_api::{Prepared, in_worker};
use brine_sls::Keywords as Map;
use brine_sls::pillar::Merging;
use brine_sls::secrets::{is_secret_name, mask_named};
use brine_sls::target::kind_named;
use prost::Message;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::REGISTRY;

/// Text, or a list for its parts between commas.
fn joined(value: &Json) -> String {
    match value {
        Json::Array(items) => {
            items.iter().map(brine_sls::python::text).collect::<Vec<_>>().join(",")
        }
        other => brine_sls::python::text(other),
    }
}

fn target(expression: &Json, kind: Option<&str>) -> Result<v1::Target, String> {
    let kind = kind_named(kind.unwrap_or("glob"))?.into();
    Ok(v1::Target { kind, expression: joined(expression), ..v1::Target::default() })
}

#[derive(Deserialize, JsonSchema)]
pub struct Get {
    /// The minions whose entries to return.
    tgt: Json,
    /// An entry's name. For several, with commas or as a list, the result is by name first.
    fun: Json,
    /// `glob`, `list`, `pcre`, `grain`, `grain_pcre`, `ipcidr`, `nodegroup` or `compound`. Default `glob`.
    tgt_type: Option<String>,
    /// Leave out this minion's own.
    #[serde(default)]
    exclude_minion: bool,
}

pub fn get(Get { tgt, fun, tgt_type, exclude_minion }: Get) -> Result<Prepared, String> {
    let names: Vec<String> = joined(&fun).split(',').map(String::from).collect();
    let ask = GetMine { target: Some(target(&tgt, tgt_type.as_deref())?), names: names.clone() };
    in_worker(move |executor| {
        // With no master, nothing has been shared.
        if executor.minion().master_access() == MasterAccess::Local {
            return Ok(json!({}));
        }
        let worker_response::Body::Data(json) =
            MasterClient::open(executor.minion())?.ask(worker_request::Body::GetMine(ask))?
        else {
            return Err(unexpected());
        };
        let mut found: Map = serde_json::from_slice(&json).map_err(|_| unexpected())?;
        for entries in found.values_mut().filter_map(Json::as_object_mut).filter(|_| exclude_minion)
        {
            entries.shift_remove(&executor.minion().id);
        }
        Ok(match &names[..] {
            [name] if !fun.is_array() => found.remove(name).unwrap_or(json!({})),
            _ => found.into(),
        })
    })
}

/// Calls the function of an entry. Three of the keywords are the mine's own.
fn dig(
    executor: &Executor,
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
    // The master stores the mine in clear, and other minions read it.
    let value = brine_exec::secrets::blank_data(
        Caller::new(&REGISTRY, executor).value(function, args, keywords)?,
    );
    Ok(MineEntry { value: Some(mask_named(&key, value).into()), readers })
}

fn change(executor: &Executor, change: ChangeMine) -> brine_exec::Result<Json> {
    if change.encoded_len() > MINE {
        return Err(format!("A minion's mine may hold {} KiB at most.", MINE / KIB).into());
    }
    MasterClient::open(executor.minion())?
        .ask(worker_request::Body::ChangeMine(change))
        .map(|_| true.into())
}

#[derive(Deserialize, JsonSchema)]
pub struct Send {
    /// The entry's name, which is the function to call unless `mine_function=` names one.
    name: String,
    /// The function's arguments.
    #[serde(default)]
    args: Words,
    /// The function's keywords. `allow_tgt=` and `allow_tgt_type=` say which minions may read the entry.
    #[serde(default)]
    kwargs: Keywords,
}

pub fn send(Send { name, args, kwargs }: Send) -> Result<Prepared, String> {
    in_worker(move |executor| {
        let entry = dig(executor, &name, args.0.into_iter().map(Json::from).collect(), kwargs.0)?;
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
    /// First delete all of this minion's entries.
    #[serde(default)]
    clear: bool,
    /// A map in place of the `mine_functions` of the config and the pillar.
    mine_functions: Option<Map>,
}

/// The config's go over the pillar's.
fn configured(executor: &Executor) -> brine_exec::Result<Json> {
    let mut tree = tree::open(&REGISTRY, executor, Choice::default())?.0;
    let mut all = tree
        .call("pillar.get", &[json!("mine_functions"), json!({})], &Map::new())
        .map_err(|error| error.to_string())?;
    let own = executor.minion().config()?.opts.remove("mine_functions").filter(Json::is_object);
    Merging { overwrites: true, merges_lists: false }.merge(&mut all, own.unwrap_or(json!({})));
    Ok(all)
}

/// The entries that work are stored even if others fail.
pub fn update(Update { clear, mine_functions }: Update) -> Result<Prepared, String> {
    in_worker(move |executor| {
        let Json::Object(all) =
            mine_functions.map_or_else(|| configured(executor), |given| Ok(given.into()))?
        else {
            return Err(String::from("The pillar's mine_functions must be a map.").into());
        };
        let (mut mine, mut failures) = (Mine::default(), Vec::new());
        for (name, definition) in all {
            let items = if let Json::Array(items) = definition { items } else { vec![definition] };
            let (maps, args): (Vec<_>, Vec<_>) =
                items.into_iter().filter(|item| !item.is_null()).partition(Json::is_object);
            let keywords = maps.iter().filter_map(Json::as_object).flat_map(Map::clone).collect();
            match dig(executor, &name, args, keywords) {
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
    /// The entry's name.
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
