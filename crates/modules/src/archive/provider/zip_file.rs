//! The entries of a zip file, as unzip reads them.

use std::ffi::OsString;
use std::io::{self, Read, Seek};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use brine_sys::paths::Access;
use chrono::{Local, TimeZone};
use zip::read::ZipFile;
use zip::result::ZipError;
use zip::{ExtraField, System, ZipArchive};

use super::entry::{Entry, Kind, Visitor, entry_error};

const DOS_READ_ONLY: u32 = 1;
const LONGEST_LINK: u64 = 4096;

/// A reader that fails unless an entry has exactly the size that it declares. The limit on an
/// archive's unpacked size relies on the declared sizes.
struct Declared<R> {
    data: R,
    left: u64,
}

impl<R: Read> Read for Declared<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.data.read(buffer)?;
        match self.left.checked_sub(count as u64) {
            Some(left) if count > 0 || left == 0 || buffer.is_empty() => self.left = left,
            _ => return Err(io::Error::other("it does not have the size that it declares")),
        }
        Ok(count)
    }
}

/// A name that was written on Unix is taken byte for byte. One from Windows may be in an old code
/// page, and have backslashes for slashes.
fn name_of(member: &ZipFile<impl Read>) -> io::Result<Vec<u8>> {
    let raw = member.name_raw();
    if member.system() == System::Unix {
        return Ok(raw.into());
    }
    let name: String = match str::from_utf8(raw) {
        Ok(name) => name.into(),
        Err(_) => member.name()?.into(),
    };
    Ok(if name.contains('/') { name } else { name.replace('\\', "/") }.into())
}

/// Only an entry that was written on Unix has a mode. Programs on Windows put other things in those
/// bits, which are ignored.
fn mode_of(member: &ZipFile<impl Read>, is_folder: bool, umask: u32) -> u32 {
    let attributes = member.external_attributes();
    match (attributes >> 16) & 0o777 {
        mode @ 1.. if member.system() == System::Unix => mode,
        _ if is_folder => 0o777 & !umask,
        _ if attributes & DOS_READ_ONLY != 0 => 0o444 & !umask,
        _ => 0o666 & !umask,
    }
}

/// Prefers the extended timestamp, as the format's basic field is in local time and accurate only
/// to two seconds.
fn modified(member: &ZipFile<impl Read>) -> Option<SystemTime> {
    let precise = member.extra_data_fields().find_map(|field| match field {
        ExtraField::ExtendedTimestamp(times) => times.mod_time(),
        _ => None,
    });
    precise.map(|seconds| UNIX_EPOCH + Duration::from_secs(seconds.into())).or_else(|| {
        let local = member.last_modified()?.try_into().ok()?;
        Some(Local.from_local_datetime(&local).earliest()?.into())
    })
}

pub fn visit(file: impl Read + Seek, umask: u32, visit: Visitor) -> io::Result<()> {
    let mut archive = ZipArchive::new(file).map_err(|error| match error {
        ZipError::Io(error) => error,
        error => io::Error::other(format!("it is not a tar file, nor a whole zip file ({error})")),
    })?;
    if archive.has_overlapping_files()? {
        return Err(io::Error::other("its entries overlap, as those of a zip bomb do"));
    }
    for index in 0..archive.len() {
        let mut member = archive.by_index(index)?;
        let name = name_of(&member)?;
        let is_folder = name.ends_with(b"/");
        let path = PathBuf::from(OsString::from_vec(name));
        let kind = if is_folder {
            Kind::Folder
        } else if member.system() == System::Unix && member.is_symlink() {
            let mut target = Vec::new();
            let read = (&mut member).take(LONGEST_LINK).read_to_end(&mut target);
            read.map_err(|error| entry_error(&path, format!("is damaged: {error}")))?;
            Kind::Link(OsString::from_vec(target).into())
        } else {
            Kind::File
        };
        let left = if matches!(kind, Kind::Link(_)) { 0 } else { member.size() };
        let entry = Entry {
            path,
            kind,
            access: Access { mode: Some(mode_of(&member, is_folder, umask)), ..Access::default() },
            modified: modified(&member),
            size: member.size(),
            is_sparse: false,
        };
        visit(entry, &mut Declared { data: member, left })?;
    }
    Ok(())
}
