//! `pkg.*`, and what they share.

mod installed;
mod removal;
mod upgrades;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use brine_messages::v1::Status;
use brine_module_api::arguments::merged;
use brine_module_api::state::plan::{Plan, Report, Result};
use brine_module_api::state::scope::{Scope, keywords};
use brine_sls::Keywords;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::arguments::{Name, Packages, with_version};
use super::provider::{self, Family, Inventory, Locks, Manager, Options, Stamp, Versions, Wanted};
pub use installed::Installed;
pub use removal::{Purged, Removed};
pub use upgrades::{Latest, UpToDate};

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
        if self
            .refresh
            .unwrap_or(by_default && !scope.run.cache::<PackageCache>().is_refreshed.get())
        {
            scope.call("pkg.refresh_db", self.asking(json!({})).into())?;
            scope.run.cache::<PackageCache>().is_refreshed.set(true);
        }
        Ok(())
    }

    /// For those that have a newer version, or are not installed.
    fn candidates(&self, scope: &Scope, names: &[String]) -> Result<BTreeMap<String, String>> {
        if names.is_empty() {
            return Ok(BTreeMap::new());
        }
        self.refresh(scope, true)?;
        ask(scope, &self.options(), |manager| manager.candidates(names))
    }

    fn options(&self) -> Options {
        let Repositories { fromrepo, enablerepo, disablerepo, .. } = &self.repositories;
        Options {
            fromrepo: fromrepo.clone(),
            enablerepo: enablerepo.clone(),
            disablerepo: disablerepo.clone(),
            ..Options::default()
        }
    }

    /// dnf skips an upgrade whose dependencies are broken, and still exits with 0.
    fn check_latest(&self, scope: &Scope, names: &[String]) -> Result<()> {
        let behind = ask(scope, &self.options(), |manager| manager.candidates(names))?;
        check_none_behind(behind.into_keys())
    }
}

fn check_none_behind(names: impl IntoIterator<Item = String>) -> Result<()> {
    let names = Vec::from_iter(names).join(", ");
    if names.is_empty() {
        return Ok(());
    }
    Err(format!("The package manager has succeeded, yet these are not at their latest versions: {names}. Its output may say why it skipped them.").into())
}

/// The packages that a state would change, and that a hold keeps as they are.
struct KeptBack(Vec<String>);

impl KeptBack {
    fn among(scope: &Scope, names: Vec<String>) -> Result<Self> {
        if names.is_empty() {
            return Ok(Self(names));
        }
        let held = ask(scope, &Options::default(), |manager| manager.held_among(&names))?;
        Ok(Self(held.into_iter().collect()))
    }

    fn contains(&self, name: &str) -> bool {
        self.0.iter().any(|held| held == name)
    }

    /// As in Salt, the other packages are installed, and the state fails.
    fn fail(self, plan: Plan) -> Plan {
        if self.0.is_empty() { plan } else { plan.then_fail(provider::held_message(&self.0)) }
    }
}

fn ask<T>(
    scope: &Scope,
    options: &Options,
    question: impl FnOnce(&dyn Manager) -> brine_exec::Result<T>,
) -> Result<T> {
    Ok(question(&*Family::find()?.manager(
        &scope.executor,
        &Locks::new(Duration::from_secs(300)),
        options,
    ))?)
}

fn inventory(scope: &Scope) -> Result<Rc<Inventory>> {
    let stamp = Stamp::now();
    let known = scope
        .run
        .cache::<PackageCache>()
        .installed
        .take()
        .filter(|(then, _)| *then == stamp)
        .map(|(_, list)| list);
    let list = known.map_or_else(
        || ask(scope, &Options::default(), |manager| manager.inventory()).map(Rc::new),
        Ok,
    )?;
    scope.run.cache::<PackageCache>().installed.replace(Some((stamp, list.clone())));
    Ok(list)
}

/// Its changes count even if it fails.
fn transact(scope: &Scope, function: &str, arguments: Keywords, report: &mut Report) -> Result<()> {
    scope.run.cache::<PackageCache>().installed.take();
    let outcome = scope.outcome(function, Vec::new(), arguments)?;
    let status = outcome.status();
    outcome.value.into_iter().for_each(|changes| report.add(changes.into_json()));
    if status == Status::Succeeded { Ok(()) } else { Err(outcome.reason.into()) }
}

fn predicted<'a>(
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
                Ok(Packages::try_from(brine_module_api::binder::numbers_as_text(list.clone()))?.0)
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

fn satisfies(scope: &Scope, had: &str, wanted: &str, allows_newer: bool) -> Result<bool> {
    let (operator, number) = provider::comparison(wanted);
    let is_same = provider::is_version(had, number);
    let had = if number.contains(':') { had } else { provider::without_epoch(had) };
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

/// What the `pkg` and `pkgrepo` states of one run know of the package manager.
#[derive(Default)]
pub struct PackageCache {
    /// What is installed, for as long as the package manager's files keep that stamp.
    installed: RefCell<Option<(Stamp, Rc<Inventory>)>>,
    /// The package lists have been fetched since the run began, or since a repository changed.
    pub is_refreshed: Cell<bool>,
}
