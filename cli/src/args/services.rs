//! The flags of the commands that run and install services.

use std::path::PathBuf;
use std::time::Duration;

use brine_config::{DEFAULT_PORT, MasterAddress};
use brine_messages::{MinionId, duration};
use brine_transport::tls::Fingerprint;
use clap::{Args, Subcommand, ValueEnum};
use tracing::level_filters::LevelFilter;

use super::Out;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Role {
    Master,
    Minion,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Master => "master",
            Self::Minion => "minion",
        }
    }
}

#[derive(Args)]
pub struct ServiceArgs {
    /// How much to log: quiet, error, warning, info, debug or trace [default: the config's
    /// log_level]
    #[arg(short = 'l', long, value_name = "LEVEL", value_parser = brine_config::log_level)]
    pub log_level: Option<LevelFilter>,
    /// Log to this file, unless the config has a log_file
    #[arg(long, value_name = "FILE")]
    pub log_file: Option<PathBuf>,
    /// Go into the background, log to a file, and start again after a crash
    #[arg(short = 'd', long)]
    pub daemon: bool,
    /// Where --daemon keeps the service's pid [default: /run/brine-ROLE.pid]
    #[arg(long, value_name = "FILE", requires = "daemon")]
    pub pid_file: Option<PathBuf>,
    /// Check the config and exit
    #[arg(long, conflicts_with = "daemon")]
    pub check_config: bool,
}

#[derive(Args)]
pub struct MasterArgs {
    #[command(flatten)]
    pub service: ServiceArgs,
    /// When started as root, become this user, unless the config has a user
    #[arg(long, value_name = "USER")]
    pub default_user: Option<String>,
    /// Back up the running master to a file: its jobs, their output, the minions' keys and its own
    /// key
    #[arg(long, value_name = "FILE", conflicts_with_all = ["restore", "daemon", "check_config"])]
    pub backup: Option<PathBuf>,
    /// Restore a backup into a master that is stopped and has no store
    #[arg(long, value_name = "FILE", conflicts_with_all = ["daemon", "check_config"])]
    pub restore: Option<PathBuf>,
    /// Move a stopped master's store to an empty PostgreSQL database
    #[arg(long, value_name = "URL", conflicts_with_all = ["backup", "restore", "daemon", "check_config"])]
    pub migrate_to: Option<String>,
}

#[derive(Args)]
pub struct MinionArgs {
    #[command(flatten)]
    pub service: ServiceArgs,
    /// Run each job in a cgroup below the minion's own, which the init system must have delegated
    #[arg(long, conflicts_with = "daemon")]
    pub cgroups: bool,
}

#[derive(Subcommand)]
pub enum ServiceAction {
    /// Write the init system's files and the config, and start the service now and at boot
    Install(InstallArgs),
    /// Stop the service, and remove the init system's files
    Uninstall {
        role: Role,
        /// Also delete its config, key, logs and data
        #[arg(long)]
        purge: bool,
    },
}

#[derive(Args)]
pub struct InstallArgs {
    pub role: Role,
    /// The address of the minion's master
    #[arg(long, value_name = "HOST[:PORT]", value_parser = |text: &str| MasterAddress::parse(text, DEFAULT_PORT))]
    pub master: Option<MasterAddress>,
    /// Like --master, but only if the config has no master yet. `brine bootstrap` passes its guess
    /// in this flag.
    #[arg(long, hide = true, value_parser = |text: &str| MasterAddress::parse(text, DEFAULT_PORT))]
    pub default_master: Option<MasterAddress>,
    /// A join token from `brine key token`. With -, it is read from stdin, so that other users
    /// cannot see it in the process list.
    #[arg(long)]
    pub token: Option<String>,
    /// In place of a token, the fingerprint of master.pub. The minion's key must then be accepted.
    #[arg(long, value_name = "FINGERPRINT", conflicts_with = "token")]
    pub master_finger: Option<Fingerprint>,
    /// The minion's id [default: the host's name]
    #[arg(long)]
    pub id: Option<MinionId>,
    /// How to show the result
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t)]
    pub out: Out,
}

#[derive(Args)]
pub struct BootstrapArgs {
    /// The hosts to install on, written as for ssh. A user other than root needs sudo without a
    /// password.
    #[arg(value_name = "[USER@]HOST", required = true, value_parser = destination)]
    pub hosts: Vec<String>,
    /// The address at which the minions find this master [default: the master in a host's config,
    /// or else the address from which the host sees the SSH connection come]
    #[arg(long, value_name = "HOST[:PORT]")]
    pub master: Option<String>,
    /// The minion's id, if only one host is named [default: the host's own name]
    #[arg(long)]
    pub id: Option<MinionId>,
    /// The brine binary to copy to the hosts [default: this one]
    #[arg(long, value_name = "FILE")]
    pub binary: Option<PathBuf>,
    /// How many hosts to install on at once
    #[arg(short = 'j', long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u16).range(1..=200))]
    pub parallel: u16,
    /// How long to wait for each minion to link, once it is running
    #[arg(short = 't', long, value_name = "DURATION", default_value = "60s", value_parser = duration::parse)]
    pub timeout: Duration,
    /// The hosts' SSH port
    #[arg(short = 'p', long)]
    pub port: Option<u16>,
    /// The private key for SSH
    #[arg(short = 'i', long, value_name = "FILE")]
    pub identity: Option<PathBuf>,
    /// An option for ssh, as in ssh_config: -o StrictHostKeyChecking=accept-new
    #[arg(short = 'o', long = "ssh-option", value_name = "OPTION")]
    pub ssh_options: Vec<String>,
    /// How to show the results
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t)]
    pub out: Out,
}

/// Allows only harmless characters, because ssh may pass the destination to a shell in
/// ProxyCommand.
fn destination(text: &str) -> Result<String, &'static str> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.:@/[]%+".contains(c);
    match !text.is_empty() && !text.starts_with('-') && text.chars().all(is_allowed) {
        true => Ok(text.into()),
        false => Err("write HOST or USER@HOST, with spaces between hosts"),
    }
}
