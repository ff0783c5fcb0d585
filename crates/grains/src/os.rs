//! The grains for the distribution, from `os-release`, and for the kernel.

use std::collections::HashMap;

use brine_config::grains::Grains;
use serde_json::{Value as Json, json};

use crate::{add, read};

/// Salt's `os` grain, by the `ID` of `os-release`. For any other system it is `NAME` without
/// "Linux".
const NAMES: &[(&str, &str)] = &[
    ("almalinux", "AlmaLinux"),
    ("linuxmint", "Mint"),
    ("ol", "OEL"),
    ("opensuse-leap", "SUSE"),
    ("opensuse-tumbleweed", "SUSE"),
    ("pop", "Pop"),
    ("rhel", "RedHat"),
    ("sles", "SUSE"),
];
/// Salt's `os_family` grain, by the words of `ID` and `ID_LIKE`.
const FAMILIES: &[(&[&str], &str)] = &[
    (&["debian", "ubuntu"], "Debian"),
    (&["rhel", "fedora", "centos", "amzn"], "RedHat"),
    (&["suse", "sles", "opensuse"], "Suse"),
    (&["arch"], "Arch"),
];

/// The fields of an `os-release` file.
pub struct Release(HashMap<String, String>);

impl Release {
    pub fn of_host() -> Self {
        Self::parse(
            &["/etc/os-release", "/usr/lib/os-release"]
                .into_iter()
                .find_map(read)
                .unwrap_or_default(),
        )
    }

    pub fn parse(text: &str) -> Self {
        let field = |line: &str| {
            let (name, value) = line.split_once('=')?;
            Some((name.trim().into(), shlex::split(value)?.join(" ")))
        };
        Self(text.lines().filter_map(field).collect())
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn family(&self) -> Option<&'static str> {
        let mut ids = ["ID", "ID_LIKE"]
            .into_iter()
            .filter_map(|name| self.get(name))
            .flat_map(|ids| ids.split(' '));
        ids.find_map(|id| FAMILIES.iter().find(|(ids, _)| ids.contains(&id)))
            .map(|(_, family)| *family)
    }

    fn grains(&self, machine: &str) -> Json {
        let id = self.get("ID").unwrap_or("linux");
        let full_name = self.get("NAME").unwrap_or("Linux");
        let full_name = full_name.trim_start_matches("openSUSE ");
        let plain_name = full_name.replace(" GNU/Linux", "").replace(" Linux", "");
        let os = NAMES
            .iter()
            .find(|(known, _)| *known == id)
            .map_or(plain_name.as_str(), |(_, name)| name);
        let family = self.family().unwrap_or(os);
        let release = self.get("VERSION_ID").unwrap_or_default();
        let parts: Vec<Json> = release
            .split('.')
            .map(|part| part.parse::<u32>().map_or(part.into(), Json::from))
            .collect();
        let nickname = || self.get("VERSION")?.split_once('(')?.1.strip_suffix(')');
        let codename = match id {
            "rhel" | "rocky" | "almalinux" => nickname(),
            _ => self.0.get("VERSION_CODENAME").map(String::as_str),
        };
        let codename = codename.or(self.get("PRETTY_NAME")).unwrap_or_default();
        let finger_name =
            if ["Debian", "Raspbian", "AlmaLinux"].contains(&os) { os } else { full_name };
        let major = release.split('.').next().filter(|_| !["Ubuntu", "Pop"].contains(&os));
        json!({
            "os": os,
            "os_family": family,
            "osfullname": full_name,
            "oscodename": codename,
            "osrelease": release,
            "osmajorrelease": parts[0].as_u64(),
            "osrelease_info": parts,
            "osfinger": format!("{finger_name}-{}", major.unwrap_or(release)),
            "osarch": if family == "Debian" { debian_architecture(machine) } else { machine },
            "lsb_distrib_id": full_name,
            "lsb_distrib_release": release,
            "lsb_distrib_codename": self.get("VERSION_CODENAME").unwrap_or(codename),
        })
    }
}

/// Debian's name for the architecture. A 64-bit kernel may run a 32-bit system, so this uses the
/// architecture that Brine was built for, and the kernel's `machine` only as a fallback.
fn debian_architecture(machine: &str) -> &str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "x86" => "i386",
        "aarch64" => "arm64",
        "arm" => "armhf",
        "powerpc64" => "ppc64el",
        _ => machine,
    }
}

pub(super) fn add_to(grains: &mut Grains) {
    let Ok(system) = nix::sys::utsname::uname() else { return };
    let machine = system.machine().to_string_lossy();
    add(
        grains,
        json!({
            "kernel": system.sysname().to_string_lossy(),
            "kernelrelease": system.release().to_string_lossy(),
            "kernelversion": system.version().to_string_lossy(),
            "nodename": system.nodename().to_string_lossy(),
            "cpuarch": machine,
        }),
    );
    add(grains, Release::of_host().grains(&machine));
    let lsb = Release::parse(&read("/etc/lsb-release").unwrap_or_default());
    add(grains, json!({"lsb_distrib_description": lsb.get("DISTRIB_DESCRIPTION")}));
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected grains are what Salt 3008.4's own code makes of the same fields.
    #[test]
    fn each_distribution_has_the_grains_that_salt_gives_it() {
        let cases: Vec<Json> = serde_json::from_str(include_str!("os_releases.json")).unwrap();
        assert!(cases.len() >= 8);
        for case in cases {
            let grains = Release::parse(case["os-release"].as_str().unwrap()).grains("x86_64");
            for (name, expected) in case["grains"].as_object().unwrap() {
                assert_eq!(grains[name], *expected, "{name} of {}", case["os-release"]);
            }
        }
    }

    #[test]
    fn a_derived_system_is_known_by_its_parents() {
        for (release, family) in [
            ("ID=linuxmint\nID_LIKE=\"ubuntu debian\"", Some("Debian")),
            ("ID=\"rocky\"\nID_LIKE=\"rhel centos fedora\"", Some("RedHat")),
            ("NAME=debian\nID=alpine", None),
            ("", None),
        ] {
            assert_eq!(Release::parse(release).family(), family);
            assert!(Release::parse(release).grains("x86_64")["os"].is_string());
        }
    }
}
