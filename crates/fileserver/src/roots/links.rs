//! Where a served path leads on the disk. A symbolic link is followed to anywhere in any root, but
//! never out of the roots, and never into a version-control folder.

use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::Roots;

/// These folders are never served: they hold a checkout's history, and often the password of its
/// remote.
const VERSION_CONTROL: [&str; 7] = [".git", ".hg", ".svn", ".bzr", ".jj", ".pijul", "_darcs"];

pub const LEADS_OUT: &str =
    "it leads out of its root: move what it points at into a root, or add that folder as a root";

/// A file or folder, by a path that has no link in it.
#[derive(Clone)]
pub struct RealPath {
    /// The root that holds it.
    pub root: PathBuf,
    pub path: PathBuf,
    pub metadata: Metadata,
}

/// What a served path leads to.
pub enum Resolved {
    Inside(Box<RealPath>),
    /// There is no such entry, or it is a link that dangles or points at itself.
    Nothing,
    VersionControl,
    Outside {
        is_folder: bool,
    },
}

/// Whether a folder of this name belongs to Git or another version-control system.
pub fn is_version_control(name: &OsStr) -> bool {
    // Ignore case, as a file system may. `CVS` is the exception, since `cvs` may be a formula's
    // name.
    name == "CVS" || VERSION_CONTROL.iter().any(|folder| name.eq_ignore_ascii_case(folder))
}

/// Turns the errors that mean "the path leads to nothing" into `None`.
fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error)
            if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
                || error.raw_os_error() == Some(libc::ELOOP) =>
        {
            Ok(None)
        }
        result => result.map(Some),
    }
}

/// The path without `.`, `..` and doubled slashes, so that the ignore rules see one spelling of
/// each path.
pub fn normalize(path: &str) -> io::Result<String> {
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." if names.pop().is_some() => {}
            ".." => return Err(io::Error::other("it leads out of its root by `..`")),
            name => names.push(name),
        }
    }
    Ok(names.join("/"))
}

impl RealPath {
    /// Resolves a root of the config. A root that does not exist is `None` and not an error, as
    /// Salt's configs often list one that was never made.
    pub fn of_root(root: &Path) -> io::Result<Option<Self>> {
        let named = |error| io::Error::other(format!("the root {}: {error}", root.display()));
        if let Some(path) = unless_absent(fs::canonicalize(root)).map_err(named)? {
            let metadata = fs::metadata(&path).map_err(named)?;
            return match metadata.is_dir() {
                true => Ok(Some(Self { root: path.clone(), path, metadata })),
                false => Err(named(ErrorKind::NotADirectory.into())),
            };
        }
        let dangles = |path: &&Path| path.is_symlink() && !path.exists();
        match root.ancestors().find(dangles) {
            Some(link) => Err(named(io::Error::other(format!("{} leads nowhere", link.display())))),
            None => Ok(None),
        }
    }
}

impl Roots {
    /// Where a [normalized](normalize) path leads from a root. It resolves one component at a time,
    /// so that the result reveals nothing about what lies beyond a link that is refused.
    pub(super) fn resolve(&self, root: RealPath, path: &str) -> io::Result<Resolved> {
        let mut names = path.split('/').filter(|name| !name.is_empty());
        names.try_fold(Resolved::Inside(root.into()), |target, name| match target {
            Resolved::Inside(folder) => self.child(&folder, name.as_ref()),
            refused => Ok(refused),
        })
    }

    /// Where one entry of a folder leads.
    pub(super) fn child(&self, folder: &RealPath, name: &OsStr) -> io::Result<Resolved> {
        if is_version_control(name) {
            return Ok(Resolved::VersionControl);
        }
        let path = folder.path.join(name);
        match unless_absent(fs::symlink_metadata(&path))? {
            None => Ok(Resolved::Nothing),
            Some(metadata) if metadata.is_symlink() => self.follow(&path),
            Some(metadata) => {
                Ok(Resolved::Inside(RealPath { root: folder.root.clone(), path, metadata }.into()))
            }
        }
    }

    fn follow(&self, link: &Path) -> io::Result<Resolved> {
        let Some(path) = unless_absent(fs::canonicalize(link))? else {
            return Ok(Resolved::Nothing);
        };
        let metadata = fs::metadata(&path)?;
        let roots = self.environments.values().flatten().flat_map(fs::canonicalize);
        // If roots are nested, take the outermost, so that the check for version-control folders
        // sees every component below it.
        let Some(root) = roots.filter(|root| path.starts_with(root)).min() else {
            return Ok(Resolved::Outside { is_folder: metadata.is_dir() });
        };
        if path.iter().skip(root.iter().count()).any(is_version_control) {
            return Ok(Resolved::VersionControl);
        }
        Ok(Resolved::Inside(RealPath { root, path, metadata }.into()))
    }
}
