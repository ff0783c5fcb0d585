//! Writes over a file that cannot be replaced by a rename: one that is mounted, or has other hard
//! links.
//!
//! That is not atomic. So the old contents are first copied beside the file, and disk space is
//! reserved. After a failure the old contents are put back, and after a crash the copy is still
//! there.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Seek};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;

use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::Errno;

use super::resolved::path_of;
use super::{Access, Attributes, ResolvedPath, copy_with_checksum};
use crate::user;

/// How much of a file's name goes into the name of its copy, which may have at most 255 bytes.
const LONGEST_NAME: usize = 240;

/// Where the copy of the old contents goes: `.NAME.brine-old`.
fn copy_beside(resolved: &ResolvedPath) -> io::Result<ResolvedPath> {
    let (folder, name) = resolved.parts();
    let name = &name.as_bytes()[..name.len().min(LONGEST_NAME)];
    let name = [b".", name, b".brine-old"].concat();
    Ok(ResolvedPath::unchecked(folder.try_clone()?, OsStr::from_bytes(&name)))
}

fn reserve(file: &File, size: u64) -> io::Result<()> {
    match fallocate(file, FallocateFlags::KEEP_SIZE, 0, size.max(1)) {
        Ok(()) | Err(Errno::OPNOTSUPP) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

fn copy_over(mut from: &File, mut to: &File) -> io::Result<()> {
    from.rewind()?;
    to.rewind()?;
    let size = io::copy(&mut from, &mut to)?;
    to.set_len(size)?;
    to.sync_all()
}

/// Gives the file of `handle`, which is at `resolved`, the contents of `temp`.
pub(crate) fn overwrite(
    resolved: &ResolvedPath,
    handle: &File,
    temp: &File,
    access: Access,
) -> io::Result<()> {
    if handle.metadata()?.nlink() > 1 {
        resolved.check_hard_link(&handle.metadata()?)?;
    }
    let file = File::options().read(true).write(true).open(path_of(handle))?;
    // Two jobs must not write at once, nor share the copy.
    file.lock()?;
    let attributes = Attributes::of(&file)?;
    let copy = copy_beside(resolved)?;
    let private = Access { uid: Some(user::current_uid()), gid: None, mode: Some(0o600) };
    copy.atomic_file()?.write_with(private, 0, |mut to| io::copy(&mut &file, &mut to))?;

    let written = reserve(&file, temp.metadata()?.len()).and_then(|()| {
        copy_over(temp, &file).or_else(|error| {
            copy_over(&copy.open_file()?, &file)?;
            Err(error)
        })
    });
    if let Err(error) = &written {
        resolved
            .check_intact()
            .map_err(|damage| io::Error::other(format!("{error}, and {damage}")))?;
    }
    fs::remove_file(copy.path())?;
    resolved.atomic_file()?.sync_folder()?;
    let kept = attributes.apply(&file, if written.is_ok() { access } else { Access::default() });
    written.and(kept)
}

impl ResolvedPath {
    /// Fails if a write in place was cut short, so that no edit builds on half a file.
    pub fn check_intact(&self) -> io::Result<()> {
        let copy = copy_beside(self)?;
        if !copy
            .metadata()?
            .is_some_and(|metadata| metadata.is_file() && metadata.uid() == user::current_uid())
        {
            return Ok(());
        }
        let checksum = |resolved: &Self| copy_with_checksum(resolved.open_file()?, io::sink());
        if checksum(&copy)? == checksum(self)? {
            return Ok(());
        }
        Err(io::Error::other(format!(
            "a write to it was cut short, and its old contents are in {}: put them back if it is \
             damaged, and delete that copy",
            copy.real_path()?.display()
        )))
    }
}
