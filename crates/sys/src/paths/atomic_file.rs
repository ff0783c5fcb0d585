//! Writes a file atomically: to a temp file, which is then renamed over the old one.

use std::fs::{File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use cap_std::ambient_authority;
use cap_std::fs::Dir;
use cap_tempfile::TempFile;

use super::resolved::path_of;
use super::{Access, Attributes, ResolvedPath, in_place};

/// Where a file is to be written, and how. For a path that a user has named, get one from
/// [`ResolvedPath::atomic_file`].
pub struct AtomicFile {
    resolved: ResolvedPath,
    is_synced: bool,
    keeps_hard_links: bool,
    attributes: Option<Attributes>,
}

impl AtomicFile {
    pub(crate) fn new(resolved: ResolvedPath) -> Self {
        Self { resolved, is_synced: true, keeps_hard_links: false, attributes: None }
    }

    /// For a file in Brine's own folders. The path policy does not apply.
    pub fn at(path: &Path) -> io::Result<Self> {
        let name = path.file_name().ok_or_else(|| io::Error::other("it does not name a file"))?;
        let folder = path.parent().filter(|folder| *folder != Path::new(""));
        let folder = Dir::open_ambient_dir(folder.unwrap_or(Path::new(".")), ambient_authority())?;
        Ok(Self::new(ResolvedPath::unchecked(folder.into_std_file(), name)))
    }

    /// Skips the syncs. This is for a file that is checked before each use, so that damage from a
    /// power cut does no harm.
    pub fn unsynced(self) -> Self {
        Self { is_synced: false, ..self }
    }

    /// For an edit: a file with several hard links is written in place, so all its names see it.
    pub fn keeping_hard_links(self) -> Self {
        Self { keeps_hard_links: true, ..self }
    }

    /// For a backup or a move: the new file gets the original's attributes, so that only those who
    /// could read the original can read it.
    pub fn like(self, original: Attributes) -> Self {
        Self { attributes: Some(original), ..self }
    }

    fn folder(&self) -> io::Result<Dir> {
        self.resolved.parts().0.try_clone().map(Dir::from_std_file)
    }

    pub(crate) fn sync_folder(&self) -> io::Result<()> {
        File::open(path_of(self.resolved.parts().0))?.sync_all()
    }

    /// A handle to the regular file that is to be replaced. `None` if there is nothing, or a link.
    fn old_file(&self) -> io::Result<Option<File>> {
        let handle = match self.resolved.handle() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            handle => handle?,
        };
        match handle.metadata()? {
            metadata if metadata.is_symlink() => Ok(None),
            metadata if metadata.is_file() => Ok(Some(handle)),
            _ => Err(io::Error::new(
                ErrorKind::AlreadyExists,
                "a folder or a special file is in the way",
            )),
        }
    }

    /// Writes the file with `fill`. An existing file keeps its [`Attributes`], and a new one gets
    /// `mode`. A symbolic link is replaced, and not followed. Until `fill` succeeds the temp file
    /// has no name, so even SIGKILL leaves nothing behind, if the file system has `O_TMPFILE`.
    pub fn write<T>(&self, mode: u32, fill: impl FnOnce(&File) -> io::Result<T>) -> io::Result<T> {
        self.write_with(Access::default(), mode, fill)
    }

    /// Like [`write`](Self::write), with an owner or a mode. These are set before the file gets its
    /// name.
    pub fn write_with<T>(
        &self,
        access: Access,
        mode: u32,
        fill: impl FnOnce(&File) -> io::Result<T>,
    ) -> io::Result<T> {
        let old = self.old_file()?;
        let old_attributes = old.as_ref().map(Attributes::of).transpose()?;
        let attributes = self.attributes.as_ref().or(old_attributes.as_ref());
        let defaults = Access { mode: Some(mode), ..Access::default() };
        let access = access.or(attributes.map_or(defaults, |attributes| attributes.access));
        let access = Access { uid: self.resolved.owner_for(access.uid)?, ..access };

        let folder = self.folder()?;
        let temp = TempFile::new(&folder)?;
        let file = temp.as_file().try_clone()?.into_std();
        file.set_permissions(Permissions::from_mode(0o600))?;
        let contents = File::open(path_of(&file))?;
        if let Some(attributes) = attributes {
            attributes.apply_flags(&file)?;
        }
        let result = fill(&file)?;

        if let Some(old) = &old
            && self.keeps_hard_links
            && old.metadata()?.nlink() > 1
        {
            return in_place::overwrite(&self.resolved, old, &contents, access).map(|()| result);
        }
        match attributes {
            Some(attributes) => attributes.apply(&file, access)?,
            None => access.apply(&file)?,
        }
        if self.is_synced {
            file.sync_all()?;
        }
        // A program cannot be run while it is open for writing.
        drop(file);
        match (temp.replace(self.resolved.parts().1), &old) {
            // A file that is mounted, as /etc/hosts is in a container, cannot be replaced.
            (Err(error), Some(old)) if error.kind() == ErrorKind::ResourceBusy => {
                in_place::overwrite(&self.resolved, old, &contents, access)?
            }
            (replaced, _) => replaced?,
        }
        if self.is_synced {
            self.sync_folder()?;
        }
        Ok(result)
    }

    /// Makes a symbolic link to `target`. Anything but a folder that has its name is replaced
    /// atomically.
    pub fn link(&self, target: &Path) -> io::Result<()> {
        let folder = self.folder()?;
        let temp = format!(".{}", brine_messages::RequestId::random());
        folder.symlink_contents(target, &temp)?;
        folder
            .rename(&temp, &folder, self.resolved.parts().1)
            .inspect_err(|_| drop(folder.remove_file(&temp)))
    }
}
