//! Puts a file in its place, whole or not at all.

use std::ffi::OsString;
use std::fs::{File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{PermissionsExt, fchown};
use std::path::Path;

use cap_std::ambient_authority;
use cap_std::fs::{Dir, MetadataExt, OpenOptions, OpenOptionsExt};
use cap_tempfile::TempFile;
use xattr::FileExt;

/// A file's name, in a folder that is open.
pub struct Landing {
    folder: Dir,
    name: OsString,
    is_synced: bool,
}

/// Who owns a file, and its mode. What is not set stays as it is.
#[derive(Clone, Copy, Default)]
pub struct Access {
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    pub mode: Option<u32>,
}

fn copy_attributes(old: &File, new: &File) -> io::Result<()> {
    let names = match old.list_xattr() {
        Err(error) if error.kind() == ErrorKind::Unsupported => return Ok(()),
        names => names?,
    };
    // These two vouch for the old contents.
    for name in names.filter(|name| name != "security.ima" && name != "security.evm") {
        if let Some(value) = old.get_xattr(&name)?
            && new.get_xattr(&name)?.as_ref() != Some(&value)
        {
            new.set_xattr(&name, &value)?;
        }
    }
    Ok(())
}

fn split(path: &Path) -> io::Result<(&Path, OsString)> {
    let name = path.file_name().ok_or_else(|| io::Error::other("it does not name a file"))?;
    let folder = path.parent().filter(|folder| *folder != Path::new(""));
    Ok((folder.unwrap_or(Path::new(".")), name.into()))
}

impl Landing {
    /// For a path of the operator's own.
    pub fn at(path: &Path) -> io::Result<Self> {
        let (folder, name) = split(path)?;
        Ok(Self {
            folder: Dir::open_ambient_dir(folder, ambient_authority())?,
            name,
            is_synced: true,
        })
    }

    /// No path can lead it out of `root`.
    pub fn beneath(root: &Dir, path: &Path) -> io::Result<Self> {
        let (folder, name) = split(path)?;
        Ok(Self { folder: root.open_dir(folder)?, name, is_synced: true })
    }

    /// For a file that is checked before each use, so that a power cut may damage it.
    pub fn unsynced(self) -> Self {
        Self { is_synced: false, ..self }
    }

    /// A file that is there keeps its owner, mode and extended attributes, and a new one gets `mode`. A symbolic
    /// link is replaced, and not followed. Until `fill` succeeds the new file has no name, so even
    /// SIGKILL leaves nothing behind, if the file system has `O_TMPFILE`.
    pub fn write<T>(&self, mode: u32, fill: impl FnOnce(&File) -> io::Result<T>) -> io::Result<T> {
        self.write_with(Access::default(), mode, fill)
    }

    /// Like [`write`](Self::write). The file has `access` before it has its name.
    pub fn write_with<T>(
        &self,
        access: Access,
        mode: u32,
        fill: impl FnOnce(&File) -> io::Result<T>,
    ) -> io::Result<T> {
        let old = self.folder.symlink_metadata(&self.name).ok().filter(|old| !old.is_symlink());
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return Err(io::Error::new(
                ErrorKind::AlreadyExists,
                "a folder or a special file is in the way",
            ));
        }
        let draft = TempFile::new(&self.folder)?;
        let file = draft.as_file().try_clone()?.into_std();
        file.set_permissions(Permissions::from_mode(0o600))?;
        let result = fill(&file)?;
        fchown(
            &file,
            access.uid.or(old.as_ref().map(|old| old.uid())),
            access.gid.or(old.as_ref().map(|old| old.gid())),
        )?;
        if old.is_some() {
            let mut options = OpenOptions::new();
            match self
                .folder
                .open_with(&self.name, options.read(true).custom_flags(libc::O_NONBLOCK))
            {
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {}
                old => copy_attributes(&old?.into_std(), &file)?,
            }
        }
        let mode = access.mode.or(old.map(|old| old.mode() & 0o7777)).unwrap_or(mode);
        file.set_permissions(Permissions::from_mode(mode))?;
        if self.is_synced {
            file.sync_all()?;
        }
        // A program cannot be run while it is open for writing.
        drop(file);
        draft.replace(&self.name)?;
        if self.is_synced {
            self.folder.open(".")?.sync_all()?;
        }
        Ok(result)
    }

    /// Whatever has its name, other than a folder, is replaced in one step.
    pub fn link(&self, target: &Path) -> io::Result<()> {
        let draft = format!(".{}", brine_proto::RequestId::random());
        self.folder.symlink_contents(target, &draft)?;
        self.folder
            .rename(&draft, &self.folder, &self.name)
            .inspect_err(|_| drop(self.folder.remove_file(&draft)))
    }
}
