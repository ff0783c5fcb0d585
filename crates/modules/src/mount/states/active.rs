//! What the kernel says of a mount.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use brine_module_api::disk;
use brine_module_api::state::plan::Result;
use brine_sys::files::At;
use nix::sys::statvfs::{Statvfs, statvfs};

use super::escape;

/// The flags that the kernel shows as they were given, whatever the file system.
const VISIBLE: [&str; 7] = ["ro", "rw", "nosuid", "nodev", "noexec", "noatime", "nodiratime"];
/// It shows these too, but a bind has those of its source.
const OF_THE_FILE_SYSTEM: [&str; 2] = ["sync", "dirsync"];
/// Of each group, the flag that is given last counts.
const OPPOSITES: [&[&str]; 8] = [
    &["ro", "rw"],
    &["suid", "nosuid"],
    &["dev", "nodev"],
    &["exec", "noexec"],
    &["sync", "async"],
    &["atime", "noatime", "relatime", "strictatime"],
    &["diratime", "nodiratime"],
    &["hard", "soft", "softerr"],
];
/// Only `mount` and the init system read these, and those that start with `x-` or `comment=`.
const NOT_FOR_THE_KERNEL: [&str; 8] =
    ["defaults", "auto", "noauto", "nofail", "_netdev", "nobootwait", "bg", "fg"];

/// Whether two lists of options differ in what they tell the kernel.
pub fn differ(old: &str, new: &str) -> bool {
    let [old, new] = [old, new].map(|options| {
        let is_for_kernel = |option: &&str| {
            !NOT_FOR_THE_KERNEL.contains(option)
                && !["x-", "comment="].iter().any(|start| option.starts_with(start))
        };
        options.split(',').filter(is_for_kernel).collect::<BTreeSet<_>>()
    });
    old != new
}

pub fn is_bind(options: &[String]) -> bool {
    options.iter().any(|option| option == "bind" || option == "rbind")
}

/// Whether the option `later` takes the place of `option`.
fn overrides(later: &str, option: &str) -> bool {
    let key = |option: &str| option.split('=').next().map(String::from);
    key(later) == key(option)
        || OPPOSITES.iter().any(|group| group.contains(&later) && group.contains(&option))
}

/// A size such as `512m`. `None` for a percentage, and for octal and hexadecimal numbers.
fn bytes_of(size: &str) -> Option<u128> {
    let digits = size.trim_end_matches(char::is_alphabetic);
    let unit = size[digits.len()..].to_lowercase();
    let power = ["", "k", "m", "g", "t"].iter().position(|own| *own == unit)?;
    let number: u64 = digits.parse().ok().filter(|_| size == "0" || !size.starts_with('0'))?;
    Some(u128::from(number) << (10 * power))
}

/// A line of `/proc/self/mounts`, with its escapes.
pub struct Active {
    pub device: String,
    pub fstype: String,
    pub options: String,
    /// Of a tmpfs, whose size the table leaves out if it is the default.
    tmpfs: Option<Statvfs>,
}

impl Active {
    /// The topmost mount there.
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

    /// With NFS and FUSE, `remount` refuses or ignores the file system's own options.
    pub fn can_remount(&self, fstype: &str) -> bool {
        let is_fixed = |name: &str| ["nfs", "cvfs", "fuse"].iter().any(|it| name.starts_with(it));
        !is_fixed(fstype) && !is_fixed(&self.fstype)
    }

    /// Those of these options that are known not to be in force. Most others are not shown, or
    /// not as they were given.
    pub fn lacks<'a>(&self, options: &'a [String]) -> Vec<&'a str> {
        let shown = || self.options.split(',');
        let value_of = |key: &str| shown().find_map(|it| it.strip_prefix(key)?.strip_prefix('='));
        let is_bind = is_bind(options);
        let is_nfs = !is_bind && self.fstype.starts_with("nfs");
        let is_lacking = |option: &&str| match option.split_once('=') {
            // The kernel lets `strictatime` win wherever it stands.
            None if *option == "noatime" && options.iter().any(|it| it == "strictatime") => false,
            None if VISIBLE.contains(option)
                || (!is_bind && OF_THE_FILE_SYSTEM.contains(option))
                || (is_nfs && ["hard", "soft"].contains(option)) =>
            {
                !shown().any(|own| own == *option)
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
        let counts = |(at, option): &(usize, &String)| {
            !options[at + 1..].iter().any(|later| overrides(later, option))
        };
        options
            .iter()
            .enumerate()
            .filter(counts)
            .map(|(_, it)| it.as_str())
            .filter(is_lacking)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_nfs_mount_lacks_only_the_options_that_the_kernel_contradicts() {
        let options = "rw,relatime,vers=4.2,rsize=65536,hard,timeo=600".into();
        let active = Active { device: "a:/b".into(), fstype: "nfs4".into(), options, tmpfs: None };
        let lacks = |wanted: &str| {
            active.lacks(&wanted.split(',').map(String::from).collect::<Vec<_>>()).join(",")
        };
        assert_eq!(lacks("ro,rw,vers=4,rsize=1048576,hard,timeo=600,nofail"), "");
        assert_eq!(lacks("ro,nfsvers=3,soft,timeo=60"), "ro,nfsvers=3,soft,timeo=60");
        assert!(!active.can_remount("auto"));
    }

    #[test]
    fn order_and_options_for_the_boot_make_no_difference_to_the_kernel() {
        assert!(!differ("defaults,ro,soft", "soft,ro,nofail,x-systemd.automount"));
        assert!(differ("ro,soft", "ro"));
    }
}
