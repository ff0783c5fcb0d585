//! Listens on the master's Unix sockets.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use brine_sys::files::{At, FileError};
use brine_transport::sockets::SocketPath;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Semaphore;

/// The most connections to each socket. More wait in the kernel's queue.
const MAX_CONNECTIONS: usize = 4096;

/// A listening socket, which removes its file when it is dropped.
pub struct LocalSocket {
    listener: UnixListener,
    path: PathBuf,
}

impl LocalSocket {
    /// The caller must hold the lock of the data folder: any socket that is there is replaced.
    pub fn bind(dir: &Path, name: &str, mode: u32) -> Result<Self, FileError> {
        fs::create_dir_all(dir).at("create", dir)?;
        let path = dir.join(name);
        let _ = fs::remove_file(&path);
        let listener = SocketPath::new(dir, name)
            .and_then(|short| UnixListener::bind(short.as_path()))
            .at("listen on", &path)?;
        fs::set_permissions(&path, Permissions::from_mode(mode)).at("protect", &path)?;
        Ok(Self { listener, path })
    }

    /// Gives each connection a task. `serve` gets the peer's uid.
    pub async fn accept_all<F>(self, serve: impl Fn(UnixStream, u32) -> F)
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Ok(permit) = permits.clone().acquire_owned().await {
            match self.listener.accept().await {
                Ok((stream, _)) => {
                    let Ok(peer) = stream.peer_cred() else { continue };
                    let session = serve(stream, peer.uid());
                    tokio::spawn(async move {
                        session.await;
                        drop(permit);
                    });
                }
                Err(error) => super::accept_failed(error).await,
            }
        }
    }
}

impl Drop for LocalSocket {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
