//! Anchors and aliases, which Salt writes when a value holds the same list or map twice.
//!
//! JSON cannot say that two parts are one object. So each collection is first wrapped with its
//! identity, and [`resolve`] then turns those wrappers into marks for the emitter. Both are maps
//! with one reserved key.

use std::collections::{HashMap, HashSet};

use serde_json::{Value as Json, json};

/// No real map has these keys: they begin as [typed keys](crate::data::key_of) do, but are not
/// followed by JSON.
const IDENTIFIED: &str = "\0identified";
const MARKED: &str = "\0marked";

/// Wraps a list or a map with a number that identifies the object. The result must go through
/// [`resolve`] before it is emitted.
pub(crate) fn identified(identity: usize, collection: Json) -> Json {
    Json::from_iter([(IDENTIFIED, Json::from(vec![identity.into(), collection]))])
}

/// If the value is a mark: an anchor such as `&id001` with its value, or an alias such as `*id001`
/// with none.
pub(super) fn mark_of(value: &Json) -> Option<(&str, Option<&Json>)> {
    let parts = value.get(MARKED)?;
    Some((parts[0].as_str()?, parts.get(1)))
}

/// A mark that makes the emitter write `text` exactly as it is.
pub(super) fn verbatim(text: &str) -> Json {
    json!({MARKED: [text]})
}

/// Gives an anchor to each [identified] collection that occurs more than once, and replaces its
/// later occurrences with aliases.
pub(crate) fn resolve(value: &mut Json) {
    let mut numbers = HashMap::new();
    number_repeats(value, &mut HashSet::new(), &mut numbers);
    mark(value, &mut HashSet::new(), &numbers);
}

fn children(value: &mut Json) -> Vec<&mut Json> {
    match value {
        Json::Array(items) => items.iter_mut().collect(),
        Json::Object(entries) => entries.values_mut().collect(),
        _ => Vec::new(),
    }
}

fn identity_of(value: &Json) -> Option<u64> {
    value.get(IDENTIFIED)?[0].as_u64()
}

/// Numbers the repeated collections, in the order of their second occurrences.
fn number_repeats(value: &mut Json, seen: &mut HashSet<u64>, numbers: &mut HashMap<u64, usize>) {
    match identity_of(value).filter(|identity| !seen.insert(*identity)) {
        Some(repeated) => {
            let next = numbers.len() + 1;
            numbers.entry(repeated).or_insert(next);
        }
        None => children(value).into_iter().for_each(|child| number_repeats(child, seen, numbers)),
    }
}

fn mark(value: &mut Json, written: &mut HashSet<u64>, numbers: &HashMap<u64, usize>) {
    let Some(identity) = identity_of(value) else { return };
    let mut collection = value[IDENTIFIED][1].take();
    let is_first = written.insert(identity);
    if is_first {
        children(&mut collection).into_iter().for_each(|child| mark(child, written, numbers));
    }
    *value = match numbers.get(&identity) {
        None => collection,
        Some(number) if is_first => json!({MARKED: [format!("&id{number:03}"), collection]}),
        Some(number) => json!({MARKED: [format!("*id{number:03}")]}),
    };
}
