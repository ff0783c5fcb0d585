//! The lock that allows one state run at a time on a minion. The kernel holds it, so it is released
//! when its worker dies.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use brine_exec::{Executor, Result};
use brine_sys::files::{self, At};

/// Held until it is dropped.
pub struct RunLock(File);

impl RunLock {
    /// If another run has the lock, it waits with `queue`, and otherwise fails.
    pub fn take(executor: &Executor, queue: bool) -> Result<Self> {
        let path = executor.minion().data("states.lock");
        files::create_private_dir(&executor.minion().data("")).map_err(|error| {
            format!(
                "States need the minion's folder, so run this as root, or set root_dir: {error}."
            )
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
                let holder = describe_holder(&path);
                if !queue {
                    return Err(format!("{holder} is applying states on this minion, so nothing was applied: cancel it, or add queue=True.").into());
                }
                executor.say(&format!("{holder} is applying states. Waiting for its end."));
                file.lock().at("lock", &path)?;
            }
        }
        // The jid is only for messages. A full disk must not keep out the states that would mend
        // it.
        let _ = file.write_all_at(format!("{:40}", executor.jid()).as_bytes(), 0);
        Ok(Self(file))
    }
}

impl Drop for RunLock {
    /// Closing the file is not enough while a child that another thread has forked still shares it.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

/// Names the run whose jid is in the lock file.
fn describe_holder(path: &Path) -> String {
    match fs::read_to_string(path).unwrap_or_default().trim() {
        "" => "Another run".into(),
        jid => match jid.strip_prefix("call-").and_then(|rest| rest.split('-').next()) {
            Some(pid) => format!("`brine call` (process {pid})"),
            None => format!("Job {jid}"),
        },
    }
}
