//! Asking and running pip.

mod packages;

use std::collections::BTreeMap;
use std::path::Path;

use brine_exec::Command;
use brine_module_api::arguments::{Texts, Word};
use brine_module_api::disk::source::Source;
use brine_module_api::state::plan::{Report, Result, Step, missing_prerequisite};
use brine_module_api::state::scope::{Scope, keywords, program};
use brine_module_api::types::TextMap;
use brine_module_api::{disk, version};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

pub use packages::{Installed, Removed};

/// The key of foreseen changes that pip is too old to tell.
const UNKNOWN: &str = "unknown";

/// Versions, by name as pip compares them.
type Packages = BTreeMap<String, String>;

fn normal(name: &str) -> String {
    name.trim().to_lowercase().replace(['_', '.'], "-")
}

/// A name, and perhaps `==` and a version. `None` for any other requirement.
fn plain(requirement: &str) -> Option<(String, Option<&str>)> {
    let (name, version) = requirement
        .split_once("==")
        .map_or((requirement, None), |(name, version)| (name, Some(version.trim())));
    let is_plain = name.trim().chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        && name.starts_with(|c: char| c.is_ascii_alphanumeric());
    (is_plain && !name.ends_with(".whl") && !name.ends_with(".gz")).then(|| (normal(name), version))
}

fn read_packages(items: &Json, part: impl Fn(&Json) -> &Json) -> Packages {
    let text = |item: &Json, key| part(item)[key].as_str().unwrap_or_default().to_owned();
    items
        .as_array()
        .into_iter()
        .flatten()
        .map(|item| (normal(&text(item, "name")), text(item, "version")))
        .collect()
}

fn list(scope: &Scope, pip: &Command) -> Result<Packages> {
    let listed = scope.check(pip.clone().args(["list", "--format=json"]))?;
    Ok(read_packages(
        &serde_json::from_str(&listed).map_err(|_| "`pip list` has not printed JSON.")?,
        |item| item,
    ))
}

fn labelled<'a>(packages: impl IntoIterator<Item = (&'a String, &'a String)>, label: &str) -> Json {
    packages.into_iter().map(|(name, version)| (format!("{name}=={version}"), label)).collect()
}

/// Runs pip, and reports what it has changed even if it fails.
fn transact(scope: &Scope, pip: &Command, words: Vec<String>, report: &mut Report) -> Result<()> {
    let (old, result) = (list(scope, pip)?, scope.check(pip.clone().args(words).streamed()));
    let new = list(scope, pip)?;
    report.add(labelled(
        new.iter().filter(|(name, version)| old.get(*name) != Some(version)),
        "Installed",
    ));
    report.add(labelled(old.iter().filter(|(name, _)| !new.contains_key(*name)), "Removed"));
    result.map(drop)
}

#[derive(Deserialize, JsonSchema)]
pub struct Running {
    /// The user that runs it.
    pub user: Option<Word>,
    /// The folder to run it in.
    pub cwd: Option<String>,
    /// Variables for it.
    #[serde(default)]
    pub env_vars: TextMap,
}

impl Running {
    pub fn prepare(&self, command: Command) -> Result<Command> {
        self.user.as_deref().map(crate::user::states::require).transpose()?;
        let command = command.user(self.user.as_deref()).cwd(self.cwd.as_deref().unwrap_or("/"));
        let own = [("PIP_DISABLE_PIP_VERSION_CHECK", "1"), ("PIP_NO_INPUT", "1")].into_iter();
        Ok(own
            .chain(self.env_vars.0.iter().map(|(name, value)| (&**name, &**value)))
            .fold(command, |command, (name, value)| command.env(name, value)))
    }

    pub fn pip(&self, place: Option<&Path>) -> Result<Command> {
        self.prepare(match place {
            None => program(&["python3"])?.args(["-m", "pip"]),
            Some(folder) if folder.join("bin/python").exists() => {
                Command::new([&*disk::name(&folder.join("bin/python")), "-m", "pip"])
            }
            Some(path) if path.is_file() => Command::new([disk::name(path)]),
            Some(path) => {
                return Err(missing_prerequisite(format!(
                    "{} is neither a virtualenv nor a pip.",
                    path.display()
                )));
            }
        })
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Fetching {
    /// A file of requirements: `salt://PATH`, or a path on the host.
    pub requirements: Option<String>,
    /// The index to use.
    pub index_url: Option<Word>,
    /// Further ones.
    #[serde(default)]
    pub extra_index_url: Texts,
    /// Use no index.
    #[serde(default)]
    pub no_index: bool,
    /// Folders or pages with packages.
    #[serde(default)]
    pub find_links: Texts,
    /// Hosts to trust without TLS.
    #[serde(default)]
    pub trusted_host: Texts,
    /// A proxy's URL.
    pub proxy: Option<Word>,
    /// Leave out what the packages depend on.
    #[serde(default)]
    pub no_deps: bool,
    /// Take pre-releases too.
    #[serde(default)]
    pub pre_releases: bool,
    /// Packages to build from source.
    #[serde(default)]
    pub no_binary: Texts,
}

/// What to install, and how.
pub struct Order<'a> {
    pub fetching: &'a Fetching,
    pub packages: Vec<String>,
    pub flags: Vec<String>,
}

impl<'a> Order<'a> {
    pub fn words(
        &self,
        scope: &Scope,
        running: &Running,
    ) -> Result<(Vec<String>, Option<tempfile::TempPath>)> {
        let (it, mut copy) = (self.fetching, None);
        let requirements = match it.requirements.as_deref() {
            // The cache is closed to other users.
            Some(url) if url.starts_with("salt://") => {
                let file = Source::strict(url).find(scope)?.open(scope)?;
                Some(disk::name(copy.insert(crate::cmd::functions::private_copy(
                    &scope.executor,
                    url.as_ref(),
                    file,
                    running.user.as_deref().or(scope.runas),
                )?)))
            }
            Some(path) if path.starts_with('/') && !Path::new(path).exists() => {
                return Err(missing_prerequisite(format!("There is no file {path}.")));
            }
            other => other.map(String::from),
        };
        let lists = [
            ("extra-index-url", &it.extra_index_url.0),
            ("find-links", &it.find_links.0),
            ("trusted-host", &it.trusted_host.0),
            ("no-binary", &it.no_binary.0),
        ];
        let singles = [
            ("requirement", requirements.as_deref()),
            ("index-url", it.index_url.as_deref()),
            ("proxy", it.proxy.as_deref()),
        ];
        let valued = singles.into_iter().filter_map(|(flag, value)| Some((flag, value?))).chain(
            lists
                .into_iter()
                .flat_map(|(flag, values)| values.iter().map(move |value| (flag, &**value))),
        );
        let flags =
            [("--no-index", it.no_index), ("--no-deps", it.no_deps), ("--pre", it.pre_releases)]
                .into_iter()
                .filter(|flag| flag.1)
                .map(|flag| flag.0.into());
        let words = valued
            .map(|(flag, value)| format!("--{flag}={value}"))
            .chain(flags)
            .chain(self.flags.clone())
            .chain(["--".into()])
            .chain(self.packages.clone());
        Ok((words.collect(), copy))
    }

