//! The host's packages, through apt, or dnf or yum.

mod apt;
mod lock;
mod rpm;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use serde_json::{Map, Value as Json, json};

use crate::grains::os::Release;
use crate::worker::{Result, Shell, find_program};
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

/// As in Salt, each package manager passes over those that only the other has.
#[derive(Default)]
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
    fn install(&self, wanted: &[Wanted]) -> Result<()>;
    /// Every package, if there are no names.
    fn upgrade(&self, names: &[String]) -> Result<()>;
    /// Each version is exact, and installed.
    fn remove(&self, packages: &[Wanted], purge: bool) -> Result<()>;
    fn held(&self) -> Result<BTreeSet<String>>;
    fn set_held(&self, name: &str, held: bool) -> Result<()>;
    fn family(&self) -> Family;
    /// The architectures that a name may have, and that [`Versions`] leaves out.
    fn native_suffixes(&self) -> Result<[String; 2]>;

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
        shell: &'a Shell,
        locks: &'a Locks,
        options: &'a Options,
    ) -> Box<dyn Manager + 'a> {
        match self {
            Self::Apt => Box::new(apt::Apt { shell, locks, options, native: OnceCell::new() }),
            Self::Rpm => {
                Box::new(rpm::Rpm { shell, locks, options, has_dnf: find_program("dnf").is_some() })
            }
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
}
