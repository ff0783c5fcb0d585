//! Wakes the minion when a supervisor writes to its spool.

use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::Duration;

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use tokio::net::unix::pipe::Receiver;

/// Only ever a hint. A host can run out of inotify instances, and then the minion looks often.
pub struct Watcher(Option<(Inotify, Receiver)>);

impl Watcher {
    pub fn new() -> Self {
        let open = || {
            let inotify = Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK).ok()?;
            // It reads like a pipe, and what the events say doesn't matter.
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

    /// How often to look at open runs in any case, for deadlines and dead supervisors.
    pub fn interval(&self) -> Duration {
        Duration::from_millis(if self.0.is_some() { 250 } else { 20 })
    }

    /// Safe to cancel.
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
