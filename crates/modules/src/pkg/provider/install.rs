//! An installation with either package manager: holds stand, and the result is checked.

use std::path::Path;

use brine_exec::Result;
use brine_sys::files::At;

use super::{Manager, Options, Versions, Wanted};

/// Installs all that no hold forbids, and then fails if a hold has kept a package back.
pub fn install(
    manager: &dyn Manager,
    options: &Options,
    wanted: Vec<Wanted>,
    installed: &Versions,
) -> Result<()> {
    let names: Vec<String> = wanted.iter().map(|one| one.name().into()).collect();
    let mut held = manager.held_among(&names)?;
    let mut allowed = Vec::new();
    let mut kept_back = Vec::new();
    for one in wanted {
        if !held.contains(one.name()) || options.update_holds {
            allowed.push(one);
        } else if would_change(manager, &one, installed)? {
            kept_back.push(one.name().to_owned());
        } else if options.reinstall {
            allowed.push(one);
        }
    }
    held.retain(|name| allowed.iter().any(|one| one.name() == name));

    if !allowed.is_empty() {
        let _links = give_extensions(&mut allowed, manager.family().extension())?;
        manager.install(&allowed, &held)?;
        if !options.download_only {
            check_versions(&allowed, &manager.installed()?)?;
        }
    }
    if kept_back.is_empty() { Ok(()) } else { Err(held_message(&kept_back).into()) }
}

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

/// Replaces each file whose name lacks the extension, as a download's may, by a link that has it.
/// The links last as long as the result.
fn give_extensions(wanted: &mut [Wanted], extension: &str) -> Result<Vec<tempfile::TempPath>> {
    let mut links = Vec::new();
    for one in wanted {
        if let Wanted::File(_, path) = one
            && Path::new(path).extension().is_none_or(|own| own != extension)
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

/// A name that is not installed at all may be a virtual package or a group, so it is no failure.
fn check_versions(wanted: &[Wanted], installed: &Versions) -> Result<()> {
    let wrong = wanted.iter().filter(|one| one.has_version_in(installed) == Some(false));
    let described: Vec<String> = wrong
        .filter_map(|one| Some(format!("{} {}", one.name(), installed.get(one.name())?.join(","))))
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
