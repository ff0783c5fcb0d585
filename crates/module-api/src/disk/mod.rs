//! Files, for the states and functions that manage them. Every path goes through a [`ResolvedPath`], which
//! holds the path policy.

mod access;
mod moving;
mod put;
mod routes;
pub mod source;
pub mod text;

use std::fs::{self, File, Metadata};
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use brine_sys::files::At;
pub use brine_sys::paths::{Access, Links, ResolvedPath};

use crate::state::plan::Result;
pub use access::{Owner, differences, set_access};
pub use moving::{copy, rename};
pub use put::{Backup, Check, Content, Put};
pub use routes::{MAX_LINKS, leads_through, overlap};
pub use text::Text;

/// Entries that one state may look at under a folder.
const MAX_ENTRIES: usize = 1_000_000;

/// `None` if there is nothing.
pub fn look(path: &Path, links: Links) -> Result<Option<Metadata>> {
    match ResolvedPath::find(path, links).and_then(|resolved| resolved.handle()?.metadata()) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        found => Ok(Some(found.at("look at", path)?)),
    }
}

pub fn access_of(it: &Metadata) -> Access {
    Access::of(it)
}

pub fn is_folder(path: &Path) -> Result<bool> {
    Ok(look(path, Links::Follow)?.is_some_and(|it| it.is_dir()))
}

/// For reading a regular file.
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

pub fn make_link(path: &Path, target: &Path) -> Result<()> {
    Ok(ResolvedPath::find(path, Links::Keep)
        .and_then(|resolved| resolved.atomic_file()?.link(target))
        .at("create", path)?)
}

/// With the folders on the way, each of which gets `access`.
pub fn make_folders(path: &Path, access: Access) -> Result<()> {
    Ok(ResolvedPath::make_folders(path, access).map(drop).at("create", path)?)
}

/// A step that makes the folder for `path` first, or else a lack if there is none.
pub fn parent_maker(
    path: &Path,
    makedirs: Option<Access>,
) -> Result<impl FnOnce() -> Result<()> + use<>> {
    let parent = path.parent().unwrap_or(path).to_owned();
    if makedirs.is_none() && !is_folder(&parent)? {
        return Err(crate::state::plan::missing_prerequisite(format!(
            "Parent directory not present: create {}, or add `makedirs: True`.",
            parent.display()
        )));
    }
    Ok(move || makedirs.map_or(Ok(()), |access| make_folders(&parent, access)))
}

fn check_named(path: &Path) -> Result<()> {
    match path.components().next_back() {
        Some(Component::Normal(_)) => Ok(()),
        _ => Err(format!("Refusing to remove {}: name what is to go.", path.display()).into()),
    }
}

/// Foresees a refusal of [`remove`], for a path that exists.
pub fn check_removable(path: &Path) -> Result<()> {
    check_named(path)?;
    Ok(ResolvedPath::find(path, Links::Keep)
        .and_then(|resolved| resolved.check_for_mounts())
        .at("remove", path)?)
}

/// A folder goes with all in it.
pub fn remove(path: &Path) -> Result<()> {
    check_named(path)?;
    match ResolvedPath::find(path, Links::Keep).and_then(|resolved| resolved.remove()) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => Ok(removed.at("remove", path)?),
    }
}

/// All under a folder, each folder before what it holds. No link in it is followed.
pub fn walk(folder: &Path, max_depth: Option<usize>) -> Result<Vec<(PathBuf, Metadata)>> {
    let (mut found, mut pending) = (Vec::new(), vec![(folder.to_owned(), 0)]);
    while let Some((folder, depth)) = pending.pop() {
        let links = if depth == 0 { Links::Follow } else { Links::Keep };
        let entries = ResolvedPath::find(&folder, links)
            .and_then(|resolved| resolved.list())
            .at("list", &folder)?;
        for (name, it) in entries {
            if it.is_dir() && max_depth.is_none_or(|most| depth < most) {
                pending.push((folder.join(&name), depth + 1));
            }
            found.push((folder.join(name), it));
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

pub fn name(path: &Path) -> String {
    path.to_string_lossy().into()
}
