//! The kernel's process table, as `/proc` shows it.

use std::fs;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::PathBuf;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// A pid with its start time, which together name one process for as long as the host is up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Process {
    pub pid: i32,
    /// In clock ticks since boot.
    pub start_time: u64,
}

impl Process {
    /// The process that has this pid now.
    pub fn find(pid: i32) -> Option<Self> {
        Row::read(pid).map(|row| row.process)
    }

    pub fn current() -> Option<Self> {
        Self::find(std::process::id() as i32)
    }

    /// False for a zombie, and once the pid belongs to another process.
    pub fn is_alive(self) -> bool {
        Row::read(self.pid).is_some_and(|row| row.process == self && !row.dead)
    }

    /// Does nothing if the pid now belongs to another process.
    pub fn signal(self, signal: Signal) {
        // Open the pidfd before the check. If the check then passes, the pidfd is of the checked
        // process, and a reuse of the pid cannot redirect the signal.
        let pidfd = self.open();
        if self.pid <= 0 || Self::find(self.pid) != Some(self) {
            return;
        }
        let sent = pidfd.is_some_and(|fd| {
            // SAFETY: `fd` is open, and a null siginfo is allowed.
            0 == unsafe {
                libc::syscall(
                    libc::SYS_pidfd_send_signal,
                    fd.as_raw_fd(),
                    signal as i32,
                    0_usize,
                    0,
                )
            }
        });
        if !sent && Self::find(self.pid) == Some(self) {
            let _ = kill(Pid::from_raw(self.pid), signal);
        }
    }

    /// A pidfd for this pid. `None` on kernels before 5.3.
    fn open(self) -> Option<OwnedFd> {
        // SAFETY: the call takes two integers.
        let fd = unsafe { libc::syscall(libc::SYS_pidfd_open, self.pid, 0) };
        // SAFETY: the descriptor is new, so nothing else owns it.
        (fd >= 0).then(|| unsafe { OwnedFd::from_raw_fd(fd as i32) })
    }

    /// The value that an environment variable had when the process was started.
    pub fn variable(self, name: &str) -> Option<Vec<u8>> {
        let environment = fs::read(format!("/proc/{}/environ", self.pid)).ok()?;
        let mut pairs = environment.split(|byte| *byte == 0);
        pairs
            .find_map(|pair| Some(pair.strip_prefix(name.as_bytes())?.strip_prefix(b"=")?.to_vec()))
    }

    /// Its arguments, with spaces between them.
    pub fn command_line(self) -> String {
        let bytes = fs::read(format!("/proc/{}/cmdline", self.pid)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).trim_end_matches('\0').replace('\0', " ")
    }

    /// What each open descriptor points to, for example `pipe:[1234]`.
    pub fn open_files(self) -> impl Iterator<Item = PathBuf> {
        let entries = fs::read_dir(format!("/proc/{}/fd", self.pid)).into_iter().flatten();
        entries.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok())
    }

    /// Every live process.
    pub fn all() -> Vec<Self> {
        Row::all().into_iter().filter(|row| !row.dead).map(|row| row.process).collect()
    }
}

/// What `/proc/PID/stat` says of a process.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Row {
    pub process: Process,
    pub name: String,
    pub parent: i32,
    pub group: i32,
    pub session: i32,
    /// A zombie with no thread left.
    pub dead: bool,
}

impl Row {
    pub fn all() -> Vec<Self> {
        let entries = fs::read_dir("/proc").into_iter().flatten();
        entries
            .filter_map(|entry| Self::read(entry.ok()?.file_name().to_str()?.parse().ok()?))
            .collect()
    }

    pub fn read(pid: i32) -> Option<Self> {
        Self::parse(pid, &String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/stat")).ok()?))
    }

    fn parse(pid: i32, stat: &str) -> Option<Self> {
        // The name may hold spaces and parentheses.
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
        let fields: Vec<&str> = rest.split(' ').collect();
        // Numbered as in proc(5).
        let field = |number: usize| fields.get(number - 3).copied();
        Some(Self {
            process: Process { pid, start_time: field(22)?.parse().ok()? },
            name: name.into(),
            parent: field(4)?.parse().ok()?,
            group: field(5)?.parse().ok()?,
            session: field(6)?.parse().ok()?,
            dead: matches!(field(3)?, "Z" | "X") && matches!(field(20)?, "0" | "1"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Exit, Isolation, Launch, Reaped, wait_for};

    #[test]
    fn a_name_cannot_forge_fields() {
        let stat = "7 (a) Z 9 (b) S 1 7 5 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 4242 0 0";
        let row = Row::parse(7, stat).unwrap();
        assert_eq!(
            (row.parent, row.session, row.process.start_time, row.dead),
            (1, 5, 4242, false)
        );
    }

    #[test]
    fn a_pid_with_another_start_time_is_not_signalled() {
        let mut launch = Launch::new("/bin/sleep", Isolation::Dependent);
        launch.args.push("60".into());
        let process = launch.spawn().unwrap();
        Process { start_time: process.start_time - 1, ..process }.signal(Signal::SIGKILL);
        process.signal(Signal::SIGTERM);
        let exit = Exit::Signal(libc::SIGTERM);
        assert_eq!(wait_for(process.pid), Reaped::Child { pid: process.pid, exit });
    }
}
