//! All that a file has besides its contents: owner, mode, ACL, other extended attributes and flags.

use std::ffi::OsString;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use rustix::fs::{AtFlags, Gid, IFlags, Uid, chownat, ioctl_getflags, ioctl_setflags};
use xattr::FileExt;

use super::resolved::path_of;

const ACL: &str = "system.posix_acl_access";
/// Extended attributes that sign the old contents. They are not copied, and the kernel makes new
/// ones.
const SIGNATURES: [&str; 2] = ["security.ima", "security.evm"];
/// The `chattr` flags that are copied: those that a file's owner may set.
const KEPT_FLAGS: IFlags = IFlags::COMPRESSED
    .union(IFlags::NOATIME)
    .union(IFlags::NOCOW)
    .union(IFlags::NODUMP)
    .union(IFlags::SYNC);

/// Who owns a file, and its mode. What is not set stays as it is.
#[derive(Clone, Copy, Default)]
pub struct Access {
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    pub mode: Option<u32>,
}

impl Access {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            uid: Some(metadata.uid()),
            gid: Some(metadata.gid()),
            mode: Some(metadata.mode() & 0o7777),
        }
    }

    /// Takes the fields that are not set from `other`.
    pub fn or(self, other: Self) -> Self {
        Self {
            uid: self.uid.or(other.uid),
            gid: self.gid.or(other.gid),
            mode: self.mode.or(other.mode),
        }
    }

    /// Sets only what differs, as even a `chown` to the same owner clears the setuid bit.
    pub(crate) fn apply(self, handle: &File) -> io::Result<()> {
        let metadata = handle.metadata()?;
        let uid = self.uid.filter(|uid| *uid != metadata.uid());
        let gid = self.gid.filter(|gid| *gid != metadata.gid());
        let changes_owner = uid.or(gid).is_some();
        if changes_owner {
            let uid = uid.map(Uid::from_raw_unchecked);
            chownat(handle, "", uid, gid.map(Gid::from_raw_unchecked), AtFlags::EMPTY_PATH)?;
        }
        match self.mode.filter(|mode| changes_owner || *mode != metadata.mode() & 0o7777) {
            Some(mode) if !metadata.is_symlink() => {
                fs::set_permissions(path_of(handle), Permissions::from_mode(mode))
            }
            _ => Ok(()),
        }
    }
}

/// The attributes of a file, to be given to the file that replaces it.
pub struct Attributes {
    pub(crate) access: Access,
    extended: Vec<(OsString, Vec<u8>)>,
    flags: Option<IFlags>,
}

/// A file system without extended attributes has none to keep.
fn unless_unsupported<T: Default>(result: io::Result<T>) -> io::Result<T> {
    match result {
        Err(error) if error.kind() == ErrorKind::Unsupported => Ok(T::default()),
        result => result,
    }
}

impl Attributes {
    /// Reads the attributes of a regular file. The handle need not be open for reading.
    pub fn of(handle: &File) -> io::Result<Self> {
        let path = path_of(handle);
        let names: Vec<OsString> =
            unless_unsupported(xattr::list_deref(&path).map(Iterator::collect))?;
        let mut extended = Vec::new();
        for name in
            names.into_iter().filter(|name| SIGNATURES.iter().all(|signature| name != signature))
        {
            extended.extend(xattr::get_deref(&path, &name)?.map(|value| (name, value)));
        }
        let flags = File::open(&path).ok().and_then(|file| ioctl_getflags(file).ok());
        Ok(Self { access: Access::of(&handle.metadata()?), extended, flags })
    }

    /// Call this while the file is still empty, as `NOCOW` has no effect on a file with contents.
    pub(crate) fn apply_flags(&self, file: &File) -> io::Result<()> {
        let Some((old, current)) = self.flags.zip(ioctl_getflags(file).ok()) else { return Ok(()) };
        let wanted = current.difference(KEPT_FLAGS).union(old.intersection(KEPT_FLAGS));
        if wanted == current {
            return Ok(());
        }
        unless_unsupported(ioctl_setflags(file, wanted).map_err(io::Error::from))
    }

    /// Sets the owner, the mode and the extended attributes. The fields that are set in `access`
    /// win. Call this after the last write, since a write clears capabilities and the setuid bit.
    pub(crate) fn apply(&self, file: &File, access: Access) -> io::Result<()> {
        let access = access.or(self.access);
        Access { mode: None, ..access }.apply(file)?;
        let current_value = |name: &std::ffi::OsStr| unless_unsupported(file.get_xattr(name));
        // A new file has its folder's default ACL, which the old one may never have had.
        if self.extended.iter().all(|(name, _)| name != ACL)
            && current_value(ACL.as_ref())?.is_some()
        {
            file.remove_xattr(ACL)?;
        }
        for (name, value) in &self.extended {
            if current_value(name)?.as_ref() != Some(value) {
                unless_unsupported(file.set_xattr(name, value))?;
            }
        }
        access.apply(file)
    }
}
