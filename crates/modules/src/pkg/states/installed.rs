//! `pkg.installed`

use brine_exec::Command;
use brine_module_api::arguments::merged;
use brine_module_api::disk::source::Source;
use brine_module_api::state::plan::{Plan, Report, Result, State, Step};
use brine_module_api::state::scope::Scope;
use brine_module_api::types::Seconds;
use brine_module_api::{disk, version};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::{
    Fetching, KeptBack, Selection, as_argument, ask, inventory, names, predicted, satisfies,
    transact,
};
use crate::pkg::provider::{Family, Options, Wanted, without_epoch, without_release};

fn version_in(scope: &Scope, file: &str) -> Result<String> {
    let words = match Family::find()? {
        Family::Apt => ["dpkg-deb", "--show", "--showformat=${Version}", file],
        Family::Rpm => {
            ["rpm", "-qp", "--queryformat=%|EPOCH?{%{EPOCH}:}|%{VERSION}-%{RELEASE}", file]
        }
    };
    Ok(scope.check(Command::new(words))?.trim().trim_start_matches("0:").into())
}

/// Installs the packages that are missing or have another version.
#[derive(Deserialize, JsonSchema)]
pub struct Installed {
    #[serde(flatten)]
    selection: Selection,
    /// In place of `name`, a list such as `[{tool: salt://tool.deb}]`. A file is installed unless its own version is. A URL is fetched in every run.
    sources: Option<Json>,
    #[serde(flatten)]
    fetching: Fetching,
    /// A newer version than the given one will do.
    #[serde(default)]
    allow_updates: bool,
    /// Install them again in every run.
    #[serde(default)]
    reinstall: bool,
    /// Hold them at their versions, or with `False` release them.
    hold: Option<bool>,
    /// Change held packages too, which then stay held. Without it the state fails for them, unless it has `hold: False`, or `hold: True` and their versions.
    #[serde(default)]
    update_holds: bool,
    /// Whether recommended packages come too.
    install_recommends: Option<bool>,
    /// How long to wait for the package lock. Default 5 minutes.
    lock_timeout: Option<Seconds>,
}

impl Installed {
    fn wanted(&self, scope: &Scope) -> Result<Vec<Wanted>> {
        let Some(sources) = &self.sources else { return self.selection.wanted(scope) };
        let file = |(name, url): (String, Json)| {
            Ok(Wanted::File(
                name,
                disk::name(
                    &Source::plain(&brine_sls::python::text(&url)).find(scope)?.fetch(scope)?,
                ),
            ))
        };
        merged(sources).into_iter().map(file).collect()
    }

    fn lacking(&self, scope: &Scope, wanted: &[Wanted]) -> Result<Vec<Wanted>> {
        let inventory = inventory(scope)?;
        let mut lacking = Vec::new();
        for one in wanted {
            let had = inventory.installed.get(one.name()).map_or(&[][..], Vec::as_slice);
            let is_there = match one {
                Wanted::Version(_, version) => had.iter().try_fold(false, |found, had| {
                    Ok::<_, brine_module_api::state::plan::StateError>(
                        found || satisfies(scope, had, version, self.allow_updates)?,
                    )
                })?,
                Wanted::File(_, path) => had.contains(&version_in(scope, path)?),
                Wanted::Latest(_) => !had.is_empty(),
            };
            lacking.extend((!is_there).then(|| one.clone()));
        }
        Ok(lacking)
    }

    /// A state that manages a hold itself may move it to the version that it names.
    fn may_change_held(&self, package: &Wanted) -> bool {
        self.update_holds
            || self.hold == Some(false)
            || (self.hold == Some(true) && !matches!(package, Wanted::Latest(_)))
    }

    /// The names of those whose version is given as `latest`.
    fn following_latest(&self, packages: &[Wanted]) -> Vec<String> {
        let names = packages.iter().map(Wanted::name);
        names.filter(|name| self.selection.wants_latest(name)).map(String::from).collect()
    }

