//! The `pkg` functions: Salt's arguments and return values over the provider.

use brine_exec::spec::CommandSpec;
use brine_exec::{Executor, Failure, TRANSACTION_GRACE};
use brine_messages::duration::millis;
use brine_module_api::types::Seconds;
use brine_module_api::{Prepared, in_worker};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value as Json, json};

use super::arguments::{Name, Names, Packages, Sources, choose, with_version};
use super::changes;
use super::provider::{
    self, Family, HoldChange, HoldReport, Manager, Options, Transaction, Versions, Wanted,
    matches_glob, versions,
};

#[derive(Deserialize, JsonSchema)]
struct Locking {
    /// How long to wait while another program holds the package lock, in seconds or with a unit
    /// (`2m`). Default 5 minutes.
    lock_timeout: Option<Seconds>,
}

impl Locking {
    fn options(self) -> Options {
        Options { lock_timeout: self.lock_timeout.map(|timeout| timeout.0), ..Options::default() }
    }
}

#[derive(Deserialize, JsonSchema)]
struct Repositories {
    /// With apt, the release to prefer, such as `bookworm-backports`. With dnf, the only repository
    /// to use.
    fromrepo: Option<String>,
    /// dnf only: repositories to use as well as the enabled ones, with commas between them.
    enablerepo: Option<String>,
    /// dnf only: repositories to leave out, with commas between them.
    disablerepo: Option<String>,
    /// apt only: do not fetch the package lists if they are younger than this, in seconds or with a
    /// unit (`2h`). Default 0.
    cache_valid_time: Option<Seconds>,
}

impl Repositories {
    fn options(self, locking: Locking) -> Options {
        let Self { fromrepo, enablerepo, disablerepo, cache_valid_time } = self;
        let cache_valid_time = cache_valid_time.map(|time| time.0).unwrap_or_default();
        Options { fromrepo, enablerepo, disablerepo, cache_valid_time, ..locking.options() }
    }
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
struct InstallFlags {
    /// Accept packages whose signatures cannot be verified. Default false.
    #[serde(default)]
    skip_verify: bool,
    /// Download the packages into the package manager's cache, and do not install them. Default
    /// false.
    #[serde(default)]
    downloadonly: bool,
    /// apt only: replace edited config files with those of the package. By default they are kept.
    #[serde(default)]
    force_conf_new: bool,
}

impl InstallFlags {
    fn options(self, repositories: Repositories, locking: Locking) -> Options {
        let Self { skip_verify, downloadonly: download_only, force_conf_new } = self;
        Options { skip_verify, download_only, force_conf_new, ..repositories.options(locking) }
    }
}

/// Prepares a function that changes no package.
fn query(
    options: Options,
    work: impl FnOnce(&dyn Manager) -> brine_exec::Result<Json> + 'static,
) -> Result<Prepared, String> {
    in_worker(move |executor| provider::query(executor, &options, work))
}

/// Prepares a function that changes packages. A cancel or a deadline gives it time to finish, since
/// a package manager that is interrupted leaves packages half installed.
fn change(
    work: impl FnOnce(&Executor) -> brine_exec::Result<Json> + 'static,
) -> Result<Prepared, String> {
    let extra_grace_ms = millis(TRANSACTION_GRACE);
    Ok(Prepared::work(CommandSpec { extra_grace_ms, ..CommandSpec::default() }, work))
}

fn report_transaction(transaction: Transaction) -> brine_exec::Result<Json> {
    let changes = changes::of(&transaction);
    report(transaction.result, changes)
}

/// Returns the changes. A failure carries them too, as packages may have changed before it.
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

/// Applies the argument `version` to the one package that is named.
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

#[derive(Deserialize, JsonSchema)]
pub struct Install {
    /// The package's name, or several names with commas between them.
    name: Option<Name>,
    /// Fetch the package lists first. Default false.
    #[serde(default)]
    refresh: bool,
    #[serde(flatten)]
    repositories: Repositories,
    /// The version of the package in `name`: exact (`1.2-3`), with a wildcard (`1.2*`) or with a
    /// comparison (`>=1.2`). It may be older than the installed one. Default: the latest.
    version: Option<String>,
    /// A list of packages to use instead of `name`. Each is a name, or a map of a name to its
    /// version: `pkgs='[curl, {nginx: 1.22.1-9}]'`.
    #[serde(default)]
    pkgs: Packages,
    /// A list of package files to use instead of `name`. Each maps a name to a `salt://` URL or an
    /// absolute path on the minion: `sources='[{tool: salt://tool.deb}]'`.
    #[serde(default)]
    sources: Sources,
    #[serde(flatten)]
    flags: InstallFlags,
    /// Install a package again even if it has the wanted version already. Default false.
    #[serde(default)]
    reinstall: bool,
    /// Skip the packages that are not installed yet. Default false.
    #[serde(default)]
    only_upgrade: bool,
    /// Whether to install the packages that these recommend too. Default: the package manager's own
    /// setting.
    install_recommends: Option<bool>,
    /// Change held packages too, which then stay held. By default a held package is skipped, and
    /// the run fails if it would have changed.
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
        refresh_first: args.refresh,
        ..args.flags.options(args.repositories, args.locking)
    };
    change(move |executor| report_transaction(provider::install(executor, &options, wanted)?))
}

