//! Files, for the states that manage them. Every path goes through a [`Spot`], so no other user's
//! link can lead a state elsewhere.

mod access;
mod put;
pub mod source;
mod spot;
pub mod text;

use std::fs::{self, File, Metadata};
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

pub use brine_files::Access;
use brine_proto::files::At;

use super::plan::Result;
pub use access::{Owner, differences, of as access_of, set_access};
pub use put::{Backup, Check, Content, Put};
pub use spot::{Links, Spot};

/// Entries that one state may look at under a folder.
const MAX_ENTRIES: usize = 1_000_000;

/// `None` if there is nothing.
pub fn look(path: &Path, links: Links) -> Result<Option<Metadata>> {
    match Spot::find(path, links).and_then(|spot| spot.handle()?.metadata()) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        found => Ok(Some(found.at("look at", path)?)),
    }
}

pub fn is_folder(path: &Path) -> Result<bool> {
    Ok(look(path, Links::Follow)?.is_some_and(|it| it.is_dir()))
}

/// For reading a regular file.
pub fn open(path: &Path) -> Result<File> {
    Ok(Spot::find(path, Links::Follow).and_then(|spot| spot.open_file()).at("read", path)?)
}

pub fn read_link(path: &Path) -> Result<PathBuf> {
    Ok(Spot::find(path, Links::Keep)
        .and_then(|spot| fs::read_link(spot.path()))
        .at("read", path)?)
}

pub fn make_link(path: &Path, target: &Path) -> Result<()> {
    Ok(Spot::find(path, Links::Keep)
        .and_then(|spot| spot.landing()?.link(target))
        .at("create", path)?)
}

/// With the folders on the way, each of which gets `access`.
pub fn make_folders(path: &Path, access: Access) -> Result<()> {
    if is_folder(path)? {
        return Ok(());
    }
    path.parent().map_or(Ok(()), |parent| make_folders(parent, access))?;
    let mut builder = fs::DirBuilder::new();
    std::os::unix::fs::DirBuilderExt::mode(
        &mut builder,
        access.mode.map_or(0o777, |mode| mode & 0o700),
    );
    Spot::find(path, Links::Keep)
        .and_then(|spot| builder.create(spot.path()))
        .at("create", path)?;
    set_access(path, Links::Keep, access)
}

/// A step that makes the folder for `path` first, or else a lack if there is none.
pub fn parent_maker(
    path: &Path,
    makedirs: Option<Access>,
) -> Result<impl FnOnce() -> Result<()> + use<>> {
    let parent = path.parent().unwrap_or(path).to_owned();
    if makedirs.is_none() && !is_folder(&parent)? {
        return Err(super::plan::lack(format!(
            "Parent directory not present: create {}, or add `makedirs: True`.",
            parent.display()
        )));
    }
    Ok(move || makedirs.map_or(Ok(()), |access| make_folders(&parent, access)))
}

/// Whether one of them holds the other, whatever links lead to them.
pub fn overlap(one: &Path, other: &Path) -> bool {
    let [one, other] = [one, other].map(|path| {
        let last = usize::from(path.file_name().is_some());
        let real = |folder: &Path| {
            Some(fs::canonicalize(folder).ok()?.join(path.strip_prefix(folder).ok()?))
        };
        path.ancestors().skip(last).find_map(real).unwrap_or(path.into())
    });
    one.starts_with(&other) || other.starts_with(&one)
}

pub fn check_removable(path: &Path) -> Result<()> {
    match path.components().next_back() {
        Some(Component::Normal(_)) => Ok(()),
        _ => Err(format!("Refusing to remove {}: name what is to go.", path.display()).into()),
    }
}

/// A folder goes with all in it.
pub fn remove(path: &Path) -> Result<()> {
    check_removable(path)?;
    let removed = Spot::find(path, Links::Keep).and_then(|spot| {
        match fs::symlink_metadata(spot.path())?.is_dir() {
            true => fs::remove_dir_all(spot.path()),
            false => fs::remove_file(spot.path()),
        }
    });
    match removed {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => Ok(removed.at("remove", path)?),
    }
}

pub fn rename(from: &Path, to: &Path) -> Result<()> {
    let (old, new) = (
        Spot::find(from, Links::Keep).at("move", from)?,
        Spot::find(to, Links::Keep).at("create", to)?,
    );
    match fs::rename(old.path(), new.path()) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            copy(from, Links::Keep, to, None).and_then(|()| remove(from))
        }
        moved => Ok(moved.at("move", from)?),
    }
}

/// A file, a link, or a folder with all in it. With no `owner`, each copy has that of its original.
pub fn copy(from: &Path, links: Links, to: &Path, owner: Option<Access>) -> Result<()> {
    let top = look(from, links)?.ok_or_else(|| format!("{} is gone.", from.display()))?;
    let inside = if top.is_dir() { walk(from, None)? } else { Vec::new() };
    for (path, it) in [(from.to_owned(), top)].into_iter().chain(inside) {
        let target: PathBuf =
            to.components().chain(path.components().skip(from.components().count())).collect();
        let own = access::of(&it);
        let access = Access { mode: own.mode, ..owner.unwrap_or(own) };
        match it {
            it if it.is_dir() => make_folders(&target, access)?,
            it if it.is_symlink() => make_link(&target, &read_link(&path)?)
                .and_then(|()| set_access(&target, Links::Keep, access))?,
            _ => put::write(&target, Links::Keep, access, 0, &mut open(&path)?)?,
        }
    }
    Ok(())
}

/// All under a folder, each folder before what it holds. No link in it is followed.
pub fn walk(folder: &Path, max_depth: Option<usize>) -> Result<Vec<(PathBuf, Metadata)>> {
    let (mut found, mut pending) = (Vec::new(), vec![(folder.to_owned(), 0)]);
    while let Some((folder, depth)) = pending.pop() {
        let links = if depth == 0 { Links::Follow } else { Links::Keep };
        let mut entries =
            Spot::find(&folder, links).and_then(|spot| spot.list()).at("list", &folder)?;
        entries.sort_by(|a, b| a.0.cmp(&b.0));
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
