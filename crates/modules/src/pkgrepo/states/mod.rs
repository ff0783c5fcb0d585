//! The states `pkgrepo.managed` and `pkgrepo.absent`. This file has their arguments, and its
//! submodules have the steps for each package manager.

mod apt;
mod dnf;
mod keys;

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

use crate::pkg::cache::PackageCache;
use crate::pkg::provider::Family;

/// Arguments of Salt's that Brine lacks. They are refused, or they would end up as options in a
/// `.repo` file.
const UNSUPPORTED: [&str; 4] = ["ppa", "ppa_auth", "copr", "keyid_ppa"];

/// Names an argument that is left to Salt's library.
pub fn lacks(arguments: &brine_sls::Keywords) -> Option<String> {
    UNSUPPORTED.into_iter().find(|name| arguments.contains_key(*name)).map(String::from)
}

/// Arguments of Salt's that are accepted, and are not options for a `.repo` file.
const IGNORED: [&str; 5] =
    ["aptkey", "refresh_db", "gpgautoimport", "cache_valid_time", "clear_cache"];
/// Common arguments and options. Any other argument that is close to one is taken as a misspelling.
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

/// Adds a package repository, or changes it. A change that apt refuses is taken back. After a
/// change, the next state that installs a package has fresh package lists.
#[derive(Deserialize, JsonSchema)]
pub struct Managed {
    /// With apt, a source line such as `deb [signed-by=/etc/apt/keyrings/a.gpg] https://a.example
    /// stable main`. With dnf, the repository's id.
    name: Line,
    /// If false, the repository stays in its file and is not used. Default true.
    enabled: Option<bool>,
    /// The opposite of `enabled`, which wins if both are given. Default false.
    disabled: Option<bool>,
    /// apt only: fetch the package lists as soon as the repository has changed. Default true.
    #[serde(default = "yes")]
    refresh: bool,
    /// The file for the repository. With apt its name ends in `.list` or `.sources`, the repository
    /// moves there, and its line there has no other components. With dnf it counts only for a new
    /// repository. Default: the file that has the repository, or else `/etc/apt/sources.list` or
    /// `/etc/yum.repos.d/NAME.repo`.
    file: Option<PathBuf>,
    /// apt only: remove everything else from the repository's file. If that file has other sources,
    /// `file` must name it. Default false.
    #[serde(default)]
    clean_file: bool,
    /// apt only: remove the repository from all other files, even where it is disabled. Default
    /// false.
    #[serde(default)]
    consolidate: bool,
    /// apt only: the suite, such as `bookworm`. It replaces the one in `name`.
    dist: Option<Word>,
    /// apt only: the components, as a list or with commas between them. They replace those in
    /// `name`, and the repository's entry keeps no others.
    comps: Option<Texts>,
    /// apt only: the architectures, as a list or with commas between them. They replace the option
    /// `arch` in `name`.
    architectures: Option<Texts>,
    /// apt only: the path of the key's file. It replaces the option `signed-by` in `name`. With
    /// neither, a key goes in `/etc/apt/trusted.gpg.d`.
    signedby: Option<Word>,
    /// apt only: the URL or the path from which to get the repository's key. An HTTP or HTTPS URL
    /// is fetched only while the key's file is missing.
    key_url: Option<String>,
    /// apt only: the repository's key itself, in ASCII armour.
    key_text: Option<String>,
    /// apt only: the id of a key, or a list of ids. `gpg` fetches them from `keyserver` while the
    /// key's file is missing.
    keyid: Option<Texts>,
    /// apt only: the keyserver that has the keys of `keyid`, which requires it.
    keyserver: Option<Word>,
    /// dnf only: the repository's descriptive name, which is `name` in its file. Default for a new
    /// repository: its id.
    humanname: Option<Line>,
    /// dnf only: any other argument is an option of the repository, such as `baseurl` or `gpgkey`.
    /// A new repository needs `baseurl`, `mirrorlist` or `metalink`.
    #[serde(default)]
    kwargs: types::Keywords,
}

impl Managed {
    fn is_enabled(&self) -> bool {
        self.enabled.unwrap_or(self.disabled != Some(true))
    }

    /// The further arguments, which are options for a `.repo` file.
    fn options(&self) -> Keywords {
        self.kwargs
            .0
            .clone()
            .into_iter()
            .filter(|(name, value)| !value.is_null() && !IGNORED.contains(&name.as_str()))
            .collect()
    }

    /// `refresh_db` is Salt's older name for `refresh`.
    fn refreshes(&self) -> bool {
        self.refresh && self.kwargs.0.get("refresh_db") != Some(&false.into())
    }
}

/// If there are steps, adds one that makes the next `pkg` state fetch the package lists.
fn with_lists_invalidated<'a>(scope: &'a Scope, mut steps: Vec<Step<'a>>) -> Vec<Step<'a>> {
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
            if UNSUPPORTED.contains(&name.as_str()) {
                return Err(format!(
                    "Brine does not support `{name}`: write the repository's own line or baseurl"
                ));
            }
            if let Some(meant) = suggest::closest(name, KNOWN) {
                return Err(format!("there is no argument `{name}`: did you mean `{meant}`?"));
            }
        }
        crate::ini::provider::check_names(options.keys(), "=")
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let name = &*self.name;
        let family = Family::find()?;
        let steps = if family == Family::Apt {
            apt::add(self, scope)?
        } else {
            with_lists_invalidated(scope, dnf::add(self)?)
        };
        let warnings = self
            .options()
            .into_iter()
            .filter(|_| family == Family::Apt)
            .map(|(name, _)| format!("`{name}` has no effect with apt."));
        let plan =
            Plan::unchanged(format!("Package repo '{name}' already configured")).warn(warnings);
        Ok(plan.or(
            steps,
            format!("Package repo '{name}' would be configured"),
            format!("Configured package repo '{name}'"),
        ))
    }
}

/// Removes a repository from every file that has it, and the keys of `keyid`. With apt, the other
/// components and suites of an entry stay.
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
            with_lists_invalidated(scope, steps),
            format!("Package repo '{name}' will be removed"),
            format!("Removed repo {name}"),
        ))
    }
}
