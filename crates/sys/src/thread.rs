//! What a thread can have of its own that normally belongs to its process.

use std::io;

/// Gives this thread its own umask and working folder. A container's seccomp filter may refuse
/// that.
pub fn unshare_umask() -> io::Result<()> {
    // SAFETY: the call is given no memory, and with this flag it leaves descriptors shared.
    nix::Error::result(unsafe { libc::unshare(libc::CLONE_FS) })?;
    Ok(())
}
