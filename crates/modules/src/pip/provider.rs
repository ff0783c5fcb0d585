//! Runs pip: lists, installs and removes Python packages, and asks what an installation would do.

use std::collections::BTreeMap;
use std::path::Path;

use brine_exec::{Command, Executor};
use brine_module_api::disk;
use brine_module_api::state::plan::{Result, missing_prerequisite};
use brine_module_api::state::scope::program;
use serde_json::Value as Json;

use crate::accounts::users;

/// The versions of packages, by their [normalized](normalize) names.
pub type Packages = BTreeMap<String, String>;

/// A package's name in the form in which pip compares names.
pub fn normalize(name: &str) -> String {
    name.trim().to_lowercase().replace(['_', '.'], "-")
}

/// The normalized name and the version in a requirement of the form `name` or `name==version`.
/// `None` for any other, such as a range, a URL or a file, which only pip can judge.
pub fn parse_simple(requirement: &str) -> Option<(String, Option<&str>)> {
    let (name, version) = match requirement.split_once("==") {
        Some((name, version)) => (name, Some(version.trim())),
        None => (requirement, None),
    };
    let is_name = name.trim().chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        && name.starts_with(|c: char| c.is_ascii_alphanumeric());
    let is_file = name.ends_with(".whl") || name.ends_with(".gz");
    (is_name && !is_file).then(|| (normalize(name), version))
}

/// The normalized name at the start of a requirement of any form.
pub fn name_in(requirement: &str) -> String {
    normalize(requirement.trim().split(|c| "<>=!~[;(@ ".contains(c)).next().unwrap_or(requirement))
}

/// As whom, where and with which variables pip runs, or the program that makes a virtualenv.
pub struct ProcessOptions<'a> {
    pub user: Option<&'a str>,
    pub cwd: Option<&'a str>,
    pub env: &'a BTreeMap<String, String>,
}

impl ProcessOptions<'_> {
    /// Sets up a command with these options. Fails if the user does not exist.
    pub fn apply(&self, command: Command) -> Result<Command> {
        if let Some(user) = self.user {
            users::require(user)?;
        }
        let command = command
            .user(self.user)
            .cwd(self.cwd.unwrap_or("/"))
            .env("PIP_DISABLE_PIP_VERSION_CHECK", "1")
            .env("PIP_NO_INPUT", "1");
        Ok(self.env.iter().fold(command, |command, (name, value)| command.env(name, value)))
    }
}

/// The arguments of one `pip install`.
pub struct InstallRequest<'a> {
    pub packages: &'a [String],
    /// The path of a requirements file on the host.
    pub requirements: Option<&'a str>,
    pub index_url: Option<&'a str>,
    pub proxy: Option<&'a str>,
    pub extra_index_urls: &'a [String],
    pub find_links: &'a [String],
    pub trusted_hosts: &'a [String],
    pub no_binary: &'a [String],
    pub no_index: bool,
    pub no_deps: bool,
    pub pre_releases: bool,
    /// Further arguments, which go to pip as they are.
    pub flags: &'a [String],
}

impl InstallRequest<'_> {
    fn add_to(&self, mut command: Command) -> Command {
        for (flag, value) in [
            ("requirement", self.requirements),
            ("index-url", self.index_url),
            ("proxy", self.proxy),
        ] {
            command = command.args(value.map(|value| format!("--{flag}={value}")));
        }
        for (flag, values) in [
            ("extra-index-url", self.extra_index_urls),
            ("find-links", self.find_links),
            ("trusted-host", self.trusted_hosts),
            ("no-binary", self.no_binary),
        ] {
            command = command.args(values.iter().map(|value| format!("--{flag}={value}")));
        }
        command
            .arg_if(self.no_index, "--no-index")
            .arg_if(self.no_deps, "--no-deps")
            .arg_if(self.pre_releases, "--pre")
            .args(self.flags)
            .args(["--"])
            .args(self.packages)
    }
}

/// What an installation or a removal has done. One that fails may have changed some packages all
/// the same, so the changes stand beside the result.
pub struct Transaction {
    /// The packages that are new, or have another version now.
    pub installed: Packages,
    pub removed: Packages,
    pub result: Result<()>,
}

/// The pip of one Python environment.
pub struct Pip<'a> {
    executor: &'a Executor,
    command: Command,
}

