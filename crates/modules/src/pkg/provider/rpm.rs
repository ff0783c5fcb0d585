//! The package manager of Red Hat and its derivatives: dnf, or yum on a host without dnf.

use std::collections::{BTreeMap, BTreeSet};

use brine_exec::{Command, Completed, Executor, Result};
use rpm_version::rpm_evr_compare;
use serde_json::Value as Json;

use super::versions::{comparison, without_epoch};
use super::{Family, Inventory, Locks, Manager, Options, Versions, Wanted};

pub struct Rpm<'a> {
    pub executor: &'a Executor,
    pub locks: &'a Locks,
    pub options: &'a Options,
    pub has_dnf: bool,
}

fn rpm(words: &[&str]) -> Command {
    Command::new(["rpm"]).args(words.iter().copied()).env("LC_ALL", "C")
}

/// A package's name and version in Salt's form: with the architecture only if it is foreign, and
/// with no epoch of 0.
fn entry(name: &str, architecture: &str, version: &str, native: &str) -> (String, String) {
    let is_native = ["noarch", "(none)", native].contains(&architecture);
    let name = if is_native { name.into() } else { format!("{name}.{architecture}") };
    (name, version.strip_prefix("0:").unwrap_or(version).into())
}

/// Reads the names and versions that `list` or `check-update` prints. A row is `name.arch version
/// repository`, and yum breaks a long row over several lines.
fn parse_list(text: &str, native: &str) -> Vec<(String, String)> {
    let rows = text.lines().take_while(|line| !line.starts_with("Obsoleting"));
    let words: Vec<&str> = rows.flat_map(str::split_whitespace).collect();
    let mut found = Vec::new();
    let mut rest = &words[..];
    while let [package, version, _, after @ ..] = rest {
        match package.rsplit_once('.').filter(|(_, arch)| !arch.is_empty() && version.contains('-'))
        {
            Some((name, architecture)) => {
                if architecture != "src" {
                    found.push(entry(name, architecture, version, native));
                }
                rest = after;
            }
            None => rest = &rest[1..],
        }
    }
    found
}

/// The package's name in a line of `versionlock list`. dnf 4 prints `name-0:1.0-1.*`, yum
/// `0:name-1.0-1.*`, and dnf 5 `Package name: name`.
fn locked_name(line: &str) -> Option<&str> {
    line.strip_prefix("Package name: ").or_else(|| {
        let name = line.strip_suffix(".*")?.rsplitn(3, '-').nth(2)?;
        name.rsplit(':').next().filter(|_| !line.starts_with('!'))
    })
}

