//! The state `pkg.installed`.

use std::time::Duration;

use brine_module_api::arguments::merged;
use brine_module_api::disk::source::Source;
use brine_module_api::state::plan::{Plan, Report, Result, State, Step};
use brine_module_api::state::scope::Scope;
use brine_module_api::types::Seconds;
use brine_module_api::{disk, version};
use brine_sls::python;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::repositories::Repositories;
use super::selection::Selection;
use super::{KeptBack, inventory, list_names, query, transact, validated};
use crate::pkg::changes;
use crate::pkg::provider::versions::{self, without_epoch, without_release};
use crate::pkg::provider::{self, Options, Wanted};

/// Installs the packages that are missing, or have another version than the given one.
#[derive(Deserialize, JsonSchema)]
pub struct Installed {
    #[serde(flatten)]
    selection: Selection,
    /// A list of package files to use instead of `name`. Each maps a package's name to a URL or a
    /// path: `[{tool: salt://tool.deb}]`. A file is installed unless the version in it is installed
    /// already. A URL is fetched in every run.
    sources: Option<Json>,
    #[serde(flatten)]
    repositories: Repositories,
    /// Accept an installed version that is newer than the given one. Default false.
    #[serde(default)]
    allow_updates: bool,
    /// Install the packages again in every run. Default false.
    #[serde(default)]
    reinstall: bool,
    /// `True` holds the packages at their versions, and `False` releases them. By default holds
    /// stay as they are.
    hold: Option<bool>,
    /// Change held packages too, which then stay held. By default the state fails for a held
    /// package that would change, unless it has `hold: False`, or `hold: True` and that package's
    /// version.
    #[serde(default)]
    update_holds: bool,
    /// Whether to install the packages that these recommend too. Default: the package manager's own
    /// setting.
    install_recommends: Option<bool>,
    /// How long to wait while another program holds the package lock, in seconds or with a unit
    /// (`2m`). Default 5 minutes.
    lock_timeout: Option<Seconds>,
}

impl Installed {
    /// The state's packages. The files of `sources` are fetched, since their versions are in them.
    fn wanted(&self, scope: &Scope) -> Result<Vec<Wanted>> {
        let Some(sources) = &self.sources else { return self.selection.wanted(scope) };
        let fetch = |(name, url): (String, Json)| {
            let path = Source::plain(&python::text(&url)).find(scope)?.fetch(scope)?;
            Ok(Wanted::File(name, disk::name(&path)))
        };
        merged(sources).into_iter().map(fetch).collect()
    }

    /// Whether any of a package's installed versions is as wanted.
    fn is_satisfied(&self, scope: &Scope, package: &Wanted, installed: &[String]) -> Result<bool> {
        match package {
            Wanted::Latest(_) => Ok(!installed.is_empty()),
            Wanted::File(_, path) => {
                Ok(installed.contains(&versions::of_file(&scope.executor, path)?))
            }
            Wanted::Version(_, wanted) => {
                for version in installed {
                    if versions::satisfies(&scope.executor, version, wanted, self.allow_updates)? {
                        return Ok(true);
                    }
                }
                Ok(false)
            }
        }
    }

    /// The packages that are not installed, or have another version than the wanted one.
    fn unsatisfied(&self, scope: &Scope, packages: &[Wanted]) -> Result<Vec<Wanted>> {
        let inventory = inventory(scope)?;
        let mut unsatisfied = Vec::new();
        for package in packages {
            let installed = inventory.installed.get(package.name()).map_or(&[][..], Vec::as_slice);
            if !self.is_satisfied(scope, package, installed)? {
                unsatisfied.push(package.clone());
            }
        }
        Ok(unsatisfied)
    }

    /// A state that manages a hold itself may move the hold to the version that it names.
    fn may_change_held(&self, package: &Wanted) -> bool {
        self.update_holds
            || self.hold == Some(false)
            || (self.hold == Some(true) && !matches!(package, Wanted::Latest(_)))
    }

    /// The names of the packages whose version is given as `latest`.
    fn following_latest(&self, packages: &[Wanted]) -> Vec<String> {
        let names = packages.iter().map(Wanted::name);
        names.filter(|name| self.selection.wants_latest(name)).map(String::from).collect()
    }

    /// Fails if the package's version may be a misreading of a number in the pillar.
    fn check_unambiguous(&self, scope: &Scope, package: &Wanted) -> Result<()> {
        let Wanted::Version(name, wanted) = package else { return Ok(()) };
        version::check_unambiguous(scope, wanted, || {
            let options = self.repositories.query_options();
            let all =
                provider::query(&scope.executor, &options, |manager| manager.available(name))?;
            Ok(all.iter().map(|version| without_release(without_epoch(version)).into()).collect())
        })
    }

