//! dnf, or else yum.

use std::collections::{BTreeMap, BTreeSet};

use rpm_version::rpm_evr_compare;
use serde_json::Value as Json;

use super::{Family, Inventory, Locks, Manager, Options, Versions, Wanted, comparison};
use crate::worker::{Command, Done, Result, Shell};

pub struct Rpm<'a> {
    pub shell: &'a Shell,
    pub locks: &'a Locks,
    pub options: &'a Options,
    pub has_dnf: bool,
}

fn rpm(words: &[&str]) -> Command {
    Command::new(["rpm"]).args(words.iter().copied()).env("LC_ALL", "C")
}

/// The name and the version as Salt has them.
fn entry(name: &str, architecture: &str, version: &str, native: &str) -> (String, String) {
    let is_native = ["noarch", "(none)", native].contains(&architecture);
    let name = if is_native { name.into() } else { format!("{name}.{architecture}") };
    (name, version.strip_prefix("0:").unwrap_or(version).into())
}

/// Rows are `name.arch version repository`, and yum breaks long ones over lines.
fn parse_list(text: &str, native: &str) -> BTreeMap<String, String> {
    let rows = text.lines().take_while(|line| !line.starts_with("Obsoleting"));
    let words: Vec<&str> = rows.flat_map(str::split_whitespace).collect();
    let (mut found, mut rest) = (BTreeMap::new(), &words[..]);
    while let [package, version, _, after @ ..] = rest {
        match package.rsplit_once('.').filter(|(_, arch)| !arch.is_empty() && version.contains('-'))
        {
            Some((name, architecture)) => {
                found.extend(
                    (architecture != "src").then(|| entry(name, architecture, version, native)),
                );
                rest = after;
            }
            None => rest = &rest[1..],
        }
    }
    found
}

/// dnf 4 prints `name-0:1.0-1.*`, yum `0:name-1.0-1.*`, and dnf 5 `Package name: name`.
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
        // Left to themselves, both wait for a lock for ever.
        Command::new([if self.has_dnf { "dnf" } else { "yum" }, "-y", "--setopt=exit_on_lock=True"])
            .env("LC_ALL", "C")
            .args(disabled.map(|names| format!("--disablerepo={names}")))
            .args(enabled.iter().map(|names| format!("--enablerepo={names}")))
            .args(words.iter().copied())
    }

    fn query(&self, words: &[&str], names: &[String]) -> Result<Done> {
        self.locks
            .run(self.shell, self.command(&["--quiet"]).args(words.iter().copied()).args(names))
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
                self.shell,
                command.transaction(&["\nRunning transaction\n", "\nRunning Transaction\n"]),
            )?
            .checked()
            .map(drop)
    }

    fn native(&self) -> Result<String> {
        Ok(self.shell.check(rpm(&["--eval", "%{_host_cpu}"]))?.trim().into())
    }

    fn list(&self, words: &[&str], names: &[String]) -> Result<BTreeMap<String, String>> {
        let done = self.query(words, names)?;
        // `check-update` exits with 100 if there are any.
        match done.code == 0
            || done.code == 100
            || done.stderr.to_lowercase().contains("no matching packages")
        {
            true => Ok(parse_list(&done.stdout, &self.native()?)),
            false => Err(done.failure()),
        }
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

    fn target(&self, wanted: &Wanted) -> Result<String> {
        Ok(match wanted {
            Wanted::Latest(target) | Wanted::File(_, target) => target.clone(),
            Wanted::Version(name, version) => match comparison(version) {
                ("", number) => {
                    match name.rsplit_once('.').filter(|(_, arch)| ARCHITECTURES.contains(arch)) {
                        Some((name, architecture)) => format!("{name}-{number}.{architecture}"),
                        None => format!("{name}-{number}"),
                    }
                }
                (operator, number) => format!("{name} {operator} {number}"),
            },
        })
    }
}

const ARCHITECTURES: [&str; 7] =
    ["noarch", "x86_64", "i686", "i386", "aarch64", "ppc64le", "s390x"];

