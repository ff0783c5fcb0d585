//! The Unix sockets in Brine's run folder, which a master and a minion on one host share.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use brine_messages::limits::{MESSAGE, WORKER_REQUEST};

use crate::framing::{Framing, Header};

/// Where the master takes requests from clients.
pub const CONTROL: &str = "control.sock";
/// Where the master publishes events.
pub const EVENTS: &str = "events.sock";
/// Where the minion takes its workers' requests for the master.
pub const MINION: &str = "minion.sock";

/// The frames of each `WorkerRequest` on [`MINION`].
pub const WORKER_REQUESTS: Framing = Framing { header: Header::BigEndian, limit: WORKER_REQUEST };
/// The frames of each `WorkerResponse` on [`MINION`].
pub const WORKER_RESPONSES: Framing = Framing { header: Header::BigEndian, limit: MESSAGE };

/// A name for a socket that fits the 107 bytes of `sockaddr_un`, however deep its folder is.
pub struct SocketPath {
    path: PathBuf,
    /// For a long path: the open folder that `path` goes through, by way of `/proc/self/fd`.
    _folder: Option<File>,
}

impl SocketPath {
    pub fn new(dir: &Path, name: &str) -> io::Result<Self> {
        let path = dir.join(name);
        if path.to_str().is_some_and(|text| text.len() <= 107) {
            return Ok(Self { path, _folder: None });
        }
        let folder = File::open(dir)?;
        let path = format!("/proc/self/fd/{}/{name}", folder.as_raw_fd()).into();
        Ok(Self { path, _folder: Some(folder) })
    }

    pub fn as_path(&self) -> &Path {
        &self.path
    }
}
