//! One entry of an archive, in the same form for tar and zip.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use brine_sys::paths::Access;
use nix::sys::stat::SFlag;

#[derive(Clone)]
pub enum Kind {
    File,
    Folder,
    Link(PathBuf),
    /// A hard link to the earlier entry with this path.
    HardLink(PathBuf),
    /// A FIFO, or a device with its number.
    Special(SFlag, u64),
}

pub struct Entry {
    /// Relative, and without `..`. It is empty for the folder that the archive is unpacked in.
    pub path: PathBuf,
    pub kind: Kind,
    pub access: Access,
    pub modified: Option<SystemTime>,
    /// The size once unpacked.
    pub size: u64,
    /// The file's runs of zeros are to become holes.
    pub is_sparse: bool,
}

/// Is called for each entry, with a reader of its data. It need not read the data.
pub type Visitor<'a> = &'a mut dyn FnMut(Entry, &mut dyn Read) -> io::Result<()>;

/// An error about one entry. Its text follows the archive's name in a message.
pub fn entry_error(path: &Path, cause: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("its entry {:.200} {cause}", path.display().to_string()))
}

/// Reads the rest of an entry, so that its checksum is checked.
pub fn drain(data: &mut dyn Read) -> io::Result<u64> {
    io::copy(data, &mut io::sink())
}
