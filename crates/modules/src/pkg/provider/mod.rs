//! The host's packages, through apt, or dnf or yum.

mod apt;
mod install;
mod lock;
mod rpm;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use brine_exec::{Executor, Result, find_program};
use brine_grains::os::Release;
use serde_json::{Map, Value as Json, json};

pub use install::{held_message, install};
pub use lock::Locks;

/// By name, with the architecture added if it is foreign. rpm can have several versions at once,
/// and the lowest is first.
pub type Versions = BTreeMap<String, Vec<String>>;

/// A package to install or upgrade.
#[derive(Clone, Debug, PartialEq)]
pub enum Wanted {
    Latest(String),
    /// The version may end in `*`, or start with a comparison.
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

    /// Whether the package has the version that this names. `None` if it names none, or only
    /// gives a comparison.
    pub fn has_version_in(&self, installed: &Versions) -> Option<bool> {
        let Self::Version(name, version) = self else { return None };
        let ("", number) = comparison(version) else { return None };
        Some(installed.get(name).into_iter().flatten().any(|had| is_version(had, number)))
    }
}

/// It changes whenever a package does.
#[derive(PartialEq)]
pub struct Stamp(Vec<(u64, Option<SystemTime>)>);

impl Stamp {
    pub fn now() -> Self {
        let folders = ["/var/lib/rpm", "/usr/lib/sysimage/rpm", "/root/.rpmdb"];
        let of_rpm = folders.iter().flat_map(|folder| {
            ["rpmdb.sqlite", "rpmdb.sqlite-wal", "Packages"].map(|name| format!("{folder}/{name}"))
        });
        let files = of_rpm
            .chain(["/var/lib/dpkg/status".into()])
            .filter_map(|path| std::fs::metadata(path).ok());
        // Even a reader touches an empty log.
        Self(files.filter(|it| it.len() > 0).map(|it| (it.len(), it.modified().ok())).collect())
    }
}

/// Splits `>=1.2` into `>=` and `1.2`. The operator of a plain version is empty.
pub fn comparison(version: &str) -> (&str, &str) {
    let number = version.trim_start_matches(['<', '>', '=', ' ']);
    (version[..version.len() - number.len()].trim().trim_start_matches('='), number)
}

/// Whether an installed version is the wanted one, which may have wildcards. An epoch and a release
/// count only if the wanted version has one.
pub fn is_version(installed: &str, wanted: &str) -> bool {
    let wanted = wanted.strip_prefix("0:").unwrap_or(wanted);
    let full = if wanted.contains(':') { installed } else { without_epoch(installed) };
    let upstream = if wanted.contains('-') { full } else { without_release(full) };
    glob::Pattern::new(wanted).is_ok_and(|glob| glob.matches(full) || glob.matches(upstream))
}

pub fn without_epoch(version: &str) -> &str {
    version.split_once(':').map_or(version, |(_, rest)| rest)
}

pub fn without_release(version: &str) -> &str {
    version.rsplit_once('-').map_or(version, |(upstream, _)| upstream)
}

/// As in Salt, each package manager passes over those that only the other has.
#[derive(Clone, Default)]
pub struct Options {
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
}

#[derive(Default)]
pub struct Inventory {
    pub installed: Versions,
    /// Those of which only config files are left.
    pub removed: Versions,
    /// Those whose installation failed or was cut short.
    pub unfinished: Versions,
}

impl Inventory {
    /// Those that have files besides their config.
    pub fn present(&self) -> Versions {
        self.installed.clone().into_iter().chain(self.unfinished.clone()).collect()
    }
}

