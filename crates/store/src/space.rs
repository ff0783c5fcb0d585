//! Measures free disk space, so that writers can stop before the disk is full.

use std::path::Path;

use brine_sys::files::At;

use crate::Result;

/// The bytes that an unprivileged process can still write to the file system of `dir`.
#[allow(clippy::useless_conversion, reason = "the fields have 32 bits on some platforms")]
pub fn free_space(dir: &Path) -> Result<u64> {
    let disk = nix::sys::statvfs::statvfs(dir).at("measure the disk of", dir)?;
    let available = u64::from(disk.blocks_available()) * u64::from(disk.fragment_size());
    // Some file systems report no size at all.
    Ok(if disk.blocks() == 0 { u64::MAX } else { available })
}
