//! Reads and changes the host's files, for the states and functions of all modules. Every path goes
//! through a [`ResolvedPath`], which decides which symbolic links are safe to follow.

mod access;
mod check_cmd;
mod content;
mod moving;
mod overlap;
mod put;
pub mod source;
pub mod text;

use std::fs::{self, File, Metadata};
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use brine_sys::files::At;
pub use brine_sys::paths::{Access, Links, ResolvedPath};

use crate::state::plan::{Result, missing_prerequisite};
pub use access::{Owner, differences, set_access};
pub use check_cmd::CheckCmd;
pub use content::Content;
pub use moving::{copy, rename};
pub use overlap::{MAX_LINKS, leads_through, overlap};
pub use put::{Backup, Put};
pub use text::Text;

/// The most entries that one [`walk`] may return, which bounds its memory.
const MAX_ENTRIES: usize = 1_000_000;

/// The metadata of `path`, or `None` if nothing is there.
pub fn metadata(path: &Path, links: Links) -> Result<Option<Metadata>> {
    match ResolvedPath::find(path, links).and_then(|resolved| resolved.handle()?.metadata()) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        found => Ok(Some(found.at("look at", path)?)),
    }
}

pub fn access_of(metadata: &Metadata) -> Access {
    Access::of(metadata)
}

/// Also true of a link to a folder.
pub fn is_folder(path: &Path) -> Result<bool> {
    Ok(metadata(path, Links::Follow)?.is_some_and(|metadata| metadata.is_dir()))
}

/// Opens a regular file for reading.
pub fn open(path: &Path) -> Result<File> {
    Ok(ResolvedPath::find(path, Links::Follow)
        .and_then(|resolved| resolved.open_file())
        .at("read", path)?)
}

pub fn read_link(path: &Path) -> Result<PathBuf> {
    Ok(ResolvedPath::find(path, Links::Keep)
        .and_then(|resolved| fs::read_link(resolved.path()))
        .at("read", path)?)
}

/// Makes a symbolic link, which atomically replaces a file or link at `path`.
pub fn make_link(path: &Path, target: &Path) -> Result<()> {
    Ok(ResolvedPath::find(path, Links::Keep)
        .and_then(|resolved| resolved.atomic_file()?.link(target))
        .at("create", path)?)
}

/// Makes a folder and its missing parents. Each new folder gets `access`.
pub fn make_folders(path: &Path, access: Access) -> Result<()> {
    Ok(ResolvedPath::make_folders(path, access).map(drop).at("create", path)?)
}

/// Returns the work that makes the parent folders of `path`, if `makedirs` gives their owner and
/// mode. Without `makedirs`, a missing parent is a missing prerequisite, and the work does nothing.
pub fn parent_maker(
    path: &Path,
    makedirs: Option<Access>,
) -> Result<impl FnOnce() -> Result<()> + use<>> {
    let parent = path.parent().unwrap_or(path).to_owned();
    if makedirs.is_none() && !is_folder(&parent)? {
        return Err(missing_prerequisite(format!(
            "Parent directory not present: create {}, or add `makedirs: True`.",
            parent.display()
        )));
    }
    Ok(move || makedirs.map_or(Ok(()), |access| make_folders(&parent, access)))
}

/// Refuses `/` and a path that ends in `..`, which would remove more than the operator has named.
fn check_named(path: &Path) -> Result<()> {
    match path.components().next_back() {
        Some(Component::Normal(_)) => Ok(()),
        _ => Err(format!("Refusing to remove {}: name what is to go.", path.display()).into()),
    }
}

/// Fails if [`remove`] would refuse this existing path, so that `test=True` can predict the
/// failure.
pub fn check_removable(path: &Path) -> Result<()> {
    check_named(path)?;
    Ok(ResolvedPath::find(path, Links::Keep)
        .and_then(|resolved| resolved.check_for_mounts())
        .at("remove", path)?)
}

/// Removes a file, a link, or a folder with all its contents. A missing path is no error.
pub fn remove(path: &Path) -> Result<()> {
    check_named(path)?;
    match ResolvedPath::find(path, Links::Keep).and_then(|resolved| resolved.remove()) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => Ok(removed.at("remove", path)?),
    }
}

/// Lists everything under a folder, each folder before its contents. Links inside the folder are
/// not followed. A `max_depth` of 0 lists only the folder's own entries.
pub fn walk(folder: &Path, max_depth: Option<usize>) -> Result<Vec<(PathBuf, Metadata)>> {
    let mut found = Vec::new();
    let mut pending = vec![(folder.to_owned(), 0)];
    while let Some((folder, depth)) = pending.pop() {
        let links = if depth == 0 { Links::Follow } else { Links::Keep };
        let entries = ResolvedPath::find(&folder, links)
            .and_then(|resolved| resolved.list())
            .at("list", &folder)?;
        for (name, metadata) in entries {
            if metadata.is_dir() && max_depth.is_none_or(|most| depth < most) {
                pending.push((folder.join(&name), depth + 1));
            }
            found.push((folder.join(name), metadata));
        }
        if found.len() > MAX_ENTRIES {
            return Err(format!(
                "There are over {MAX_ENTRIES} files under the folder: use a command."
            )
            .into());
        }
    }
    Ok(found)
}

/// The path as text, for messages, changes and the arguments of commands.
pub fn name(path: &Path) -> String {
    path.to_string_lossy().into()
}
