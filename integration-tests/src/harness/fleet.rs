//! A fleet's folder, config and services.

use std::collections::BTreeMap;
use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use brine_proto::client::Client;
use brine_sys::{Process, Signal};
use tempfile::TempDir;

use super::{Background, MASTERS, Postgres, Proxy, TestMinion, binary, block_on, program, until};

pub const MASTER: &str = "master";
/// This variable is set for every command that a fleet runs. Its value is the fleet's folder.
const MARK: &str = "FLEET";
/// The master's port. It is below the kernel's ephemeral range, so that no other socket takes it
/// during a restart.
const PORT: u16 = 14_507;

/// A master and its minions, which are named `m1`, `m2` and so on. When the fleet is dropped, its
/// processes are killed and its folder is removed.
pub struct Fleet {
    /// The master's address. Its loopback IP is this fleet's alone, as is the IP 512 above it.
    pub address: SocketAddr,
    services: BTreeMap<String, Background>,
    /// The master that the CLI and the client connect to.
    pub(super) front: &'static str,
    pub(super) database: Option<Postgres>,
    folder: TempDir,
}

impl Fleet {
    pub fn start(minions: usize) -> Self {
        Self::start_with(minions, "")
    }

    /// `master_config` is YAML, and overrides the defaults.
    pub fn start_with(minions: usize, master_config: &str) -> Self {
        let mut fleet = Self::new(master_config);
        fleet.start_service(MASTER);
        fleet.add_minions(minions);
        fleet
    }

    /// Starts the minions `m1` to `m{count}`, and waits until they are up.
    pub fn add_minions(&mut self, count: usize) {
        for number in 1..=count {
            self.configure_minion(&format!("m{number}"), "");
            self.start_service(&format!("m{number}"));
        }
        self.wait_until_up(count);
    }

    /// Writes the master's config, and starts no service.
    pub fn new(master_config: &str) -> Self {
        static FLEETS: AtomicU32 = AtomicU32::new(0);
        let own = ((std::process::id() % 0x3f00 + 0x100) << 10)
            + FLEETS.fetch_add(1, Ordering::Relaxed) % 500;
        let address = SocketAddr::from((Ipv4Addr::from(0x7f00_0001 + own), PORT));
        let folder = tempfile::Builder::new().prefix("brine-test-").tempdir().unwrap();
        let services = BTreeMap::new();
        let mut fleet = Self { address, services, front: MASTER, database: None, folder };
        let store = match std::env::var("BRINE_TEST_STORE").as_deref() {
            Ok("postgres") if !master_config.contains("store:") => fleet.database().url(),
            Ok("sled" | "postgres") | Err(_) => "sled".into(),
            Ok(other) => panic!("BRINE_TEST_STORE is sled or postgres, not {other}"),
        };
        fleet.configure_master(MASTER, &format!("store: {store}"), master_config);
        fleet
    }

    pub(super) fn configure_master(&self, name: &str, store: &str, config: &str) {
        let (ip, port) = (self.address.ip(), self.address_of(name).port());
        let defaults = format!("interface: {ip}\nport: {port}\nauto_accept: true\n{store}");
        self.configure(name, MASTER, &defaults, config);
    }

    pub fn configure_minion(&self, name: &str, config: &str) {
        let (address, dir) = (self.address, self.dir().display());
        let defaults = format!(
            "id: {name}\nmaster: {address}\ntrust_first_master: true\njob_env: {{{MARK}: {dir}}}"
        );
        self.configure(name, "minion", &defaults, config);
    }

    fn configure(&self, name: &str, role: &str, defaults: &str, config: &str) {
        let root = self.path(name);
        fs::create_dir_all(root.join(format!("{role}.d"))).unwrap();
        fs::write(root.join(role), format!("root_dir: {}\n{defaults}\n", root.display())).unwrap();
        fs::write(root.join(format!("{role}.d/test.conf")), config).unwrap();
    }

    /// The fleet's folder, which commands know as `$FLEET`.
    pub fn dir(&self) -> &Path {
        self.folder.path()
    }

