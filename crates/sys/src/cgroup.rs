//! A cgroup (version 2) for a run's command, where the init system has delegated one.
//!
//! A run works without a cgroup, so failures here are ignored. No controller is ever enabled: with
//! one in `cgroup.subtree_control`, systemd could not start the minion again.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

const RUN_PREFIX: &str = "run-";
/// A cgroup beside those of the runs. It holds the processes that finished commands have left
/// running.
const DAEMONS: &str = "daemons";

/// The folder of this process's cgroup.
pub fn own() -> Option<PathBuf> {
    let list = fs::read_to_string("/proc/self/cgroup").ok()?;
    let path = list.lines().find_map(|line| line.strip_prefix("0::/"))?;
    let folders =
        ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"].map(|root| Path::new(root).join(path));
    folders.into_iter().find(|folder| folder.join("cgroup.controllers").exists())
}

/// Takes this process out of a run's cgroup, if it is in one.
pub(crate) fn leave_run() {
    let is_of_run = |folder: &PathBuf| {
        let jid = folder.file_name().and_then(|name| name.to_str()?.strip_prefix(RUN_PREFIX));
        jid.is_some_and(|jid| jid.len() == 20 && jid.bytes().all(|byte| byte.is_ascii_digit()))
    };
    if let Some(folder) = own().filter(is_of_run) {
        Cgroup(folder).move_to_daemons(std::process::id() as i32);
    }
}

/// A run's cgroup. It exists only while one of the run's commands is running.
#[derive(Clone)]
pub struct Cgroup(PathBuf);

impl Cgroup {
    /// `delegated` is the folder of the minion's own cgroup, and `run` is `JID:MINION`.
    pub fn of_run(delegated: impl AsRef<Path>, run: &str) -> Self {
        let jid = run.split(':').next().unwrap_or_default();
        Self(delegated.as_ref().join(format!("{RUN_PREFIX}{jid}")))
    }

    /// Makes the cgroup, and opens its `cgroup.procs`. A process joins by writing `0` to that file.
    pub(crate) fn open_procs(&self) -> Option<File> {
        let _ = fs::create_dir(&self.0);
        File::options().write(true).open(self.0.join("cgroup.procs")).ok()
    }

    /// The folders of this cgroup and of any that the command has made below it, the deepest first.
    fn folders(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let below = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        below.flat_map(|entry| Self(entry.path()).folders()).chain([self.0.clone()]).collect()
    }

    pub(crate) fn pids(&self) -> Vec<i32> {
        let list = |folder: PathBuf| fs::read_to_string(folder.join("cgroup.procs")).ok();
        let text: String = self.folders().into_iter().filter_map(list).collect();
        text.lines().filter_map(|pid| pid.parse().ok()).filter(|pid| *pid > 0).collect()
    }

    /// Sends SIGKILL to all members at once, so that none escapes by forking. It needs Linux 5.14.
    pub fn kill(&self) {
        let _ = fs::write(self.0.join("cgroup.kill"), "1");
    }

    fn move_to_daemons(&self, pid: i32) {
        let daemons = self.0.with_file_name(DAEMONS);
        let _ = fs::create_dir(&daemons);
        let _ = fs::write(daemons.join("cgroup.procs"), pid.to_string());
    }

    /// Moves any live processes to the cgroup for daemons, and removes this cgroup.
    pub fn dissolve(&self) {
        // This may take several tries: a daemon may be forking, and a process that is exiting
        // cannot be moved.
        for _ in 0..200 {
            if fs::remove_dir(&self.0).is_ok() || !self.0.exists() {
                return;
            }
            self.pids().into_iter().for_each(|pid| self.move_to_daemons(pid));
            if self.folders().iter().any(|folder| fs::remove_dir(folder).is_err()) {
                std::thread::sleep(std::time::Duration::from_millis(2));
            }
        }
    }
}