impl Rpm<'_> {
    fn command(&self, words: &[&str]) -> Command {
        let Options { fromrepo, enablerepo, disablerepo, .. } = self.options;
        let (disabled, enabled) = match fromrepo {
            Some(_) => (Some("*"), fromrepo),
            None => (disablerepo.as_deref(), enablerepo),
        };
        // Without `exit_on_lock`, dnf and yum wait for a lock for ever.
        Command::new([if self.has_dnf { "dnf" } else { "yum" }, "-y", "--setopt=exit_on_lock=True"])
            .env("LC_ALL", "C")
            .args(disabled.map(|names| format!("--disablerepo={names}")))
            .args(enabled.iter().map(|names| format!("--enablerepo={names}")))
            .args(words.iter().copied())
    }

    fn query(&self, words: &[&str], names: &[String]) -> Result<Completed> {
        self.locks
            .run(self.executor, self.command(&["--quiet"]).args(words.iter().copied()).args(names))
    }

    fn transact(&self, verb: &str, targets: &[String]) -> Result<()> {
        let options = self.options;
        let command = (self.command(&[]))
            .arg_if(options.skip_verify, "--nogpgcheck")
            // Otherwise yum succeeds if it finds any one of the packages.
            .arg_if(!self.has_dnf, "--setopt=skip_missing_names_on_install=False")
            .args(
                options
                    .install_recommends
                    .filter(|_| self.has_dnf)
                    .map(|wanted| format!("--setopt=install_weak_deps={wanted}")),
            )
            .args([verb])
            .arg_if(options.download_only, "--downloadonly")
            .args(targets);
        self.locks
            .run(
                self.executor,
                command.transaction(&["\nRunning transaction\n", "\nRunning Transaction\n"]),
            )?
            .checked()
            .map(drop)
    }

    fn native(&self) -> Result<String> {
        Ok(self.executor.check(rpm(&["--eval", "%{_host_cpu}"]))?.trim().into())
    }

    fn list(&self, words: &[&str], names: &[String]) -> Result<Vec<(String, String)>> {
        let done = self.query(words, names)?;
        // `check-update` exits with 100 if there are upgrades.
        match done.code == 0
            || done.code == 100
            || done.stderr.to_lowercase().contains("no matching packages")
        {
            true => Ok(parse_list(&done.stdout, &self.native()?)),
            false => Err(done.failure()),
        }
    }

    /// The word after `list` that selects the packages which can be installed.
    fn available_word(&self) -> &'static str {
        if self.has_dnf { "--available" } else { "available" }
    }

    /// The upgrades of the held packages among `names`, which `check-update` hides.
    fn held_upgrades(&self, names: &[String]) -> Result<Vec<(String, String)>> {
        let held = Vec::from_iter(self.held_among(names)?);
        match self.has_dnf {
            _ if held.is_empty() => Ok(Vec::new()),
            true => self.list(&["list", "--upgrades"], &held),
            false => self.list(&["--disableplugin=versionlock", "list", "updates"], &held),
        }
    }

    fn install_unheld(&self, wanted: &[Wanted]) -> Result<()> {
        let installed = self.installed()?;
        let mut steps: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for wanted in wanted {
            let is_installed = installed.contains_key(wanted.name());
            let is_same = match wanted {
                Wanted::Version(..) => wanted.has_version_in(&installed) == Some(true),
                _ => is_installed,
            };
            let verb = match wanted {
                _ if is_same && self.options.reinstall => "reinstall",
                _ if !is_installed && self.options.only_upgrade => continue,
                // dnf leaves an installed package as it is, where Salt's users expect the latest.
                Wanted::Latest(_) if is_installed => "upgrade",
                _ => "install",
            };
            steps.entry(verb).or_default().push(self.target(wanted));
        }
        steps.iter().try_for_each(|(verb, targets)| self.transact(verb, targets))?;
        if self.has_dnf || self.options.download_only {
            return Ok(());
        }
        // yum succeeds, and does nothing, when asked to install an older version.
        let now = self.installed()?;
        let is_missed = |wanted: &&Wanted| {
            now.contains_key(wanted.name()) && wanted.has_version_in(&now) == Some(false)
        };
        let older: Vec<String> =
            wanted.iter().filter(is_missed).map(|wanted| self.target(wanted)).collect();
        if older.is_empty() { Ok(()) } else { self.transact("downgrade", &older) }
    }

    fn versionlock(&self, verb: &str, names: &[String]) -> Result<String> {
        let done = self.query(&["versionlock", verb], names)?;
        if done.code != 0
            && [&done.stdout, &done.stderr].iter().any(|text| text.contains("No such command"))
        {
            let plugin = if self.has_dnf {
                "python3-dnf-plugin-versionlock"
            } else {
                "yum-plugin-versionlock"
            };
            return Err(format!("Holds need the versionlock plugin: install {plugin}.").into());
        }
        done.checked()
    }

    /// The argument by which dnf or yum knows the package.
    fn target(&self, wanted: &Wanted) -> String {
        let (name, version) = match wanted {
            Wanted::Latest(target) | Wanted::File(_, target) => return target.clone(),
            Wanted::Version(name, version) => (name, version),
        };
        let (operator, number) = comparison(version);
        if !operator.is_empty() {
            return format!("{name} {operator} {number}");
        }
        // yum knows an epoch only in `name-E:V-R.arch`, and finds nothing for `name-E:V-R`.
        let number = if self.has_dnf { number } else { without_epoch(number) };
        match name.rsplit_once('.').filter(|(_, arch)| ARCHITECTURES.contains(arch)) {
            Some((name, architecture)) => format!("{name}-{number}.{architecture}"),
            None => format!("{name}-{number}"),
        }
    }
}

const ARCHITECTURES: [&str; 7] =
    ["noarch", "x86_64", "i686", "i386", "aarch64", "ppc64le", "s390x"];

