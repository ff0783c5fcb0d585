//! A real PostgreSQL in a temporary folder.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use brine_sys::{Process, Signal};
use tempfile::TempDir;

use crate::{children, until};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65_534;
pub(crate) const PASSWORD: &str = "pickled-1n-secret";

/// The folder into which Debian's PostgreSQL packages are unpacked.
fn root() -> PathBuf {
    std::env::var_os("BRINE_TEST_POSTGRES").map_or("/".into(), PathBuf::from)
}

/// The `bin` folder of the newest PostgreSQL that is there.
pub(crate) fn programs() -> Option<PathBuf> {
    let versions = fs::read_dir(root().join("usr/lib/postgresql")).ok()?.flatten();
    versions
        .map(|version| version.path().join("bin"))
        .filter(|bin| bin.join("initdb").exists())
        .max()
}

/// The user and group id that servers run as, if the tests run as root.
pub(crate) fn owner() -> Option<u32> {
    (brine_sys::user::current_uid() == 0).then_some(NOBODY)
}

/// A server whose database `brine` belongs to a user with no other rights. The server is killed
/// when this is dropped.
pub struct Postgres {
    /// `None` if the server listens only on a Unix socket.
    pub address: Option<SocketAddr>,
    server: Option<Child>,
    folder: TempDir,
}

impl Postgres {
    pub fn start(address: Option<SocketAddr>) -> Self {
        let folder = tempfile::Builder::new().prefix("brine-test-db-").tempdir().unwrap();
        chown(&folder, owner(), owner()).unwrap();
        let mut postgres = Self { address, server: None, folder };
        let options =
            "--no-sync --no-locale -U postgres --auth-local=trust --auth-host=scram-sha-256";
        output(postgres.command("initdb").args(options.split(' ')).arg("data"));
        postgres.restart(&[]);
        postgres.psql("postgres", &format!("CREATE USER brine PASSWORD '{PASSWORD}'"));
        postgres.psql("postgres", "CREATE DATABASE brine OWNER brine");
        postgres
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(programs().expect("PostgreSQL is there").join(program));
        let libraries = root().join(format!("usr/lib/{}-linux-gnu", std::env::consts::ARCH));
        command.env_clear().env("LD_LIBRARY_PATH", libraries).current_dir(&self.folder);
        command.env("PGHOST", self.folder.path()).env("PGPORT", self.port().to_string());
        if let Some(id) = owner() {
            command.uid(id).gid(id);
        }
        command
    }

    fn port(&self) -> u16 {
        self.address.map_or(5432, |address| address.port())
    }

    pub fn url(&self) -> String {
        match self.address {
            Some(address) => Self::url_at(address),
            None => format!("postgres://brine@/brine?host={}", self.folder.path().display()),
        }
    }

    /// The URL of a server that is reached through a proxy at this address.
    pub fn url_at(address: SocketAddr) -> String {
        format!("postgres://brine:{PASSWORD}@{address}/brine")
    }

    /// Kills the server if it runs, starts it, and waits until it has recovered. Each setting is
    /// `name=value`.
    pub fn restart(&mut self, settings: &[&str]) {
        self.spawn(settings);
        let server = self.process();
        until("PostgreSQL is ready", || {
            assert!(server.is_alive(), "PostgreSQL has ended:\n{}", self.log());
            self.command("pg_isready")
                .arg("-q")
                .args(["-U", "postgres"])
                .status()
                .unwrap()
                .success()
        });
    }

    /// Like [`restart`](Self::restart), without waiting.
    pub fn spawn(&mut self, settings: &[&str]) {
        self.kill();
        let host = self.address.map(|address| address.ip().to_string()).unwrap_or_default();
        let log = File::options().create(true).append(true).open(self.folder.path().join("log"));
        let mut server = self.command("postgres");
        server.args(["-D", "data", "-h", &host, "-k"]).arg(self.folder.path());
        // With these, a SIGKILL leaves no shared memory behind, and recovery does not sync file by
        // file.
        let own = ["dynamic_shared_memory_type=mmap", "recovery_init_sync_method=syncfs"];
        server.args(own.iter().chain(settings).flat_map(|setting| ["-c", setting]));
        self.server = Some(server.stdin(Stdio::null()).stderr(log.unwrap()).spawn().unwrap());
    }

    pub fn data_dir(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    /// Writes a file in the data folder, where a setting can name it by a relative path.
    pub fn add_file(&self, name: &str, text: &str) {
        let path = self.data_dir().join(name);
        fs::write(&path, text).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        chown(&path, owner(), owner()).unwrap();
    }

    pub fn process(&self) -> Process {
        Process::find(self.server.as_ref().expect("it is running").id() as i32).unwrap()
    }

    pub fn is_running(&self) -> bool {
        self.server.is_some()
    }

    /// Sends SIGSTOP to all of the server's processes, and returns them.
    pub fn freeze(&self) -> Vec<Process> {
        let server = self.process();
        server.signal(Signal::SIGSTOP);
        let status = format!("/proc/{}/status", server.pid);
        until("it forks no more", || {
            !server.is_alive() || fs::read_to_string(&status).unwrap().contains("State:\tT")
        });
        let mut all = children(server);
        all.iter().for_each(|process| process.signal(Signal::SIGSTOP));
        all.push(server);
        all
    }

    /// Sends SIGKILL to all of the server's processes.
    pub fn kill(&mut self) {
        let Some(all) = self.is_running().then(|| self.freeze()) else { return };
        all.iter().for_each(|process| process.signal(Signal::SIGKILL));
        self.server.take().unwrap().wait().unwrap();
        until("its processes are gone", || !all.iter().any(|process| process.is_alive()));
    }

    #[track_caller]
    fn psql(&self, user: &str, sql: &str) -> String {
        output(self.command("psql").args(["-XqAt", "-U", user, "-c", sql]))
    }

    /// Runs SQL as the user `brine`, and returns a line for each row.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        self.psql("brine", sql)
    }

    pub fn dump(&self, file: &Path) {
        let mut dump = self.command("pg_dump");
        output(dump.args(["-U", "brine", "--no-owner"]).stdout(File::create(file).unwrap()));
    }

    pub fn load(&self, file: &Path) {
        let mut psql = self.command("psql");
        output(
            psql.args(["-Xq", "-vON_ERROR_STOP=1", "-U", "brine"]).stdin(File::open(file).unwrap()),
        );
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }
}

#[track_caller]
fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim_end().into()
}

impl Drop for Postgres {
    /// SIGQUIT is as quick as SIGKILL, and lets the server free its System V memory.
    fn drop(&mut self) {
        if self.is_running() {
            let all = self.freeze();
            self.process().signal(Signal::SIGQUIT);
            all.iter().for_each(|process| process.signal(Signal::SIGCONT));
            let _ = self.server.take().unwrap().wait();
        }
    }
}
