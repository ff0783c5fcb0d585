//! How two paths are related, whatever links and mounts lead to them.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// For one path, as in the kernel.
pub const MAX_LINKS: usize = 40;

/// With no link before its last name. It need not exist.
fn real(path: &Path) -> PathBuf {
    let last = usize::from(path.file_name().is_some());
    let through =
        |folder: &Path| Some(fs::canonicalize(folder).ok()?.join(path.strip_prefix(folder).ok()?));
    path.ancestors().skip(last).find_map(through).unwrap_or(path.into())
}

/// The device and inode of its folder, and its name. A bind mount gives one entry two real paths.
fn entry(path: &Path) -> Option<(u64, u64, &OsStr)> {
    let folder = path.parent()?.metadata().ok()?;
    Some((folder.dev(), folder.ino(), path.file_name()?))
}

fn is_same(one: &Path, other: &Path) -> bool {
    one == other || entry(one).is_some_and(|one| Some(one) == entry(other))
}

/// Whether one of them holds the other.
pub fn overlap(one: &Path, other: &Path) -> bool {
    let (one, other) = (real(one), real(other));
    let holds = |outer: &Path, inner: &Path| inner.ancestors().any(|path| is_same(path, outer));
    holds(&one, &other) || holds(&other, &one)
}

/// Whether following `route` to its end comes by `stop`.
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
