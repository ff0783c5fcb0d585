//! Mounts and unmounts file systems, and reads the kernel's mount table and the fstab.

mod active;
pub mod fstab;
pub mod options;

use std::path::Path;

use brine_exec::Command;
use brine_module_api::disk;
use brine_module_api::state::plan::Result;
use brine_module_api::state::scope::program;

pub use active::ActiveMount;

/// `options` has commas between its items.
pub fn mount_command(device: &str, point: &Path, fstype: &str, options: &str) -> Result<Command> {
    Ok(program(&["mount"])?.args(["-t", fstype, "-o", options, "--", device, &disk::name(point)]))
}

pub fn unmount_command(point: &Path) -> Result<Command> {
    Ok(program(&["umount"])?.args([disk::name(point)]))
}
