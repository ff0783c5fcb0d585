//! Which files in `_modules/`, `_states/` and `_grains/` are run.

use brine_messages::v1::{FileEntry, Module};

pub const MODULES: &str = "_modules/";
pub const STATES: &str = "_states/";
pub const GRAINS: &str = "_grains/";

/// The name, up to its first dot, of what an entry of `folder` provides.
pub fn judge<'a>(folder: &str, entry: &'a FileEntry) -> Option<(&'a str, Module)> {
    let path = &entry.path;
    let file = path.strip_prefix(folder).filter(|_| !entry.is_folder)?;
    let name = file.split(['.', '/']).next().filter(|name| !name.is_empty())?;
    if file.contains('/') && file != format!("{name}/__init__.py") {
        return None;
    }
    // Salt's modules often have a `#!` line and the mode to go with it, so only the name can tell.
    let obstacle = if [".py", ".pyc", ".pyx"].iter().any(|ending| file.ends_with(ending)) {
        format!(
            "{path} is taken for a Python module of Salt's, which Brine never runs. Make it a program \
             that answers in JSON, with a name that doesn't end in .py."
        )
    } else if !entry.is_executable {
        format!("{path} is not executable: run chmod +x on it.")
    } else {
        String::new()
    };
    Some((name, Module { path: path.clone(), obstacle }))
}

/// What the paths of a function's module begin with.
pub fn module_prefix(function: &str) -> String {
    format!("{MODULES}{}", function.split('.').next().unwrap_or_default())
}

/// One that can be run wins, and then the shortest name, so that `app` beats `app.orig`.
pub fn module_of(function: &str, entries: &[FileEntry]) -> Option<Module> {
    program_of(MODULES, function.split_once('.')?.0, entries)
}

/// The same in any of the folders.
pub fn program_of(folder: &str, wanted: &str, entries: &[FileEntry]) -> Option<Module> {
    let modules = entries.iter().filter_map(|entry| judge(folder, entry));
    let named = modules.filter(|(name, _)| *name == wanted).map(|(_, module)| module);
    named.min_by_key(|module| (!module.obstacle.is_empty(), module.path.len()))
}