    fn check_unambiguous(&self, scope: &Scope, package: &Wanted) -> Result<()> {
        let Wanted::Version(name, wanted) = package else { return Ok(()) };
        version::check_unambiguous(scope, wanted, || {
            let all = ask(scope, &self.fetching.options(), |manager| manager.available(name))?;
            Ok(all.iter().map(|version| without_release(without_epoch(version)).into()).collect())
        })
    }

    fn install(&self, scope: &Scope, targets: Vec<Wanted>, report: &mut Report) -> Result<()> {
        self.fetching.refresh(scope, true)?;
        targets.iter().try_for_each(|package| self.check_unambiguous(scope, package))?;
        let own = json!({
            if self.sources.is_some() { "sources" } else { "pkgs" }: as_argument(&targets), "reinstall": self.reinstall,
            // The plan has left out the held ones that may not change. A reinstall could still upgrade one.
            "update_holds": self.update_holds || !self.reinstall,
            "install_recommends": self.install_recommends, "lock_timeout": self.lock_timeout.as_ref().map(|time| time.0.as_secs()),
        });
        transact(scope, "pkg.install", self.fetching.installing(own), report)?;
        match self.lacking(scope, &targets)? {
            left if left.is_empty() => self.fetching.check_latest(scope, &self.following_latest(&targets)),
            left => Err(format!("The package manager has succeeded, yet these are not installed as wanted: {}. For a virtual package or a group, name the real ones.", names(&left)).into()),
        }
    }
}

impl State for Installed {
    fn check(&self) -> std::result::Result<(), String> {
        if self.sources.is_some() { Ok(()) } else { self.selection.parse().map(drop) }
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let wanted = self.wanted(scope)?;
        let mut targets = self.lacking(scope, &wanted)?;
        let mut following = self.following_latest(&wanted);
        following.retain(|name| targets.iter().all(|package| package.name() != name));
        targets
            .extend(self.fetching.candidates(scope, &following)?.into_keys().map(Wanted::Latest));
        let bound = targets.iter().filter(|package| !self.may_change_held(package));
        let kept_back =
            KeptBack::among(scope, bound.map(|package| package.name().into()).collect())?;
        if self.reinstall {
            targets.clone_from(&wanted);
        }
        targets.retain(|package| !kept_back.contains(package.name()));
        let new = targets.iter().map(|one| {
            (one.name(), if let Wanted::Version(_, version) = one { version } else { "installed" })
        });
        let (changes, listed) = (predicted(&inventory(scope)?.installed, new), names(&targets));
        let step = (!targets.is_empty())
            .then(|| Step::open(changes, move |report| self.install(scope, targets, report)));
        let plan = Plan::unchanged("All specified packages are already installed").or(
            step,
            format!("The following packages would be installed/updated: {listed}"),
            format!("The following packages were installed/updated: {listed}"),
        );

        let Some(hold) = self.hold else { return Ok(kept_back.fail(plan)) };
        let held = ask(scope, &Options::default(), |manager| manager.held())?;
        let (verb, done) = if hold { ("hold", "held") } else { ("unhold", "released") };
        let wrong: Vec<Wanted> = wanted
            .iter()
            .filter(|one| held.contains(one.name()) != hold)
            .map(|one| Wanted::Latest(one.name().into()))
            .collect();
        let (changes, listed) =
            (wrong.iter().map(|one| (one.name(), json!({"hold": hold}))).collect(), names(&wrong));
        let step = (!wrong.is_empty()).then(|| {
            Step::new(changes, move || {
                scope.call(&format!("pkg.{verb}"), json!({"pkgs": as_argument(&wrong)})).map(drop)
            })
        });
        Ok(kept_back.fail(plan.or(
            step,
            format!("The following packages would be {done}: {listed}"),
            format!("The following packages are now {done}: {listed}"),
        )))
    }
}