pub trait Manager {
    fn inventory(&self) -> Result<Inventory>;
    /// Returns what Salt's `pkg.refresh_db` does.
    fn refresh(&self) -> Result<Json>;
    /// For each of these that has one, the version that an install would bring.
    fn candidates(&self, names: &[String]) -> Result<BTreeMap<String, String>>;
    fn upgrades(&self) -> Result<BTreeMap<String, String>>;
    /// Every version of a package that the repositories have.
    fn available(&self, name: &str) -> Result<Vec<String>>;
    /// `held` names those among them that are held. They change all the same, and stay held.
    fn install(&self, wanted: &[Wanted], held: &BTreeSet<String>) -> Result<()>;
    /// Every package, if there are no names.
    fn upgrade(&self, names: &[String]) -> Result<()>;
    /// Each version is exact, and installed.
    fn remove(&self, packages: &[Wanted], purge: bool) -> Result<()>;
    fn held(&self) -> Result<BTreeSet<String>>;
    /// Those of these packages that a hold keeps from changing.
    fn held_among(&self, names: &[String]) -> Result<BTreeSet<String>>;
    fn set_held(&self, name: &str, held: bool) -> Result<()>;
    fn family(&self) -> Family;
    /// The architectures that a name may have, and that [`Versions`] leaves out.
    fn native_suffixes(&self) -> Result<[String; 2]>;

    /// The packages that [`remove`](Self::remove) would change, with those that depend on them, and
    /// the new version of each, which is empty if it goes. Only apt is asked.
    fn foresee_removal(&self, _: &[Wanted], _purge: bool) -> Result<BTreeMap<String, String>> {
        Ok(BTreeMap::new())
    }

    fn installed(&self) -> Result<Versions> {
        Ok(self.inventory()?.installed)
    }

    /// The name under which [`Versions`] has it.
    fn plain(&self, name: &str) -> Result<String> {
        if !name.contains([':', '.']) {
            return Ok(name.into());
        }
        Ok(self
            .native_suffixes()?
            .iter()
            .find_map(|suffix| name.strip_suffix(suffix))
            .unwrap_or(name)
            .into())
    }

    fn all_plain(&self, mut wanted: Vec<Wanted>) -> Result<Vec<Wanted>> {
        for Wanted::Latest(name) | Wanted::Version(name, _) | Wanted::File(name, _) in &mut wanted {
            *name = self.plain(name)?;
        }
        Ok(wanted)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    Apt,
    Rpm,
}

impl Family {
    /// Without it, apt and yum take the path of a package's file for the name of a package.
    pub fn extension(self) -> &'static str {
        match self {
            Self::Apt => "deb",
            Self::Rpm => "rpm",
        }
    }

    /// A host may have the tools of both, so its `os-release` decides.
    pub fn find() -> Result<Self> {
        let has = |program| find_program(program).is_some();
        match Release::of_host().family() {
            Some("Debian") => Ok(Self::Apt),
            Some("RedHat") => Ok(Self::Rpm),
            _ if has("apt-get") && has("dpkg-query") => Ok(Self::Apt),
            _ if has("dnf") || has("yum") => Ok(Self::Rpm),
            _ => {
                Err(String::from("This host has none of apt, dnf and yum, which pkg.* needs.")
                    .into())
            }
        }
    }

    pub fn manager<'a>(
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

/// `{name: {old, new}}` for each package that differs. A missing version is empty.
pub fn changes(old: &Versions, new: &Versions) -> Map<String, Json> {
    let names: BTreeSet<&String> = old.keys().chain(new.keys()).collect();
    let changed = names.into_iter().filter(|name| old.get(*name) != new.get(*name));
    changed.map(|name| (name.clone(), change(old, new, name))).collect()
}

pub fn change(old: &Versions, new: &Versions, name: &str) -> Json {
    let text =
        |versions: &Versions| versions.get(name).map(|list| list.join(",")).unwrap_or_default();
    json!({"old": text(old), "new": text(new)})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_may_start_with_a_comparison() {
        let split = ["1:2", "=1:2", "==1:2", ">= 1:2", "<1:2"].map(comparison);
        assert_eq!(split, ["", "", "", ">=", "<"].map(|operator| (operator, "1:2")));
    }

    #[test]
    fn a_version_is_compared_whole_but_for_an_epoch_or_a_release_that_is_not_given() {
        for wanted in ["3.10", "3.10-2", "1:3.10", "1:3.10-2", "3.1*"] {
            assert!(is_version("1:3.10-2", wanted), "{wanted}");
        }
        for wanted in ["3.1", "10", "3.10-1", "2:3.10"] {
            assert!(!is_version("1:3.10-2", wanted), "{wanted}");
        }
        assert!(is_version("3.10-2", "0:3.10-2"));
    }
}
