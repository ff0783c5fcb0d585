//! The master's Unix sockets.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

pub const CONTROL: &str = "control.sock";
pub const EVENTS: &str = "events.sock";

/// A name for a socket that fits the 107 bytes of `sockaddr_un`, however deep its folder is.
pub struct SocketPath {
    path: PathBuf,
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
