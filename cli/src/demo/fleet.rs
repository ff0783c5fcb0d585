//! The demo's processes and folder.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use brine_proto::client::Client;
use brine_sys::{Exit as ProcessExit, Isolation, Launch, Process, Reaped, Signal, wait_for};
use tempfile::TempDir;

use crate::failure::{Exit, Failure};

pub const MINIONS: [&str; 3] = ["db1", "web1", "web2"];
const MASTER: &str = "master";
/// This variable is set for every command that the fleet runs, so that all of them can be found and
/// killed at the end.
const MARK: &str = "BRINE_DEMO";
const TIMEOUT: Duration = Duration::from_secs(60);

/// Quotes a path for a YAML file. A JSON string is valid YAML.
fn yaml_text(path: &Path) -> String {
    serde_json::Value::from(path.to_string_lossy()).to_string()
}

pub struct Fleet {
    pub program: PathBuf,
    pub client: Client,
    services: BTreeMap<&'static str, Process>,
    folder: TempDir,
}

impl Fleet {
    pub fn new() -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix("brine-demo-").tempdir()?;
        let client = Client::new(folder.path().join("run/brine"));
        Ok(Self { program: std::env::current_exe()?, client, services: BTreeMap::new(), folder })
    }

    /// The master's config folder, which is also its `root_dir`.
    pub fn dir(&self) -> &Path {
        self.folder.path()
    }

    pub async fn start(&mut self) -> Result<(), Failure> {
        let root = yaml_text(self.dir());
        fs::write(
            self.dir().join(MASTER),
            format!(
                "root_dir: {root}\ninterface: 127.0.0.1\nport: 0\nhttp: {{listen: '127.0.0.1:0'}}\n"
            ),
        )?;
        self.start_service(MASTER)?;
        let port =
            self.until("the master answers", async |client| client.info().await.ok()).await?.port;

        let token = self.client.create_token(MINIONS.len() as u32, TIMEOUT).await?.token;
        for id in MINIONS {
            let dir = self.dir().join(id);
            fs::create_dir(&dir)?;
            let own_root = yaml_text(&dir);
            let config = format!(
                "id: {id}\nroot_dir: {own_root}\nmaster: 127.0.0.1:{port}\njoin_token: {token}\njob_env: {{{MARK}: {root}}}\n"
            );
            fs::write(dir.join("minion"), config)?;
            self.start_service(id)?;
        }
        self.until_up(MINIONS.len()).await
    }

    pub fn start_service(&mut self, name: &'static str) -> io::Result<()> {
        let (role, dir) = if name == MASTER {
            (MASTER, self.dir().into())
        } else {
            ("minion", self.dir().join(name))
        };
        let log = File::options().create(true).append(true).open(self.log_file(name))?;
        let mut launch = Launch::new(&self.program, Isolation::Dependent);
        launch.args = vec![role.into(), "-c".into(), dir.into()];
        launch.stderr = Some(log.into());
        self.services.insert(name, launch.spawn()?);
        Ok(())
    }

    fn log_file(&self, name: &str) -> PathBuf {
        self.dir().join(format!("{name}.log"))
    }

    pub fn kill(&mut self, name: &str) {
        if let Some(process) = self.services.remove(name) {
            process.signal(Signal::SIGKILL);
            wait_for(process.pid);
        }
    }

    /// Runs the CLI with this terminal for its output, and returns its exit code.
    pub async fn brine(&mut self, arguments: &[&str]) -> Result<Option<i32>, Failure> {
        let mut launch = Launch::new(&self.program, Isolation::Dependent);
        launch.args = arguments.iter().map(Into::into).collect();
        launch.env.insert("BRINE_CONFIG_DIR".into(), self.dir().into());
        launch.stdout = Some(io::stdout().as_fd().try_clone_to_owned()?);
        launch.stderr = Some(io::stderr().as_fd().try_clone_to_owned()?);
        let process = launch.spawn()?;
        self.until("the command ends", async |_| (!process.is_alive()).then_some(())).await?;
        Ok(match wait_for(process.pid) {
            Reaped::Child { exit: ProcessExit::Code(code), .. } => Some(code),
            _ => None,
        })
    }

    pub async fn until_up(&mut self, count: usize) -> Result<(), Failure> {
        let enough = async |client: &mut Client| {
            (client.minions().await.ok()?.iter().filter(|minion| minion.up).count() == count)
                .then_some(())
        };
        self.until("the minions are linked", enough).await
    }

    /// Polls `check` until it gives a value. Fails if a service exits, or after [`TIMEOUT`].
    /// `what` names the condition in the error.
    pub async fn until<T>(
        &mut self,
        what: &str,
        mut check: impl AsyncFnMut(&mut Client) -> Option<T>,
    ) -> Result<T, Failure> {
        let deadline = Instant::now() + TIMEOUT;
        loop {
            if let Some(value) = check(&mut self.client).await {
                return Ok(value);
            }
            if let Some((name, _)) = self.services.iter().find(|(_, process)| !process.is_alive()) {
                let log = fs::read_to_string(self.log_file(name)).unwrap_or_default();
                return Err(Failure::new(
                    Exit::Failed,
                    format!("the demo's {name} has exited:\n{log}"),
                ));
            }
            if Instant::now() > deadline {
                return Err(Failure::new(
                    Exit::Failed,
                    format!("the demo gave up waiting until {what}"),
                ));
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    /// The live processes that the fleet's jobs have started.
    pub fn commands(&self) -> Vec<Process> {
        let is_ours = |process: &Process| {
            process
                .variable(MARK)
                .is_some_and(|mark| mark == self.dir().to_string_lossy().as_bytes())
        };
        Process::all().into_iter().filter(is_ours).collect()
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        for name in MINIONS.into_iter().chain([MASTER]) {
            self.kill(name);
        }
        // Kill the commands that are left. Supervisors and drainers then exit by themselves.
        for _ in 0..100 {
            let commands = self.commands();
            if commands.is_empty() {
                break;
            }
            commands.iter().for_each(|process| process.signal(Signal::SIGKILL));
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}
