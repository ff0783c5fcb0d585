//! `pkg.*`

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use brine_proto::v1::Status;
use brine_sls::Keywords;

use crate::functions::pkg_arguments::{Name, Packages, with_version};
use crate::functions::types::Seconds;
use crate::packages::{self, Family, Locks, Manager, Options, Stamp, Versions, Wanted};
use crate::states::arguments::merged;
use crate::states::disk::{self, source::Source};
use crate::states::plan::{Plan, Report, Result, State, Step, lack};
use crate::states::scope::{Scope, keywords};
use crate::worker::Command;

/// What goes to the functions `pkg.*` as it is.
#[derive(Deserialize, serde::Serialize, JsonSchema)]
struct Repositories {
    /// With apt, the release to prefer. With dnf, the only repository to use.
    fromrepo: Option<String>,
    /// dnf only: repositories to use as well.
    enablerepo: Option<String>,
    /// dnf only: repositories to leave out.
    disablerepo: Option<String>,
    /// apt only: don't fetch the lists if they are younger than this.
    cache_valid_time: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Fetching {
    /// Whether to fetch the package lists first. Default: once in a run, and again after a repository has changed.
    refresh: Option<bool>,
    #[serde(flatten)]
    repositories: Repositories,
    /// Accept packages that are not signed.
    #[serde(default)]
    skip_verify: bool,
    /// apt only: replace config files that were edited.
    #[serde(default)]
    force_conf_new: bool,
}

impl Fetching {
    /// The arguments of a function that asks the repositories.
    fn asking(&self, own: Json) -> Keywords {
        keywords(json!(self.repositories)).into_iter().chain(keywords(own)).collect()
    }

    fn installing(&self, own: Json) -> Keywords {
        let flags = json!({"refresh": false, "skip_verify": self.skip_verify, "force_conf_new": self.force_conf_new});
        self.asking(flags).into_iter().chain(keywords(own)).collect()
    }

    fn refresh(&self, scope: &Scope, by_default: bool) -> Result<()> {
        if self.refresh.unwrap_or(by_default && !scope.host.is_refreshed.get()) {
            scope.call("pkg.refresh_db", self.asking(json!({})).into())?;
            scope.host.is_refreshed.set(true);
        }
        Ok(())
    }

    /// For those that have a newer version, or are not installed.
    fn candidates(&self, scope: &Scope, names: &[String]) -> Result<BTreeMap<String, String>> {
        if names.is_empty() {
            return Ok(BTreeMap::new());
        }
        self.refresh(scope, true)?;
        let Repositories { fromrepo, enablerepo, disablerepo, .. } = &self.repositories;
        let options = Options {
            fromrepo: fromrepo.clone(),
            enablerepo: enablerepo.clone(),
            disablerepo: disablerepo.clone(),
            ..Options::default()
        };
        ask(scope, &options, |manager| manager.candidates(names))
    }
}

fn ask<T>(
    scope: &Scope,
    options: &Options,
    question: impl FnOnce(&dyn Manager) -> crate::worker::Result<T>,
) -> Result<T> {
    Ok(question(&*Family::find()?.manager(
        &scope.shell,
        &Locks::new(Duration::from_secs(300)),
        options,
    ))?)
}

fn installed(scope: &Scope) -> Result<Rc<Versions>> {
    let stamp = Stamp::now();
    let known = scope.host.packages.take().filter(|(then, _)| *then == stamp).map(|(_, list)| list);
    let list = known.map_or_else(
        || ask(scope, &Options::default(), |manager| manager.installed()).map(Rc::new),
        Ok,
    )?;
    scope.host.packages.replace(Some((stamp, list.clone())));
    Ok(list)
}

/// Its changes count even if it fails.
fn transact(scope: &Scope, function: &str, arguments: Keywords, report: &mut Report) -> Result<()> {
    scope.host.packages.take();
    let outcome = scope.outcome(function, Vec::new(), arguments)?;
    let status = outcome.status();
    outcome.value.into_iter().for_each(|changes| report.add(changes.into_json()));
    if status == Status::Succeeded { Ok(()) } else { Err(outcome.reason.into()) }
}

fn foreseen<'a>(
    installed: &Versions,
    changes: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Json {
    let old =
        |name: &str| installed.get(name).map(|versions| versions.join(",")).unwrap_or_default();
    changes.into_iter().map(|(name, new)| (name, json!({"old": old(name), "new": new}))).collect()
}

fn names(wanted: &[Wanted]) -> String {
    wanted.iter().map(Wanted::name).collect::<Vec<_>>().join(", ")
}

fn as_argument(wanted: &[Wanted]) -> Json {
    let item = |wanted: &Wanted| match wanted {
        Wanted::Latest(name) => json!(name),
        Wanted::Version(name, more) | Wanted::File(name, more) => json!({name: more}),
    };
    wanted.iter().map(item).collect()
}

#[derive(Deserialize, JsonSchema)]
struct Selection {
    /// A package.
    name: String,
    /// Its version: `1.2-3`, `1.2*`, `>=1.2` or `latest`.
    version: Option<String>,
    /// In place of `name`, a list with or without versions.
    pkgs: Option<Json>,
}

impl Selection {
    fn parse(&self) -> std::result::Result<Vec<Wanted>, String> {
        match &self.pkgs {
            Some(list) => {
                Ok(Packages::try_from(crate::functions::binding::numbers_as_text(list.clone()))?.0)
            }
            None => Name::try_from(self.name.clone())?
                .0
                .into_iter()
                .map(|name| with_version(name, self.version.as_deref().unwrap_or_default()))
                .collect(),
        }
    }

