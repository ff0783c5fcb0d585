//! The arguments that say where a `pkg` state gets packages, and when it fetches their lists.

use std::collections::BTreeMap;

use brine_module_api::binder::wrong_argument;
use brine_module_api::state::plan::Result;
use brine_module_api::state::scope::Scope;
use brine_module_api::types::Seconds;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::pkg::cache::PackageCache;
use crate::pkg::provider::{self, Options};

#[derive(Deserialize, JsonSchema)]
pub struct Repositories {
    /// Whether to fetch the package lists first. By default they are fetched at most once in a run,
    /// when a state first needs them, and again after a repository has changed. `pkg.uptodate`
    /// fetches them only if this is true.
    refresh: Option<bool>,
    /// With apt, the release to prefer, such as `bookworm-backports`. With dnf, the only repository
    /// to use.
    fromrepo: Option<String>,
    /// dnf only: repositories to use as well as the enabled ones, with commas between them.
    enablerepo: Option<String>,
    /// dnf only: repositories to leave out, with commas between them.
    disablerepo: Option<String>,
    /// apt only: do not fetch the package lists if they are younger than this, in seconds or with a
    /// unit (`2h`). Default 0.
    cache_valid_time: Option<String>,
    /// Accept packages whose signatures cannot be verified. Default false.
    #[serde(default)]
    skip_verify: bool,
    /// apt only: replace edited config files with those of the package. By default they are kept.
    #[serde(default)]
    force_conf_new: bool,
}

impl Repositories {
    /// The options for asking which versions the repositories have.
    pub fn query_options(&self) -> Options {
        Options {
            fromrepo: self.fromrepo.clone(),
            enablerepo: self.enablerepo.clone(),
            disablerepo: self.disablerepo.clone(),
            ..Options::default()
        }
    }

    /// All the options, for doing the work of `function`, which an error names.
    pub fn options(&self, function: &str) -> Result<Options> {
        let cache_valid_time = self.cache_valid_time.clone().map(Seconds::try_from).transpose();
        let cache_valid_time = cache_valid_time
            .map_err(|cause| wrong_argument(function, "cache_valid_time", &cause.to_string()))?;
        Ok(Options {
            cache_valid_time: cache_valid_time.map(|time| time.0).unwrap_or_default(),
            skip_verify: self.skip_verify,
            force_conf_new: self.force_conf_new,
            ..self.query_options()
        })
    }

    /// Fetches the package lists if `refresh` says so. Without that argument, it fetches them if
    /// `by_default` is set and this run has not done so yet.
    pub fn refresh(&self, scope: &Scope, by_default: bool) -> Result<()> {
        let cache = scope.run.cache::<PackageCache>();
        if self.refresh.unwrap_or(by_default && !cache.is_refreshed.get()) {
            let options = self.options("pkg.refresh_db")?;
            provider::query(&scope.executor, &options, |manager| manager.refresh())?;
            cache.is_refreshed.set(true);
        }
        Ok(())
    }

    /// The version that an installation would bring, for each package that is missing or outdated.
    pub fn candidates(&self, scope: &Scope, names: &[String]) -> Result<BTreeMap<String, String>> {
        if names.is_empty() {
            return Ok(BTreeMap::new());
        }
        self.refresh(scope, true)?;
        self.candidates_without_refresh(scope, names)
    }

    /// Fails if a package is still outdated after an upgrade. dnf skips an upgrade whose
    /// dependencies are broken, and still exits with 0.
    pub fn check_latest(&self, scope: &Scope, names: &[String]) -> Result<()> {
        check_none_outdated(self.candidates_without_refresh(scope, names)?.into_keys())
    }

    fn candidates_without_refresh(
        &self,
        scope: &Scope,
        names: &[String],
    ) -> Result<BTreeMap<String, String>> {
        let options = self.query_options();
        Ok(provider::query(&scope.executor, &options, |manager| manager.candidates(names))?)
    }
}

/// Fails unless `outdated`, the packages that an upgrade has skipped, is empty.
pub fn check_none_outdated(outdated: impl IntoIterator<Item = String>) -> Result<()> {
    let names = Vec::from_iter(outdated).join(", ");
    if names.is_empty() {
        return Ok(());
    }
    Err(format!("The package manager has succeeded, yet these are not at their latest versions: {names}. Its output may say why it skipped them.").into())
}
