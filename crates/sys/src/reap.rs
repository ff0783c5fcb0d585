//! Collects children that have ended.

use std::io;

/// How a process has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

#[derive(Debug, PartialEq, Eq)]
pub enum Reaped {
    Child {
        pid: i32,
        exit: Exit,
    },
    /// Every child is still running.
    Nothing,
    NoChildren,
}

/// Collects any one child that has ended, without waiting.
pub fn reap() -> Reaped {
    wait(-1, libc::WNOHANG)
}

/// Waits for one child to end.
pub fn wait_for(pid: i32) -> Reaped {
    wait(pid, 0)
}

fn wait(pid: i32, flags: i32) -> Reaped {
    let mut status = 0;
    loop {
        // SAFETY: it writes one int, and `status` is one. nix's wrapper would lose the status of
        // a child that died of a real-time signal.
        return match unsafe { libc::waitpid(pid, &mut status, flags | libc::__WALL) } {
            0 => Reaped::Nothing,
            -1 if io::Error::last_os_error().kind() == io::ErrorKind::Interrupted => continue,
            -1 => Reaped::NoChildren,
            pid if libc::WIFSIGNALED(status) => {
                Reaped::Child { pid, exit: Exit::Signal(libc::WTERMSIG(status)) }
            }
            pid if libc::WIFEXITED(status) => {
                Reaped::Child { pid, exit: Exit::Code(libc::WEXITSTATUS(status)) }
            }
            // A child that asked to be traced has stopped.
            _ => continue,
        };
    }
}
