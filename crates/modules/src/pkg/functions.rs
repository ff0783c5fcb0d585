//! `pkg.*`, in Salt's shapes.

use std::time::Duration;

use brine_exec::master::fetch;
use brine_exec::spec::CommandSpec;
use brine_exec::{Executor, Failure, TRANSACTION_GRACE};
use brine_messages::duration::millis;
use brine_module_api::Prepared;
use brine_module_api::types::Seconds;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value as Json, json};

use super::arguments::{Name, Names, Packages, Sources, choose, with_version};
use super::provider::{self, Family, Inventory, Locks, Manager, Options, Versions, Wanted};

const LOCK_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Default, Deserialize, JsonSchema)]
struct Locking {
    /// How long to wait for another program that holds the package lock. Default 5 minutes.
    lock_timeout: Option<Seconds>,
}

#[derive(Default, Deserialize, JsonSchema)]
struct Repositories {
    /// With apt, the release to prefer. With dnf, the only repository to use.
    fromrepo: Option<String>,
    /// dnf only: repositories to use as well, with commas between them.
    enablerepo: Option<String>,
    /// dnf only: repositories to leave out.
    disablerepo: Option<String>,
    /// apt only: don't fetch the lists if they are younger than this.
    cache_valid_time: Option<Seconds>,
}

