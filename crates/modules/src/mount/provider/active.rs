//! What the kernel says of a mount, and whether that is the wanted device with the wanted options.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use brine_module_api::disk;
use brine_module_api::state::plan::Result;
use brine_sys::files::At;
use nix::sys::statvfs::{Statvfs, statvfs};

use super::fstab::escape;
use super::options::{bytes_of, is_bind, overrides};

/// The flags that the kernel shows as they were given, whatever the file system.
const VISIBLE: [&str; 7] = ["ro", "rw", "nosuid", "nodev", "noexec", "noatime", "nodiratime"];
/// The kernel shows these flags too, but a bind mount has those of its source.
const OF_THE_FILE_SYSTEM: [&str; 2] = ["sync", "dirsync"];

/// The real path of a device, which may be given as `UUID=` or `LABEL=`. Any other name, such as a
/// share's, only loses its trailing slashes.
fn canonical_device(name: &str) -> String {
    let path = match name.split_once('=') {
        Some((tag, value)) => {
            format!("/dev/disk/by-{}/{}", tag.to_lowercase(), value.trim_matches('"'))
        }
        None => name.into(),
    };
    if path.starts_with("/dev/")
        && let Ok(real) = fs::canonicalize(path)
    {
        return disk::name(&real);
    }
    name.trim_end_matches('/').into()
}

/// Whether something other than `source` is bound at `point`. The mount table does not show a bind
/// mount's source, but both paths lead to one inode.
fn is_other_source_bound(source: &Path, point: &Path) -> Result<bool> {
    // A source below its own mount point is hidden by the mount, and cannot be compared.
    if source.starts_with(point) {
        return Ok(false);
    }
    let identity =
        |path: &Path| fs::metadata(path).map(|found| (found.dev(), found.ino())).at("find", path);
    Ok(identity(source)? != identity(point)?)
}

/// A line of `/proc/self/mounts`. The fields keep the table's escapes.
pub struct ActiveMount {
    pub device: String,
    pub fstype: String,
    pub options: String,
    /// For a tmpfs, whose size the table leaves out if it is the default.
    tmpfs: Option<Statvfs>,
}

impl ActiveMount {
    /// The topmost mount at this mount point, if there is one.
    pub fn at(point: &Path) -> Result<Option<Self>> {
        let table = Path::new("/proc/self/mounts");
        let real = escape(&disk::name(&fs::canonicalize(point).unwrap_or(point.into())));
        let bytes = fs::read(table).at("read", table)?;
        let read = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
            [device, own, fstype, options, ..] if own == real => Some(Self {
                device: device.into(),
                fstype: fstype.into(),
                options: options.into(),
                tmpfs: (fstype == "tmpfs").then(|| statvfs(point).ok()).flatten(),
            }),
            _ => None,
        };
        Ok(String::from_utf8_lossy(&bytes).lines().rev().find_map(read))
    }

    /// Whether this mount, at `point`, is known to be of something other than `device`.
    pub fn is_other_device(&self, device: &str, point: &Path, options: &[String]) -> Result<bool> {
        if is_bind(options) {
            return is_other_source_bound(Path::new(device), point);
        }
        let wanted = canonical_device(device);
        // Only devices and shares are shown as they were given. Names such as `none` may not be.
        let is_comparable = wanted.starts_with("/dev/") || wanted.contains(":/");
        Ok(is_comparable
            && canonical_device(&self.device) != escape(&wanted)
            && self.device != "/dev/root")
    }

    /// False for NFS and FUSE, where `remount` refuses or ignores the file system's own options.
    pub fn can_remount(&self, fstype: &str) -> bool {
        let is_fixed =
            |name: &str| ["nfs", "cvfs", "fuse"].iter().any(|start| name.starts_with(start));
        !is_fixed(fstype) && !is_fixed(&self.fstype)
    }

    /// The wanted options that are known not to be in force. Only some can be checked, as the
    /// kernel hides the others or shows them in another form.
    pub fn lacks<'a>(&self, options: &'a [String]) -> Vec<&'a str> {
        let shown = || self.options.split(',');
        let value_of =
            |key: &str| shown().find_map(|option| option.strip_prefix(key)?.strip_prefix('='));
        let is_bind = is_bind(options);
        let is_nfs = !is_bind && self.fstype.starts_with("nfs");
        let is_lacking = |option: &str| match option.split_once('=') {
            // The kernel lets `strictatime` win wherever it stands.
            None if option == "noatime" && options.iter().any(|other| other == "strictatime") => {
                false
            }
            None if VISIBLE.contains(&option)
                || (!is_bind && OF_THE_FILE_SYSTEM.contains(&option))
                || (is_nfs && ["hard", "soft"].contains(&option)) =>
            {
                !shown().any(|own| own == option)
            }
            // `vers=4` is shown as the minor version that was agreed on.
            Some(("vers" | "nfsvers", wanted)) if is_nfs => {
                value_of("vers").is_some_and(|own| !own.starts_with(wanted))
            }
            Some((key @ ("timeo" | "retrans"), wanted)) if is_nfs => {
                value_of(key).is_some_and(|own| own != wanted)
            }
            Some(("size", wanted)) if !is_bind => {
                self.tmpfs.zip(bytes_of(wanted)).is_some_and(|(tmpfs, bytes)| {
                    let page = u128::from(tmpfs.fragment_size()).max(1);
                    bytes.div_ceil(page) != u128::from(tmpfs.blocks())
                })
            }
            _ => false,
        };
        let mut lacking = Vec::new();
        for (at, option) in options.iter().enumerate() {
            let is_overridden = options[at + 1..].iter().any(|later| overrides(later, option));
            if !is_overridden && is_lacking(option) {
                lacking.push(option.as_str());
            }
        }
        lacking
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_nfs_mount_lacks_only_the_options_that_the_kernel_contradicts() {
        let options = "rw,relatime,vers=4.2,rsize=65536,hard,timeo=600".into();
        let active =
            ActiveMount { device: "a:/b".into(), fstype: "nfs4".into(), options, tmpfs: None };
        let lacks = |wanted: &str| {
            active.lacks(&wanted.split(',').map(String::from).collect::<Vec<_>>()).join(",")
        };
        assert_eq!(lacks("ro,rw,vers=4,rsize=1048576,hard,timeo=600,nofail"), "");
        assert_eq!(lacks("ro,nfsvers=3,soft,timeo=60"), "ro,nfsvers=3,soft,timeo=60");
        assert!(!active.can_remount("auto"));
    }
}
