//! The path policy, for everything that writes or deletes on a user's behalf. It keeps an
//! unprivileged user from steering the minion, which runs as root, with a symbolic link.
//!
//! A path is resolved one name at a time, on descriptors, so nothing that was checked can be
//! swapped afterwards. Root and this process's user are trusted. A symbolic link is *untrusted* if
//! any other user owns the link or its folder. Such a link is followed only to what that user owns,
//! and everything that is touched or made below it must be theirs too. So the link gives that user
//! no access that they don't have already.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{
    CWD, Mode, OFlags, PROC_SUPER_MAGIC, ResolveFlags, fstatfs, openat, openat2, readlinkat,
};

use super::{Access, AtomicFile, mounts};
use crate::user;

/// The most symbolic links in one path, as in the kernel.
const MAX_LINKS: usize = 40;
/// The depth of a tree that may be removed through an untrusted link. Each level holds a
/// descriptor.
const MAX_DEPTH: usize = 256;

/// Whether a symbolic link at the end of a path is followed, or is itself the thing meant.
#[derive(Clone, Copy, PartialEq)]
pub enum Links {
    Follow,
    Keep,
}

/// A name in an open folder, reached under the path policy. Nothing need have that name yet.
pub struct ResolvedPath {
    folder: File,
    name: OsString,
    /// The last untrusted link on the way here, if there was one.
    reached_through: Option<UntrustedLink>,
}

/// A symbolic link that the untrusted user `uid` can change.
#[derive(Clone)]
struct UntrustedLink {
    path: PathBuf,
    uid: u32,
}

impl UntrustedLink {
    fn refusal(&self, cause: &str) -> io::Error {
        io::Error::other(format!(
            "{} is a link that the user {} can change, so it is followed only to what that user \
             owns, and {cause}: name the real path",
            self.path.display(),
            user::name_of(self.uid),
        ))
    }
}

