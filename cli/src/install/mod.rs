//! `brine service install` and `uninstall`.

mod config;
mod files;

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::path::{self, Path};
use std::time::{Duration, Instant};

use brine_config::{CommonConfig, DEFAULT_DIR, MasterConfig, MinionConfig};
use brine_exec::{Command, Executor};
use brine_modules::service::provider::{Action, Init, ServiceName};
use brine_sys::user::{self, Account};
use brine_transport::sockets::{self, SocketPath};
use brine_transport::tls::Identity;
use serde_json::json;

use crate::args::{InstallArgs, Role};
use crate::display;
use crate::failure::{Exit, Failure};

/// The user that the master runs as. Its init files have the same name.
const USER: &str = "brine";

impl From<brine_exec::Failure> for Failure {
    fn from(failure: brine_exec::Failure) -> Self {
        Self::new(Exit::Failed, failure)
    }
}

fn service_name(role: Role) -> Result<ServiceName, Failure> {
    if user::current_uid() != 0 {
        return Err(Failure::new(Exit::NotAllowed, "only root can change services: use sudo"));
    }
    format!("brine-{}", role.name()).try_into().map_err(Failure::usage)
}

/// Installs and starts a service. It is safe to repeat: a running service is restarted only if
/// something has changed.
pub fn install(dir: &Path, args: &InstallArgs) -> Result<(), Failure> {
    let role = args.role;
    let settings = config::Settings::of(dir, args)?;
    let name = service_name(role)?;
    let dir = path::absolute(dir)?;
    let executor = Executor::standalone();
    nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_truncate(0o022));
    let init = Init::find(&executor)?;
    let is_packaged = files::is_packaged(init, role);
    if is_packaged && dir != Path::new(DEFAULT_DIR) {
        return Err(Failure::usage(format!(
            "the package {name} reads {DEFAULT_DIR}: leave out -c and BRINE_CONFIG_DIR"
        )));
    }
    let config_flag = files::config_flag(&dir)?;

    let mut changed = config::write(&dir, role, settings)?;
    let mut report = json!({"service": name.to_string(), "init": init.name()});
    match role {
        Role::Master => create_user(&executor)?,
        Role::Minion => {
            let (id, key) =
                identify_minion(&dir).map_err(|error| Failure::new(Exit::Config, error))?;
            report["id"] = id.into();
            report["fingerprint"] = key.into();
        }
    }
    let services = init.services(&executor);
    if !is_packaged {
        let (program, is_new) = files::install_binary()?;
        changed |= is_new | files::write(init, role, program, &config_flag)?;
        services.reread()?;
    }
    let log = match init {
        Init::Systemd => format!("journalctl -u {name}"),
        _ => format!("/var/log/brine/{}.log", role.name()),
    };
    services.set_enabled(&name, true)?;
    if changed || !services.is_running(&name)? {
        services
            .act(&name, Action::Restart)
            .map_err(|failure| Failure::new(Exit::Failed, format!("{failure}\nIts log: {log}")))?;
    }

    let master = (role == Role::Master).then(|| MasterConfig::load(&dir)).transpose()?;
    if let Some(master) = &master {
        wait_for_master(&master.base.run_dir, &log)?;
    }

    if !args.out.is_for_people() {
        return Ok(display::print_value(&report, args.out)?);
    }
    let mut stdout = io::stdout();
    writeln!(
        stdout,
        "{name} is running under {}, and starts at boot. Its log: {log}",
        init.name()
    )?;
    let text = |field: &str| report[field].as_str().unwrap_or_default();
    Ok(match master {
        Some(master) => writeln!(
            stdout,
            "Open TCP port {} to your hosts, and enrol them with `brine bootstrap HOST…`.",
            master.listen.port()
        ),
        None => writeln!(
            stdout,
            "Its id is {}, and its key {}\nOn the master, `brine minions` shows when it has linked.",
            text("id"),
            text("fingerprint")
        ),
    }?)
}

/// Waits for the master's control socket, because Upstart reports a service as started before it
/// listens.
fn wait_for_master(run_dir: &Path, log: &str) -> Result<(), Failure> {
    let deadline = Instant::now() + Duration::from_secs(60);
    while SocketPath::new(run_dir, sockets::CONTROL)
        .and_then(|path| UnixStream::connect(path.as_path()))
        .is_err()
    {
        if Instant::now() >= deadline {
            return Err(Failure::new(
                Exit::Failed,
                format!("the master was started, and does not listen. Its log: {log}"),
            ));
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}

/// Returns the minion's id and its key's fingerprint. If the minion has never run, both are created
/// now.
fn identify_minion(dir: &Path) -> Result<(String, String), Box<dyn std::error::Error>> {
    let config = MinionConfig::load(dir)?;
    brine_sys::files::create_private_dir(&config.base.data_dir)?;
    let key = Identity::load_or_create(&config.key_file())?.fingerprint();
    Ok((brine_minion::choose_id(&config)?.to_string(), key.to_string()))
}

fn create_user(executor: &Executor) -> Result<(), Failure> {
    if Account::resolve(Some(USER), None).is_err() {
        executor.check(Command::new(["groupadd", "--system", "--force", USER]))?;
        let home = [
            "--home-dir",
            "/var/lib/brine/master",
            "--no-create-home",
            "--shell",
            "/usr/sbin/nologin",
        ];
        executor
            .check(Command::new(["useradd", "--system", "--gid", USER]).args(home).args([USER]))?;
    }
    Ok(())
}

pub fn uninstall(dir: &Path, role: Role, purge: bool) -> Result<(), Failure> {
    let name = service_name(role)?;
    let executor = Executor::standalone();
    let base = purge.then(|| CommonConfig::load(dir, role.name())).transpose()?;
    let init = Init::find(&executor)?;
    let services = init.services(&executor);
    let mut stdout = io::stdout();
    if services.is_available(&name)? {
        services.act(&name, Action::Stop)?;
        services.set_enabled(&name, false)?;
        writeln!(stdout, "{name} is stopped, and no longer starts at boot.")?;
    } else {
        writeln!(stdout, "{name} is not installed.")?;
    }
    if files::is_packaged(init, role) {
        writeln!(stdout, "Its files belong to the package {name}: remove that to remove them.")?;
    } else {
        files::remove(role)?;
        services.reread()?;
        if Path::new(files::LOCAL_BINARY).exists() {
            writeln!(stdout, "The command {} stays.", files::LOCAL_BINARY)?;
        }
    }
    if role == Role::Master {
        writeln!(stdout, "The user {USER} stays.")?;
    }
    match base {
        Some(base) => {
            config::purge(dir, role, &base)?;
            Ok(writeln!(stdout, "Its config, key, logs and data are deleted.")?)
        }
        None => Ok(writeln!(stdout, "Its config, key and data are kept; --purge deletes them.")?),
    }
}
