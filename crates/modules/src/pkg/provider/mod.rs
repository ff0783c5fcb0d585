//! The host's packages, through apt, dnf or yum.
//!
//! [`query`] gives access to a [`Manager`] for questions. [`install()`], [`upgrade`], [`remove()`]
//! and [`set_held`] change packages: they take the package lock, and report what has changed.

mod apt;
mod holds;
mod install;
mod lock;
mod remove;
mod rpm;
pub mod versions;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use brine_exec::{Executor, Result, find_program};
use brine_grains::os::Release;
use serde_json::Value as Json;

pub use holds::{HoldChange, HoldReport, set_held};
pub use install::{held_message, install, upgrade};
use lock::Locks;
pub use remove::remove;
use versions::{comparison, is_version};

const DEFAULT_LOCK_TIMEOUT: Duration = Duration::from_secs(300);

/// The versions of packages, by name. The name of a package of a foreign architecture includes that
/// architecture. rpm can install several versions at once, and the lowest comes first.
pub type Versions = BTreeMap<String, Vec<String>>;

/// A package to install, upgrade or remove.
#[derive(Clone, Debug, PartialEq)]
pub enum Wanted {
    /// A name, with no particular version.
    Latest(String),
    /// A name and a version, which may have a `*` or start with a comparison such as `>=`.
    Version(String, String),
    /// A name, and the path of its file.
    File(String, String),
}

impl Wanted {
    pub fn name(&self) -> &str {
        match self {
            Self::Latest(name) | Self::Version(name, _) | Self::File(name, _) => name,
        }
    }

    /// Whether the package is installed in the wanted version. `None` if no version is wanted, or
    /// only a comparison is given.
    pub fn has_version_in(&self, installed: &Versions) -> Option<bool> {
        let Self::Version(name, version) = self else { return None };
        let ("", number) = comparison(version) else { return None };
        Some(installed.get(name).into_iter().flatten().any(|had| is_version(had, number)))
    }
}

/// The sizes and times of the files of the package database. They change whenever a package does.
#[derive(PartialEq)]
pub struct DatabaseStamp(Vec<(u64, Option<SystemTime>)>);

impl DatabaseStamp {
    pub fn now() -> Self {
        let folders = ["/var/lib/rpm", "/usr/lib/sysimage/rpm", "/root/.rpmdb"];
        let of_rpm = folders.iter().flat_map(|folder| {
            ["rpmdb.sqlite", "rpmdb.sqlite-wal", "Packages"].map(|name| format!("{folder}/{name}"))
        });
        let files = of_rpm
            .chain(["/var/lib/dpkg/status".into()])
            .filter_map(|path| std::fs::metadata(path).ok());
        // Empty files are left out, as even a query touches SQLite's empty write-ahead log.
        let files = files.filter(|file| file.len() > 0);
        Self(files.map(|file| (file.len(), file.modified().ok())).collect())
    }
}

/// Salt's options for package managers. As in Salt, apt ignores those that only dnf has, and dnf
/// those that only apt has.
#[derive(Clone, Default)]
pub struct Options {
    /// How long to wait for the package lock. `None` means five minutes.
    pub lock_timeout: Option<Duration>,
    pub fromrepo: Option<String>,
    pub enablerepo: Option<String>,
    pub disablerepo: Option<String>,
    pub cache_valid_time: Duration,
    pub failhard: bool,
    pub skip_verify: bool,
    pub reinstall: bool,
    pub download_only: bool,
    pub only_upgrade: bool,
    pub dist_upgrade: bool,
    pub install_recommends: Option<bool>,
    pub force_conf_new: bool,
    pub update_holds: bool,
    /// Fetch the package lists before an [`install()`] or an [`upgrade`].
    pub refresh_first: bool,
}

/// The packages that the host's package database knows.
#[derive(Default)]
pub struct Inventory {
    pub installed: Versions,
    /// Packages of which only config files are left. Only dpkg has these.
    pub removed: Versions,
    /// Packages whose installation failed or was interrupted. Only dpkg has these.
    pub unfinished: Versions,
}

impl Inventory {
    /// The packages that have more than config files on disk.
    pub fn present(&self) -> Versions {
        self.installed.clone().into_iter().chain(self.unfinished.clone()).collect()
    }
}

/// The versions of packages before and after a transaction.
#[derive(Default)]
pub struct Diff {
    pub old: Versions,
    pub new: Versions,
}

/// What an installation, an upgrade or a removal has done. One that fails may have changed some
/// packages all the same, so the changes stand beside the result.
pub struct Transaction {
    pub packages: Diff,
    /// Packages that were installed again, and count as changed even with an equal version.
    pub reinstalled: Vec<String>,
    /// For a purge with apt: the packages that have only config files, before and after it.
    pub config_files: Option<Diff>,
    pub result: Result<()>,
}

impl Transaction {
    fn new(packages: Diff, result: Result<()>) -> Self {
        Self { packages, reinstalled: Vec::new(), config_files: None, result }
    }
}

