//! The Unix sockets, and who may use them.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use brine_process::user;
use brine_proto::files::{At, FileError};
use brine_proto::sockets::SocketPath;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Semaphore;

/// Connections to each socket. More wait in the kernel's queue.
const MAX_CONNECTIONS: usize = 4096;

/// Root and the master's own user.
pub struct Operators([(u32, Arc<str>); 2]);

impl Operators {
    pub fn look_up() -> Self {
        Self([0, user::current_uid()].map(|uid| (uid, user::name_of(uid).into())))
    }

    /// The one place that decides which local user is served. Returns the user's name.
    fn identify(&self, stream: &UnixStream) -> Option<Arc<str>> {
        let peer = stream.peer_cred().ok()?.uid();
        self.0.iter().find(|(uid, _)| *uid == peer).map(|(_, name)| name.clone())
    }
}

/// Removes its file when dropped.
pub struct LocalSocket {
    listener: UnixListener,
    path: PathBuf,
    operators: Arc<Operators>,
}

impl LocalSocket {
    /// The caller must hold the lock of the data folder: any socket that is there is replaced.
    pub fn bind(dir: &Path, name: &str, operators: Arc<Operators>) -> Result<Self, FileError> {
        fs::create_dir_all(dir).at("create", dir)?;
        let path = dir.join(name);
        let _ = fs::remove_file(&path);
        let listener = SocketPath::new(dir, name)
            .and_then(|short| UnixListener::bind(short.as_path()))
            .at("listen on", &path)?;
        fs::set_permissions(&path, Permissions::from_mode(0o600)).at("protect", &path)?;
        Ok(Self { listener, path, operators })
    }

    /// Gives each connection a task. `serve` gets the operator's name, or `None` for a stranger.
    pub async fn accept_all<F>(self, serve: impl Fn(UnixStream, Option<Arc<str>>) -> F)
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Ok(place) = room.clone().acquire_owned().await {
            match self.listener.accept().await {
                Ok((stream, _)) => {
                    let user = self.operators.identify(&stream);
                    let session = serve(stream, user);
                    tokio::spawn(async move {
                        session.await;
                        drop(place);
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