    fn wanted(&self, scope: &Scope) -> Result<Vec<Wanted>> {
        let wanted = self.parse()?;
        ask(scope, &Options::default(), |manager| manager.all_plain(wanted))
    }

    /// Those whose version is given as `latest`.
    fn wants_latest(&self, name: &str) -> bool {
        self.pkgs.as_ref().map_or(self.version.as_deref() == Some("latest"), |list| {
            merged(list).get(name).is_some_and(|version| version == "latest")
        })
    }
}

fn version_in(scope: &Scope, file: &str) -> Result<String> {
    let words = match Family::find()? {
        Family::Apt => ["dpkg-deb", "--show", "--showformat=${Version}", file],
        Family::Rpm => {
            ["rpm", "-qp", "--queryformat=%|EPOCH?{%{EPOCH}:}|%{VERSION}-%{RELEASE}", file]
        }
    };
    Ok(scope.check(Command::new(words))?.trim().trim_start_matches("0:").into())
}

/// An epoch and a release count only if the wanted version has one.
fn satisfies(scope: &Scope, had: &str, wanted: &str, allows_newer: bool) -> Result<bool> {
    let (operator, number) = packages::comparison(wanted);
    let had = had.split_once(':').filter(|_| !number.contains(':')).map_or(had, |(_, rest)| rest);
    let bare = had.rsplit_once('-').filter(|_| !number.contains('-')).map_or(had, |(bare, _)| bare);
    let is_same =
        glob::Pattern::new(number).is_ok_and(|glob| glob.matches(had) || glob.matches(bare));
    if operator.is_empty() && (is_same || !allows_newer || number.contains('*')) {
        return Ok(is_same);
    }
    let order =
        scope.call("pkg.version_cmp", json!({"pkg1": had, "pkg2": number}))?.as_i64().unwrap_or(0);
    Ok(match operator {
        "<" => order < 0,
        "<=" => order <= 0,
        ">" => order > 0,
        _ => order >= 0,
    })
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

/// Installs packages, or upgrades them. It fetches the package lists under `test=True` too.
#[derive(Deserialize, JsonSchema)]
pub struct Latest {
    /// A package.
    name: String,
    /// In place of `name`, a list.
    pkgs: Option<Json>,
    #[serde(flatten)]
    fetching: Fetching,
    /// Leave out those that are not installed.
    #[serde(default)]
    only_upgrade: bool,
    /// Whether recommended packages come too.
    install_recommends: Option<bool>,
}

impl Latest {
    fn selection(&self) -> Selection {
        Selection { name: self.name.clone(), version: None, pkgs: self.pkgs.clone() }
    }
}

impl State for Latest {
    fn check(&self) -> std::result::Result<(), String> {
        self.selection().parse().map(drop)
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let installed = installed(scope)?;
        let wanted = self.selection().wanted(scope)?.into_iter().map(|one| one.name().to_owned());
        let wanted: Vec<String> =
            wanted.filter(|name| !self.only_upgrade || installed.contains_key(name)).collect();
        let newer = self.fetching.candidates(scope, &wanted)?;
        if let Some(name) =
            wanted.iter().find(|name| !newer.contains_key(*name) && !installed.contains_key(*name))
        {
            return Err(lack(format!("No information found for '{name}'.")));
        }
        let (changes, targets) = (
            foreseen(&installed, newer.iter().map(|(name, new)| (&**name, &**new))),
            Vec::from_iter(newer.into_keys()),
        );
        let (listed, arguments) = (
            targets.join(", "),
            self.fetching.installing(
                json!({"pkgs": targets, "install_recommends": self.install_recommends}),
            ),
        );
        let step = (!targets.is_empty()).then(|| {
            Step::open(changes, |report| transact(scope, "pkg.install", arguments, report))
        });
        Ok(Plan::settled("All packages are up-to-date").or(
            step,
            format!("The following packages would be installed/upgraded: {listed}"),
            format!("The following packages were successfully installed/upgraded: {listed}"),
        ))
    }
}

/// Upgrades every package. It fetches the package lists only with `refresh: True`.
#[derive(Deserialize, JsonSchema)]
pub struct UpToDate {
    /// Only these.
    pkgs: Option<crate::states::arguments::Texts>,
    #[serde(flatten)]
    fetching: Fetching,
    /// apt only: also install and remove packages where an upgrade needs that.
    #[serde(default)]
    dist_upgrade: bool,
}

impl State for UpToDate {
    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        self.fetching.refresh(scope, false)?;
        let mut newer = keywords(
            scope.call(
                "pkg.list_upgrades",
                self.fetching
                    .asking(json!({"refresh": false, "dist_upgrade": self.dist_upgrade}))
                    .into(),
            )?,
        );
        newer.retain(|name, _| self.pkgs.as_ref().is_none_or(|only| only.0.contains(name)));
        let changes = foreseen(
            &*installed(scope)?,
            newer.iter().map(|(name, new)| (&**name, new.as_str().unwrap_or_default())),
        );
        let arguments = self.fetching.installing(json!({"dist_upgrade": self.dist_upgrade, "pkgs": self.pkgs.as_ref().map(|_| Vec::from_iter(newer.keys()))}));
        let step = (!newer.is_empty()).then(|| {
            Step::open(changes, |report| transact(scope, "pkg.upgrade", arguments, report))
        });
        Ok(Plan::settled("System is already up-to-date").or(
            step,
            "System update will be performed",
            "Upgrade ran successfully",
        ))
    }
}

/// Removes packages, or only these versions of them.
#[derive(Deserialize, JsonSchema)]
pub struct Removed(Selection);

/// Removes packages with their config files.
#[derive(Deserialize, JsonSchema)]
pub struct Purged(Selection);

fn removal<'a>(selection: &Selection, scope: &'a Scope, verb: &'a str) -> Result<Plan<'a>> {
    let mut present = Versions::clone(&*installed(scope)?);
    if verb == "purge" {
        present.extend(ask(scope, &Options::default(), |manager| manager.inventory())?.removed);
    }
    let mut doomed = Vec::new();
    for one in selection.wanted(scope)? {
        for (name, versions) in present
            .iter()
            .filter(|(name, _)| glob::Pattern::new(one.name()).is_ok_and(|glob| glob.matches(name)))
        {
            for had in versions {
                let is_meant = if let Wanted::Version(_, version) = &one {
                    satisfies(scope, had, version, false)?
                } else {
                    true
                };
                doomed.extend(is_meant.then(|| Wanted::Version(name.clone(), had.clone())));
            }
        }
    }
    let (changes, listed) =
        (foreseen(&present, doomed.iter().map(|one| (one.name(), ""))), names(&doomed));
    let step = (!doomed.is_empty()).then(|| {
        Step::open(changes, move |report| {
            transact(
                scope,
                &format!("pkg.{verb}"),
                keywords(json!({"pkgs": as_argument(&doomed)})),
                report,
            )
        })
    });
    Ok(Plan::settled("All specified packages are already absent").or(
        step,
        format!("The following packages will be {verb}d: {listed}."),
        format!("All targeted packages were {verb}d."),
    ))
}

impl State for Removed {
    fn check(&self) -> std::result::Result<(), String> {
        self.0.parse().map(drop)
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        removal(&self.0, scope, "remove")
    }
}

impl State for Purged {
    fn check(&self) -> std::result::Result<(), String> {
        self.0.parse().map(drop)
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        removal(&self.0, scope, "purge")
    }
}
