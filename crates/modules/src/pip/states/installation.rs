//! Plans one `pip install` for a state, runs it, and checks its result.

use std::path::Path;

use brine_module_api::disk::source::Source;
use brine_module_api::state::plan::{Report, Result, Step, missing_prerequisite};
use brine_module_api::state::scope::Scope;
use brine_module_api::{disk, version};
use serde_json::json;

use super::arguments::SourceArguments;
use super::changes;
use crate::cmd::provider::private_copy;
use crate::pip::provider::{InstallRequest, Packages, Pip, parse_simple};

/// What a state wants installed, and how.
#[derive(Clone)]
pub struct Installation<'a> {
    pub sources: &'a SourceArguments,
    /// The state's `user`, who must be able to read the requirements file.
    pub user: Option<&'a str>,
    /// Requirements, such as `flask>=3`.
    pub packages: Vec<String>,
    /// Further arguments for `pip install`.
    pub flags: Vec<String>,
}

impl<'a> Installation<'a> {
    pub fn is_empty(&self) -> bool {
        self.packages.is_empty() && self.sources.requirements.is_none()
    }

    /// The step that installs, unless everything is installed already.
    pub fn step(self, scope: &'a Scope, pip: Pip<'a>) -> Result<Option<Step<'a>>> {
        if self.is_empty() {
            return Ok(None);
        }
        let predicted = match self.predict(scope, &pip)? {
            Some(packages) if packages.is_empty() => return Ok(None),
            Some(packages) => changes::labelled(&packages, "Installed"),
            None => json!({"unknown": "pip tells this from version 22.2"}),
        };
        Ok(Some(Step::reporting(predicted, move |report| self.install(scope, &pip, report))))
    }

    pub fn install(&self, scope: &Scope, pip: &Pip, report: &mut Report) -> Result<()> {
        self.check_unambiguous(scope, pip)?;
        changes::record(self.with_request(scope, |request| pip.install(request))?, report)?;
        self.confirm(scope, pip)
    }

    fn has_flag(&self, name: &str) -> bool {
        self.flags.iter().any(|flag| flag == name)
    }

    /// Gives `work` the arguments for pip. A requirements file on the master is copied to a temp
    /// file for that long, since pip may run as a user who cannot read the minion's cache.
    fn with_request<T>(
        &self,
        scope: &Scope,
        work: impl FnOnce(&InstallRequest) -> Result<T>,
    ) -> Result<T> {
        let run = |requirements: Option<&str>| {
            work(&self.sources.request(&self.packages, requirements, &self.flags))
        };
        match self.sources.requirements.as_deref() {
            Some(url) if url.starts_with("salt://") => {
                let file = Source::strict(url).find(scope)?.open(scope)?;
                let user = self.user.or(scope.runas);
                let copy = private_copy(&scope.executor, url.as_ref(), file, user)?;
                run(Some(&disk::name(&copy)))
            }
            Some(path) if path.starts_with('/') && !Path::new(path).exists() => {
                Err(missing_prerequisite(format!("There is no file {path}.")))
            }
            other => run(other),
        }
    }

    /// The packages that would be installed. `None` if pip is too old to tell. pip's dry run is
    /// slow, so it is skipped where the list of installed packages shows that nothing is to do.
    fn predict(&self, scope: &Scope, pip: &Pip) -> Result<Option<Packages>> {
        let installed = pip.list()?;
        let is_met = |requirement: &String| {
            let Some((name, wanted)) = parse_simple(requirement) else { return false };
            installed.get(&name).is_some_and(|actual| wanted.is_none_or(|wanted| wanted == actual))
        };
        let reinstalls = self.has_flag("--force-reinstall");
        if self.sources.requirements.is_none()
            && !self.has_flag("--upgrade")
            && !reinstalls
            && self.packages.iter().all(is_met)
        {
            return Ok(Some(Packages::new()));
        }
        let Some(mut new) = self.with_request(scope, |request| pip.dry_run(request))? else {
            return Ok(None);
        };
        new.retain(|name, version| reinstalls || installed.get(name) != Some(version));
        Ok(Some(new))
    }

    /// Fails if a version such as `3.1` may be a misreading of `3.10` in the pillar.
    fn check_unambiguous(&self, scope: &Scope, pip: &Pip) -> Result<()> {
        for (name, wanted) in self.packages.iter().filter_map(|package| parse_simple(package)) {
            // To pip, 3.00 is the version 3.0, so such a version cannot be misread.
            let Some(wanted) = wanted.filter(|wanted| !wanted.ends_with(".0")) else { continue };
            version::check_unambiguous(scope, wanted, || {
                let longer = format!("{wanted}0");
                let probe = Self {
                    packages: vec![format!("{name}=={longer}")],
                    flags: vec!["--no-deps".into()],
                    ..*self
                };
                let exists = matches!(probe.predict(scope, pip), Ok(Some(_)));
                Ok(Vec::from_iter(exists.then_some(longer)))
            })?;
        }
        Ok(())
    }

    /// Fails if pip does not find the packages after installing them. That happens when pip's own
    /// config sends them to a folder in which its Python does not look.
    fn confirm(&self, scope: &Scope, pip: &Pip) -> Result<()> {
        let installs_elsewhere = |flag: &String| {
            ["--target", "-t", "--prefix", "--root"].iter().any(|name| flag.starts_with(name))
        };
        if self.flags.iter().any(installs_elsewhere) {
            return Ok(());
        }
        let mut again = self.clone();
        again.flags.retain(|flag| flag != "--force-reinstall");
        let missing = again.predict(scope, pip)?.unwrap_or_default();
        if missing.is_empty() {
            return Ok(());
        }
        let names = Vec::from_iter(changes::keys(&missing)).join(", ");
        Err(format!("pip has succeeded, yet it does not list these: {names}.").into())
    }
}