    /// A path in the fleet's folder. `path(name)` is a service's config folder and its `root_dir`.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.dir().join(relative)
    }

    pub fn data_dir(&self, name: &str) -> PathBuf {
        self.path(name).join("var/lib/brine").join(role(name))
    }

    pub fn socket_dir(&self) -> PathBuf {
        self.socket_dir_of(self.front)
    }

    pub fn socket_dir_of(&self, master: &str) -> PathBuf {
        self.path(master).join("run/brine")
    }

    pub fn client(&self) -> Client {
        Client::new(self.socket_dir())
    }

    /// Copies the binary with `cp`. If this process wrote the file, the descriptor could leak into
    /// another test's child, and the copy could then not be executed.
    pub fn copy_of_binary(&self) -> PathBuf {
        let copy = self.path("brine");
        Background::start(Command::new("cp").arg(binary()).arg(&copy)).finish().exits(0);
        copy
    }

    pub fn service_command(&self, name: &str) -> Command {
        let mut command = Command::new(binary());
        command.args([role(name), "-c"]).arg(self.path(name));
        command
    }

    /// Starts a service without waiting for it.
    pub fn spawn_service(&mut self, name: &str) {
        self.adopt(name, Background::start(&mut self.service_command(name)));
    }

    /// Waits for a master to listen, but not for a minion to link.
    pub fn start_service(&mut self, name: &str) {
        self.spawn_service(name);
        self.service(name).wait_for(if role(name) == MASTER { "listening" } else { "started" });
    }

    /// Starts a minion whose link goes through a proxy of its own, and waits for that link.
    pub fn add_proxied(&mut self, name: &str) -> Proxy {
        let proxy = Proxy::to(self.address);
        self.configure_minion(name, &format!("master: {}", proxy.address));
        self.start_service(name);
        self.service(name).wait_for(" linked ");
        proxy
    }

    /// Starts simulated minions, named `sim-00001.example.com` and so on, without waiting for them.
    pub fn spawn_swarm(&mut self, count: usize) {
        self.adopt("swarm", Background::start(&mut self.swarm_command(count)));
    }

    pub fn swarm_command(&self, count: usize) -> Command {
        self.swarm_on(&[MASTER], 1..=count)
    }

    /// The command for a swarm of simulated minions. Each has this host's grains, but its own names
    /// and addresses.
    pub fn swarm_on(&self, masters: &[&str], numbers: RangeInclusive<usize>) -> Command {
        self.configure_minion("swarm", "");
        let mut call = self.cli(&["call", "--local", "--out=json", "grains.items", "-c"]);
        let printed = Background::start(call.arg(self.path("swarm"))).finish().exits(0).stdout;
        let grains = serde_json::from_str::<serde_json::Value>(&printed).unwrap()["local"].take();
        let file = self.write("swarm/grains.json", &grains.to_string());
        // Run at the lowest priority: real hosts would not take CPU time from the master or a real
        // minion.
        let mut command = Command::new("nice");
        command.arg("-19").arg(program("swarm"));
        command.args([numbers.start().to_string(), numbers.end().to_string(), file]);
        command.args(masters.iter().map(|master| self.address_of(master).to_string()));
        command
    }

    /// Adds a service that the test has started itself, so that the fleet stops it with the others.
    pub fn adopt(&mut self, name: &str, service: Background) {
        assert!(self.services.insert(name.into(), service).is_none(), "{name} is running already");
    }

    pub fn service(&self, name: &str) -> &Background {
        &self.services[name]
    }

    /// Kills a service with SIGKILL.
    pub fn kill(&mut self, name: &str) {
        self.services.remove(name).unwrap();
    }

    /// Stops a service with SIGTERM, and asserts that it exits cleanly.
    pub fn stop(&mut self, name: &str) {
        let service = self.services.remove(name).unwrap();
        service.signal(Signal::SIGTERM);
        service.finish().exits(0);
    }

    pub fn restart(&mut self, name: &str) {
        self.kill(name);
        self.start_service(name);
    }

    /// Suspends a service with SIGSTOP, and returns once that has taken effect.
    pub fn freeze(&self, name: &str) {
        let service = self.service(name);
        service.signal(Signal::SIGSTOP);
        let status = format!("/proc/{}/status", service.process.pid);
        until("it is frozen", || fs::read_to_string(&status).unwrap().contains("State:\tT"));
    }

    pub fn thaw(&self, name: &str) {
        self.service(name).signal(Signal::SIGCONT);
    }

    #[track_caller]
    pub fn wait_until_up(&self, count: usize) {
        let up = || {
            block_on(self.client().minions())
                .ok()
                .map(|minions| minions.iter().filter(|minion| minion.up).count())
        };
        until(&format!("{count} minions are up"), || up() == Some(count));
    }

    /// The live processes that this fleet's jobs have started.
    pub fn commands(&self) -> Vec<Process> {
        let is_marked = |process: &Process| {
            process
                .variable(MARK)
                .is_some_and(|mark| mark == self.dir().to_string_lossy().as_bytes())
        };
        Process::all().into_iter().filter(is_marked).collect()
    }

    /// The supervisors that hold one of this fleet's spools.
    pub fn supervisors(&self) -> Vec<Process> {
        let is_supervisor = |process: &Process| {
            fs::read_to_string(format!("/proc/{}/comm", process.pid))
                .is_ok_and(|name| name == "brine-supervise\n")
                && process.open_files().any(|path| path.starts_with(self.dir()))
        };
        Process::all().into_iter().filter(is_supervisor).collect()
    }

    pub fn spools(&self, minion: &str) -> Vec<PathBuf> {
        let dirs = [self.data_dir(minion).join("spool"), self.path(minion).join("run/brine/spool")];
        let paths =
            dirs.into_iter().flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path());
        paths.filter(|path| path.file_stem().is_some_and(|name| name != "epoch")).collect()
    }

    /// Kills every supervisor and command, as a power cut would.
    pub fn kill_runs(&self) {
        loop {
            let left = [self.supervisors(), self.commands()].concat();
            if left.is_empty() {
                return;
            }
            left.iter().for_each(|process| process.signal(Signal::SIGKILL));
        }
    }
}

fn role(name: &str) -> &'static str {
    if MASTERS.contains(&name) { MASTER } else { "minion" }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        for (name, service) in std::mem::take(&mut self.services) {
            if std::thread::panicking() {
                let log = service.text();
                eprintln!("--- the log of {name} ends:");
                log.lines()
                    .skip(log.lines().count().saturating_sub(25))
                    .for_each(|line| eprintln!("{line}"));
            }
        }
        self.kill_runs();
    }
}
