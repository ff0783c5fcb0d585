//! Starts a program so that nothing about it depends on how its parent was started.

use std::collections::BTreeMap;
use std::ffi::{CString, OsString};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::sys::stat::{Mode, umask};
use nix::unistd::{Pid, chdir, setgid, setgroups, setpgid, setsid, setuid};

use crate::cgroup::Cgroup;
use crate::user::Credentials;
use crate::{Process, descriptors, signals};

/// How often a start is tried again while the program's file is open for writing.
const BUSY_TRIES: u32 = 200;

/// How far a new process is separated from its parent.
#[derive(Clone, Copy)]
pub enum Isolation {
    /// A process group of its own.
    Group,
    /// A session of its own, with no terminal. It outlives its parent.
    Session,
    /// A session of its own, and SIGKILL when the thread that started it ends.
    Dependent,
}

/// The working directory of a new process.
pub enum Folder {
    /// The launch fails if the program's user cannot enter it.
    Required(PathBuf),
    /// `/` stands in if the program's user cannot enter it.
    Preferred(PathBuf),
}

/// A program to start. It gets descriptors 0, 1 and 2 only, default signal handling, an empty
/// signal mask, and no environment but `env`.
pub struct Launch {
    /// Looked up in the `PATH` of `env`, unless it has a slash.
    pub program: OsString,
    /// The program's first argument, if not `program`.
    pub name: Option<OsString>,
    pub args: Vec<OsString>,
    pub env: BTreeMap<OsString, OsString>,
    pub folder: Folder,
    pub umask: u32,
    pub credentials: Option<Credentials>,
    pub isolation: Isolation,
    pub cgroup: Option<Cgroup>,
    /// For stdin, stdout and stderr, `None` means `/dev/null`.
    pub stdin: Option<OwnedFd>,
    pub stdout: Option<OwnedFd>,
    pub stderr: Option<OwnedFd>,
}

impl Launch {
    pub fn new(program: impl Into<OsString>, isolation: Isolation) -> Self {
        Self {
            program: program.into(),
            name: None,
            args: Vec::new(),
            env: BTreeMap::new(),
            folder: Folder::Required("/".into()),
            umask: 0o022,
            credentials: None,
            isolation,
            cgroup: None,
            stdin: None,
            stdout: None,
            stderr: None,
        }
    }

    /// Starts this same binary, even if an upgrade has replaced its file. `name` becomes the first
    /// argument, from which the binary knows its role, such as supervisor or worker.
    pub fn of_self(name: &str, isolation: Isolation) -> Self {
        Self { name: Some(name.into()), ..Self::new("/proc/self/exe", isolation) }
    }

    fn command(&mut self) -> io::Result<Command> {
        descriptors::close_all_on_exec()?;
        let stdio = |fd: &mut Option<OwnedFd>| fd.take().map_or_else(Stdio::null, Stdio::from);
        let mut command = Command::new(&self.program);
        command.arg0(self.name.as_ref().unwrap_or(&self.program)).args(&self.args);
        command.env_clear().envs(&self.env).stdin(stdio(&mut self.stdin));
        command.stdout(stdio(&mut self.stdout)).stderr(stdio(&mut self.stderr));
        Ok(command)
    }

    /// Starts the program without a fork, which would copy the page tables of a large parent such
    /// as the master. No code can then run before the exec, so the program must be this binary, and
    /// must call [`become_dependent`] first. Returns its pid, for the caller to reap.
    pub fn spawn_dependent(mut self) -> io::Result<i32> {
        Ok(self.command()?.spawn()?.id() as i32)
    }

    /// An error means that the program did not run. Otherwise the caller must [`reap`](crate::reap)
    /// it.
    pub fn spawn(mut self) -> io::Result<Process> {
        let mut command = self.command()?;
        let c_path = |path: &Path| CString::new(path.as_os_str().as_bytes());
        let (folder, required) = match &self.folder {
            Folder::Required(path) => (c_path(path)?, true),
            Folder::Preferred(path) => (c_path(path)?, false),
        };
        let Self { isolation, credentials, umask: mask, .. } = self;
        let cgroup_procs = self.cgroup.as_ref().and_then(Cgroup::open_procs);
        let prepare = move || {
            if let Some(cgroup_procs) = &cgroup_procs {
                let _ = nix::unistd::write(cgroup_procs, b"0");
            }
            match isolation {
                Isolation::Group => setpgid(Pid::from_raw(0), Pid::from_raw(0))?,
                Isolation::Session | Isolation::Dependent => drop(setsid()?),
            }
            if let Some(credentials) = &credentials {
                setgroups(&credentials.groups)?;
                setgid(credentials.gid)?;
                setuid(credentials.uid)?;
            }
            // This must come after setuid, which clears the death signal.
            if let Isolation::Dependent = isolation {
                prctl::set_pdeathsig(Signal::SIGKILL)?;
            }
            match chdir(folder.as_c_str()) {
                Err(_) if !required => chdir(c"/")?,
                result => result?,
            }
            umask(Mode::from_bits_truncate(mask));
            signals::reset_all()
        };
        // SAFETY: between fork and exec, `prepare` only makes system calls on data that was built
        // before the fork. It takes no lock and allocates nothing.
        let command = unsafe { command.pre_exec(prepare) };
        // Whoever has just put the program in place may not have closed it yet.
        let mut tries = 0..BUSY_TRIES;
        let child = loop {
            match command.spawn() {
                Err(error)
                    if error.kind() == io::ErrorKind::ExecutableFileBusy
                        && tries.next().is_some() =>
                {
                    std::thread::sleep(Duration::from_millis(10))
                }
                child => break child?,
            }
        };
        // The program is running, so this must not fail. A start time of 0 matches no process.
        let pid = child.id() as i32;
        Ok(Process::find(pid).unwrap_or(Process { pid, start_time: 0 }))
    }
}

/// Does for this process what [`Launch::spawn`] does for one that is [`Isolation::Dependent`].
pub fn become_dependent() -> io::Result<()> {
    setsid()?;
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    chdir(c"/")?;
    umask(Mode::from_bits_truncate(0o022));
    signals::reset_all()
}
