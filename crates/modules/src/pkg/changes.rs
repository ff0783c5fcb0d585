//! Salt's `changes` for a package transaction, which the functions and the states both report.

use std::collections::BTreeSet;

use serde_json::{Map, Value as Json, json};

use super::provider::{Diff, Transaction, Versions};

/// `{name: {old, new}}` for each package that has changed. After a purge with apt, that map is
/// under `installed`, beside `removed` for the packages that had only config files.
pub fn of(transaction: &Transaction) -> Map<String, Json> {
    let Transaction { packages, reinstalled, config_files, .. } = transaction;
    let mut changes = differences(packages);
    changes.extend(reinstalled.iter().map(|name| (name.clone(), old_and_new(packages, name))));
    match config_files {
        None => changes,
        Some(config_files) => Map::from_iter([
            ("removed".into(), differences(config_files).into()),
            ("installed".into(), changes.into()),
        ]),
    }
}

/// The changes that `test=True` shows. `planned` has each package's name and new version.
pub fn predicted<'a>(
    installed: &Versions,
    planned: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Json {
    let change = |(name, new)| (name, json!({"old": version_text(installed, name), "new": new}));
    planned.into_iter().map(change).collect()
}

fn differences(diff: &Diff) -> Map<String, Json> {
    let names: BTreeSet<&String> = diff.old.keys().chain(diff.new.keys()).collect();
    let changed = names.into_iter().filter(|name| diff.old.get(*name) != diff.new.get(*name));
    changed.map(|name| (name.clone(), old_and_new(diff, name))).collect()
}

fn old_and_new(diff: &Diff, name: &str) -> Json {
    json!({"old": version_text(&diff.old, name), "new": version_text(&diff.new, name)})
}

/// The package's versions with commas between them, or empty text if it is not installed.
fn version_text(versions: &Versions, name: &str) -> String {
    versions.get(name).map(|list| list.join(",")).unwrap_or_default()
}
