//! `pip.installed` and `pip.removed`

use std::path::PathBuf;

use brine_exec::Command;
use brine_module_api::arguments::Texts;
use brine_module_api::state::plan::{Plan, Result, State, Step};
use brine_module_api::state::scope::Scope;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Fetching, Order, Packages, Running, flags, labelled, list, normal, plain, transact};

#[derive(Deserialize, JsonSchema)]
struct Target {
    /// A requirement, such as `flask>=3`.
    name: String,
    /// In place of `name`, a list.
    pkgs: Option<Texts>,
    /// A virtualenv, or the path of a pip. Default: `python3 -m pip`.
    bin_env: Option<PathBuf>,
    /// The same.
    pip_bin: Option<PathBuf>,
    #[serde(flatten)]
    running: Running,
}

impl Target {
    fn pip(&self) -> Result<Command> {
        self.running.pip(self.bin_env.as_deref().or(self.pip_bin.as_deref()))
    }

    fn packages(&self) -> Vec<String> {
        self.pkgs.clone().map_or(vec![self.name.clone()], |list| list.0)
    }
}

/// Installs Python packages.
#[derive(Deserialize, JsonSchema)]
pub struct Installed {
    #[serde(flatten)]
    target: Target,
    #[serde(flatten)]
    fetching: Fetching,
    /// Take the newest versions that fit.
    #[serde(default)]
    upgrade: bool,
    /// Install them again in every run.
    #[serde(default)]
    force_reinstall: bool,
    /// Install over those of the system.
    #[serde(default)]
    ignore_installed: bool,
    /// Keep no cache.
    #[serde(default)]
    no_cache_dir: bool,
    /// Further arguments for `pip install`.
    #[serde(default)]
    extra_args: Texts,
}

impl State for Installed {
    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let Self { target, fetching, .. } = self;
        let own = flags(&[
            ("--upgrade", self.upgrade),
            ("--force-reinstall", self.force_reinstall),
            ("--ignore-installed", self.ignore_installed),
            ("--no-cache-dir", self.no_cache_dir),
        ]);
        let flags = own.into_iter().chain(self.extra_args.0.clone()).collect();
        let packages = if fetching.requirements.is_some() && target.pkgs.is_none() {
            Vec::new()
        } else {
            target.packages()
        };
        let step =
            Order { fetching, packages, flags }.step(scope, &target.running, target.pip()?)?;
        Ok(Plan::unchanged("All specified packages are already installed").or(
            step,
            "Python packages are set to be installed",
            "All packages were successfully installed",
        ))
    }
}

/// Whether the installed `version` of a package is one that the requirement names.
fn is_met(scope: &Scope, pip: &Command, requirement: &str, version: &str) -> Result<bool> {
    let has_condition =
        requirement.split('@').next().is_some_and(|it| it.contains(['<', '>', '=', ';']));
    if !has_condition || plain(requirement).is_some_and(|(_, wanted)| wanted == Some(version)) {
        return Ok(true);
    }
    // With a report, pip also answers for a Python whose packages belong to the system.
    let question = ["install", "--dry-run", "--report=/dev/null", "--no-index", "--no-deps", "--"];
    let done = scope.executor.run(pip.clone().args(question).args([requirement]))?;
    let says = |text: &str| done.stdout.contains(text) || done.stderr.contains(text);
    if says("Requirement already satisfied") {
        return Ok(true);
    }
    if ["No matching distribution", "Would install", "match your environment"].into_iter().any(says)
    {
        return Ok(false);
    }
    Err(format!(
        "pip does not say whether version {version} meets {requirement}, which needs pip 22.2. Give the name alone. {:.500}",
        done.stderr.trim()
    )
    .into())
}

/// Removes Python packages, or only the versions that a requirement names.
#[derive(Deserialize, JsonSchema)]
pub struct Removed(Target);

impl State for Removed {
    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let (pip, wanted) = (self.0.pip()?, self.0.packages());
        let (installed, mut doomed) = (list(scope, &pip)?, Packages::new());
        for one in &wanted {
            let name = normal(one.trim().split(|c| "<>=!~[;(@ ".contains(c)).next().unwrap_or(one));
            if let Some(version) = installed.get(&name)
                && is_met(scope, &pip, one, version)?
            {
                doomed.insert(name, version.clone());
            }
        }
        let words = ["uninstall", "--yes", "--"]
            .map(String::from)
            .into_iter()
            .chain(doomed.keys().cloned())
            .collect();
        let step = (!doomed.is_empty()).then(|| {
            Step::open(labelled(&doomed, "Removed"), move |report| {
                transact(scope, &pip, words, report)
            })
        });
        Ok(Plan::unchanged("Package is not installed.")
            .or(step, "Python packages are set to be removed", "Package was successfully removed.")
            .confirmed_by(self, scope))
    }
}
