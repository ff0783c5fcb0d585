//! One run of states at a time. The kernel holds the lock, so it ends with its worker.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::{FileExt, OpenOptionsExt};

use brine_exec::{Executor, Result};
use brine_sys::files::{self, At};

pub fn take(executor: &Executor, waits: bool) -> Result<File> {
    let (folder, path) = (executor.minion().data(""), executor.minion().data("states.lock"));
    files::create_private_dir(&folder).map_err(|error| {
        format!("States need the minion's folder, so run this as root, or set root_dir: {error}.")
    })?;
    let file = File::options()
        .create(true)
        .write(true)
        .truncate(false)
        .mode(0o600)
        .open(&path)
        .at("create", &path)?;
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::Error(error)) => Err(error).at("lock", &path)?,
        Err(TryLockError::WouldBlock) => {
            let holder = match fs::read_to_string(&path).unwrap_or_default().trim() {
                "" => "Another run".into(),
                name => match name.strip_prefix("call-").and_then(|rest| rest.split('-').next()) {
                    Some(pid) => format!("`brine call` (process {pid})"),
                    None => format!("Job {name}"),
                },
            };
            if !waits {
                return Err(format!("{holder} is applying states on this minion, so nothing was applied: cancel it, or add queue=True.").into());
            }
            executor.say(&format!("{holder} is applying states. Waiting for its end."));
            file.lock().at("lock", &path)?;
        }
    }
    // A full disk must not keep out the states that would mend it.
    let _ = file.write_all_at(format!("{:40}", executor.jid()).as_bytes(), 0);
    Ok(file)
}
