//! Chooses the program in `_modules/`, `_states/` or `_grains/` that provides a module.

use brine_messages::v1::{FileEntry, Module};

pub const MODULES: &str = "_modules/";
pub const STATES: &str = "_states/";
pub const GRAINS: &str = "_grains/";

/// The module that a file in `folder` provides, and its name: the file's name up to the first dot.
/// `None` if the entry is no program. If the file cannot be run, `unavailable_reason` says why.
pub fn classify<'a>(folder: &str, entry: &'a FileEntry) -> Option<(&'a str, Module)> {
    let path = &entry.path;
    let file = path.strip_prefix(folder).filter(|_| !entry.is_folder)?;
    let name = file.split('.').next().filter(|name| !name.is_empty())?;
    // Salt's Python modules are often executable and have a `#!` line, so only the file's name
    // tells them from programs.
    if file.contains('/') || [".py", ".pyc", ".pyx"].iter().any(|ending| file.ends_with(ending)) {
        return None;
    }
    let unavailable_reason = if !entry.is_executable {
        format!("{path} is not executable: run chmod +x on it.")
    } else {
        String::new()
    };
    Some((name, Module { path: path.clone(), unavailable_reason, may_be_python: false }))
}

/// The prefix of the paths that may provide a function: `_modules/app` for `app.deploy`.
pub fn module_prefix(function: &str) -> String {
    format!("{MODULES}{}", function.split('.').next().unwrap_or_default())
}

/// The program in `_modules/` that provides a function. See [`program_of`].
pub fn module_of(function: &str, entries: &[FileEntry]) -> Option<Module> {
    program_of(MODULES, function.split_once('.')?.0, entries)
}

/// The program in `folder` that provides the module `wanted`. Among several, one that can be run
/// wins, and then the shortest name, so that `app` beats `app.orig`.
pub fn program_of(folder: &str, wanted: &str, entries: &[FileEntry]) -> Option<Module> {
    let modules = entries.iter().filter_map(|entry| classify(folder, entry));
    let named = modules.filter(|(name, _)| *name == wanted).map(|(_, module)| module);
    named.min_by_key(|module| (!module.unavailable_reason.is_empty(), module.path.len()))
}
