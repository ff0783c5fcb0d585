//! A bounded wait for whoever else is changing packages.

use std::cell::Cell;
use std::fs::File;
use std::time::{Duration, Instant};

use brine_exec::{Command, Completed, Executor, Result};
use brine_messages::duration;
use brine_sys::{Process, descriptors, files};

/// Held from before a run lists the old versions until it has listed the new ones, so that no
/// run reports the changes of another.
const OWN_LOCK: &str = "/run/brine-packages.lock";
/// Those of dpkg, apt and rpm. dnf and yum have pid files, and say when one is in their way.
const LOCKS: [&str; 6] = [
    "/var/lib/dpkg/lock-frontend",
    "/var/lib/dpkg/lock",
    "/var/lib/apt/lists/lock",
    "/var/cache/apt/archives/lock",
    "/var/lib/rpm/.rpm.lock",
    "/usr/lib/sysimage/rpm/.rpm.lock",
];
const REFUSALS: [&str; 5] = [
    "Could not get lock",
    "dpkg frontend lock was locked",
    "dpkg database lock was locked",
    "already locked by",
    "holding the yum lock",
];

pub struct Locks {
    limit: Duration,
    /// Only waiting counts against the limit, and working doesn't.
    waited: Cell<Duration>,
}

impl Locks {
    pub fn new(limit: Duration) -> Self {
        Self { limit, waited: Cell::default() }
    }

    /// Waits for other runs and other programs. Later runs wait for as long as the result is held.
    pub fn take_turn(&self, executor: &Executor) -> Result<Option<File>> {
        // A minion that may not open it cannot change packages either, as the manager will say.
        let own = files::private().open(OWN_LOCK).ok();
        let is_taken = || own.as_ref().is_some_and(|file| file.try_lock().is_err());
        self.wait_while(executor, || is_taken().then(|| "another run on this minion".into()))?;
        self.wait_while(executor, holder)?;
        Ok(own)
    }

    /// Runs a command again for as long as it is refused a lock.
    pub fn run(&self, executor: &Executor, command: Command) -> Result<Completed> {
        loop {
            let start = Instant::now();
            let done = executor.run(command.clone())?;
            let is_refusal = |text: &str| done.stderr.contains(text) || done.stdout.contains(text);
            let is_forbidden = done.stderr.contains("Permission denied");
            // Once it is at work, the refusal is that of some script, and nothing may run twice.
            if done.code == 0
                || done.was_at_work
                || is_forbidden
                || !REFUSALS.into_iter().any(is_refusal)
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

    fn pause(&self, since: Instant, length: Duration, cause: impl Fn() -> String) -> Result<()> {
        if self.waited.get() >= self.limit {
            let limit = duration::show(duration::millis(self.limit));
            return Err(format!(
                "The package lock was not free within {limit}: try again, or raise lock_timeout. {}",
                cause()
            )
            .into());
        }
        std::thread::sleep(length);
        self.waited.set(self.waited.get() + since.elapsed());
        Ok(())
    }
}

fn holder() -> Option<String> {
    let pid =
        LOCKS.iter().find_map(|path| descriptors::write_lock_holder(&File::open(path).ok()?))?;
    let command = Process::find(pid).map(Process::command_line).unwrap_or_default();
    Some(format!("process {pid} ({command:.80})"))
}