impl<'a> Pip<'a> {
    /// `location` is a virtualenv, or the path of a pip. With none, it is the pip of `python3`.
    pub fn find(
        executor: &'a Executor,
        location: Option<&Path>,
        options: &ProcessOptions,
    ) -> Result<Self> {
        let command = match location {
            None => program(&["python3"])?.args(["-m", "pip"]),
            Some(folder) if folder.join("bin/python").exists() => {
                Command::new([&*disk::name(&folder.join("bin/python")), "-m", "pip"])
            }
            Some(path) if path.is_file() => Command::new([disk::name(path)]),
            Some(path) => {
                let reason = format!("{} is neither a virtualenv nor a pip.", path.display());
                return Err(missing_prerequisite(reason));
            }
        };
        Ok(Self { executor, command: options.apply(command)? })
    }

    fn command(&self, words: &[&str]) -> Command {
        self.command.clone().args(words.iter().copied())
    }

    /// The installed packages.
    pub fn list(&self) -> Result<Packages> {
        let printed = self.executor.check(self.command(&["list", "--format=json"]))?;
        let list: Json =
            serde_json::from_str(&printed).map_err(|_| "`pip list` has not printed JSON.")?;
        Ok(list.as_array().into_iter().flatten().map(name_and_version).collect())
    }

    pub fn install(&self, request: &InstallRequest) -> Result<Transaction> {
        self.transact(request.add_to(self.command(&["install"])))
    }

    pub fn uninstall<'n>(&self, names: impl Iterator<Item = &'n String>) -> Result<Transaction> {
        self.transact(self.command(&["uninstall", "--yes", "--"]).args(names))
    }

    /// The packages that [`install`](Self::install) would install. `None` if this pip is older than
    /// 22.2, and has no dry run. A failure counts as a missing prerequisite, as an earlier state
    /// may provide the package or its index.
    pub fn dry_run(&self, request: &InstallRequest) -> Result<Option<Packages>> {
        let command = self.command(&["install", "--dry-run", "--quiet", "--report", "-"]);
        let done = self.executor.run(request.add_to(command))?;
        if done.stderr.contains("no such option") {
            return Ok(None);
        }
        let report: Json = serde_json::from_str(&done.checked().map_err(missing_prerequisite)?)
            .map_err(|_| "pip's report is not JSON.")?;
        let items = report["install"].as_array().into_iter().flatten();
        Ok(Some(items.map(|item| name_and_version(&item["metadata"])).collect()))
    }

    /// Whether `version`, which is the installed one, meets the requirement.
    pub fn meets(&self, requirement: &str, version: &str) -> Result<bool> {
        let has_condition =
            requirement.split('@').next().is_some_and(|head| head.contains(['<', '>', '=', ';']));
        if !has_condition
            || parse_simple(requirement).is_some_and(|(_, wanted)| wanted == Some(version))
        {
            return Ok(true);
        }
        // Without `--report`, pip refuses even a dry run for a Python whose packages belong to the
        // system.
        let words = ["install", "--dry-run", "--report=/dev/null", "--no-index", "--no-deps", "--"];
        let done = self.executor.run(self.command(&words).args([requirement]))?;
        let says = |text: &str| done.stdout.contains(text) || done.stderr.contains(text);
        if says("Requirement already satisfied") {
            return Ok(true);
        }
        if ["No matching distribution", "Would install", "match your environment"]
            .into_iter()
            .any(says)
        {
            return Ok(false);
        }
        Err(format!(
        "pip does not say whether version {version} meets {requirement}, which needs pip 22.2. Give the name alone. {:.500}",
        done.stderr.trim()
    )
    .into())
    }

    fn transact(&self, command: Command) -> Result<Transaction> {
        let old = self.list()?;
        let result = self.executor.check(command.streamed()).map(drop).map_err(Into::into);
        let new = self.list()?;
        let mut installed = new.clone();
        installed.retain(|name, version| old.get(name) != Some(version));
        let removed = old.into_iter().filter(|(name, _)| !new.contains_key(name)).collect();
        Ok(Transaction { installed, removed, result })
    }
}

/// Reads one package of pip's JSON.
fn name_and_version(package: &Json) -> (String, String) {
    let text = |key: &str| package[key].as_str().unwrap_or_default();
    (normalize(text("name")), text("version").into())
}
