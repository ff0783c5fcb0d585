//! Functions that look into grains, pillar and config.

use brine_messages::v1;
use brine_messages::v1::target::Kind;
use minijinja::Value;
use minijinja::value::ValueKind;

use super::Salt;
use super::merging::{extended, merge, update};
use crate::Facts;
use crate::jinja::python::arguments::{bind, bind_any, split};
use crate::jinja::python::values::{self, Dict, traverse};
use crate::jinja::{Result, invalid};
use crate::pattern::Pattern;
use crate::target::{Target, kind_named};

/// `grains.get`.
pub fn grain(salt: &Salt, args: &[Value]) -> Result<Value> {
    let [key, default, delimiter, _] = bind_any(args, ["key", "default", "delimiter", "ordered"])?;
    let found = traverse(&salt.context.grains, key.required()?, delimiter.text_or(":")?)?;
    Ok(found.unwrap_or_else(|| default.or("")))
}

/// `pillar.get`. It returns a copy, so a template that changes the result leaves the pillar alone.
pub fn pillar(salt: &Salt, args: &[Value]) -> Result<Value> {
    let [key, default, merges, lists, delimiter, _] =
        bind_any(args, ["key", "default", "merge", "merge_nested_lists", "delimiter", "unmask"])?;
    let default = default.or("");
    let Some(found) = traverse(&salt.context.pillar, key.required()?, delimiter.text_or(":")?)?
    else {
        return if merges.flag(false) { values::copy(&default) } else { Ok(default) };
    };
    let found = values::copy(&found)?;
    let merges_lists = salt.context.facts.opts["pillar_merge_lists"] == true;
    match (merges.flag(false), default.kind(), found.kind()) {
        (true, ValueKind::Map, ValueKind::Map) => {
            merge(&default, &found, "recurse", lists.some().map_or(merges_lists, Value::is_true))
        }
        (true, ValueKind::Seq, ValueKind::Seq) => extended(&default, &found),
        _ => Ok(found),
    }
}

/// `pillar.items`.
pub fn all_pillar(salt: &Salt, args: &[Value]) -> Result<Value> {
    match split(args)?.0 {
        [] => values::copy(&salt.context.pillar),
        _ => item(&salt.context.pillar, args),
    }
}

pub fn pillar_keys(salt: &Salt, args: &[Value]) -> Result<Value> {
    let [key, delimiter, _] = bind(args, ["key", "delimiter", "unmask"])?;
    match traverse(&salt.context.pillar, key.required()?, delimiter.text_or(":")?)? {
        Some(map) if map.kind() == ValueKind::Map => values::items(&map).map(values::list),
        _ => Err(invalid(format!("the pillar has no map at `{}`", key.or(())))),
    }
}

/// `grains.item` and `pillar.item`.
pub fn item(data: &Value, args: &[Value]) -> Result<Value> {
    let keys = split(args)?.0;
    let [default, delimiter, _] = bind(&args[keys.len()..], ["default", "delimiter", "unmask"])?;
    let entry = |key: &Value| {
        let found = traverse(data, key, delimiter.text_or(":")?)?;
        Ok((key.clone(), values::copy(&found.unwrap_or_else(|| default.or("")))?))
    };
    keys.iter().map(entry).collect::<Result<Vec<_>>>().map(values::dict)
}

/// `config.get`.
pub fn config(salt: &Salt, args: &[Value]) -> Result<Value> {
    let names = [
        "key",
        "default",
        "delimiter",
        "merge",
        "omit_opts",
        "omit_pillar",
        "omit_master",
        "omit_grains",
    ];
    let [key, default, delimiter, strategy, no_opts, no_pillar, _, no_grains] = bind(args, names)?;
    let context = &salt.context;
    let key = key.required()?;
    let delimiter = delimiter.text_or(":")?;
    let mut sources =
        vec![(&context.opts, no_opts), (&context.grains, no_grains), (&context.pillar, no_pillar)];
    sources.retain(|(_, is_omitted)| !is_omitted.flag(false));
    let found = match strategy.some().map(|strategy| strategy.as_str()) {
        None => sources
            .iter()
            .find_map(|(data, _)| traverse(data, key, delimiter).transpose())
            .transpose()?,
        Some(strategy) => {
            let strategy = strategy.filter(|name| *name == "overwrite").unwrap_or("recurse");
            let merged = (sources.iter().rev())
                .try_fold(values::dict([]), |merged, (data, _)| {
                    merge(&merged, data, strategy, false)
                })?;
            traverse(&merged, key, delimiter)?
        }
    };
    Ok(found.unwrap_or_else(|| default.or("")))
}

