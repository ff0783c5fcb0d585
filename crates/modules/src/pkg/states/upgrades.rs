//! The states `pkg.latest` and `pkg.uptodate`.

use std::collections::BTreeMap;

use brine_module_api::arguments::Texts;
use brine_module_api::state::plan::{Plan, Report, Result, State, Step, missing_prerequisite};
use brine_module_api::state::scope::Scope;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use super::repositories::{Repositories, check_none_outdated};
use super::selection::Selection;
use super::{KeptBack, inventory, transact, validated};
use crate::pkg::changes;
use crate::pkg::provider::{self, Options, Wanted};

fn without_versions(names: &[String]) -> Vec<Wanted> {
    names.iter().cloned().map(Wanted::Latest).collect()
}

/// Installs packages, or upgrades them to their latest versions. It fetches the package lists under
/// `test=True` too.
#[derive(Deserialize, JsonSchema)]
pub struct Latest {
    /// The package's name, or several names with commas between them. `pkgs` overrides it.
    name: String,
    /// A list of package names to use instead of `name`.
    pkgs: Option<Json>,
    #[serde(flatten)]
    repositories: Repositories,
    /// Skip the packages that are not installed yet. Default false.
    #[serde(default)]
    only_upgrade: bool,
    /// Whether to install the packages that these recommend too. Default: the package manager's own
    /// setting.
    install_recommends: Option<bool>,
    /// Upgrade held packages too, which then stay held. By default the state fails if a held
    /// package has an upgrade.
    #[serde(default)]
    update_holds: bool,
}

impl Latest {
    fn selection(&self) -> Selection {
        Selection { name: self.name.clone(), version: None, pkgs: self.pkgs.clone() }
    }

    fn install(&self, scope: &Scope, names: &[String], report: &mut Report) -> Result<()> {
        let packages = validated("pkg.install", &without_versions(names))?;
        let options = Options {
            install_recommends: self.install_recommends,
            update_holds: self.update_holds,
            ..self.repositories.options("pkg.install")?
        };
        transact(scope, report, || provider::install(&scope.executor, &options, packages))?;
        self.repositories.check_latest(scope, names)
    }
}

impl State for Latest {
    fn check(&self) -> std::result::Result<(), String> {
        self.selection().parse().map(drop)
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let inventory = inventory(scope)?;
        let installed = &inventory.installed;
        let packages = self.selection().wanted(scope)?;
        let mut names: Vec<String> = packages.iter().map(|package| package.name().into()).collect();
        names.retain(|name| !self.only_upgrade || installed.contains_key(name));

        let mut newer = self.repositories.candidates(scope, &names)?;
        let is_unknown =
            |name: &&String| !newer.contains_key(*name) && !installed.contains_key(*name);
        if let Some(name) = names.iter().find(is_unknown) {
            return Err(missing_prerequisite(format!("No information found for '{name}'.")));
        }
        let protected =
            if self.update_holds { Vec::new() } else { newer.keys().cloned().collect() };
        let kept_back = KeptBack::among(scope, protected)?;
        newer.retain(|name, _| !kept_back.contains(name));

        let planned = newer.iter().map(|(name, new)| (name.as_str(), new.as_str()));
        let changes = changes::predicted(installed, planned);
        let targets = Vec::from_iter(newer.into_keys());
        let listed = targets.join(", ");
        let step = (!targets.is_empty())
            .then(|| Step::reporting(changes, move |report| self.install(scope, &targets, report)));
        Ok(kept_back.fail(Plan::unchanged("All packages are up-to-date").or(
            step,
            format!("The following packages would be installed/upgraded: {listed}"),
            format!("The following packages were successfully installed/upgraded: {listed}"),
        )))
    }
}

/// Upgrades every package. It fetches the package lists only with `refresh: True`.
#[derive(Deserialize, JsonSchema)]
pub struct UpToDate {
    /// A list of the packages to upgrade. Default: every package.
    pkgs: Option<Texts>,
    #[serde(flatten)]
    repositories: Repositories,
    /// apt only: also install and remove packages where an upgrade needs that. Default false.
    #[serde(default)]
    dist_upgrade: bool,
}

impl UpToDate {
    fn options(&self, function: &str) -> Result<Options> {
        Ok(Options { dist_upgrade: self.dist_upgrade, ..self.repositories.options(function)? })
    }

    /// The new version of each package that this state is to upgrade.
    fn upgrades(&self, scope: &Scope) -> Result<BTreeMap<String, String>> {
        let options = self.options("pkg.list_upgrades")?;
        let mut newer = provider::query(&scope.executor, &options, |manager| manager.upgrades())?;
        newer.retain(|name, _| self.pkgs.as_ref().is_none_or(|only| only.0.contains(name)));
        Ok(newer)
    }

    fn upgrade(&self, scope: &Scope, outdated: Vec<String>, report: &mut Report) -> Result<()> {
        // With no names, the package manager upgrades everything.
        let names = if self.pkgs.is_some() { &outdated[..] } else { &[] };
        validated("pkg.upgrade", &without_versions(names))?;
        let options = self.options("pkg.upgrade")?;
        transact(scope, report, || provider::upgrade(&scope.executor, &options, names))?;
        let left = self.upgrades(scope)?;
        check_none_outdated(outdated.into_iter().filter(|name| left.contains_key(name)))
    }
}

impl State for UpToDate {
    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        self.repositories.refresh(scope, false)?;
        let newer = self.upgrades(scope)?;
        let planned = newer.iter().map(|(name, new)| (name.as_str(), new.as_str()));
        let changes = changes::predicted(&inventory(scope)?.installed, planned);
        let outdated = Vec::from_iter(newer.into_keys());
        let step = (!outdated.is_empty())
            .then(|| Step::reporting(changes, move |report| self.upgrade(scope, outdated, report)));
        Ok(Plan::unchanged("System is already up-to-date").or(
            step,
            "System update will be performed",
            "Upgrade ran successfully",
        ))
    }
}