    /// What it would change. For all but plain names, pip itself is asked.
    pub fn foresee(&self, scope: &Scope, running: &Running, pip: &Command) -> Result<Json> {
        let had = list(scope, pip)?;
        let is_met = |requirement: &String| {
            plain(requirement).is_some_and(|(name, version)| {
                had.get(&name).is_some_and(|had| version.is_none_or(|version| version == had))
            })
        };
        let has_flag = |names: &[&str]| self.flags.iter().any(|flag| names.contains(&&**flag));
        if self.fetching.requirements.is_none()
            && !has_flag(&["--upgrade", "--force-reinstall"])
            && self.packages.iter().all(is_met)
        {
            return Ok(json!({}));
        }
        let (words, _copy) = self.words(scope, running)?;
        let done = scope.executor.run(
            pip.clone().args(["install", "--dry-run", "--quiet", "--report", "-"]).args(words),
        )?;
        if done.stderr.contains("no such option") {
            return Ok(json!({UNKNOWN: "pip tells this from version 22.2"}));
        }
        let report: Json = serde_json::from_str(&done.checked().map_err(missing_prerequisite)?)
            .map_err(|_| "pip's report is not JSON.")?;
        let new = read_packages(&report["install"], |item| &item["metadata"]);
        Ok(labelled(
            new.iter().filter(|(name, version)| {
                has_flag(&["--force-reinstall"]) || had.get(*name) != Some(version)
            }),
            "Installed",
        ))
    }

    pub fn install(
        &self,
        scope: &Scope,
        running: &Running,
        pip: &Command,
        report: &mut Report,
    ) -> Result<()> {
        self.check_unambiguous(scope, running, pip)?;
        let (words, _copy) = self.words(scope, running)?;
        transact(scope, pip, [vec!["install".into()], words].concat(), report)?;
        self.confirm(scope, running, pip)
    }

    pub fn check_unambiguous(&self, scope: &Scope, running: &Running, pip: &Command) -> Result<()> {
        for (name, wanted) in self.packages.iter().filter_map(|requirement| plain(requirement)) {
            // To pip, 3.00 is 3.0.
            let Some(wanted) = wanted.filter(|wanted| !wanted.ends_with(".0")) else { continue };
            version::check_unambiguous(scope, wanted, || {
                let packages = vec![format!("{name}=={wanted}0")];
                let trial =
                    Self { fetching: self.fetching, packages, flags: vec!["--no-deps".into()] };
                let exists =
                    trial.foresee(scope, running, pip).is_ok_and(|it| it.get(UNKNOWN).is_none());
                Ok(Vec::from_iter(exists.then(|| format!("{wanted}0"))))
            })?;
        }
        Ok(())
    }

    /// pip's own config may send packages where its Python does not look.
    pub fn confirm(&self, scope: &Scope, running: &Running, pip: &Command) -> Result<()> {
        let is_elsewhere = |flag: &String| {
            ["--target", "-t", "--prefix", "--root"].iter().any(|name| flag.starts_with(name))
        };
        if self.flags.iter().any(is_elsewhere) {
            return Ok(());
        }
        let flags =
            self.flags.iter().filter(|flag| *flag != "--force-reinstall").cloned().collect();
        let again = Self { fetching: self.fetching, packages: self.packages.clone(), flags };
        let predicted = keywords(again.foresee(scope, running, pip)?);
        let missing: Vec<&str> =
            predicted.keys().map(String::as_str).filter(|key| *key != UNKNOWN).collect();
        match missing.join(", ") {
            names if names.is_empty() => Ok(()),
            names => Err(format!("pip has succeeded, yet it does not list these: {names}.").into()),
        }
    }

    pub fn step(
        self,
        scope: &'a Scope,
        running: &'a Running,
        pip: Command,
    ) -> Result<Option<Step<'a>>> {
        let predicted =
            if self.is_empty() { json!({}) } else { self.foresee(scope, running, &pip)? };
        Ok((predicted != json!({})).then(|| {
            Step::open(predicted, move |report| self.install(scope, running, &pip, report))
        }))
    }

    pub fn is_empty(&self) -> bool {
        self.packages.is_empty() && self.fetching.requirements.is_none()
    }
}

pub fn flags(all: &[(&str, bool)]) -> Vec<String> {
    all.iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| String::from(*flag)).collect()
}