impl Repositories {
    fn options(self) -> Options {
        let Self { fromrepo, enablerepo, disablerepo, cache_valid_time } = self;
        let cache_valid_time = cache_valid_time.map(|time| time.0).unwrap_or_default();
        Options { fromrepo, enablerepo, disablerepo, cache_valid_time, ..Options::default() }
    }
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
struct Unpacking {
    /// Accept packages that are not signed.
    #[serde(default)]
    skip_verify: bool,
    /// Only download the packages.
    #[serde(default)]
    downloadonly: bool,
    /// apt only: replace config files that were edited. By default they are kept.
    #[serde(default)]
    force_conf_new: bool,
}

impl Unpacking {
    fn options(self, repositories: Repositories) -> Options {
        let Self { skip_verify, downloadonly: download_only, force_conf_new } = self;
        Options { skip_verify, download_only, force_conf_new, ..repositories.options() }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Read,
    Write,
}

fn job(
    access: Access,
    locking: Locking,
    options: Options,
    work: impl FnOnce(&dyn Manager) -> brine_exec::Result<Json> + 'static,
) -> Result<Prepared, String> {
    job_with_executor(access, locking, options, |manager, _| work(manager))
}

fn job_with_executor(
    access: Access,
    locking: Locking,
    options: Options,
    work: impl FnOnce(&dyn Manager, &Executor) -> brine_exec::Result<Json> + 'static,
) -> Result<Prepared, String> {
    let extra_grace_ms = if access == Access::Write { millis(TRANSACTION_GRACE) } else { 0 };
    Ok(Prepared::work(CommandSpec { extra_grace_ms, ..CommandSpec::default() }, move |executor| {
        let (family, locks) =
            (Family::find()?, Locks::new(locking.lock_timeout.map_or(LOCK_TIMEOUT, |time| time.0)));
        let _turn = if access == Access::Write { locks.take_turn(executor)? } else { None };
        work(&*family.manager(executor, &locks, &options), executor)
    }))
}

fn refresh_if(wanted: bool, manager: &dyn Manager) -> brine_exec::Result<()> {
    if wanted { manager.refresh().map(drop) } else { Ok(()) }
}

/// A transaction that fails may have changed packages all the same, and says which.
fn report(result: brine_exec::Result<()>, changes: Map<String, Json>) -> brine_exec::Result<Json> {
    match result {
        Ok(()) => Ok(changes.into()),
        Err(failure) => {
            Err(Failure { value: (!changes.is_empty()).then(|| changes.into()), ..failure })
        }
    }
}

fn required(wanted: Vec<Wanted>) -> Result<Vec<Wanted>, String> {
    if wanted.is_empty() { Err("Name a package, or give pkgs.".into()) } else { Ok(wanted) }
}

/// Gives `version=` to the one package that is named.
fn pin(wanted: Vec<Wanted>, version: Option<String>) -> Result<Vec<Wanted>, String> {
    match (&wanted[..], version) {
        (_, None) => Ok(wanted),
        ([Wanted::Latest(name)], Some(version)) => {
            Ok(vec![with_version(name.clone(), &version).map_err(|error| format!("{error}."))?])
        }
        _ => {
            Err("version= is for one name: for several, write pkgs='[{NAME: VERSION}, …]'.".into())
        }
    }
}

fn matches(pattern: &str, text: &str) -> bool {
    glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches(text))
}

#[derive(Deserialize, JsonSchema)]
pub struct Install {
    /// A package, or several with commas between them.
    name: Option<Name>,
    /// Fetch the package lists first.
    #[serde(default)]
    refresh: bool,
    #[serde(flatten)]
    repositories: Repositories,
    /// The version of `name`: `1.2-3`, `1.2*` or `>=1.2`. It may be older than the installed one.
    version: Option<String>,
    /// In place of `name`, a list with or without versions: `pkgs='[curl, {nginx: 1.22.1-9}]'`.
    #[serde(default)]
    pkgs: Packages,
    /// In place of `name`, files on the master or the minion: `sources='[{tool: salt://tool.deb}]'`.
    #[serde(default)]
    sources: Sources,
    #[serde(flatten)]
    unpacking: Unpacking,
    /// Install a package again if it has the wanted version already.
    #[serde(default)]
    reinstall: bool,
    /// Leave out packages that are not installed.
    #[serde(default)]
    only_upgrade: bool,
    /// Whether recommended packages come too. Default: the package manager's setting.
    install_recommends: Option<bool>,
    /// Change held packages too, which then stay held. Without it they are left out, and the run fails.
    #[serde(default)]
    update_holds: bool,
    #[serde(flatten)]
    locking: Locking,
}

pub fn install(args: Install) -> Result<Prepared, String> {
    let wanted = pin(required(choose(args.name, args.pkgs, args.sources)?)?, args.version)?;
    let options = Options {
        reinstall: args.reinstall,
        only_upgrade: args.only_upgrade,
        install_recommends: args.install_recommends,
        update_holds: args.update_holds,
        ..args.unpacking.options(args.repositories)
    };
    job_with_executor(Access::Write, args.locking, options.clone(), move |manager, executor| {
        refresh_if(args.refresh, manager)?;
        let (mut wanted, old) = (manager.all_plain(wanted)?, manager.installed()?);
        for wanted in &mut wanted {
            if let Wanted::File(_, path) = wanted
                && let Ok(name) = fetch::parse(path, None)
            {
                *path = fetch::cache(executor.minion(), &name)?.path.to_string_lossy().into();
            }
        }
        let result = provider::install(manager, &options, wanted.clone(), &old);
        let new = manager.installed()?;
        let mut changes = provider::changes(&old, &new);
        if args.reinstall && !args.unpacking.downloadonly && result.is_ok() {
            let names = wanted.iter().map(Wanted::name).filter(|name| old.contains_key(*name));
            changes.extend(names.map(|name| (name.into(), provider::change(&old, &new, name))));
        }
        report(result, changes)
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct Removal {
    /// A package or a glob, or several with commas between them.
    name: Option<Name>,
    /// In place of `name`, a list, with or without versions.
    #[serde(default)]
    pkgs: Packages,
    /// Remove only this version of `name`.
    version: Option<String>,
    #[serde(flatten)]
    locking: Locking,
}

pub fn remove(args: Removal) -> Result<Prepared, String> {
    uninstall(args, false)
}

pub fn purge(args: Removal) -> Result<Prepared, String> {
    uninstall(args, true)
}

fn uninstall(args: Removal, purge: bool) -> Result<Prepared, String> {
    let wanted = pin(required(choose(args.name, args.pkgs, Sources::default())?)?, args.version)?;
    if wanted.iter().any(
        |wanted| matches!(wanted, Wanted::Version(_, version) if version.starts_with(['<', '>'])),
    ) {
        return Err("A version to remove must be exact, or end in *.".into());
    }
    job(Access::Write, args.locking, Options::default(), move |manager| {
        let old = manager.inventory()?;
        let (wanted, mut doomed) = (manager.all_plain(wanted)?, Vec::new());
        for (name, versions) in
            old.installed.iter().chain(&old.unfinished).chain(old.removed.iter().filter(|_| purge))
        {
            for wanted in wanted.iter().filter(|wanted| matches(wanted.name(), name)) {
                let Wanted::Version(_, pattern) = wanted else {
                    doomed.push(Wanted::Latest(name.clone()));
                    continue;
                };
                let meant = versions
                    .iter()
                    .filter(|version| matches(pattern.trim_start_matches('='), version));
                doomed.extend(meant.map(|version| Wanted::Version(name.clone(), version.clone())));
            }
        }
        if doomed.is_empty() {
            return Ok(json!({}));
        }
        let result = manager.remove(&doomed, purge);
        let new = manager.inventory()?;
        let result = result.and_then(|()| check_removal(&doomed, &new, purge));
        let changes = provider::changes(&old.present(), &new.present());
        if !purge || manager.family() == Family::Rpm {
            return report(result, changes);
        }
        let removed = provider::changes(&old.removed, &new.removed);
        report(
            result,
            Map::from_iter([
                ("removed".into(), removed.into()),
                ("installed".into(), changes.into()),
            ]),
        )
    })
}

/// yum and dnf exit with 0 when they find nothing to remove.
fn check_removal(doomed: &[Wanted], now: &Inventory, purge: bool) -> brine_exec::Result<()> {
    let mut present = now.present();
    if purge {
        present.extend(now.removed.clone());
    }
    let is_left = |package: &&Wanted| match (package, present.get(package.name())) {
        (Wanted::Version(_, version), Some(versions)) => versions.contains(version),
        (_, versions) => versions.is_some(),
    };
    let left: Vec<&str> = doomed.iter().filter(is_left).map(Wanted::name).collect();
    if left.is_empty() {
        return Ok(());
    }
    let left = left.join(", ");
    Err(format!("The package manager has succeeded, yet these are still there: {left}.").into())
}

#[derive(Deserialize, JsonSchema)]
pub struct Upgrade {
    /// Fetch the package lists first. Default true.
    refresh: Option<bool>,
    /// apt only: also install and remove packages where an upgrade needs that.
    #[serde(default)]
    dist_upgrade: bool,
    /// Only this package, or these with commas between them.
    name: Option<Name>,
    /// In place of `name`, a list.
    #[serde(default)]
    pkgs: Packages,
    #[serde(flatten)]
    repositories: Repositories,
    #[serde(flatten)]
    unpacking: Unpacking,
    #[serde(flatten)]
    locking: Locking,
}

pub fn upgrade(args: Upgrade) -> Result<Prepared, String> {
    let latest = |wanted| match wanted {
        Wanted::Latest(name) => Ok(name),
        _ => Err("pkg.upgrade takes no versions: use pkg.install."),
    };
    let names: Vec<String> = choose(args.name, args.pkgs, Sources::default())?
        .into_iter()
        .map(latest)
        .collect::<Result<_, _>>()?;
    let options =
        Options { dist_upgrade: args.dist_upgrade, ..args.unpacking.options(args.repositories) };
    job(Access::Write, args.locking, options, move |manager| {
        refresh_if(args.refresh.unwrap_or(true), manager)?;
        let old = manager.installed()?;
        let result = manager.upgrade(&names);
        report(result, provider::changes(&old, &manager.installed()?))
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct Selection {
    /// A package, or several with commas between them.
    name: Option<Name>,
    /// In place of `name`, a list.
    #[serde(default)]
    pkgs: Packages,
    #[serde(flatten)]
    locking: Locking,
}

pub fn hold(args: Selection) -> Result<Prepared, String> {
    set_held(args, true)
}

pub fn unhold(args: Selection) -> Result<Prepared, String> {
    set_held(args, false)
}

fn set_held(args: Selection, hold: bool) -> Result<Prepared, String> {
    let wanted = required(choose(args.name, args.pkgs, Sources::default())?)?;
    job(Access::Write, args.locking, Options::default(), move |manager| {
        let (held, installed, is_apt) =
            (manager.held()?, manager.installed()?, manager.family() == Family::Apt);
        let (mut results, mut reason) = (Map::new(), None);
        for name in manager.all_plain(wanted)?.iter().map(Wanted::name) {
            let free = if is_apt { "install" } else { "" };
            let done = match (hold, held.contains(name)) {
                (true, true) => Ok(("is already set to be held", json!({}))),
                (false, false) if is_apt => Ok(("is already set not to be held", json!({}))),
                (false, false) => Ok(("is not being held", json!({}))),
                (true, false) if !installed.contains_key(name) => {
                    Err(format!("Package {name} is not installed.").into())
                }
                (true, false) => manager
                    .set_held(name, true)
                    .map(|()| ("is now being held", json!({"old": free, "new": "hold"}))),
                (false, true) => {
                    let words =
                        if is_apt { "is no longer being held" } else { "is no longer held" };
                    manager
                        .set_held(name, false)
                        .map(|()| (words, json!({"old": "hold", "new": free})))
                }
            };
            let (result, comment, changes) = match done {
                Ok((words, changes)) => (true, format!("Package {name} {words}."), changes),
                Err(failure) => (false, reason.insert(failure.reason).clone(), json!({})),
            };
            results.insert(
                name.into(),
                json!({"name": name, "changes": changes, "result": result, "comment": comment}),
            );
        }
        if reason.is_none() && results.values().any(|result| result["changes"] != json!({})) {
            let held = manager.held()?;
            for (name, result) in
                results.iter_mut().filter(|(name, _)| held.contains(*name) != hold)
            {
                let state = if hold { "not" } else { "still" };
                let comment =
                    format!("The package manager has succeeded, yet {name} is {state} held.");
                *result = json!({"name": name, "changes": {}, "result": false, "comment": comment});
                reason = Some(comment);
            }
        }
        report(reason.map_or(Ok(()), |reason| Err(reason.into())), results)
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct RefreshDb {
    /// apt only: fail if any source cannot be fetched.
    #[serde(default)]
    failhard: bool,
    #[serde(flatten)]
    repositories: Repositories,
    #[serde(flatten)]
    locking: Locking,
}

pub fn refresh_db(args: RefreshDb) -> Result<Prepared, String> {
    let options = Options { failhard: args.failhard, ..args.repositories.options() };
    job(Access::Read, args.locking, options, |manager| manager.refresh())
}

fn show(versions: &[String], as_list: bool) -> Json {
    if as_list { versions.into() } else { versions.join(",").into() }
}

/// One name gets its value alone.
fn one_or_map(names: &[String], map: Map<String, Json>) -> Json {
    match names {
        [name] if map.len() == 1 && map.contains_key(name) => map[name].clone(),
        _ => map.into(),
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Version {
    /// Every positional argument. Each may be a glob.
    names: Names,
    /// Give lists, and not text with commas between several versions.
    #[serde(default)]
    versions_as_list: bool,
}

pub fn version(
    Version { names: Names(names), versions_as_list }: Version,
) -> Result<Prepared, String> {
    job(Access::Read, Locking::default(), Options::default(), move |manager| {
        let (installed, mut found) = (manager.installed()?, Map::new());
        for pattern in &names {
            if !pattern.contains('*') {
                let versions =
                    installed.get(&manager.plain(pattern)?).map_or(&[][..], Vec::as_slice);
                found.insert(pattern.clone(), show(versions, versions_as_list));
                continue;
            }
            let matching = installed.iter().filter(|(name, _)| matches(pattern, name));
            found.extend(
                matching.map(|(name, versions)| (name.clone(), show(versions, versions_as_list))),
            );
        }
        Ok(one_or_map(&names, found))
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct LatestVersion {
    /// Every positional argument.
    names: Names,
    /// Fetch the package lists first. Default true.
    refresh: Option<bool>,
    /// Give the installed version if there is no newer one.
    #[serde(default)]
    show_installed: bool,
    #[serde(flatten)]
    repositories: Repositories,
    #[serde(flatten)]
    locking: Locking,
}

pub fn latest_version(args: LatestVersion) -> Result<Prepared, String> {
    let Names(names) = args.names;
    job(Access::Read, args.locking, args.repositories.options(), move |manager| {
        refresh_if(args.refresh.unwrap_or(true), manager)?;
        let plain: Vec<String> =
            names.iter().map(|name| manager.plain(name)).collect::<Result<_, _>>()?;
        let candidates = manager.candidates(&plain)?;
        let installed = if args.show_installed { manager.installed()? } else { Versions::new() };
        let latest = |(name, plain): (&String, &String)| {
            let version = candidates.get(plain).or_else(|| installed.get(plain)?.last());
            (name.clone(), version.cloned().unwrap_or_default().into())
        };
        Ok(one_or_map(&names, names.iter().zip(&plain).map(latest).collect()))
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct ListPkgs {
    /// Give lists, and not text with commas between several versions.
    #[serde(default)]
    versions_as_list: bool,
    /// List the packages of which only config files are left.
    #[serde(default)]
    removed: bool,
}

pub fn list_pkgs(ListPkgs { versions_as_list, removed }: ListPkgs) -> Result<Prepared, String> {
    job(Access::Read, Locking::default(), Options::default(), move |manager| {
        let list = if removed { manager.inventory()?.removed } else { manager.installed()? };
        Ok(list
            .into_iter()
            .map(|(name, versions)| (name, show(&versions, versions_as_list)))
            .collect())
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct ListUpgrades {
    /// Fetch the package lists first. Default true.
    refresh: Option<bool>,
    /// apt only: count upgrades that install or remove other packages. Default true.
    dist_upgrade: Option<bool>,
    #[serde(flatten)]
    repositories: Repositories,
    #[serde(flatten)]
    locking: Locking,
}

pub fn list_upgrades(args: ListUpgrades) -> Result<Prepared, String> {
    let options =
        Options { dist_upgrade: args.dist_upgrade.unwrap_or(true), ..args.repositories.options() };
    job(Access::Read, args.locking, options, move |manager| {
        refresh_if(args.refresh.unwrap_or(true), manager)?;
        Ok(manager.upgrades()?.into_iter().collect())
    })
}
