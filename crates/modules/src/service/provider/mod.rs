//! The host's services, under systemd, Upstart or SysV init.

mod systemd;
mod sysv;
mod upstart;

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;

use brine_exec::{Command, Executor, Result, find_program, supervisor, worker};
use brine_sys::Process;
use brine_sys::host::systemd_is_running;
use schemars::JsonSchema;
use serde::Deserialize;

use systemd::Systemd;
use sysv::SysV;
use upstart::Upstart;

/// A service's name, which is safe as a command's argument and as a file's name.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct ServiceName(String);

impl TryFrom<String> for ServiceName {
    type Error = &'static str;

    fn try_from(name: String) -> std::result::Result<Self, Self::Error> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.:@+\\".contains(c);
        let is_valid = (1..=255).contains(&name.len())
            && !name.starts_with(['-', '.'])
            && name.chars().all(is_allowed);
        if is_valid { Ok(Self(name)) } else { Err("write the name of one service, such as nginx") }
    }
}

impl fmt::Display for ServiceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// What an init system can be asked to do to a service's process.
#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Start,
    Stop,
    /// If the service is stopped, this starts it.
    Restart,
    Reload,
}

impl Action {
    pub(super) fn verb(self) -> &'static str {
        match self {
            Self::Start => "start",
            Self::Stop => "stop",
            Self::Restart => "restart",
            Self::Reload => "reload",
        }
    }
}

/// Whether a service starts at boot.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AtBoot {
    Enabled,
    Disabled,
    /// systemd's `enabled-runtime`, which the next boot forgets.
    UntilReboot,
    /// Neither enabling nor disabling has an effect, as for a static unit of systemd's.
    Fixed,
}

/// The services of one init system.
pub trait Services {
    /// Starting a running service, or stopping a stopped one, is not a failure.
    fn act(&self, name: &ServiceName, action: Action) -> Result<()>;
    fn is_running(&self, name: &ServiceName) -> Result<bool>;
    /// Whether the service starts at boot, as Salt's `service.enabled` answers it.
    fn is_enabled(&self, name: &ServiceName) -> Result<bool>;
    /// Like [`is_enabled`](Self::is_enabled), but it tells apart the units that a state cannot
    /// simply enable or disable.
    fn at_boot(&self, name: &ServiceName) -> Result<AtBoot> {
        Ok(if self.is_enabled(name)? { AtBoot::Enabled } else { AtBoot::Disabled })
    }
    fn set_enabled(&self, name: &ServiceName, enabled: bool) -> Result<()>;
    /// Whether the host has such a service.
    fn is_available(&self, name: &ServiceName) -> Result<bool>;
    fn names(&self) -> Result<BTreeSet<String>>;
    /// Makes the init system read its files again.
    fn reread(&self) -> Result<()>;
}

/// An init system.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Init {
    Systemd,
    Upstart,
    /// Also for a container that has init scripts, and runs no init system.
    SysV,
}

impl Init {
    /// The init system that is running, whichever others are installed.
    pub fn find(executor: &Executor) -> Result<Self> {
        if systemd_is_running() {
            return Ok(Self::Systemd);
        }
        if find_program("initctl").is_some()
            && executor.run(Command::new(["initctl", "version"]))?.stdout.contains("upstart")
        {
            return Ok(Self::Upstart);
        }
        if Path::new(sysv::SCRIPTS).is_dir() {
            return Ok(Self::SysV);
        }
        Err("This host runs neither systemd nor Upstart, and has no /etc/init.d.".into())
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Systemd => "systemd",
            Self::Upstart => "Upstart",
            Self::SysV => "SysV init",
        }
    }

    pub fn services<'a>(self, executor: &'a Executor) -> Box<dyn Services + 'a> {
        match self {
            Self::Systemd => Box::new(Systemd { executor, no_block: false }),
            Self::Upstart => Box::new(Upstart { executor, scripts: SysV { executor } }),
            Self::SysV => Box::new(SysV { executor }),
        }
    }
}

/// Something to do to a service.
#[derive(Clone, Copy)]
pub(super) enum Change {
    Act(Action),
    /// Whether the service is to start at boot.
    SetEnabled(bool),
}

/// Options for a [`change`], which the other init systems ignore.
#[derive(Clone, Copy)]
pub(super) struct SystemdOptions {
    /// Queue the action, and do not wait for it.
    pub no_block: bool,
    /// First remove the unit's mask.
    pub unmask: bool,
    /// First remove a mask that was set with `--runtime`.
    pub unmask_runtime: bool,
}

/// Changes a service under whichever init system is running.
pub(super) fn change(
    executor: &Executor,
    name: &ServiceName,
    change: Change,
    options: SystemdOptions,
) -> Result<()> {
    let services: Box<dyn Services> = match Init::find(executor)? {
        Init::Systemd => {
            let systemd = Systemd { executor, no_block: options.no_block };
            if options.unmask {
                systemd.unmask(name, false)?;
            }
            if options.unmask_runtime {
                systemd.unmask(name, true)?;
            }
            Box::new(systemd)
        }
        other => other.services(executor),
    };
    match change {
        Change::Act(action) => services.act(name, action),
        Change::SetEnabled(enabled) => services.set_enabled(name, enabled),
    }
}

/// Whether a service is running. With a `signature`, Salt's `sig`, it counts as running if any
/// process has that text in its command line. As in Salt, the signature is ignored under systemd.
pub(super) fn is_running(
    executor: &Executor,
    name: &ServiceName,
    signature: Option<&str>,
) -> Result<bool> {
    let init = Init::find(executor)?;
    match signature {
        Some(text) if init != Init::Systemd && !text.is_empty() => Ok(has_process_with(text)),
        _ => init.services(executor).is_running(name),
    }
}

fn has_process_with(text: &str) -> bool {
    // Brine's own processes have the minion's id in their arguments, and so could match by chance.
    let is_brines =
        |line: &str| [supervisor::NAME, worker::NAME].iter().any(|name| line.starts_with(name));
    let mut command_lines = Process::all().into_iter().map(Process::command_line);
    command_lines.any(|line| line.contains(text) && !is_brines(&line))
}

#[cfg(test)]
mod tests;
