//! What the `cmd` functions and states share: splitting a command, and copying a script to run it.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::{PermissionsExt, fchown};
use std::path::Path;

use brine_exec::{Executor, Result};
use brine_sys::files::{self, At};
use brine_sys::user::Account;
use tempfile::TempPath;

/// Copies a script to a temp file that only `user` can read and run. Errors call it by `name`.
///
/// The copy goes in the minion's cache, because `/tmp` is often mounted with `noexec`. Another user
/// cannot enter the cache, and so gets the copy in `/tmp`.
pub fn private_copy(
    executor: &Executor,
    name: &Path,
    mut script: impl io::Read,
    user: Option<&str>,
) -> Result<TempPath> {
    let owner = Account::resolve(user, None).map_err(|error| error.to_string())?.credentials;
    let cache = executor.minion().cache("scripts");
    let folder = if owner.is_none() && files::create_private_dir(&cache).is_ok() {
        cache
    } else {
        std::env::temp_dir()
    };
    let mut copy = tempfile::Builder::new()
        .prefix("brine-script-")
        .tempfile_in(&folder)
        .at("write in", &folder)?;
    executor.delete_if_stopped(copy.path());
    io::copy(&mut script, &mut copy).at("copy", name)?;
    (copy.as_file().set_permissions(Permissions::from_mode(0o500)))
        .and_then(|()| fchown(copy.as_file(), owner.map(|ids| ids.uid.as_raw()), None))
        .at("hand over", copy.path())?;
    Ok(copy.into_temp_path())
}

/// Splits a command into words as a shell would, except that `#` starts no comment. `None` if a
/// quote is never closed, or the command holds a NUL.
pub fn split(command: &str) -> Option<Vec<String>> {
    // Hide each `#` from shlex behind a NUL, which no argument can hold.
    let words = shlex::split(&command.replace('#', "\0")).filter(|_| !command.contains('\0'))?;
    Some(words.iter().map(|word| word.replace('\0', "#")).collect())
}
