//! `pkgrepo.*`

mod apt;
mod dnf;
mod keys;
mod sources;

use std::path::{Path, PathBuf};

use brine_module_api::arguments::{Line, Texts, Word, yes};
use brine_module_api::state::footprint::Footprint;
use brine_module_api::state::plan::{Plan, Result, State, Step};
use brine_module_api::state::scope::Scope;
use brine_module_api::types;
use brine_sls::{Keywords, suggest};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::pkg::provider::Family;
use crate::pkg::states::PackageCache;

/// Salt has these, and they would mean nothing in a file of dnf's.
const LACKING: [&str; 4] = ["ppa", "ppa_auth", "copr", "keyid_ppa"];
/// These change no result with apt or dnf.
const IDLE: [&str; 5] =
    ["aptkey", "refresh_db", "gpgautoimport", "cache_valid_time", "clear_cache"];
const KNOWN: [&str; 16] = [
    "baseurl",
    "mirrorlist",
    "metalink",
    "gpgcheck",
    "gpgkey",
    "humanname",
    "enabled",
    "disabled",
    "file",
    "key_url",
    "keyid",
    "keyserver",
    "clean_file",
    "architectures",
    "comps",
    "signedby",
];

/// Adds a repository, or changes it. A change that apt refuses is taken back. The next state that installs a package fetches the lists anew.
#[derive(Deserialize, JsonSchema)]
pub struct Managed {
    /// With apt, a line such as `deb [signed-by=/etc/apt/keyrings/a.gpg] https://a.example stable main`. With dnf, its id.
    name: Line,
    /// If false, it is there and not used.
    enabled: Option<bool>,
    /// The other way round.
    disabled: Option<bool>,
    /// Fetch the package lists if it has changed. Default true.
    #[serde(default = "yes")]
    refresh: bool,
    /// Its file, to which it moves. With apt the name ends in `.list` or `.sources`, and its line there has no other components. Default: the one that has it, or else `/etc/apt/sources.list` or `/etc/yum.repos.d/NAME.repo`.
    file: Option<PathBuf>,
    /// apt only: that file holds nothing else.
    #[serde(default)]
    clean_file: bool,
    /// apt only: no other file has the line.
    #[serde(default)]
    consolidate: bool,
    /// apt only: in place of the line's own.
    dist: Option<Word>,
    /// The same.
    comps: Option<Texts>,
    /// The same.
    architectures: Option<Texts>,
    /// The same: the path of its key. With none, a key goes in `/etc/apt/trusted.gpg.d`.
    signedby: Option<Word>,
    /// apt only: a source with its key. A URL is fetched only while the key's file is missing.
    key_url: Option<String>,
    /// apt only: the key itself.
    key_text: Option<String>,
    /// apt only: ids of keys, which `gpg` fetches.
    keyid: Option<Texts>,
    /// The server for that.
    keyserver: Option<Word>,
    /// dnf only: the name that people see.
    humanname: Option<Line>,
    /// dnf only: any other argument is an option, such as `baseurl` or `gpgkey`.
    #[serde(default)]
    kwargs: types::Keywords,
}

impl Managed {
    fn is_enabled(&self) -> bool {
        self.enabled.unwrap_or(self.disabled != Some(true))
    }

    fn options(&self) -> Keywords {
        self.kwargs
            .0
            .clone()
            .into_iter()
            .filter(|(name, value)| !value.is_null() && !IDLE.contains(&name.as_str()))
            .collect()
    }

    fn refreshes(&self) -> bool {
        self.refresh && self.kwargs.0.get("refresh_db") != Some(&false.into())
    }
}

/// If there are steps, the next state that installs a package fetches the lists first.
fn outdating_lists<'a>(scope: &'a Scope, mut steps: Vec<Step<'a>>) -> Vec<Step<'a>> {
    if !steps.is_empty() {
        steps.push(Step::new(json!({}), || {
            scope.run.cache::<PackageCache>().is_refreshed.set(false);
            Ok(())
        }));
    }
    steps
}

impl State for Managed {
    fn footprint(&self, _: &Scope, _: &Path) -> Result<Vec<Footprint>> {
        let paths =
            if Family::find()? == Family::Apt { apt::paths(self)? } else { dnf::paths(self)? };
        Ok(paths.into_iter().map(Footprint::Entry).collect())
    }

    fn check(&self) -> std::result::Result<(), String> {
        let options = self.options();
        for name in options.keys().filter(|name| !KNOWN.contains(&name.as_str())) {
            if LACKING.contains(&name.as_str()) {
                return Err(format!(
                    "Brine does not support `{name}`: write the repository's own line or baseurl"
                ));
            }
            suggest::closest(name, KNOWN).map_or(Ok(()), |meant| {
                Err(format!("there is no argument `{name}`: did you mean `{meant}`?"))
            })?;
        }
        crate::ini::provider::check_names(options.keys(), "=")
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let (name, family) = (&*self.name, Family::find()?);
        let steps = if family == Family::Apt {
            apt::add(self, scope)?
        } else {
            outdating_lists(scope, dnf::add(self)?)
        };
        let idle = self
            .options()
            .into_iter()
            .filter(|_| family == Family::Apt)
            .map(|(name, _)| format!("`{name}` has no effect with apt."));
        let plan = Plan::unchanged(format!("Package repo '{name}' already configured")).warn(idle);
        Ok(plan.or(
            steps,
            format!("Package repo '{name}' would be configured"),
            format!("Configured package repo '{name}'"),
        ))
    }
}

/// Removes a repository from every file that has it, and the keys of `keyid`. With apt, the other components and suites of an entry stay.
#[derive(Deserialize, JsonSchema)]
pub struct Absent(Managed);

impl State for Absent {
    fn check(&self) -> std::result::Result<(), String> {
        self.0.check()
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let name = &*self.0.name;
        let steps = if Family::find()? == Family::Apt {
            apt::remove(&self.0, scope)?
        } else {
            dnf::remove(name)?
        };
        let plan = Plan::unchanged(format!("Package repo {name} is absent"));
        Ok(plan.or(
            outdating_lists(scope, steps),
            format!("Package repo '{name}' will be removed"),
            format!("Removed repo {name}"),
        ))
    }
}

/// In the order of their names.
fn files_in(folder: &str, ending: &str) -> Vec<PathBuf> {
    let names = brine_sys::files::file_names(folder).filter(|name| name.ends_with(ending));
    let mut paths: Vec<PathBuf> = names.map(|name| Path::new(folder).join(name)).collect();
    paths.sort();
    paths
}
