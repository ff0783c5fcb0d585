//! Writes an archive's entries. Each path is resolved beneath the destination, so that no link can
//! lead an entry out of it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use brine_module_api::disk::{Access, Links, ResolvedPath};
use nix::fcntl::AT_FDCWD;
use nix::sys::stat::{Mode, UtimensatFlags, mknod, utimensat};
use nix::sys::time::TimeSpec;

use super::contents::Contents;
use super::entry::{Entry, Kind, entry_error};
use super::reader::Archive;

/// A run of zeros becomes a hole if it fills a block of this size.
const HOLE: u64 = 4096;

struct Unpacker {
    top: ResolvedPath,
    /// A user or group that is set here overrides the entry's own.
    owner: Access,
    /// Folders get their mode and time last, since the mode may forbid writing, and writing changes
    /// the time.
    folders: BTreeMap<PathBuf, Entry>,
}

/// Unpacks into an existing folder. An entry `./` sets the owner and mode of `folder` itself only
/// if the folder `is_new`, so that unpacking into `/usr/local` does not hand that folder to whoever
/// made the archive.
pub fn unpack(archive: &Archive, folder: &Path, is_new: bool, owner: Access) -> io::Result<()> {
    let top = ResolvedPath::find(folder, Links::Follow)?;
    let mut unpacker = Unpacker { top, owner, folders: BTreeMap::new() };
    let mut contents = Contents::default();
    archive.visit(&mut |mut entry, data| {
        let replaces = contents.add(&mut entry)?;
        let path = entry.path.clone();
        if path == Path::new("") && !is_new {
            return Ok(());
        }
        let written = unpacker.write(entry, replaces, data);
        written.map_err(|error| entry_error(&path, format!("cannot be written: {error}")))
    })?;
    unpacker.folders.values().rev().try_for_each(|entry| {
        unpacker.set_attributes(&unpacker.top.beneath(&entry.path, Links::Follow)?, entry)
    })
}

impl Unpacker {
    fn write(&mut self, entry: Entry, replaces: bool, data: &mut dyn Read) -> io::Result<()> {
        let path = &entry.path;
        self.top.make_folders_beneath(path.parent().unwrap_or(path), Access::default())?;
        let resolved = self.top.beneath(path, Links::Keep)?;
        if replaces {
            self.folders.remove(path);
            remove(&resolved)?;
        }
        match &entry.kind {
            Kind::Folder => {
                self.top.make_folders_beneath(path, Access::default())?;
                self.folders.insert(path.clone(), entry);
                Ok(())
            }
            Kind::File => {
                if resolved.metadata()?.is_some_and(|old| !old.is_file() && !old.is_symlink()) {
                    remove(&resolved)?;
                }
                let fill = |mut file: &File| {
                    if entry.is_sparse {
                        copy_with_holes(data, file)?;
                    } else {
                        io::copy(data, &mut file)?;
                    }
                    entry.modified.map_or(Ok(()), |time| file.set_modified(time))
                };
                resolved.atomic_file()?.write_with(self.access(&resolved, &entry)?, 0o644, fill)
            }
            Kind::Link(target) => {
                resolved.atomic_file()?.link(target)?;
                self.set_attributes(&resolved, &entry)
            }
            // tar writes a hard link to itself for a file that it was given twice.
            Kind::HardLink(target) if target == path => Ok(()),
            Kind::HardLink(target) => {
                let original = self.top.beneath(target, Links::Keep)?;
                remove(&resolved)?;
                fs::hard_link(original.path(), resolved.path())
            }
            Kind::Special(kind, device) => {
                remove(&resolved)?;
                mknod(&resolved.path(), *kind, Mode::empty(), *device)?;
                self.set_attributes(&resolved, &entry)
            }
        }
    }

    /// The owner and mode to give an entry. An entry that is reached through another user's link
    /// goes to that user, whatever the archive says.
    fn access(&self, resolved: &ResolvedPath, entry: &Entry) -> io::Result<Access> {
        Ok(Access {
            uid: resolved.owner_for(self.owner.uid)?.or(entry.access.uid),
            gid: self.owner.gid.or(entry.access.gid),
            mode: entry.access.mode,
        })
    }

    fn set_attributes(&self, resolved: &ResolvedPath, entry: &Entry) -> io::Result<()> {
        resolved.set_access(self.access(resolved, entry)?)?;
        entry.modified.map_or(Ok(()), |time| set_modified(resolved, time))
    }
}

/// Removes whatever is at the path. A folder that is not empty is an error.
fn remove(resolved: &ResolvedPath) -> io::Result<()> {
    match resolved.metadata()? {
        None => Ok(()),
        Some(metadata) if metadata.is_dir() => fs::remove_dir(resolved.path()),
        Some(_) => fs::remove_file(resolved.path()),
    }
}

fn set_modified(resolved: &ResolvedPath, time: SystemTime) -> io::Result<()> {
    let time = TimeSpec::from_duration(time.duration_since(UNIX_EPOCH).unwrap_or_default());
    let flags = UtimensatFlags::NoFollowSymlink;
    Ok(utimensat(AT_FDCWD, &resolved.path(), &TimeSpec::UTIME_OMIT, &time, flags)?)
}

fn copy_with_holes(data: &mut dyn Read, mut file: &File) -> io::Result<()> {
    let mut block = Vec::new();
    while data.take(HOLE).read_to_end(&mut block)? > 0 {
        match block.iter().all(|byte| *byte == 0) {
            true => file.seek_relative(block.len() as i64)?,
            false => file.write_all(&block)?,
        }
        block.clear();
    }
    let size = file.stream_position()?;
    file.set_len(size)
}
