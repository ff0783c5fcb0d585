//! Waits, up to a timeout, for other runs and other programs that are changing packages.

use std::cell::Cell;
use std::fs::File;
use std::time::{Duration, Instant};

use brine_exec::{Command, Completed, Executor, Result};
use brine_messages::duration;
use brine_sys::{Process, descriptors, files};

/// Brine's own lock. A run holds it from before it lists the old versions until it has listed the
/// new ones, so that no run reports the changes of another.
const OWN_LOCK: &str = "/run/brine-packages.lock";
/// The lock files of dpkg, apt and rpm. dnf and yum use pid files instead, so their locks show only
/// in [`LOCK_ERRORS`].
const LOCKS: [&str; 6] = [
    "/var/lib/dpkg/lock-frontend",
    "/var/lib/dpkg/lock",
    "/var/lib/apt/lists/lock",
    "/var/cache/apt/archives/lock",
    "/var/lib/rpm/.rpm.lock",
    "/usr/lib/sysimage/rpm/.rpm.lock",
];
/// What the package managers print when another program holds their lock.
const LOCK_ERRORS: [&str; 5] = [
    "Could not get lock",
    "dpkg frontend lock was locked",
    "dpkg database lock was locked",
    "already locked by",
    "holding the yum lock",
];

/// The timeout for all the waits of one operation.
pub struct Locks {
    timeout: Duration,
    /// The time spent waiting so far. The time of the commands' own work does not count.
    waited: Cell<Duration>,
}

impl Locks {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, waited: Cell::default() }
    }

    /// Takes Brine's lock, and waits until no other program holds one of the package manager's.
    /// Other runs wait until the returned file is dropped.
    pub fn acquire(&self, executor: &Executor) -> Result<Option<File>> {
        // A minion that may not open the lock file cannot change packages either. Go on, so that
        // the package manager gives the error.
        let own = files::private().open(OWN_LOCK).ok();
        let is_taken = || own.as_ref().is_some_and(|file| file.try_lock().is_err());
        self.wait_while(executor, || is_taken().then(|| "another run on this minion".into()))?;
        self.wait_while(executor, holder)?;
        Ok(own)
    }

    /// Runs a command, and retries it for as long as it fails for want of a lock.
    pub fn run(&self, executor: &Executor, command: Command) -> Result<Completed> {
        loop {
            let start = Instant::now();
            let done = executor.run(command.clone())?;
            let is_printed = |text: &str| done.stderr.contains(text) || done.stdout.contains(text);
            let is_forbidden = done.stderr.contains("Permission denied");
            // Once the transaction has started, a lock error comes from a package's script. Do not
            // retry then, as scripts would run twice.
            if done.code == 0
                || done.was_at_work
                || is_forbidden
                || !LOCK_ERRORS.into_iter().any(is_printed)
            {
                return Ok(done);
            }
            self.pause(start, Duration::from_secs(1), || done.failure().reason)?;
            self.wait_while(executor, holder)?;
        }
    }

    fn wait_while(&self, executor: &Executor, holder: impl Fn() -> Option<String>) -> Result<()> {
        let mut announced = None;
        while let Some(holder) = holder() {
            if announced.replace(holder.clone()).as_ref() != Some(&holder) {
                executor.say(&format!("Waiting for the package lock, which is held by {holder}."));
            }
            self.pause(Instant::now(), Duration::from_millis(100), || {
                format!("It is held by {holder}.")
            })?;
        }
        Ok(())
    }

    /// Sleeps, and counts the time from `since` as waited. Fails with `cause` once the timeout is
    /// used up.
    fn pause(&self, since: Instant, length: Duration, cause: impl Fn() -> String) -> Result<()> {
        if self.waited.get() >= self.timeout {
            let timeout = duration::show(duration::millis(self.timeout));
            return Err(format!(
                "The package lock was not free within {timeout}: try again, or raise lock_timeout. {}",
                cause()
            )
            .into());
        }
        std::thread::sleep(length);
        self.waited.set(self.waited.get() + since.elapsed());
        Ok(())
    }
}

/// Describes the process that holds one of [`LOCKS`], if there is one.
fn holder() -> Option<String> {
    let pid =
        LOCKS.iter().find_map(|path| descriptors::write_lock_holder(&File::open(path).ok()?))?;
    let command = Process::find(pid).map(Process::command_line).unwrap_or_default();
    Some(format!("process {pid} ({command:.80})"))
}
