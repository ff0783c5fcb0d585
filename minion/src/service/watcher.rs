//! Wakes the minion when a supervisor writes to its spool.

use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::Duration;

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use tokio::net::unix::pipe::Receiver;

/// An inotify watch on the spool folders. It only saves latency: a host can run out of inotify
/// instances, and then the minion polls more often.
pub struct Watcher(Option<(Inotify, Receiver)>);

impl Watcher {
    pub fn new() -> Self {
        let open = || {
            let inotify = Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK).ok()?;
            // The descriptor can be read like a pipe, and what its events say doesn't matter.
            let events =
                Receiver::from_owned_fd_unchecked(inotify.as_fd().try_clone_to_owned().ok()?)
                    .ok()?;
            Some((inotify, events))
        };
        Self(open())
    }

    pub fn watch(&self, dirs: &[PathBuf]) {
        let Some((inotify, _)) = &self.0 else { return };
        for dir in dirs {
            let _ = inotify.add_watch(dir, AddWatchFlags::IN_MODIFY);
        }
    }

    /// How often to poll open runs even without an event, for deadlines and dead supervisors.
    pub fn interval(&self) -> Duration {
        Duration::from_millis(if self.0.is_some() { 250 } else { 20 })
    }

    /// Waits until a spool has been written to. Safe to cancel.
    pub async fn changed(&self) {
        if let Some((_, events)) = &self.0 {
            while events.readable().await.is_ok() {
                if events.try_read(&mut [0; 4096]).is_ok() {
                    return;
                }
            }
        }
        std::future::pending().await
    }
}
