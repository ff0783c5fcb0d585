//! Expands the globs in the paths of `cp.collect`.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use brine_sys::files::{At, FileError};

/// The paths that match a glob. As in a shell, a glob that matches nothing stands for itself.
/// Unlike a shell and the `glob` crate, this fails for a folder that it cannot read, and matches
/// hidden and non-UTF-8 names too, so that a copy never silently lacks files.
pub fn expand(path: PathBuf) -> Result<Vec<PathBuf>, FileError> {
    if path.exists() {
        return Ok(vec![path]);
    }
    let mut matches = vec![PathBuf::new()];
    // Split the text, as `Path::components` would drop a `/` or a `/.` at the end.
    for name in path.to_string_lossy().split('/') {
        let mut next = Vec::new();
        for folder in &matches {
            next.extend(matches_in(&Path::new("/").join(folder), name)?);
        }
        matches = next;
    }
    Ok(if matches.is_empty() { vec![path] } else { matches })
}

/// The entries of a folder that match one component of a glob. `**` stands for the folder and every
/// folder under it.
fn matches_in(folder: &Path, name: &str) -> Result<Vec<PathBuf>, FileError> {
    let is_absent = |error: &io::Error| {
        matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
    };
    let pattern = glob::Pattern::new(name).ok().filter(|_| name.contains(['*', '?', '[']));
    let Some(pattern) = pattern else {
        let path = folder.join(name);
        return match fs::symlink_metadata(&path) {
            Err(error) if is_absent(&error) => Ok(Vec::new()),
            found => found.at("look at", &path).map(|_| vec![path]),
        };
    };
    let entries = match fs::read_dir(folder) {
        Err(error) if is_absent(&error) => return Ok(Vec::new()),
        entries => entries.at("list", folder)?,
    };
    let mut matches = Vec::from_iter((name == "**").then(|| folder.to_owned()));
    for entry in entries {
        let entry = entry.at("list", folder)?;
        match name {
            "**" if entry.file_type().at("list", folder)?.is_dir() => {
                matches.extend(matches_in(&entry.path(), name)?);
            }
            "**" => {}
            _ if pattern.matches(&entry.file_name().to_string_lossy()) => {
                matches.push(entry.path())
            }
            _ => {}
        }
    }
    matches.sort();
    Ok(matches)
}
