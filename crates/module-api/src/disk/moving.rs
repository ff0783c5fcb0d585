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
    Access, Links, ResolvedPath, check_removable, look, make_folders, make_link, open, put,
    read_link, remove, set_access, walk,
};
use crate::state::plan::Result;

/// What has the new path is replaced.
pub fn rename(from: &Path, to: &Path) -> Result<()> {
    let (old, new) = (
        ResolvedPath::find(from, Links::Keep).at("move", from)?,
        ResolvedPath::find(to, Links::Keep).at("create", to)?,
    );
    let moved = old.handle().and_then(|it| it.metadata()).at("move", from)?;
    new.owner_for(Access::of(&moved).uid).at("create", to)?;
    // A folder that is too large to walk can still be moved.
    let inside = if moved.is_dir() { walk(from, None).unwrap_or_default() } else { Vec::new() };
    let paths = inside.into_iter().map(|(path, _)| path).chain([from.to_owned()]);
    let marked: Vec<PathBuf> = paths.filter(|path| secret_files::is_marked(path)).collect();
    let is_twin = |it: Metadata| !it.is_dir() && (it.dev(), it.ino()) == (moved.dev(), moved.ino());
    if moved.nlink() > 1 && new.metadata().at("look at", to)?.is_some_and(is_twin) {
        // The kernel would leave both names of a file with hard links.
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

/// What is in the way is removed only once the kernel has found no other obstacle.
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

/// Where a path at or under `from` is once that is moved or copied to `to`.
fn relocated(path: &Path, from: &Path, to: &Path) -> PathBuf {
    to.components().chain(path.components().skip(from.components().count())).collect()
}

/// Copies a file, a link, or a folder with all in it. The copy replaces what is at `to` only once
/// it is whole. With no `owner`, each part has the owner and attributes of its original.
pub fn copy(from: &Path, links: Links, to: &Path, owner: Option<Access>) -> Result<()> {
    let top = look(from, links)?.ok_or_else(|| format!("{} is gone.", from.display()))?;
    let inside = if top.is_dir() { walk(from, None)? } else { Vec::new() };
    let all = Vec::from_iter([(from.to_owned(), top)].into_iter().chain(inside));
    // The name is the same in each run, so the next one clears up after one that was killed.
    let name = Fingerprint::of(to.as_os_str().as_bytes()).hex();
    let draft = to.with_file_name(format!(".brine-copy-{name:.16}"));
    remove(&draft)?;
    let marked = all.iter().map(|(path, _)| path).filter(|path| secret_files::is_marked(path));
    let copied = all
        .iter()
        .try_for_each(|(path, it)| copy_entry(path, it, &relocated(path, from, &draft), owner))
        .and_then(|()| {
            let resolved = |path: &Path| ResolvedPath::find(path, Links::Keep);
            Ok(resolved(&draft)
                .and_then(|draft| replace(&draft, &resolved(to)?))
                .at("create", to)?)
        });
    copied.and(remove(&draft))?;
    marked.for_each(|path| secret_files::mark(&relocated(path, from, to)));
    Ok(())
}

fn copy_entry(from: &Path, it: &Metadata, to: &Path, owner: Option<Access>) -> Result<()> {
    let own = Access::of(it);
    let access = Access { mode: own.mode, ..owner.unwrap_or(own) };
    if it.is_dir() {
        make_folders(to, access)
    } else if it.is_symlink() {
        make_link(to, &read_link(from)?)?;
        set_access(to, Links::Keep, access)
    } else if owner.is_none() {
        put::duplicate(from, to)
    } else {
        put::write(to, Links::Keep, access, 0, &mut open(from)?)
    }
}
