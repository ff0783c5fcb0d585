//! Salt's ways to merge maps.

use minijinja::Value;
use minijinja::value::ValueKind;

use crate::jinja::python::arguments::bind;
use crate::jinja::python::values::{self, Dict};
use crate::jinja::{Result, invalid};

/// Merges `source` into `target`, at every depth.
pub fn update(target: &Value, source: &Value, merge_lists: bool) -> Result<()> {
    for (key, new) in values::entries(source)? {
        match Dict::of(target)?.get(&key).map(|old| (old.kind(), new.kind(), old)) {
            Some((ValueKind::Map, ValueKind::Map, old)) => update(&old, &new, merge_lists)?,
            Some((ValueKind::Seq, ValueKind::Seq, old)) if merge_lists => {
                values::insert(target, key, &extended(&old, &new)?)?
            }
            _ => values::insert(target, key, &new)?,
        }
    }
    Dict::of(target).map(drop)
}

/// A new list: the items of `old`, and then the items of `new` that `old` lacks.
pub fn extended(old: &Value, new: &Value) -> Result<Value> {
    let mut items = values::items(old)?;
    let mut added = values::items(new)?;
    added.retain(|item| !items.contains(item));
    items.extend(added);
    values::own(&items.into())
}

/// Merges two maps into a new one, by one of Salt's strategies.
pub fn merge(first: &Value, second: &Value, strategy: &str, merge_lists: bool) -> Result<Value> {
    let merged = values::copy(first)?;
    match strategy {
        "smart" | "recurse" => update(&merged, second, merge_lists)?,
        "none" => update(&merged, second, false)?,
        "overwrite" => values::entries(second)?
            .into_iter()
            .try_for_each(|(key, value)| values::insert(&merged, key, &value))?,
        "list" => {
            for (key, new) in values::entries(second)? {
                if let Some(old) = Dict::of(&merged)?.get(&key) {
                    values::insert(&merged, key, &vec![old, new].into())?;
                }
            }
        }
        _ => {
            return Err(invalid(format!(
                "the strategy must be smart, recurse, overwrite, list or none, not `{strategy}`"
            )));
        }
    }
    Ok(merged)
}

pub fn slsutil_merge(args: &[Value]) -> Result<Value> {
    let [first, second, strategy, _, lists] =
        bind(args, ["obj_a", "obj_b", "strategy", "renderer", "merge_lists"])?;
    merge(first.required()?, second.required()?, strategy.text_or("smart")?, lists.flag(false))
}

pub fn merge_all(args: &[Value]) -> Result<Value> {
    let [maps, strategy, _, lists] = bind(args, ["lst", "strategy", "renderer", "merge_lists"])?;
    let strategy = strategy.text_or("smart")?;
    maps.items()?
        .iter()
        .try_fold(values::dict([]), |merged, map| merge(&merged, map, strategy, lists.flag(false)))
}

pub fn slsutil_update(args: &[Value]) -> Result<Value> {
    let [target, source, recursive, lists] =
        bind(args, ["dest", "upd", "recursive_update", "merge_lists"])?;
    let target = values::own(target.required()?)?;
    let source = source.required()?;
    match recursive.flag(true) {
        true => update(&target, source, lists.flag(false))?,
        false => values::entries(source)?
            .into_iter()
            .try_for_each(|(key, value)| values::insert(&target, key, &value))?,
    }
    Ok(target)
}

fn target_of(given: Option<&Value>, in_place: bool) -> Result<Value> {
    match given {
        Some(map) if in_place => values::own(map),
        Some(map) => values::copy(map),
        None if in_place => Err(invalid("it cannot merge into None in place: pass in_place=False")),
        None => Ok(values::dict([])),
    }
}

pub fn defaults_merge(args: &[Value]) -> Result<Value> {
    let [target, source, lists, in_place, _] =
        bind(args, ["dest", "src", "merge_lists", "in_place", "convert_none"])?;
    let target = target_of(target.some(), in_place.flag(true))?;
    if let Some(source) = source.some() {
        update(&target, source, lists.flag(false))?;
    }
    Ok(target)
}

/// `defaults.update`: merges each value of a map over a copy of the defaults.
pub fn defaults_update(args: &[Value]) -> Result<Value> {
    let [target, defaults, lists, in_place, _] =
        bind(args, ["dest", "defaults", "merge_lists", "in_place", "convert_none"])?;
    let target = target_of(target.some(), in_place.flag(true))?;
    for (key, own) in values::entries(&target)? {
        let merged = target_of(defaults.some(), false)?;
        if !own.is_none() {
            update(&merged, &own, lists.flag(true))?;
        }
        values::insert(&target, key, &merged)?;
    }
    Ok(target)
}
