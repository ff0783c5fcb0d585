//! What the `sync_*` functions do for a tree's Python. No run needs them: each gets the Python as
//! it is now. But they say what has changed since the last of them, as Salt's do.

use std::collections::BTreeMap;

use brine_apply::tree::{self, Choice, Opened};
use brine_exec::{Executor, Result};
use brine_sys::files;

use crate::REGISTRY;

/// The file in the minion's cache that has the checksum of each file at the last sync.
const SYNCED: &str = "python-synced.json";

/// Fetches the Python. With `refreshes_grains`, it also runs that of `_grains/`.
pub fn open(
    executor: &Executor,
    saltenv: Option<String>,
    refreshes_grains: bool,
) -> Result<Opened> {
    tree::open_leniently(
        &REGISTRY,
        executor,
        Choice { saltenv, refreshes_grains, ..Choice::default() },
    )
}

/// The files of `folder` that are new or have changed, such as `modules.app`.
pub fn changed_in(executor: &Executor, opened: &Opened, folder: &str) -> Result<Vec<String>> {
    let path = executor.minion().cache(SYNCED);
    let text = files::read_optional(&path)?.unwrap_or_default();
    let before: BTreeMap<String, String> = serde_json::from_str(&text).unwrap_or_default();
    let bundles = opened.caller.python.bundles().iter().rev();
    let mut now: BTreeMap<String, String> = bundles.flat_map(|it| it.checksums.clone()).collect();
    now.retain(|path, _| path.starts_with(folder) && path.ends_with(".py"));

    let changed = now.iter().filter(|(path, sum)| before.get(*path) != Some(sum));
    let changed =
        changed.map(|(path, _)| path[1..].trim_end_matches(".py").replace('/', ".")).collect();
    now.extend(before.clone().into_iter().filter(|(path, _)| !path.starts_with(folder)));
    if now != before {
        files::create_private_dir(&executor.minion().cache(""))?;
        files::write_private(&path, serde_json::json!(now).to_string().as_bytes())?;
    }
    Ok(changed)
}
