//! What an archive leaves in an empty folder, worked out without writing. So an archive that could
//! not be unpacked to its end is refused before its first file.

use std::collections::BTreeMap;
use std::io;
use std::ops::Bound;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use brine_module_api::disk::MAX_LINKS;

use super::entry::{Entry, Kind, entry_error};
use super::reader::Archive;

/// A bound on memory: the total length of all paths, implied folders and link targets.
const MAX_NAMES_MIB: usize = 256;
const MAX_PATHS: usize = 1_000_000;

#[derive(Default)]
pub struct Contents {
    /// Includes the folders that have no entry of their own, but hold one. A hard link has its
    /// target's kind.
    paths: BTreeMap<PathBuf, Kind>,
    name_bytes: usize,
}

impl Contents {
    pub fn of(archive: &Archive) -> io::Result<Self> {
        let mut contents = Self::default();
        archive.visit(&mut |mut entry, _| contents.add(&mut entry).map(drop))?;
        Ok(contents)
    }

    /// Each path, and whether it is a folder. A folder comes before its contents.
    pub fn paths(&self) -> impl ExactSizeIterator<Item = (&Path, bool)> {
        self.paths.iter().map(|(path, kind)| (path.as_path(), matches!(kind, Kind::Folder)))
    }

    pub fn top_level(&self) -> impl Iterator<Item = (&Path, bool)> {
        self.paths().filter(|(path, _)| path.components().count() == 1)
    }

    /// Records an entry, and rewrites its paths so that they lead through none of the archive's own
    /// links. Returns whether it replaces an earlier entry of the same name.
    pub fn add(&mut self, entry: &mut Entry) -> io::Result<bool> {
        let named = entry.path.clone();
        if named.as_os_str().as_bytes().contains(&0) {
            return Err(entry_error(&named, "has a NUL in its name"));
        }
        if named == Path::new("") {
            return match entry.kind {
                Kind::Folder => Ok(false),
                _ => Err(io::Error::other("one of its files has no name")),
            };
        }
        entry.path = self.locate(&named).map_err(|cause| entry_error(&named, cause))?;
        let kind = match &mut entry.kind {
            Kind::HardLink(target) => {
                *target = self.locate(target).map_err(|cause| entry_error(&named, cause))?;
                let kind = self.paths.get(target).filter(|kind| !matches!(kind, Kind::Folder));
                kind.ok_or_else(|| entry_error(&named, "is a hard link to no earlier file"))?
                    .clone()
            }
            kind => kind.clone(),
        };
        let after = (Bound::Excluded(entry.path.as_path()), Bound::Unbounded);
        let next = self.paths.range::<Path, _>(after).next();
        if !matches!(kind, Kind::Folder)
            && next.is_some_and(|(next, _)| next.starts_with(&entry.path))
        {
            return Err(entry_error(&named, "would replace a folder that is not empty"));
        }
        let earlier = self.insert(entry.path.clone(), kind).map_err(io::Error::other)?;
        Ok(match (earlier, &entry.kind) {
            (None, _) | (Some(Kind::Folder), Kind::Folder) => false,
            (_, Kind::HardLink(target)) => *target != entry.path,
            _ => true,
        })
    }

    fn insert(&mut self, path: PathBuf, kind: Kind) -> Result<Option<Kind>, String> {
        self.name_bytes += path.as_os_str().len();
        if let Kind::Link(target) = &kind {
            self.name_bytes += target.as_os_str().len();
        }
        if self.paths.len() >= MAX_PATHS || self.name_bytes > MAX_NAMES_MIB << 20 {
            return Err(format!(
                "goes over the {MAX_PATHS} paths, or {MAX_NAMES_MIB} MiB of names, that an archive may have"
            ));
        }
        Ok(self.paths.insert(path, kind))
    }

    /// Resolves the archive's own links in a path, and records its parent folders. As in GNU tar,
    /// the path may lead through an earlier entry's link only if the target is relative and has no
    /// `..`.
    fn locate(&mut self, path: &Path) -> Result<PathBuf, String> {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            return Ok(PathBuf::new());
        };
        if matches!(self.paths.get(parent), Some(Kind::Folder)) {
            return Ok(path.into());
        }
        let mut pending: Vec<_> = parent.iter().rev().map(PathBuf::from).collect();
        let mut real = PathBuf::new();
        let mut followed = 0;
        while let Some(next) = pending.pop() {
            real.push(next);
            match self.paths.get(&real) {
                None => drop(self.insert(real.clone(), Kind::Folder)?),
                Some(Kind::Folder) => {}
                Some(Kind::Link(target)) if followed < MAX_LINKS => {
                    for part in target.components().rev() {
                        match part {
                            Component::Normal(name) => pending.push(name.into()),
                            Component::CurDir => {}
                            _ => {
                                return Err(format!(
                                    "would leave the folder by the link {}",
                                    real.display()
                                ));
                            }
                        }
                    }
                    real.pop();
                    followed += 1;
                }
                Some(_) => {
                    return Err(format!("lies under {}, which is no folder", real.display()));
                }
            }
        }
        Ok(real.join(name))
    }
}
