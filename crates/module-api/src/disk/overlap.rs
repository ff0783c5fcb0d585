//! Tells whether one path holds another or leads through it, despite links and bind mounts. States
//! ask before they move or remove something that they still need.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The most symbolic links that are followed for one path. It is the kernel's limit.
pub const MAX_LINKS: usize = 40;

/// Resolves the links in a path, except in its last component. The path need not exist.
fn real(path: &Path) -> PathBuf {
    let last = usize::from(path.file_name().is_some());
    let through =
        |folder: &Path| Some(fs::canonicalize(folder).ok()?.join(path.strip_prefix(folder).ok()?));
    path.ancestors().skip(last).find_map(through).unwrap_or(path.into())
}

/// Identifies a directory entry by its folder's device and inode, and its name. Real paths are not
/// enough, as a bind mount gives one entry two of them.
fn entry(path: &Path) -> Option<(u64, u64, &OsStr)> {
    let folder = path.parent()?.metadata().ok()?;
    Some((folder.dev(), folder.ino(), path.file_name()?))
}

fn is_same(one: &Path, other: &Path) -> bool {
    one == other || entry(one).is_some_and(|one| Some(one) == entry(other))
}

/// Whether the paths are the same, or one lies inside the other.
pub fn overlap(one: &Path, other: &Path) -> bool {
    let one = real(one);
    let other = real(other);
    let holds = |outer: &Path, inner: &Path| inner.ancestors().any(|path| is_same(path, outer));
    holds(&one, &other) || holds(&other, &one)
}

/// Whether resolving `route`, with all its links, passes through `stop` or ends there.
pub fn leads_through(route: &Path, stop: &Path) -> bool {
    let stop = real(stop);
    let mut pending: Vec<PathBuf> = route.iter().rev().map(PathBuf::from).collect();
    let mut reached = PathBuf::new();
    let mut followed = 0;
    while let Some(name) = pending.pop() {
        if name == Path::new("..") {
            reached.pop();
            continue;
        }
        reached.push(name);
        if is_same(&reached, &stop) {
            return true;
        }
        if let Ok(target) = reached.read_link()
            && followed < MAX_LINKS
        {
            reached.pop();
            pending.extend(target.iter().rev().map(PathBuf::from));
            followed += 1;
        }
    }
    false
}