impl Manager for Rpm<'_> {
    fn inventory(&self) -> Result<Inventory> {
        let format = "%{NAME} %{ARCH} %|EPOCH?{%{EPOCH}:}|%{VERSION}-%{RELEASE}\\n";
        let list = self.executor.check(rpm(&["-qa", "--queryformat", format]))?;
        let native = self.native()?;
        let mut installed = Versions::new();
        for line in list.lines() {
            if let [name, architecture, version] = line.split(' ').collect::<Vec<_>>()[..] {
                let (name, version) = entry(name, architecture, version, &native);
                installed.entry(name).or_default().push(version);
            }
        }
        for versions in installed.values_mut() {
            versions.sort_by(|left, right| rpm_evr_compare(left, right));
        }
        Ok(Inventory { installed, ..Inventory::default() })
    }

    /// Returns true if there are upgrades, and otherwise null.
    fn refresh(&self) -> Result<Json> {
        self.query(&["clean", "expire-cache"], &[])?.checked()?;
        Ok(if self.upgrades()?.is_empty() { Json::Null } else { true.into() })
    }

    fn candidates(&self, names: &[String]) -> Result<BTreeMap<String, String>> {
        let installed = self.installed()?;
        // For an installed package, `list available` may show an older version.
        let (present, absent): (Vec<String>, Vec<String>) =
            names.iter().cloned().partition(|name| installed.contains_key(name));
        let mut found = BTreeMap::new();
        if !present.is_empty() {
            found.extend(self.upgrades()?.into_iter().filter(|(name, _)| present.contains(name)));
            found.extend(self.held_upgrades(&present)?);
        }
        if !absent.is_empty() {
            found.extend(self.list(&["list", self.available_word()], &absent)?);
        }
        Ok(found)
    }

    fn upgrades(&self) -> Result<BTreeMap<String, String>> {
        Ok(self.list(&["check-update"], &[])?.into_iter().collect())
    }

    fn available(&self, name: &str) -> Result<Vec<String>> {
        let rows =
            self.list(&["list", "--showduplicates", self.available_word()], &[name.into()])?;
        Ok(rows.into_iter().map(|(_, version)| version).collect())
    }

    fn install(&self, wanted: &[Wanted], held: &BTreeSet<String>) -> Result<()> {
        if held.is_empty() {
            return self.install_unheld(wanted);
        }
        self.executor.with_holds_lifted(|| {
            let released = held.iter().try_for_each(|name| self.set_held(name, false));
            let result = released.and_then(|()| self.install_unheld(wanted));
            result.and(held.iter().try_for_each(|name| self.set_held(name, true)))
        })
    }

    fn upgrade(&self, names: &[String]) -> Result<()> {
        self.transact("upgrade", names)
    }

    fn remove(&self, packages: &[Wanted], _: bool) -> Result<()> {
        let targets: Vec<String> = packages.iter().map(|package| self.target(package)).collect();
        self.transact("remove", &targets)
    }

    fn held(&self) -> Result<BTreeSet<String>> {
        Ok(self.versionlock("list", &[])?.lines().filter_map(locked_name).map(Into::into).collect())
    }

    fn held_among(&self, names: &[String]) -> Result<BTreeSet<String>> {
        // Most hosts lack the versionlock plugin, and so have no holds. If listing them fails for
        // another reason, dnf and yum still enforce them.
        let held = self.held().unwrap_or_default();
        Ok(held.into_iter().filter(|name| names.contains(name)).collect())
    }

    fn set_held(&self, name: &str, held: bool) -> Result<()> {
        if held {
            return self.versionlock("add", &[name.into()]).map(drop);
        }
        // `versionlock delete` takes a whole entry of the list with yum, and a name with dnf.
        let list = if self.has_dnf { String::new() } else { self.versionlock("list", &[])? };
        let entries = list.lines().filter(|line| locked_name(line) == Some(name));
        let targets: Vec<String> =
            entries.chain(self.has_dnf.then_some(name)).map(Into::into).collect();
        self.versionlock("delete", &targets).map(drop)
    }

    fn native_suffixes(&self) -> Result<[String; 2]> {
        Ok([format!(".{}", self.native()?), ".noarch".into()])
    }

    fn family(&self) -> Family {
        Family::Rpm
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_read_through_headings_and_broken_lines() {
        let text = "Available Packages\na-very-long.name.x86_64\n      2:1.0-1.el7   base\n\
                    glibc.i686 0:2.17-3 updates-7.9\nglibc.src 2.17-3 source\nObsoleting Packages\nb.noarch 1-1 base\n";
        let found = parse_list(text, "x86_64");
        let expected = [("a-very-long.name", "2:1.0-1.el7"), ("glibc.i686", "2.17-3")];
        assert_eq!(found, expected.map(|(name, version)| (name.to_owned(), version.to_owned())));
    }

    #[test]
    fn every_form_of_lock_gives_its_name() {
        for line in ["a-b-0:1.0-1.el9.*", "0:a-b-1.0-1.el7.*", "Package name: a-b"] {
            assert_eq!(locked_name(line), Some("a-b"));
        }
        assert_eq!(["versionlock list done", "!a-0:1-1.*"].map(locked_name), [None; 2]);
    }
}
