//! Installs and upgrades packages with either package manager. Holds are respected, and the
//! installed versions are checked afterwards.

use std::path::Path;

use brine_exec::master::fetch;
use brine_exec::{Executor, Result};
use brine_sys::files::At;

use super::{Diff, Manager, Options, Transaction, Versions, Wanted, with_lock};

/// Installs packages, or upgrades those that are installed. A file may be a `salt://` URL.
pub fn install(executor: &Executor, options: &Options, wanted: Vec<Wanted>) -> Result<Transaction> {
    with_lock(executor, options, |manager| {
        if options.refresh_first {
            manager.refresh()?;
        }
        let mut wanted = manager.with_canonical_names(wanted)?;
        let old = manager.installed()?;
        for package in &mut wanted {
            if let Wanted::File(_, path) = package
                && let Ok(name) = fetch::parse(path, None)
            {
                *path = fetch::cache(executor.minion(), &name)?.path.to_string_lossy().into();
            }
        }
        let result = install_respecting_holds(manager, options, wanted.clone(), &old);
        let new = manager.installed()?;
        let mut reinstalled = Vec::new();
        if options.reinstall && !options.download_only && result.is_ok() {
            let names = wanted.iter().map(Wanted::name).filter(|name| old.contains_key(*name));
            reinstalled.extend(names.map(String::from));
        }
        Ok(Transaction { reinstalled, ..Transaction::new(Diff { old, new }, result) })
    })
}

/// Upgrades the named packages, or every package if `names` is empty.
pub fn upgrade(executor: &Executor, options: &Options, names: &[String]) -> Result<Transaction> {
    with_lock(executor, options, |manager| {
        if options.refresh_first {
            manager.refresh()?;
        }
        let old = manager.installed()?;
        let result = manager.upgrade(names);
        Ok(Transaction::new(Diff { old, new: manager.installed()? }, result))
    })
}

/// Installs the packages that no hold protects, and then fails if a hold has kept one back.
fn install_respecting_holds(
    manager: &dyn Manager,
    options: &Options,
    wanted: Vec<Wanted>,
    installed: &Versions,
) -> Result<()> {
    let names: Vec<String> = wanted.iter().map(|package| package.name().into()).collect();
    let mut held = manager.held_among(&names)?;
    let mut allowed = Vec::new();
    let mut kept_back = Vec::new();
    for package in wanted {
        if !held.contains(package.name()) || options.update_holds {
            allowed.push(package);
        } else if would_change(manager, &package, installed)? {
            kept_back.push(package.name().to_owned());
        } else if options.reinstall {
            allowed.push(package);
        }
    }
    held.retain(|name| allowed.iter().any(|package| package.name() == name));

    if !allowed.is_empty() {
        let _links = give_extensions(&mut allowed, manager.family().extension())?;
        manager.install(&allowed, &held)?;
        if !options.download_only {
            check_versions(&allowed, &manager.installed()?)?;
        }
    }
    if kept_back.is_empty() { Ok(()) } else { Err(held_message(&kept_back).into()) }
}

/// The error for packages that a hold has kept back.
pub fn held_message(names: &[String]) -> String {
    format!(
        "These packages are held, so they stay as they are: {}. Set update_holds to True to change them, and keep their holds.",
        names.join(", ")
    )
}

fn would_change(manager: &dyn Manager, wanted: &Wanted, installed: &Versions) -> Result<bool> {
    match wanted {
        Wanted::Latest(name) => Ok(!manager.candidates(std::slice::from_ref(name))?.is_empty()),
        _ => Ok(wanted.has_version_in(installed) != Some(true)),
    }
}

/// Replaces the path of each file that lacks the extension, as a download may, by that of a
/// temporary link that has it. Dropping the result deletes the links.
fn give_extensions(wanted: &mut [Wanted], extension: &str) -> Result<Vec<tempfile::TempPath>> {
    let mut links = Vec::new();
    for package in wanted {
        if let Wanted::File(_, path) = package
            && Path::new(path).extension().is_none_or(|actual| actual != extension)
        {
            let link = tempfile::Builder::new()
                .prefix("brine-package-")
                .suffix(&format!(".{extension}"))
                .make(|link| std::os::unix::fs::symlink(&*path, link))
                .at("write in", &std::env::temp_dir())?
                .into_temp_path();
            *path = link.to_string_lossy().into();
            links.push(link);
        }
    }
    Ok(links)
}

/// Fails if a package has another version than the wanted one. A name that is not installed at all
/// passes, as it may be a virtual package or a group.
fn check_versions(wanted: &[Wanted], installed: &Versions) -> Result<()> {
    let wrong = wanted.iter().filter(|package| package.has_version_in(installed) == Some(false));
    let described: Vec<String> = wrong
        .filter_map(|package| {
            Some(format!("{} {}", package.name(), installed.get(package.name())?.join(",")))
        })
        .collect();
    if described.is_empty() {
        return Ok(());
    }
    Err(format!(
        "The package manager has succeeded, yet these have other versions than wanted: {}.",
        described.join(", ")
    )
    .into())
}