/// One package manager: apt, or dnf and yum.
pub trait Manager {
    fn inventory(&self) -> Result<Inventory>;
    /// Fetches the package lists. Returns the value of Salt's `pkg.refresh_db`.
    fn refresh(&self) -> Result<Json>;
    /// The version that an installation would bring, for each package that is missing or outdated.
    fn candidates(&self, names: &[String]) -> Result<BTreeMap<String, String>>;
    /// The new version of each package that can be upgraded.
    fn upgrades(&self) -> Result<BTreeMap<String, String>>;
    /// Every version of a package that the repositories have.
    fn available(&self, name: &str) -> Result<Vec<String>>;
    /// Installs or upgrades packages. `held` names those of them that are held: they change all the
    /// same, and stay held.
    fn install(&self, wanted: &[Wanted], held: &BTreeSet<String>) -> Result<()>;
    /// Upgrades the named packages, or every package if `names` is empty.
    fn upgrade(&self, names: &[String]) -> Result<()>;
    /// Removes packages. Any version that is given must be exact, and installed.
    fn remove(&self, packages: &[Wanted], purge: bool) -> Result<()>;
    /// The names of all held packages.
    fn held(&self) -> Result<BTreeSet<String>>;
    /// The held packages among `names`. Unlike [`held`](Self::held), it works on a host that lacks
    /// the versionlock plugin.
    fn held_among(&self, names: &[String]) -> Result<BTreeSet<String>>;
    fn set_held(&self, name: &str, held: bool) -> Result<()>;
    fn family(&self) -> Family;
    /// The suffixes for the host's own architecture and for none, such as `:amd64` and `:all`. A
    /// user may add them to a name, and [`Versions`] leaves them out.
    fn native_suffixes(&self) -> Result<[String; 2]>;

    /// The packages that [`remove`](Self::remove) would change, including their dependents, with
    /// the new version of each. That is empty for a package that goes. Only apt can tell.
    fn predict_removal(&self, _: &[Wanted], _purge: bool) -> Result<BTreeMap<String, String>> {
        Ok(BTreeMap::new())
    }

    fn installed(&self) -> Result<Versions> {
        Ok(self.inventory()?.installed)
    }

    /// The name under which [`Versions`] has the package: without a native architecture.
    fn canonical_name(&self, name: &str) -> Result<String> {
        if !name.contains([':', '.']) {
            return Ok(name.into());
        }
        let suffixes = self.native_suffixes()?;
        Ok(suffixes.iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name).into())
    }

    fn with_canonical_names(&self, mut wanted: Vec<Wanted>) -> Result<Vec<Wanted>> {
        for Wanted::Latest(name) | Wanted::Version(name, _) | Wanted::File(name, _) in &mut wanted {
            *name = self.canonical_name(name)?;
        }
        Ok(wanted)
    }
}

/// The kind of package manager that a host has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    Apt,
    Rpm,
}

impl Family {
    /// The extension of a package's file. Without it, apt and yum take a path for a package's name.
    pub fn extension(self) -> &'static str {
        match self {
            Self::Apt => "deb",
            Self::Rpm => "rpm",
        }
    }

    /// The host's family. `os-release` decides if it can, since a host may have the tools of both.
    pub fn find() -> Result<Self> {
        let has = |program| find_program(program).is_some();
        match Release::of_host().family() {
            Some("Debian") => Ok(Self::Apt),
            Some("RedHat") => Ok(Self::Rpm),
            _ if has("apt-get") && has("dpkg-query") => Ok(Self::Apt),
            _ if has("dnf") || has("yum") => Ok(Self::Rpm),
            _ => Err("This host has none of apt, dnf and yum, which pkg.* needs.".into()),
        }
    }

    fn manager<'a>(
        self,
        executor: &'a Executor,
        locks: &'a Locks,
        options: &'a Options,
    ) -> Box<dyn Manager + 'a> {
        match self {
            Self::Apt => Box::new(apt::Apt { executor, locks, options, native: OnceCell::new() }),
            Self::Rpm => Box::new(rpm::Rpm {
                executor,
                locks,
                options,
                has_dnf: find_program("dnf").is_some(),
            }),
        }
    }
}

/// Gives `work` the host's package manager, for work that changes no package.
pub fn query<T>(
    executor: &Executor,
    options: &Options,
    work: impl FnOnce(&dyn Manager) -> Result<T>,
) -> Result<T> {
    let locks = Locks::new(options.lock_timeout.unwrap_or(DEFAULT_LOCK_TIMEOUT));
    work(&*Family::find()?.manager(executor, &locks, options))
}

/// Like [`query`], for work that changes packages. No other run does so until `work` returns.
fn with_lock<T>(
    executor: &Executor,
    options: &Options,
    work: impl FnOnce(&dyn Manager) -> Result<T>,
) -> Result<T> {
    let family = Family::find()?;
    let locks = Locks::new(options.lock_timeout.unwrap_or(DEFAULT_LOCK_TIMEOUT));
    let _lock = locks.acquire(executor)?;
    work(&*family.manager(executor, &locks, options))
}

/// Whether a name or a version matches a glob. A malformed glob matches nothing.
pub fn matches_glob(glob: &str, text: &str) -> bool {
    glob::Pattern::new(glob).is_ok_and(|glob| glob.matches(text))
}

#[cfg(test)]
mod tests;
