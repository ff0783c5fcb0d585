//! The host's services, under systemd, Upstart or SysV init.

mod systemd;
mod sysv;
mod upstart;

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;

use brine_exec::{Command, Executor, Result, find_program};
use brine_sys::host::systemd_is_running;
use schemars::JsonSchema;
use serde::Deserialize;

pub use systemd::Systemd;
use sysv::SysV;
use upstart::Upstart;

/// Safe as an argument and as a file's name.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct ServiceName(String);

impl TryFrom<String> for ServiceName {
    type Error = &'static str;

    fn try_from(name: String) -> std::result::Result<Self, Self::Error> {
        let is_fit = |c: char| c.is_ascii_alphanumeric() || "-_.:@+\\".contains(c);
        match (1..=255).contains(&name.len())
            && !name.starts_with(['-', '.'])
            && name.chars().all(is_fit)
        {
            true => Ok(Self(name)),
            false => Err("write the name of one service, such as nginx"),
        }
    }
}

impl fmt::Display for ServiceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Start,
    Stop,
    /// Starts a service that is stopped.
    Restart,
    Reload,
}

impl Action {
    fn verb(self) -> &'static str {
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

pub trait Services {
    /// Asking for the state that a service has already is no failure.
    fn act(&self, name: &ServiceName, action: Action) -> Result<()>;
    fn is_running(&self, name: &ServiceName) -> Result<bool>;
    /// Whether it starts at boot.
    fn is_enabled(&self, name: &ServiceName) -> Result<bool>;
    fn at_boot(&self, name: &ServiceName) -> Result<AtBoot> {
        Ok(if self.is_enabled(name)? { AtBoot::Enabled } else { AtBoot::Disabled })
    }
    fn set_enabled(&self, name: &ServiceName, enabled: bool) -> Result<()>;
    fn is_available(&self, name: &ServiceName) -> Result<bool>;
    fn names(&self) -> Result<BTreeSet<String>>;
    /// Makes the init system read its files again.
    fn reread(&self) -> Result<()>;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Init {
    Systemd,
    Upstart,
    /// Also a container that has init scripts and no init.
    SysV,
}

impl Init {
    /// The one that is running, whichever others are installed.
    pub fn find(executor: &Executor) -> Result<Self> {
        if systemd_is_running() {
            return Ok(Self::Systemd);
        }
        if find_program("initctl").is_some()
            && executor.run(Command::new(["initctl", "version"]))?.stdout.contains("upstart")
        {
            return Ok(Self::Upstart);
        }
        match Path::new(sysv::SCRIPTS).is_dir() {
            true => Ok(Self::SysV),
            false => Err(String::from(
                "This host runs neither systemd nor Upstart, and has no /etc/init.d.",
            )
            .into()),
        }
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