/// `config.option`. Unlike in `config.get`, the key is not a path.
pub fn option(salt: &Salt, args: &[Value]) -> Result<Value> {
    let [key, default] = bind(args, ["value", "default"])?;
    let context = &salt.context;
    let key = key.required()?;
    let found = [&context.opts, &context.grains, &context.pillar]
        .into_iter()
        .find_map(|data| Dict::of(data).ok()?.get(key));
    Ok(found.unwrap_or_else(|| default.or("")))
}

/// `grains.filter_by` and `pillar.filter_by`. `by` is the name of the argument that has the key. As
/// in Salt, `merge` changes the chosen map in place.
pub fn filter_by(data: &Value, by: &'static str, args: &[Value]) -> Result<Value> {
    let [table, path, overrides, default, base] =
        bind(args, ["lookup_dict", by, "merge", "default", "base"])?;
    let table = values::own(table.required()?)?;
    let wanted = match traverse(data, &path.or("os_family"), ":")? {
        Some(list) if list.kind() == ValueKind::Seq => values::items(&list)?,
        found => Vec::from_iter(found),
    };
    let rows = values::entries(&table)?;
    let row = |key: &Value| Dict::of(&table).ok()?.get(key).filter(|row| !row.is_none());
    let fits = |key: &Value, wanted: &Value| {
        Pattern::glob(&key.to_string())
            .is_ok_and(|glob| glob.matches(&wanted.to_string()).unwrap_or(false))
    };
    let mut chosen = (wanted.iter())
        .find_map(|wanted| row(&rows.iter().find(|(key, _)| fits(key, wanted))?.0))
        .or_else(|| row(&default.or("default")));
    if let Some(base) = base.some().and_then(row) {
        chosen = Some(match chosen {
            Some(chosen) if base.kind() == ValueKind::Map => {
                merge(&base, &chosen, "recurse", false)?
            }
            chosen => chosen.unwrap_or(base),
        });
    }
    match (chosen, overrides.some().filter(|overrides| overrides.is_true())) {
        (Some(chosen), Some(overrides)) => {
            update(&chosen, &values::copy(overrides)?, false).map(|()| chosen)
        }
        (chosen, overrides) => {
            Ok(chosen.or_else(|| overrides.cloned()).unwrap_or_else(|| ().into()))
        }
    }
}

fn is_match(facts: &Facts, kind: Kind, expression: &Value, delimiter: &str) -> Result<bool> {
    let expression = match expression.as_str() {
        Some(text) => text.into(),
        None => {
            values::items(expression)?.iter().map(Value::to_string).collect::<Vec<_>>().join(",")
        }
    };
    let target = v1::Target { kind: kind.into(), expression, delimiter: delimiter.into() };
    let target =
        Target::parse(&target, &facts.nodegroups).map_err(|error| invalid(error.to_string()))?;
    target.matches(facts).map_err(|error| invalid(error.to_string()))
}

/// This minion's facts with another id, for the argument `minion_id`.
fn facts_as(salt: &Salt, id: &Value) -> Result<Facts> {
    let id = id.to_string().parse().map_err(|error| invalid(format!("{error}")))?;
    Ok(Facts { id, ..salt.context.facts.clone() })
}

/// `match.glob`, `match.grain` and the other functions that test one target.
pub fn matches(salt: &Salt, kind: Kind, args: &[Value]) -> Result<Value> {
    let by_key = matches!(kind, Kind::Grain | Kind::GrainPcre | Kind::Pillar | Kind::PillarPcre);
    let [expression, second] = bind(args, ["tgt", if by_key { "delimiter" } else { "minion_id" }])?;
    let other = second.some().filter(|_| !by_key).map(|id| facts_as(salt, id)).transpose()?;
    let delimiter = if by_key { second.text_or(":")? } else { ":" };
    is_match(other.as_ref().unwrap_or(&salt.context.facts), kind, expression.required()?, delimiter)
        .map(Value::from)
}

/// `match.filter_by`.
pub fn filter_by_target(salt: &Salt, args: &[Value]) -> Result<Value> {
    let [table, kind, id, overrides, lists, default] =
        bind(args, ["lookup", "tgt_type", "minion_id", "merge", "merge_lists", "default"])?;
    let kind = kind_named(kind.text_or("compound")?).map_err(invalid)?;
    let other = id.some().map(|id| facts_as(salt, id)).transpose()?;
    let table = values::own(table.required()?)?;
    for (expression, row) in values::entries(&table)? {
        if is_match(other.as_ref().unwrap_or(&salt.context.facts), kind, &expression, ":")? {
            return match overrides.some() {
                Some(overrides) if row.is_none() => Ok(overrides.clone()),
                Some(overrides) => merge(&row, overrides, "recurse", lists.flag(false)),
                None => Ok(row),
            };
        }
    }
    Ok(Dict::of(&table)?.get(&default.or("default")).unwrap_or_else(|| ().into()))
}
