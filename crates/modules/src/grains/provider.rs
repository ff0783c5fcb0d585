//! Edits the minion's `grains` file, and keeps its comments and layout.

use std::fs::{self, File};
use std::ops::Range;
use std::path::Path;

use brine_config::grains::{self as configured, Grains};
use brine_exec::context::MinionContext;
use brine_exec::master::client::MasterClient;
use brine_module_api::disk::Text;
use brine_sls::yaml;
use brine_sys::files::At;
use serde_json::{Value as Json, json};

/// Changes one grain, and waits until the minion has reloaded its grains. `change` gets the current
/// value, and returns the new one, or `None` to delete the grain. That is also the result.
pub fn edit(
    minion: &MinionContext,
    key: &str,
    change: impl FnOnce(Option<Json>) -> Result<Option<Json>, String>,
) -> brine_exec::Result<Option<Json>> {
    let dir = minion.config_dir();
    let as_sentence = |error| format!("{error}.");
    if configured::in_config(dir).map_err(as_sentence)?.contains_key(key) {
        return Err(format!(
            "The minion's config sets the grain {key:.80}, and would win: change it there."
        )
        .into());
    }
    fs::create_dir_all(dir).at("create", dir)?;
    // Lock the folder and not the file, which `save` replaces.
    let lock = File::open(dir).and_then(|lock| lock.lock().map(|()| lock)).at("lock", dir)?;
    let mut grains = configured::in_file(dir).map_err(as_sentence)?;
    // A grain that the file lacks may come from `_grains/`. Start from that value, so that a list
    // keeps its other items.
    let old =
        grains.shift_remove(key).or_else(|| brine_grains::collect(minion).ok()?.get(key).cloned());
    let new = change(old)?;
    if let Some(new) = &new {
        grains.insert(key.into(), new.clone());
    }
    brine_grains::check(&brine_grains::core(minion).into_iter().chain(grains.clone()).collect())?;
    save(&configured::file(dir), key, grains)?;
    drop(lock);
    MasterClient::reload_grains(minion)?;
    Ok(new)
}

/// Rewrites only the lines of `key`, so that comments and the other grains stay as they are
/// written.
fn save(path: &Path, key: &str, all: Grains) -> brine_exec::Result<()> {
    let entry = all.get(key).map(|value| yaml::emit(&json!({key: value}))).unwrap_or_default();
    let all = Json::from(all);
    let mut text = Text::read(path).map_err(|error| error.reason)?.unwrap_or_default();
    if parses_to(&text, &all) {
        return Ok(());
    }
    match lines_of(&text, key) {
        Some(lines) => text.splice(lines, entry.lines()),
        None => text.extend(entry.lines()),
    }
    // That edit fails for a map between braces, or one with anchors. Then rewrite the whole file.
    if !parses_to(&text, &all) {
        text.splice(0..usize::MAX, yaml::emit(&all).lines());
    }
    Ok(text.save(path).map_err(|error| error.reason)?)
}

/// The range of the lines of a top-level key, without the comments before the next key.
fn lines_of(text: &Text, key: &str) -> Option<Range<usize>> {
    let yaml::Kind::Map(entries) = yaml::parse(&text.with_lf()).ok()?.kind else { return None };
    let mut keys = entries.iter().map(|(own, _)| own).skip_while(|own| own.name != key);
    let start = keys.next()?.line.saturating_sub(1);
    let next = keys.next().map_or(usize::MAX, |next| next.line.saturating_sub(1));
    let lines = text.lines().enumerate().take(next).skip(start);
    let (last, _) = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')).last()?;
    Some(start..last + 1)
}

fn parses_to(text: &Text, all: &Json) -> bool {
    let read = |node: yaml::Node| if node.is_null() { json!({}) } else { node.to_json() };
    yaml::parse(&text.with_lf()).is_ok_and(|node| read(node) == *all)
}
