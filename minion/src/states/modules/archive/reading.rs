//! The entries of a tar or zip file, each with a path that stays inside its folder.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use brine_files::Access;
use brine_proto::files::{self, At};
use nix::unistd::{Group, User};
use tar::EntryType;
use tempfile::TempPath;

use crate::states::disk;
use crate::states::plan::Result;
use crate::states::scope::{Scope, program};
use crate::worker::Command;

/// By their first bytes.
const PROGRAMS: [(&[u8], &str); 3] =
    [(b"\xfd7zXZ", "xz"), (b"BZh", "bzip2"), (b"\x28\xb5\x2f\xfd", "zstd")];

pub enum Kind {
    File,
    Folder,
    Link(PathBuf),
    /// To an earlier entry.
    HardLink(PathBuf),
}

pub struct Entry {
    pub path: PathBuf,
    pub kind: Kind,
    pub access: Access,
    pub modified: Option<SystemTime>,
}

pub struct Archive {
    file: File,
    /// Names to take from the start of each path.
    strip: usize,
    _unpacked: Option<TempPath>,
}

/// The ids on this host of the owners that a tar file names.
#[derive(Default)]
struct Names {
    users: HashMap<String, Option<u64>>,
    groups: HashMap<String, Option<u64>>,
}

impl Names {
    fn uid(&mut self, header: &tar::Header) -> Option<u64> {
        let find = |name: &String| Some(User::from_name(name).ok()??.uid.as_raw().into());
        *self.users.entry(header.username().ok()??.into()).or_insert_with_key(find)
    }

    fn gid(&mut self, header: &tar::Header) -> Option<u64> {
        let find = |name: &String| Some(Group::from_name(name).ok()??.gid.as_raw().into());
        *self.groups.entry(header.groupname().ok()??.into()).or_insert_with_key(find)
    }
}

fn start_of(mut file: &File) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    file.rewind()?;
    file.take(6).read_to_end(&mut start)?;
    file.rewind().map(|()| start)
}

impl Archive {
    pub fn open(scope: &Scope, path: &Path, strip: usize) -> Result<Self> {
        let file = disk::open(path)?;
        let start = start_of(&file).at("read", path)?;
        let Some((_, name)) = PROGRAMS.iter().find(|(magic, _)| start.starts_with(magic)) else {
            return Ok(Self { file, strip, _unpacked: None });
        };
        program(&[name])?;
        let folder = scope.shell.home().cache("scripts");
        files::create_private_dir(&folder)?;
        let (file, unpacked) =
            tempfile::NamedTempFile::new_in(&folder).at("write in", &folder)?.into_parts();
        scope.shell.delete_if_stopped(&unpacked);
        scope.host.shell.check(Command::new([
            "sh",
            "-c",
            r#"exec "$0" -dc <"$1" >"$2""#,
            name,
            &disk::name(path),
            &disk::name(&unpacked),
        ]))?;
        Ok(Self { file, strip, _unpacked: Some(unpacked) })
    }

    /// `None` if nothing is left of it.
    fn inside(&self, path: &Path) -> io::Result<Option<PathBuf>> {
        if path.components().any(|part| !matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(io::Error::other(format!(
                "its entry {:.200} would leave the folder",
                path.display().to_string()
            )));
        }
        let rest: PathBuf =
            path.components().skip(self.strip).filter(|part| *part != Component::CurDir).collect();
        Ok((rest != Path::new("")).then_some(rest))
    }

    pub fn visit(
        &self,
        visit: &mut dyn FnMut(Entry, &mut dyn Read) -> io::Result<()>,
    ) -> io::Result<()> {
        let (start, reader) = (start_of(&self.file)?, BufReader::new(&self.file));
        match &start[..] {
            [b'P', b'K', 3 | 5, 4 | 6, ..] => self.visit_zip(reader, visit),
            [0x1f, 0x8b, ..] => {
                self.visit_tar(&mut flate2::bufread::MultiGzDecoder::new(reader), visit)
            }
            _ => self.visit_tar(&mut { reader }, visit),
        }
    }

    fn visit_tar(
        &self,
        reader: &mut dyn Read,
        visit: &mut dyn FnMut(Entry, &mut dyn Read) -> io::Result<()>,
    ) -> io::Result<()> {
        let (mut archive, mut names) = (tar::Archive::new(reader), Names::default());
        for member in archive.entries()? {
            let mut member = member?;
            let (header, target) = (member.header(), member.link_name()?.unwrap_or_default());
            let kind = match header.entry_type() {
                EntryType::XGlobalHeader => continue,
                EntryType::Directory => Kind::Folder,
                EntryType::Symlink => Kind::Link(target.into()),
                EntryType::Link => Kind::HardLink(self.inside(&target)?.unwrap_or_default()),
                EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => Kind::File,
                _ => {
                    return Err(io::Error::other(format!(
                        "its entry {} is a device or a pipe",
                        member.path()?.display()
                    )));
                }
            };
            let id = |id: io::Result<u64>| {
                u32::try_from(id.ok()?).ok().filter(|_| brine_process::user::current_uid() == 0)
            };
            let access = Access {
                uid: id(names.uid(header).map_or_else(|| header.uid(), Ok)),
                gid: id(names.gid(header).map_or_else(|| header.gid(), Ok)),
                mode: Some(header.mode()? & 0o7777),
            };
            let modified = header
                .mtime()
                .ok()
                .and_then(|time| UNIX_EPOCH.checked_add(Duration::from_secs(time)));
            if let Some(path) = self.inside(&member.path()?)? {
                visit(Entry { path, kind, access, modified }, &mut member)?;
            }
        }
        Ok(())
    }

    fn visit_zip(
        &self,
        reader: BufReader<&File>,
        visit: &mut dyn FnMut(Entry, &mut dyn Read) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut archive = zip::ZipArchive::new(reader)?;
        for index in 0..archive.len() {
            let mut member = archive.by_index(index)?;
            let Some(path) = self.inside(Path::new(&*member.name()?))? else { continue };
            let kind = match (member.is_dir(), member.is_symlink()) {
                (true, _) => Kind::Folder,
                (_, true) => Kind::Link(io::read_to_string((&mut member).take(4096))?.into()),
                _ => Kind::File,
            };
            let access = Access {
                mode: member.unix_mode().map(|mode| mode & 0o777).filter(|mode| *mode != 0),
                ..Access::default()
            };
            visit(Entry { path, kind, access, modified: None }, &mut member)?;
        }
        Ok(())
    }
}
