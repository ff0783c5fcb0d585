//! Moves and copies files and folders of the host.

use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use brine_exec::secrets::files as secret_files;
use brine_sys::files::At;
use brine_transport::tls::Fingerprint;

use super::{
    Access, Links, ResolvedPath, check_removable, make_folders, make_link, metadata, open, put,
    read_link, remove, set_access, walk,
};
use crate::state::plan::Result;

/// Moves a file, a link or a folder, also to another file system. Whatever is at `to` is replaced.
/// Files that are marked as holding secrets stay marked.
pub fn rename(from: &Path, to: &Path) -> Result<()> {
    let old = ResolvedPath::find(from, Links::Keep).at("move", from)?;
    let new = ResolvedPath::find(to, Links::Keep).at("create", to)?;
    let moved = old.handle().and_then(|handle| handle.metadata()).at("move", from)?;
    new.owner_for(Access::of(&moved).uid).at("create", to)?;
    // A folder that is too large to walk can still be moved.
    let inside = if moved.is_dir() { walk(from, None).unwrap_or_default() } else { Vec::new() };
    let paths = inside.into_iter().map(|(path, _)| path).chain([from.to_owned()]);
    let marked: Vec<PathBuf> = paths.filter(|path| secret_files::is_marked(path)).collect();
    let is_same_file = |other: Metadata| {
        !other.is_dir() && (other.dev(), other.ino()) == (moved.dev(), moved.ino())
    };
    if moved.nlink() > 1 && new.metadata().at("look at", to)?.is_some_and(is_same_file) {
        // rename(2) does nothing if both names are hard links to one file.
        remove(from)?;
    } else {
        match replace(&old, &new) {
            Err(error) if error.kind() == ErrorKind::CrossesDevices => {
                check_removable(from)?;
                copy(from, Links::Keep, to, None)?;
                remove(from)?;
            }
            moved => moved.at("move", from)?,
        }
    }
    marked.iter().for_each(|path| secret_files::mark(&relocated(path, from, to)));
    Ok(())
}

/// Renames `old` over `new`. An entry of another kind, or a folder that is not empty, is removed
/// only after rename(2) has named it as the obstacle, so that any other failure destroys nothing.
fn replace(old: &ResolvedPath, new: &ResolvedPath) -> std::io::Result<()> {
    use ErrorKind::{AlreadyExists, DirectoryNotEmpty, IsADirectory, NotADirectory};
    match fs::rename(old.path(), new.path()) {
        Err(error)
            if matches!(
                error.kind(),
                AlreadyExists | DirectoryNotEmpty | IsADirectory | NotADirectory
            ) =>
        {
            new.remove()?;
            fs::rename(old.path(), new.path())
        }
        moved => moved,
    }
}

/// The new path of `path`, which is at or under `from`, once `from` is moved or copied to `to`.
fn relocated(path: &Path, from: &Path, to: &Path) -> PathBuf {
    to.components().chain(path.components().skip(from.components().count())).collect()
}

/// Copies a file, a link, or a folder with its contents. The copy replaces what is at `to` only
/// once it is complete. With no `owner`, each entry keeps the owner and attributes of its original.
pub fn copy(from: &Path, links: Links, to: &Path, owner: Option<Access>) -> Result<()> {
    let top = metadata(from, links)?.ok_or_else(|| format!("{} is gone.", from.display()))?;
    let inside = if top.is_dir() { walk(from, None)? } else { Vec::new() };
    let all = Vec::from_iter([(from.to_owned(), top)].into_iter().chain(inside));
    // The temp name depends only on `to`, so the next run clears up after one that was killed.
    let name = Fingerprint::of(to.as_os_str().as_bytes()).hex();
    let temp_path = to.with_file_name(format!(".brine-copy-{name:.16}"));
    remove(&temp_path)?;
    let marked = all.iter().map(|(path, _)| path).filter(|path| secret_files::is_marked(path));
    let copy_and_replace = || -> Result<()> {
        for (path, metadata) in &all {
            copy_entry(path, metadata, &relocated(path, from, &temp_path), owner)?;
        }
        let old = ResolvedPath::find(&temp_path, Links::Keep).at("create", to)?;
        let new = ResolvedPath::find(to, Links::Keep).at("create", to)?;
        Ok(replace(&old, &new).at("create", to)?)
    };
    let copied = copy_and_replace();
    let cleared_up = remove(&temp_path);
    copied.and(cleared_up)?;
    marked.for_each(|path| secret_files::mark(&relocated(path, from, to)));
    Ok(())
}

fn copy_entry(from: &Path, metadata: &Metadata, to: &Path, owner: Option<Access>) -> Result<()> {
    let own = Access::of(metadata);
    let access = Access { mode: own.mode, ..owner.unwrap_or(own) };
    if metadata.is_dir() {
        make_folders(to, access)
    } else if metadata.is_symlink() {
        make_link(to, &read_link(from)?)?;
        set_access(to, Links::Keep, access)
    } else if owner.is_none() {
        put::duplicate(from, to)
    } else {
        put::write(to, Links::Keep, access, 0, &mut open(from)?)
    }
}
