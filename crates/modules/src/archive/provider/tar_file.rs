//! The entries of a tar file, as GNU tar reads them.

use std::cell::Cell;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use brine_sys::paths::Access;
use nix::sys::stat::{SFlag, makedev};
use nix::unistd::{Group, User};
use tar::{EntryType, Header};

use super::entry::{Entry, Kind, Visitor, drain, entry_error};
use super::sparse::{self, Records};

const BLOCK: usize = 512;
/// Long names and pax records are read into memory before their entry is known.
const MAX_HEADERS: Allowance =
    Allowance { bytes: 16 << 20, excess: "an entry has over 16 MiB of headers" };
const MAX_AFTER_END: Allowance =
    Allowance { bytes: 1 << 30, excess: "it has over 1 GiB after its last entry" };
/// No limit here: `Archive::visit` bounds the size of the entries' data.
const ANY: Allowance = Allowance { bytes: u64::MAX, excess: "" };

/// How many more bytes may be read, and the error message for reading more.
#[derive(Clone, Copy)]
struct Allowance {
    bytes: u64,
    excess: &'static str,
}

/// A reader that enforces an [`Allowance`], which can be changed while the `tar` crate owns the
/// reader.
struct Metered<'a> {
    from: &'a mut dyn Read,
    allowance: &'a Cell<Allowance>,
}

impl Read for Metered<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.from.read(buffer)?;
        let Allowance { bytes, excess } = self.allowance.get();
        let bytes = bytes.checked_sub(count as u64).ok_or_else(|| io::Error::other(excess))?;
        self.allowance.set(Allowance { bytes, excess });
        Ok(count)
    }
}

/// Whether the block is a tar header, or the block of zeros that an empty tar file begins with.
pub fn is_header(start: &[u8]) -> bool {
    if start.len() != BLOCK {
        return false;
    }
    let header = Header::from_byte_slice(start);
    let mut summed = header.clone();
    summed.set_cksum();
    start.iter().all(|byte| *byte == 0)
        || header.as_gnu().is_some()
        || header.as_ustar().is_some()
        || header.cksum().ok() == summed.cksum().ok()
}

/// A cache of the ids that the archive's user and group names have on this host.
#[derive(Default)]
struct Owners {
    users: HashMap<String, Option<u32>>,
    groups: HashMap<String, Option<u32>>,
}

impl Owners {
    /// As in GNU tar, root restores an entry's owner and its whole mode. Any other user restores
    /// only the permissions, less the umask.
    fn access(&mut self, header: &Header, records: &Records, umask: u32) -> io::Result<Access> {
        let mode = header.mode()?;
        if brine_sys::user::current_uid() != 0 {
            return Ok(Access { mode: Some(mode & 0o777 & !umask), ..Access::default() });
        }
        let user = records.text("uname").or(header.username().ok().flatten()).unwrap_or_default();
        let group = records.text("gname").or(header.groupname().ok().flatten()).unwrap_or_default();
        let find_user = |name: &String| Some(User::from_name(name).ok()??.uid.as_raw());
        let find_group = |name: &String| Some(Group::from_name(name).ok()??.gid.as_raw());
        // Truncate the names to bound the cache's memory. No account has a name this long.
        let uid = *self.users.entry(format!("{user:.256}")).or_insert_with_key(find_user);
        let gid = *self.groups.entry(format!("{group:.256}")).or_insert_with_key(find_group);
        Ok(Access {
            uid: uid.or_else(|| header.uid().ok()?.try_into().ok()),
            gid: gid.or_else(|| header.gid().ok()?.try_into().ok()),
            mode: Some(mode & 0o7777),
        })
    }
}

fn modified(header: &Header, records: &Records) -> Option<SystemTime> {
    let precise = records.text("mtime").and_then(|time| {
        let (seconds, fraction) = time.split_once('.').unwrap_or((time, ""));
        Some(Duration::new(seconds.parse().ok()?, format!("{fraction:0<9.9}").parse().ok()?))
    });
    UNIX_EPOCH.checked_add(precise.or_else(|| header.mtime().ok().map(Duration::from_secs))?)
}

/// `None` for a member that is not unpacked, such as the comment that `git archive` writes.
fn kind_of(member: &tar::Entry<impl Read>) -> io::Result<Option<Kind>> {
    let header = member.header();
    let target = || Ok::<_, io::Error>(member.link_name()?.unwrap_or_default().into_owned());
    let device = |kind| {
        if brine_sys::user::current_uid() != 0 {
            return Err(entry_error(&member.path()?, "is a device, which only root can make"));
        }
        let major = header.device_major()?.unwrap_or_default();
        let minor = header.device_minor()?.unwrap_or_default();
        Ok(Kind::Special(kind, makedev(major.into(), minor.into())))
    };
    Ok(Some(match header.entry_type() {
        EntryType::Directory => Kind::Folder,
        EntryType::Symlink => Kind::Link(target()?),
        EntryType::Link => Kind::HardLink(target()?),
        EntryType::Fifo => Kind::Special(SFlag::S_IFIFO, 0),
        EntryType::Char => device(SFlag::S_IFCHR)?,
        EntryType::Block => device(SFlag::S_IFBLK)?,
        other => match other.as_byte() {
            b'g' => return Ok(None),
            // A folder of an incremental archive.
            b'D' => Kind::Folder,
            b'M' => return Err(entry_error(&member.path()?, "begins in another volume")),
            // Old programs mark a folder only by a slash.
            _ if member.path_bytes().ends_with(b"/") => Kind::Folder,
            _ => Kind::File,
        },
    }))
}

pub fn visit(from: &mut dyn Read, umask: u32, visit: Visitor) -> io::Result<()> {
    let mut start = Vec::new();
    Read::take(&mut *from, BLOCK as u64).read_to_end(&mut start)?;
    // The header of `tar --label` has an empty size, which the crate refuses.
    if is_header(&start) && Header::from_byte_slice(&start).entry_type().as_byte() == b'V' {
        start.clear();
    } else if start.is_empty() {
        return Err(io::Error::other("it is empty"));
    }
    let mut from = start.as_slice().chain(from);
    let allowance = Cell::new(MAX_HEADERS);
    let mut archive = tar::Archive::new(Metered { from: &mut from, allowance: &allowance });
    let mut owners = Owners::default();
    for member in archive.entries()? {
        let mut member = member?;
        let Some(kind) = kind_of(&member)? else { continue };
        let records = Records::of(&mut member)?;
        let path = match records.bytes("GNU.sparse.name") {
            Some(name) => Path::new(OsStr::from_bytes(name)).to_owned(),
            None => member.path()?.into_owned(),
        };
        let header = member.header();
        let mut entry = Entry {
            path: path.clone(),
            kind,
            access: owners.access(header, &records, umask)?,
            modified: modified(header, &records),
            size: member.size(),
            is_sparse: header.entry_type().is_gnu_sparse(),
        };
        let stored = member.size();
        let mut data = (&mut member).take(stored);
        let map =
            sparse::Map::read(&records, &mut data).map_err(|error| entry_error(&path, error))?;
        allowance.set(ANY);
        match map {
            Some(map) => {
                entry.size = map.size;
                entry.is_sparse = true;
                visit(entry, &mut map.expand(&mut data))?;
            }
            None => visit(entry, &mut data)?,
        }
        drain(&mut data)?;
        if data.limit() > 0 {
            return Err(entry_error(&path, "is cut short"));
        }
        allowance.set(MAX_HEADERS);
    }
    // The checksum of a compressed file comes after the blocks that end the archive.
    allowance.set(MAX_AFTER_END);
    drain(&mut archive.into_inner()).map(drop)
}