/// A path that means this very file, whatever has been renamed since it was opened.
pub fn path_of(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

fn is_trusted(uid: u32) -> bool {
    uid == 0 || uid == user::current_uid()
}

fn names_last_first(path: &Path) -> impl Iterator<Item = OsString> {
    path.components().rev().map(|part| part.as_os_str().into())
}

fn identity(file: &File) -> io::Result<(u64, u64)> {
    file.metadata().map(|metadata| (metadata.dev(), metadata.ino()))
}

fn leads_out() -> io::Error {
    io::Error::new(ErrorKind::PermissionDenied, "it leads out of the folder")
}

impl ResolvedPath {
    /// Without the policy, for Brine's own folders.
    pub(crate) fn unchecked(folder: File, name: &OsStr) -> Self {
        Self { folder, name: name.into(), reached_through: None }
    }

    /// Resolves a path under the policy. All but its last name must exist.
    pub fn find(path: &Path, links: Links) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        // Since Linux 5.6 one call can go to the last name, if there is no link before that.
        let shortcut = path.parent().zip(path.file_name()).and_then(|(parent, name)| {
            let folder = openat2(CWD, parent, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS);
            Some((folder.ok()?, Path::new(name)))
        });
        let (folder, rest) = match shortcut {
            Some(start) => start,
            None => (openat(CWD, "/", flags, Mode::empty())?, path.as_path()),
        };
        Self::unchecked(folder.into(), ".".as_ref()).resolve(rest, links, None)
    }

    /// Resolves a relative path inside this folder. Neither `..` nor a link can lead out of the
    /// folder.
    pub fn beneath(&self, path: &Path, links: Links) -> io::Result<Self> {
        self.child(".".as_ref())?.resolve(path, links, Some(Vec::new()))
    }

    /// An entry of this folder. Its owner is checked when it is opened.
    pub fn child(&self, name: &OsStr) -> io::Result<Self> {
        let reached_through = self.reached_through.clone();
        Ok(Self { folder: self.handle()?, name: name.into(), reached_through })
    }

    /// Walks `path` from `self.folder`. `parents` is `Some` if the path must stay inside that
    /// folder. It holds the device and inode of each folder passed, so that `..` can be checked
    /// against them.
    fn resolve(
        mut self,
        path: &Path,
        links: Links,
        mut parents: Option<Vec<(u64, u64)>>,
    ) -> io::Result<Self> {
        let mut pending: Vec<OsString> = names_last_first(path).collect();
        let mut followed = 0;
        // How many names came after the last untrusted link. Owners are checked from that link's
        // target on, and not for the folders that merely lead to the target.
        let mut names_below_link = usize::MAX;
        while let Some(name) = pending.pop() {
            self.name = name;
            let is_last = pending.is_empty();
            let handle = match self.open_unchecked(OFlags::PATH | OFlags::NOFOLLOW) {
                Err(error) if is_last && error.kind() == ErrorKind::NotFound => {
                    self.check_owner(&self.folder)?;
                    break;
                }
                handle => handle?,
            };
            let metadata = handle.metadata()?;
            if metadata.is_symlink() && !(is_last && links == Links::Keep) {
                if self.note_link(&metadata)? {
                    names_below_link = pending.len();
                }
                followed += 1;
                if followed > MAX_LINKS {
                    return Err(rustix::io::Errno::LOOP.into());
                }
                if !is_last && parents.is_none() && self.is_in_proc()? {
                    // Only the kernel can follow a link such as /proc/PID/root.
                    self.folder = self.open_unchecked(OFlags::PATH)?;
                    pending.push(".".into());
                } else {
                    let target = readlinkat(&handle, "", Vec::new())?;
                    pending.extend(names_last_first(OsStr::from_bytes(target.as_bytes()).as_ref()));
                }
                continue;
            }
            match (&mut parents, self.name.as_bytes()) {
                (None, _) | (_, b".") => {}
                (Some(_), b"/") => return Err(leads_out()),
                (Some(parents), b"..") if parents.last() == Some(&identity(&handle)?) => {
                    parents.pop();
                }
                (Some(_), b"..") => return Err(leads_out()),
                (Some(parents), _) => parents.push(identity(&self.folder)?),
            }
            if pending.len() <= names_below_link {
                self.check_owner(&handle)?;
            }
            if !is_last {
                self.folder = handle;
            }
        }
        Ok(self)
    }

    fn is_in_proc(&self) -> io::Result<bool> {
        Ok(fstatfs(&self.folder)?.f_type == PROC_SUPER_MAGIC)
    }

    /// Records the link at this path if it is untrusted, and returns whether it is. A path may not
    /// pass through links of two different untrusted users.
    fn note_link(&mut self, link: &Metadata) -> io::Result<bool> {
        let mut is_untrusted = false;
        for uid in [link.uid(), self.folder.metadata()?.uid()] {
            if is_trusted(uid) {
                continue;
            }
            let path = self.real_path()?;
            if let Some(earlier) =
                self.reached_through.as_ref().filter(|earlier| earlier.uid != uid)
            {
                let other = user::name_of(uid);
                return Err(earlier.refusal(&format!("{other} can change {}", path.display())));
            }
            self.reached_through = Some(UntrustedLink { path, uid });
            is_untrusted = true;
        }
        Ok(is_untrusted)
    }

    /// Below an untrusted link, fails unless `file` belongs to the link's user.
    fn check_owner(&self, file: &File) -> io::Result<()> {
        let Some(link) = &self.reached_through else { return Ok(()) };
        let metadata = file.metadata()?;
        // A link of root's in the user's folder counts as the user's.
        if metadata.uid() == link.uid || (metadata.is_symlink() && is_trusted(metadata.uid())) {
            return Ok(());
        }
        let path = fs::read_link(path_of(file))?;
        Err(link.refusal(&format!(
            "{} belongs to {}",
            path.display(),
            user::name_of(metadata.uid())
        )))
    }

    /// The owner that a file at this path is to get. Below an untrusted link the default is the
    /// link's user. Any other owner is refused, since the next run could not reach the file.
    pub fn owner_for(&self, wanted: Option<u32>) -> io::Result<Option<u32>> {
        let Some(link) = &self.reached_through else { return Ok(wanted) };
        let own_uid = user::current_uid();
        match wanted.unwrap_or(if own_uid == 0 { link.uid } else { own_uid }) {
            uid if uid == link.uid => Ok(Some(uid)),
            uid => Err(link.refusal(&format!("this would belong to {}", user::name_of(uid)))),
        }
    }

    /// Checks a file with several hard links before a write in place. In an untrusted user's folder
    /// it may be that user's link to someone else's file, which the write would change.
    pub(crate) fn check_hard_link(&self, file: &Metadata) -> io::Result<()> {
        let uid = self.folder.metadata()?.uid();
        if is_trusted(uid) || uid == file.uid() {
            return Ok(());
        }
        Err(io::Error::other(format!(
            "it is a hard link to a file of {}'s in a folder of {}'s: edit it by another of its names",
            user::name_of(file.uid()),
            user::name_of(uid),
        )))
    }

    fn open_unchecked(&self, flags: OFlags) -> io::Result<File> {
        Ok(openat(&self.folder, &*self.name, flags | OFlags::CLOEXEC, Mode::empty())?.into())
    }

    fn open(&self, flags: OFlags) -> io::Result<File> {
        let file = self.open_unchecked(flags | OFlags::NOFOLLOW)?;
        self.check_owner(&file).map(|()| file)
    }

    /// An `O_PATH` handle to whatever is at this path, even a link. It cannot be read or written.
    pub fn handle(&self) -> io::Result<File> {
        self.open(OFlags::PATH)
    }

    /// `None` if nothing is at this path.
    pub fn metadata(&self) -> io::Result<Option<Metadata>> {
        match self.handle() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            handle => handle?.metadata().map(Some),
        }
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
        self.open(OFlags::DIRECTORY)
    }

    /// The entries of this folder, sorted by name.
    pub fn list(&self) -> io::Result<Vec<(OsString, Metadata)>> {
        let folder = self.open_folder()?;
        let mut entries = Vec::new();
        for entry in fs::read_dir(path_of(&folder))? {
            let entry = entry?;
            match entry.metadata() {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                metadata => entries.push((entry.file_name(), metadata?)),
            }
        }
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(entries)
    }

    /// A path through `/proc/self/fd`, valid while `self` lives. Use it only in calls that do not
    /// follow a link at the end of a path.
    pub fn path(&self) -> PathBuf {
        path_of(&self.folder).join(&self.name)
    }

    /// The absolute path as it is now, with no symbolic link among its folders.
    pub fn real_path(&self) -> io::Result<PathBuf> {
        Ok(fs::read_link(path_of(&self.folder))?.join(&self.name))
    }

    pub(crate) fn parts(&self) -> (&File, &OsStr) {
        (&self.folder, &self.name)
    }

    pub fn atomic_file(&self) -> io::Result<AtomicFile> {
        let reached_through = self.reached_through.clone();
        let folder = self.folder.try_clone()?;
        Ok(AtomicFile::new(Self { folder, name: self.name.clone(), reached_through }))
    }

    /// Sets the owner and the mode. A symbolic link has no mode, and gets only the owner.
    pub fn set_access(&self, access: Access) -> io::Result<()> {
        let handle = self.handle()?;
        if !(handle.metadata()?.is_symlink() && access.uid.is_some_and(is_trusted)) {
            self.owner_for(access.uid.or(Some(handle.metadata()?.uid())))?;
        }
        access.apply(&handle)
    }

    /// Makes a folder at this path. If `access` has no mode, the folder gets `mode`, less the
    /// umask.
    pub fn make_folder(&self, access: Access, mode: u32) -> io::Result<()> {
        let access = Access { uid: self.owner_for(access.uid)?, ..access };
        // Keep the folder private until it has its owner.
        let mode = access.mode.map_or(mode, |mode| mode & 0o700);
        fs::DirBuilder::new().mode(mode).create(self.path())?;
        access.apply(&self.open_unchecked(OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW)?)
    }

    /// Finds a folder, and makes it and those on the way if they are missing. Each new one gets
    /// `access`.
    pub fn make_folders(path: &Path, access: Access) -> io::Result<Self> {
        make_folders_with(&Self::find, &std::path::absolute(path)?, access)
    }

    /// Like [`make_folders`](Self::make_folders), for a path [`beneath`](Self::beneath) this
    /// folder.
    pub fn make_folders_beneath(&self, path: &Path, access: Access) -> io::Result<Self> {
        make_folders_with(&|path, links| self.beneath(path, links), path, access)
    }

    /// Removes a file, a link, or a folder with its contents. If the policy forbids removing any of
    /// the contents, nothing is removed.
    pub fn remove(&self) -> io::Result<()> {
        self.check_for_mounts()?;
        if self.reached_through.is_none() && self.handle()?.metadata()?.is_dir() {
            return fs::remove_dir_all(self.path());
        }
        // The first pass only checks the owners.
        self.visit_tree(0, &|_, _| Ok(()))?;
        self.visit_tree(0, &|resolved, is_folder| match is_folder {
            true => fs::remove_dir(resolved.path()),
            false => fs::remove_file(resolved.path()),
        })
    }

    /// Fails for a folder that is a mount point or holds one. Removing it would empty the mounted
    /// file system, and then fail.
    pub fn check_for_mounts(&self) -> io::Result<()> {
        if !self.handle()?.metadata()?.is_dir() {
            return Ok(());
        }
        match mounts::first_within(&self.real_path()?)? {
            None => Ok(()),
            Some(point) => Err(io::Error::other(format!(
                "a file system is mounted on {}: unmount it first",
                point.display()
            ))),
        }
    }

    /// Checks the owner of each entry, and visits a folder after what it holds.
    fn visit_tree(
        &self,
        depth: usize,
        visit: &dyn Fn(&Self, bool) -> io::Result<()>,
    ) -> io::Result<()> {
        if depth > MAX_DEPTH {
            return Err(io::Error::other(format!(
                "it is over {MAX_DEPTH} folders deep, below another user's link: name the real path"
            )));
        }
        let is_folder = self.handle()?.metadata()?.is_dir();
        if is_folder {
            for (name, _) in self.list()? {
                match self.child(&name)?.visit_tree(depth + 1, visit) {
                    Err(error) if error.kind() == ErrorKind::NotFound => {}
                    visited => visited?,
                }
            }
        }
        visit(self, is_folder)
    }
}

fn make_folders_with(
    find: &dyn Fn(&Path, Links) -> io::Result<ResolvedPath>,
    path: &Path,
    access: Access,
) -> io::Result<ResolvedPath> {
    let is_folder = |path: &Path| match find(path, Links::Follow).and_then(|path| path.metadata()) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        found => found.map(|found| found.is_some_and(|metadata| metadata.is_dir())),
    };
    let mut missing = Vec::new();
    for folder in path.ancestors() {
        if is_folder(folder)? {
            break;
        }
        missing.push(folder);
    }
    for folder in missing.into_iter().rev() {
        match find(folder, Links::Keep)?.make_folder(access, 0o777) {
            // Another job has made it meanwhile.
            Err(error) if error.kind() == ErrorKind::AlreadyExists && is_folder(folder)? => {}
            made => made?,
        }
    }
    find(path, Links::Follow)
}