#[derive(Deserialize, JsonSchema)]
pub struct Removal {
    /// The package's name or a glob, or several of these with commas between them.
    name: Option<Name>,
    /// A list of packages to use instead of `name`. Each is a name or a glob, or a map of one to
    /// the version to remove.
    #[serde(default)]
    pkgs: Packages,
    /// Remove the package in `name` only if it has this version, which is exact or ends in `*`.
    /// Default: any version.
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
    let is_comparison = |package: &Wanted| match package {
        Wanted::Version(_, version) => version.starts_with(['<', '>']),
        _ => false,
    };
    if wanted.iter().any(is_comparison) {
        return Err("A version to remove must be exact, or end in *.".into());
    }
    let options = args.locking.options();
    change(move |executor| report_transaction(provider::remove(executor, &options, wanted, purge)?))
}

#[derive(Deserialize, JsonSchema)]
pub struct Upgrade {
    /// Fetch the package lists first. Default true.
    refresh: Option<bool>,
    /// apt only: also install and remove packages where an upgrade needs that. Default false.
    #[serde(default)]
    dist_upgrade: bool,
    /// The package to upgrade, or several with commas between them. Default: every package.
    name: Option<Name>,
    /// A list of package names to use instead of `name`.
    #[serde(default)]
    pkgs: Packages,
    #[serde(flatten)]
    repositories: Repositories,
    #[serde(flatten)]
    flags: InstallFlags,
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
    let options = Options {
        dist_upgrade: args.dist_upgrade,
        refresh_first: args.refresh.unwrap_or(true),
        ..args.flags.options(args.repositories, args.locking)
    };
    change(move |executor| report_transaction(provider::upgrade(executor, &options, &names)?))
}

#[derive(Deserialize, JsonSchema)]
pub struct Selection {
    /// The package's name, or several names with commas between them.
    name: Option<Name>,
    /// A list of package names to use instead of `name`.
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
    let options = args.locking.options();
    change(move |executor| {
        let holds = provider::set_held(executor, &options, wanted, hold)?;
        report(holds.result(), describe_holds(&holds, hold))
    })
}

/// Salt's result for each package. Its words differ between apt and rpm.
fn describe_holds(holds: &HoldReport, hold: bool) -> Map<String, Json> {
    let is_apt = holds.family == Family::Apt;
    let (unchanged, changed) = match (hold, is_apt) {
        (true, _) => ("is already set to be held", "is now being held"),
        (false, true) => ("is already set not to be held", "is no longer being held"),
        (false, false) => ("is not being held", "is no longer held"),
    };
    let released = if is_apt { "install" } else { "" };
    let (old, new) = if hold { (released, "hold") } else { ("hold", released) };
    let describe = |(name, change): &(String, HoldChange)| {
        let (result, comment, changes) = match change {
            HoldChange::Unchanged => (true, format!("Package {name} {unchanged}."), json!({})),
            HoldChange::Changed => {
                (true, format!("Package {name} {changed}."), json!({"old": old, "new": new}))
            }
            HoldChange::Failed(reason) => (false, reason.clone(), json!({})),
        };
        let entry = json!({"name": name, "changes": changes, "result": result, "comment": comment});
        (name.clone(), entry)
    };
    holds.packages.iter().map(describe).collect()
}

#[derive(Deserialize, JsonSchema)]
pub struct RefreshDb {
    /// apt only: fail if any source cannot be fetched. Default false.
    #[serde(default)]
    failhard: bool,
    #[serde(flatten)]
    repositories: Repositories,
    #[serde(flatten)]
    locking: Locking,
}

pub fn refresh_db(args: RefreshDb) -> Result<Prepared, String> {
    let options = Options { failhard: args.failhard, ..args.repositories.options(args.locking) };
    query(options, |manager| manager.refresh())
}

fn versions_value(versions: &[String], as_list: bool) -> Json {
    if as_list { versions.into() } else { versions.join(",").into() }
}

