//! A real PgBouncer in session mode, in front of a [`Postgres`].

use std::fs;
use std::net::{SocketAddr, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::postgres::{PASSWORD, owner};
use crate::{Postgres, until};

/// The folder into which Debian's PgBouncer packages are unpacked.
fn root() -> PathBuf {
    std::env::var_os("BRINE_TEST_PGBOUNCER").map_or("/".into(), PathBuf::from)
}

pub(crate) fn program() -> Option<PathBuf> {
    Some(root().join("usr/sbin/pgbouncer")).filter(|path| path.exists())
}

/// A running PgBouncer, which is killed when this is dropped.
pub struct PgBouncer {
    pub address: SocketAddr,
    server: Child,
    _folder: TempDir,
}

impl PgBouncer {
    /// Starts a PgBouncer in front of the database. It listens on the port after the database's.
    pub fn before(database: &Postgres) -> Self {
        let behind = database.address.expect("the database listens on TCP");
        let address = SocketAddr::new(behind.ip(), behind.port() + 1);
        let folder = tempfile::tempdir().unwrap();
        std::os::unix::fs::chown(&folder, owner(), owner()).unwrap();
        let config = format!(
            "[databases]\nbrine = host={ip} port={}\n[pgbouncer]\nlisten_addr = {ip}\n\
             listen_port = {}\nunix_socket_dir =\npool_mode = session\n\
             auth_type = scram-sha-256\nauth_file = users\n",
            behind.port(),
            address.port(),
            ip = behind.ip(),
        );
        fs::write(folder.path().join("config"), config).unwrap();
        fs::write(folder.path().join("users"), format!("\"brine\" \"{PASSWORD}\"\n")).unwrap();

        let libraries = root().join(format!("usr/lib/{}-linux-gnu", std::env::consts::ARCH));
        let mut command = Command::new(program().expect("PgBouncer is there"));
        command.env_clear().env("LD_LIBRARY_PATH", libraries).current_dir(&folder);
        // PgBouncer refuses to run as root.
        command.args(owner().map(|_| "--user=nobody")).args(["--quiet", "config"]);
        let server = command.stdin(Stdio::null()).spawn().unwrap();
        let pooler = Self { address, server, _folder: folder };
        until("PgBouncer listens", || TcpStream::connect(address).is_ok());
        pooler
    }
}

impl Drop for PgBouncer {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}
