//! The files that define the host's package repositories, and the keys of apt's.

pub mod apt;
pub mod dnf;
pub mod keys;
pub mod sources;

use std::path::{Path, PathBuf};

/// The files of a folder whose names have this ending, sorted by name.
fn files_in(folder: &str, ending: &str) -> Vec<PathBuf> {
    let names = brine_sys::files::file_names(folder).filter(|name| name.ends_with(ending));
    let mut paths: Vec<PathBuf> = names.map(|name| Path::new(folder).join(name)).collect();
    paths.sort();
    paths
}