    fn install(&self, scope: &Scope, targets: Vec<Wanted>, report: &mut Report) -> Result<()> {
        self.repositories.refresh(scope, true)?;
        targets.iter().try_for_each(|package| self.check_unambiguous(scope, package))?;
        let packages = validated("pkg.install", &targets)?;
        let whole_seconds = |timeout: &Seconds| Duration::from_secs(timeout.0.as_secs());
        let options = Options {
            reinstall: self.reinstall,
            // The plan has left out the held packages that may not change, so any held package that
            // is left may change. Only `reinstall` adds held packages that the plan has not judged.
            update_holds: self.update_holds || !self.reinstall,
            install_recommends: self.install_recommends,
            lock_timeout: self.lock_timeout.as_ref().map(whole_seconds),
            ..self.repositories.options("pkg.install")?
        };
        transact(scope, report, || provider::install(&scope.executor, &options, packages))?;

        let unsatisfied = self.unsatisfied(scope, &targets)?;
        if !unsatisfied.is_empty() {
            let names = list_names(&unsatisfied);
            return Err(format!("The package manager has succeeded, yet these are not installed as wanted: {names}. For a virtual package or a group, name the real ones.").into());
        }
        self.repositories.check_latest(scope, &self.following_latest(&targets))
    }

    /// The packages to install, and those that a hold keeps back.
    fn targets(&self, scope: &Scope, wanted: &[Wanted]) -> Result<(Vec<Wanted>, KeptBack)> {
        let mut targets = self.unsatisfied(scope, wanted)?;
        let mut following = self.following_latest(wanted);
        following.retain(|name| targets.iter().all(|package| package.name() != name));
        let outdated = self.repositories.candidates(scope, &following)?;
        targets.extend(outdated.into_keys().map(Wanted::Latest));

        let protected = targets.iter().filter(|package| !self.may_change_held(package));
        let kept_back =
            KeptBack::among(scope, protected.map(|package| package.name().into()).collect())?;
        if self.reinstall {
            targets = wanted.to_vec();
        }
        targets.retain(|package| !kept_back.contains(package.name()));
        Ok((targets, kept_back))
    }
}

/// Adds the step that holds or releases those of the packages that need it.
fn with_holds<'a>(
    plan: Plan<'a>,
    scope: &'a Scope,
    wanted: &[Wanted],
    hold: bool,
) -> Result<Plan<'a>> {
    let held = query(scope, |manager| manager.held())?;
    let names = wanted.iter().map(Wanted::name).filter(|name| held.contains(*name) != hold);
    let packages: Vec<Wanted> = names.map(|name| Wanted::Latest(name.into())).collect();
    if packages.is_empty() {
        return Ok(plan);
    }
    let (function, done) = if hold { ("pkg.hold", "held") } else { ("pkg.unhold", "released") };
    let listed = list_names(&packages);
    let changes = packages.iter().map(|package| (package.name(), json!({"hold": hold}))).collect();
    let step = Step::new(changes, move || {
        let packages = validated(function, &packages)?;
        Ok(provider::set_held(&scope.executor, &Options::default(), packages, hold)?.result()?)
    });
    Ok(plan.or(
        [step],
        format!("The following packages would be {done}: {listed}"),
        format!("The following packages are now {done}: {listed}"),
    ))
}

impl State for Installed {
    fn check(&self) -> std::result::Result<(), String> {
        if self.sources.is_some() { Ok(()) } else { self.selection.parse().map(drop) }
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let wanted = self.wanted(scope)?;
        let (targets, kept_back) = self.targets(scope, &wanted)?;
        let planned = targets.iter().map(|package| match package {
            Wanted::Version(name, version) => (name.as_str(), version.as_str()),
            other => (other.name(), "installed"),
        });
        let changes = changes::predicted(&inventory(scope)?.installed, planned);
        let listed = list_names(&targets);
        let step = (!targets.is_empty())
            .then(|| Step::reporting(changes, move |report| self.install(scope, targets, report)));
        let mut plan = Plan::unchanged("All specified packages are already installed").or(
            step,
            format!("The following packages would be installed/updated: {listed}"),
            format!("The following packages were installed/updated: {listed}"),
        );
        if let Some(hold) = self.hold {
            plan = with_holds(plan, scope, &wanted, hold)?;
        }
        Ok(kept_back.fail(plan))
    }
}