impl Manager for Rpm<'_> {
    fn inventory(&self) -> Result<Inventory> {
        let format = "%{NAME} %{ARCH} %|EPOCH?{%{EPOCH}:}|%{VERSION}-%{RELEASE}\\n";
        let (list, native) =
            (self.shell.check(rpm(&["-qa", "--queryformat", format]))?, self.native()?);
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

    /// True if there are upgrades, and otherwise null.
    fn refresh(&self) -> Result<Json> {
        self.query(&["clean", "expire-cache"], &[])?.checked()?;
        Ok(if self.upgrades()?.is_empty() { Json::Null } else { true.into() })
    }

    fn candidates(&self, names: &[String]) -> Result<BTreeMap<String, String>> {
        let installed = self.installed()?;
        // What is "available" of an installed package may be older.
        let absent: Vec<String> =
            names.iter().filter(|name| !installed.contains_key(*name)).cloned().collect();
        let mut found = if absent.len() < names.len() { self.upgrades()? } else { BTreeMap::new() };
        if !absent.is_empty() {
            found.extend(self.list(
                &["list", if self.has_dnf { "--available" } else { "available" }],
                &absent,
            )?);
        }
        Ok(found)
    }

    fn upgrades(&self) -> Result<BTreeMap<String, String>> {
        self.list(&["check-update"], &[])
    }

    fn install(&self, wanted: &[Wanted]) -> Result<()> {
        let installed = self.installed()?;
        let mut steps: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for wanted in wanted {
            let versions = installed.get(wanted.name());
            let is_same = match (wanted, versions) {
                (_, None) => false,
                (Wanted::Version(_, version), Some(versions)) => versions.contains(version),
                _ => true,
            };
            let verb = match wanted {
                _ if is_same && self.options.reinstall => "reinstall",
                _ if versions.is_none() && self.options.only_upgrade => continue,
                // dnf leaves an installed package as it is, where Salt's users expect the latest.
                Wanted::Latest(_) if versions.is_some() => "upgrade",
                _ => "install",
            };
            steps.entry(verb).or_default().push(self.target(wanted)?);
        }
        steps.iter().try_for_each(|(verb, targets)| self.transact(verb, targets))?;
        if self.has_dnf || self.options.download_only {
            return Ok(());
        }
        // yum succeeds, and does nothing, when asked to install an older version.
        let now = self.installed()?;
        let is_missed = |wanted: &&Wanted| match wanted {
            Wanted::Version(name, version) => now.get(name).is_some_and(|versions| {
                let (operator, number) = comparison(version);
                operator.is_empty()
                    && !versions
                        .iter()
                        .any(|version| version.contains(number.trim_end_matches('*')))
            }),
            _ => false,
        };
        let older: Vec<String> = wanted
            .iter()
            .filter(is_missed)
            .map(|wanted| self.target(wanted))
            .collect::<Result<_>>()?;
        if older.is_empty() { Ok(()) } else { self.transact("downgrade", &older) }
    }

    fn upgrade(&self, names: &[String]) -> Result<()> {
        self.transact("upgrade", names)
    }

    fn remove(&self, packages: &[Wanted], _: bool) -> Result<()> {
        self.transact(
            "remove",
            &packages.iter().map(|package| self.target(package)).collect::<Result<Vec<_>>>()?,
        )
    }

    fn held(&self) -> Result<BTreeSet<String>> {
        Ok(self.versionlock("list", &[])?.lines().filter_map(locked_name).map(Into::into).collect())
    }

    fn set_held(&self, name: &str, held: bool) -> Result<()> {
        if held {
            return self.versionlock("add", &[name.into()]).map(drop);
        }
        // yum matches whole entries, and dnf names.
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
        assert_eq!(found, expected.map(|(name, version)| (name.into(), version.into())).into());
    }

    #[test]
    fn every_form_of_lock_gives_its_name() {
        for line in ["a-b-0:1.0-1.el9.*", "0:a-b-1.0-1.el7.*", "Package name: a-b"] {
            assert_eq!(locked_name(line), Some("a-b"));
        }
        assert_eq!(["versionlock list done", "!a-0:1-1.*"].map(locked_name), [None; 2]);
    }
}
