//! The states `pip.installed` and `pip.removed`.

use std::path::PathBuf;

use brine_module_api::arguments::Texts;
use brine_module_api::state::plan::{Plan, Result, State, Step};
use brine_module_api::state::scope::Scope;
use schemars::JsonSchema;
use serde::Deserialize;

use super::arguments::{ProcessArguments, SourceArguments, flags_if};
use super::changes;
use super::installation::Installation;
use crate::pip::provider::{Packages, Pip, name_in};

#[derive(Deserialize, JsonSchema)]
struct Target {
    /// A requirement in pip's form, such as `flask` or `flask>=3`. `pkgs` overrides it.
    name: String,
    /// A list of requirements to use instead of `name`.
    pkgs: Option<Texts>,
    /// The folder of a virtualenv, or the path of a pip. Default: `python3 -m pip`.
    bin_env: Option<PathBuf>,
    /// Another name for `bin_env`, which wins if both are given.
    pip_bin: Option<PathBuf>,
    #[serde(flatten)]
    process: ProcessArguments,
}

impl Target {
    fn pip<'a>(&self, scope: &'a Scope) -> Result<Pip<'a>> {
        let location = self.bin_env.as_deref().or(self.pip_bin.as_deref());
        Pip::find(&scope.executor, location, &self.process.options())
    }

    fn packages(&self) -> Vec<String> {
        self.pkgs.clone().map_or(vec![self.name.clone()], |list| list.0)
    }
}

/// Installs Python packages with pip. With `requirements`, it installs that file and any `pkgs`,
/// and ignores `name`.
#[derive(Deserialize, JsonSchema)]
pub struct Installed {
    #[serde(flatten)]
    target: Target,
    #[serde(flatten)]
    sources: SourceArguments,
    /// Upgrade to the newest versions that meet the requirements. Default false.
    #[serde(default)]
    upgrade: bool,
    /// Install the packages again in every run. Default false.
    #[serde(default)]
    force_reinstall: bool,
    /// Install over packages that are there, such as those of the system, without removing them
    /// first. Default false.
    #[serde(default)]
    ignore_installed: bool,
    /// Turn off pip's cache. Default false.
    #[serde(default)]
    no_cache_dir: bool,
    /// A list of further arguments for `pip install`.
    #[serde(default)]
    extra_args: Texts,
}

impl State for Installed {
    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let Self { target, sources, .. } = self;
        let mut flags = flags_if(&[
            ("--upgrade", self.upgrade),
            ("--force-reinstall", self.force_reinstall),
            ("--ignore-installed", self.ignore_installed),
            ("--no-cache-dir", self.no_cache_dir),
        ]);
        flags.extend(self.extra_args.0.iter().cloned());
        let packages = if sources.requirements.is_some() && target.pkgs.is_none() {
            Vec::new()
        } else {
            target.packages()
        };
        let user = target.process.user.as_deref();
        let step =
            Installation { sources, user, packages, flags }.step(scope, target.pip(scope)?)?;
        Ok(Plan::unchanged("All specified packages are already installed").or(
            step,
            "Python packages are set to be installed",
            "All packages were successfully installed",
        ))
    }
}

/// Removes Python packages with pip. If a requirement names versions, the package is removed only
/// if it has one of them.
#[derive(Deserialize, JsonSchema)]
pub struct Removed(Target);

impl State for Removed {
    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let Self(target) = self;
        let pip = target.pip(scope)?;
        let installed = pip.list()?;
        let mut to_remove = Packages::new();
        for requirement in target.packages() {
            let name = name_in(&requirement);
            if let Some(version) = installed.get(&name)
                && pip.meets(&requirement, version)?
            {
                to_remove.insert(name, version.clone());
            }
        }
        let step = (!to_remove.is_empty()).then(|| {
            Step::reporting(changes::labelled(&to_remove, "Removed"), move |report| {
                changes::record(pip.uninstall(to_remove.keys())?, report)
            })
        });
        Ok(Plan::unchanged("Package is not installed.")
            .or(step, "Python packages are set to be removed", "Package was successfully removed.")
            .confirmed_by(self, scope))
    }
}