/// As in Salt, the result for a single name is its value, and not a map.
fn one_or_map(names: &[String], map: Map<String, Json>) -> Json {
    match names {
        [name] if map.len() == 1 && map.contains_key(name) => map[name].clone(),
        _ => map.into(),
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Version {
    /// The packages' names, as positional arguments. A name with a `*` is a glob.
    names: Names,
    /// Return each package's versions as a list, and not as text with commas between them. Default
    /// false.
    #[serde(default)]
    versions_as_list: bool,
}

pub fn version(
    Version { names: Names(names), versions_as_list }: Version,
) -> Result<Prepared, String> {
    query(Options::default(), move |manager| {
        let installed = manager.installed()?;
        let mut found = Map::new();
        for pattern in &names {
            if !pattern.contains('*') {
                let versions =
                    installed.get(&manager.canonical_name(pattern)?).map_or(&[][..], Vec::as_slice);
                found.insert(pattern.clone(), versions_value(versions, versions_as_list));
                continue;
            }
            let matching = installed.iter().filter(|(name, _)| matches_glob(pattern, name));
            found.extend(matching.map(|(name, versions)| {
                (name.clone(), versions_value(versions, versions_as_list))
            }));
        }
        Ok(one_or_map(&names, found))
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct LatestVersion {
    /// The packages' names, as positional arguments.
    names: Names,
    /// Fetch the package lists first. Default true.
    refresh: Option<bool>,
    /// Return the installed version, and not empty text, if there is no newer one. Default false.
    #[serde(default)]
    show_installed: bool,
    #[serde(flatten)]
    repositories: Repositories,
    #[serde(flatten)]
    locking: Locking,
}

pub fn latest_version(args: LatestVersion) -> Result<Prepared, String> {
    let Names(names) = args.names;
    query(args.repositories.options(args.locking), move |manager| {
        if args.refresh.unwrap_or(true) {
            manager.refresh()?;
        }
        let canonical: Vec<String> =
            names.iter().map(|name| manager.canonical_name(name)).collect::<Result<_, _>>()?;
        let candidates = manager.candidates(&canonical)?;
        let installed = if args.show_installed { manager.installed()? } else { Versions::new() };
        let latest = |(name, canonical): (&String, &String)| {
            let version = candidates.get(canonical).or_else(|| installed.get(canonical)?.last());
            (name.clone(), version.cloned().unwrap_or_default().into())
        };
        Ok(one_or_map(&names, names.iter().zip(&canonical).map(latest).collect()))
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct ListPkgs {
    /// Return each package's versions as a list, and not as text with commas between them. Default
    /// false.
    #[serde(default)]
    versions_as_list: bool,
    /// List the packages of which only config files are left, instead of the installed ones. Only
    /// apt has such packages. Default false.
    #[serde(default)]
    removed: bool,
}

pub fn list_pkgs(ListPkgs { versions_as_list, removed }: ListPkgs) -> Result<Prepared, String> {
    query(Options::default(), move |manager| {
        let list = if removed { manager.inventory()?.removed } else { manager.installed()? };
        Ok(list
            .into_iter()
            .map(|(name, versions)| (name, versions_value(&versions, versions_as_list)))
            .collect())
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct ListUpgrades {
    /// Fetch the package lists first. Default true.
    refresh: Option<bool>,
    /// apt only: include upgrades that need other packages to be installed or removed. Default
    /// true.
    dist_upgrade: Option<bool>,
    #[serde(flatten)]
    repositories: Repositories,
    #[serde(flatten)]
    locking: Locking,
}

pub fn list_upgrades(args: ListUpgrades) -> Result<Prepared, String> {
    let options = Options {
        dist_upgrade: args.dist_upgrade.unwrap_or(true),
        ..args.repositories.options(args.locking)
    };
    query(options, move |manager| {
        if args.refresh.unwrap_or(true) {
            manager.refresh()?;
        }
        Ok(manager.upgrades()?.into_iter().collect())
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct VersionCmp {
    /// The first version, such as `1:2.0-3`. Empty text is older than any version.
    pkg1: String,
    /// The version to compare `pkg1` with.
    pkg2: String,
}

pub fn version_cmp(VersionCmp { pkg1, pkg2 }: VersionCmp) -> Result<Prepared, String> {
    match versions::compare_if_empty(&pkg1, &pkg2) {
        Some(order) => Ok(Prepared::value(order)),
        None => in_worker(move |executor| Ok(versions::compare(executor, &pkg1, &pkg2)?.into())),
    }
}
