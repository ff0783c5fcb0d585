//! Removes packages with either package manager, and checks that they are gone.

use brine_exec::{Executor, Result};

use super::{Diff, Family, Inventory, Options, Transaction, Wanted, matches_glob, with_lock};

/// Removes the packages that `patterns` select, whose names and versions may be globs. With
/// `purge`, their config files go too.
pub fn remove(
    executor: &Executor,
    options: &Options,
    patterns: Vec<Wanted>,
    purge: bool,
) -> Result<Transaction> {
    with_lock(executor, options, |manager| {
        let old = manager.inventory()?;
        let to_remove = select(&old, &manager.with_canonical_names(patterns)?, purge);
        if to_remove.is_empty() {
            return Ok(Transaction::new(Diff::default(), Ok(())));
        }
        let result = manager.remove(&to_remove, purge);
        let new = manager.inventory()?;
        let result = result.and_then(|()| check_removal(&to_remove, &new, purge));
        let mut transaction =
            Transaction::new(Diff { old: old.present(), new: new.present() }, result);
        if purge && manager.family() == Family::Apt {
            transaction.config_files = Some(Diff { old: old.removed, new: new.removed });
        }
        Ok(transaction)
    })
}

/// The packages of the inventory that match a pattern, by their exact names and versions.
fn select(inventory: &Inventory, patterns: &[Wanted], purge: bool) -> Vec<Wanted> {
    let config_only = inventory.removed.iter().filter(|_| purge);
    let packages = inventory.installed.iter().chain(&inventory.unfinished).chain(config_only);
    let mut selected = Vec::new();
    for (name, versions) in packages {
        for pattern in patterns.iter().filter(|pattern| matches_glob(pattern.name(), name)) {
            let Wanted::Version(_, glob) = pattern else {
                selected.push(Wanted::Latest(name.clone()));
                continue;
            };
            let glob = glob.trim_start_matches('=');
            let matching = versions.iter().filter(|version| matches_glob(glob, version));
            selected.extend(matching.map(|version| Wanted::Version(name.clone(), version.clone())));
        }
    }
    selected
}

/// Fails if a package is still there, since yum and dnf exit with 0 when they find nothing to
/// remove.
fn check_removal(to_remove: &[Wanted], now: &Inventory, purge: bool) -> brine_exec::Result<()> {
    let mut present = now.present();
    if purge {
        present.extend(now.removed.clone());
    }
    let is_left = |package: &&Wanted| match (package, present.get(package.name())) {
        (Wanted::Version(_, version), Some(versions)) => versions.contains(version),
        (_, versions) => versions.is_some(),
    };
    let left: Vec<&str> = to_remove.iter().filter(is_left).map(Wanted::name).collect();
    if left.is_empty() {
        return Ok(());
    }
    let left = left.join(", ");
    Err(format!("The package manager has succeeded, yet these are still there: {left}.").into())
}
