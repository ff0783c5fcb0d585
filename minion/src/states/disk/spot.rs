//! Finds a path one name at a time, and holds on to its folder. A link is followed only if root,
//! or the minion's own user, owns both it and its folder.

use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use brine_files::Landing;
use brine_process::user;
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat, openat2, readlinkat};
use nix::sys::stat::Mode;

/// As the kernel's.
const MAX_LINKS: usize = 40;

/// What a link at the end of a path stands for.
#[derive(Clone, Copy, PartialEq)]
pub enum Links {
    Follow,
    Keep,
}

pub struct Spot {
    folder: File,
    name: OsString,
}

/// A path that means this very file, whatever has been renamed since it was opened.
pub fn path_of(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

fn names_last_first(path: &Path) -> impl Iterator<Item = OsString> {
    path.components().rev().map(|part| part.as_os_str().into())
}

/// A folder on the way, and the rest of the path. Since Linux 5.6 one call can go all the way to
/// the last name, if there is no link before that.
fn start_of(path: &Path) -> io::Result<(File, &Path)> {
    let flags = OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
    let how = OpenHow::new().flags(flags).resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
    if let Some((parent, name)) = path.parent().zip(path.file_name())
        && path.is_absolute()
        && let Ok(folder) = openat2(AT_FDCWD, parent, how)
    {
        return Ok((folder.into(), name.as_ref()));
    }
    Ok((File::open("/")?, path))
}

impl Spot {
    pub fn find(path: &Path, links: Links) -> io::Result<Self> {
        let (folder, rest) = start_of(path)?;
        let mut spot = Self { folder, name: ".".into() };
        let (mut pending, mut followed): (Vec<_>, _) = (names_last_first(rest).collect(), 0);
        while let Some(name) = pending.pop() {
            spot.name = name;
            let is_last = pending.is_empty();
            let handle = match spot.handle() {
                _ if is_last && links == Links::Keep => break,
                Err(error) if is_last && error.kind() == ErrorKind::NotFound => break,
                handle => handle?,
            };
            let it = handle.metadata()?;
            if it.is_symlink() {
                spot.check_link(&it)?;
                followed += 1;
                if followed > MAX_LINKS {
                    return Err(nix::Error::ELOOP.into());
                }
                pending.extend(names_last_first(readlinkat(&handle, "")?.as_ref()));
            } else if !is_last {
                spot.folder = handle;
            }
        }
        Ok(spot)
    }

    fn check_link(&self, link: &Metadata) -> io::Result<()> {
        let Some(uid) = [link.uid(), self.folder.metadata()?.uid()]
            .into_iter()
            .find(|uid| ![0, user::current_uid()].contains(uid))
        else {
            return Ok(());
        };
        let link = fs::read_link(path_of(&self.folder))?.join(&self.name);
        Err(io::Error::other(format!(
            "{} is a link that the user {} can change, so it is not followed: name the real path",
            link.display(),
            user::name_of(uid)
        )))
    }

    fn open(&self, flags: OFlag) -> io::Result<File> {
        Ok(openat(
            &self.folder,
            &*self.name,
            flags | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC,
            Mode::empty(),
        )?
        .into())
    }

    /// Of whatever is there, a link too. It cannot be read or written.
    pub fn handle(&self) -> io::Result<File> {
        self.open(OFlag::O_PATH)
    }

    pub fn open_file(&self) -> io::Result<File> {
        let handle = self.handle()?;
        if handle.metadata()?.is_file() {
            File::open(path_of(&handle))
        } else {
            Err(io::Error::other("it is not a regular file"))
        }
    }

    pub fn open_folder(&self) -> io::Result<File> {
        self.open(OFlag::O_DIRECTORY)
    }

    pub fn list(&self) -> io::Result<Vec<(OsString, Metadata)>> {
        let folder = self.open_folder()?;
        let entries: Vec<_> = fs::read_dir(path_of(&folder))?.collect::<io::Result<_>>()?;
        // One may have gone meanwhile.
        Ok(entries
            .into_iter()
            .filter_map(|entry| Some((entry.file_name(), entry.metadata().ok()?)))
            .collect())
    }

    /// Only for calls that follow no link at the end, and for as long as this lives.
    pub fn path(&self) -> PathBuf {
        path_of(&self.folder).join(&self.name)
    }

    pub fn landing(&self) -> io::Result<Landing> {
        Landing::at(&self.path())
    }
}
