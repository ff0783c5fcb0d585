//! `pkg.installed`

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::{
    Fetching, Selection, as_argument, ask, foreseen, installed, names, satisfies, transact,
};
use crate::functions::types::Seconds;
use crate::packages::{Family, Options, Wanted};
use crate::states::arguments::merged;
use crate::states::disk;
use crate::states::disk::source::Source;
use crate::states::plan::{Plan, Report, Result, State, Step};
use crate::states::scope::Scope;
use crate::worker::Command;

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
        let (installed, mut lacking) = (installed(scope)?, Vec::new());
        for one in wanted {
            let had = installed.get(one.name()).map_or(&[][..], Vec::as_slice);
            let is_there = match one {
                Wanted::Version(_, version) => had.iter().try_fold(false, |found, had| {
                    Ok::<_, crate::states::plan::Fault>(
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

    fn install(&self, scope: &Scope, targets: Vec<Wanted>, report: &mut Report) -> Result<()> {
        self.fetching.refresh(scope, true)?;
        let own = json!({
            if self.sources.is_some() { "sources" } else { "pkgs" }: as_argument(&targets), "reinstall": self.reinstall,
            "install_recommends": self.install_recommends, "lock_timeout": self.lock_timeout.as_ref().map(|time| time.0.as_secs()),
        });
        transact(scope, "pkg.install", self.fetching.installing(own), report)?;
        match self.lacking(scope, &targets)? {
            left if left.is_empty() => Ok(()),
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
        let mut targets =
            if self.reinstall { wanted.clone() } else { self.lacking(scope, &wanted)? };
        let moving: Vec<String> = wanted
            .iter()
            .filter(|one| self.selection.wants_latest(one.name()) && !targets.contains(one))
            .map(|one| one.name().into())
            .collect();
        targets.extend(self.fetching.candidates(scope, &moving)?.into_keys().map(Wanted::Latest));
        let new = targets.iter().map(|one| {
            (one.name(), if let Wanted::Version(_, version) = one { version } else { "installed" })
        });
        let (changes, listed) = (foreseen(&*installed(scope)?, new), names(&targets));
        let step = (!targets.is_empty())
            .then(|| Step::open(changes, move |report| self.install(scope, targets, report)));
        let plan = Plan::settled("All specified packages are already installed").or(
            step,
            format!("The following packages would be installed/updated: {listed}"),
            format!("The following packages were installed/updated: {listed}"),
        );

        let Some(hold) = self.hold else { return Ok(plan) };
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
        Ok(plan.or(
            step,
            format!("The following packages would be {done}: {listed}"),
            format!("The following packages are now {done}: {listed}"),
        ))
    }
}
