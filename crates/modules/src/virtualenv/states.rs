//! The state `virtualenv.managed`.

use std::path::Path;

use brine_module_api::arguments::{Texts, Word};
use brine_module_api::disk;
use brine_module_api::state::footprint::Footprint;
use brine_module_api::state::plan::{Plan, Result, State, Step};
use brine_module_api::state::scope::Scope;
use brine_module_api::types::HostPath;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::provider::{self, Creation, Settings};
use crate::pip::provider::Pip;
use crate::pip::states::arguments::{ProcessArguments, SourceArguments, flags_if};
use crate::pip::states::installation::Installation;

/// Makes a Python virtualenv if there is none, and installs packages in it.
#[derive(Deserialize, JsonSchema)]
pub struct Virtualenv {
    /// The absolute path of the virtualenv's folder.
    name: HostPath,
    /// The name or the path of the Python for a new virtualenv. Default `python3`, or with
    /// `venv_bin` that program's own choice.
    python: Option<Word>,
    /// The program that makes the virtualenv, such as `virtualenv`. Default: the Python's own
    /// `venv` module.
    venv_bin: Option<Word>,
    /// Let a new virtualenv see the system's Python packages. Default false.
    #[serde(default)]
    system_site_packages: bool,
    /// The text that a new virtualenv puts in the shell's prompt while it is active. Default: its
    /// folder's name.
    prompt: Option<String>,
    /// A list of requirements to install in the virtualenv, such as `flask>=3`.
    #[serde(default)]
    pip_pkgs: Texts,
    /// Upgrade to the newest versions that meet the requirements. Default false.
    #[serde(default)]
    pip_upgrade: bool,
    /// Turn off pip's cache. Default false.
    #[serde(default)]
    pip_no_cache_dir: bool,
    #[serde(flatten)]
    sources: SourceArguments,
    #[serde(flatten)]
    process: ProcessArguments,
}

impl State for Virtualenv {
    fn footprint(&self, _: &Scope, _: &Path) -> Result<Vec<Footprint>> {
        Ok(vec![Footprint::Tree(self.name.plain()?)])
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let folder = self.name.plain()?;
        let process = self.process.options();
        let installation = Installation {
            sources: &self.sources,
            user: process.user,
            packages: self.pip_pkgs.0.clone(),
            flags: flags_if(&[
                ("--upgrade", self.pip_upgrade),
                ("--no-cache-dir", self.pip_no_cache_dir),
            ]),
        };
        if provider::exists(&folder)? {
            let pip = Pip::find(&scope.executor, Some(&folder), &process)?;
            let step = installation.step(scope, pip)?;
            return Ok(Plan::unchanged("virtualenv exists").or(
                step,
                "Python packages are set to be installed",
                "All packages were successfully installed",
            ));
        }

        let settings = Settings {
            python: self.python.as_deref(),
            tool: self.venv_bin.as_deref(),
            system_site_packages: self.system_site_packages,
            prompt: self.prompt.as_deref(),
        };
        let creation = Creation::new(&folder, &settings, &process)?;
        let name = disk::name(&folder);
        let mut steps =
            vec![Step::new(json!({"new": name}), move || creation.run(&scope.executor))];
        if !installation.is_empty() {
            // There is no pip to ask yet, so the step predicts no packages.
            steps.push(Step::reporting(json!({}), move |report| {
                let pip = Pip::find(&scope.executor, Some(&folder), &process)?;
                installation.install(scope, &pip, report)
            }));
        }
        Ok(Plan::unchanged("").or(
            steps,
            format!("Virtualenv {name} is set to be created"),
            "Created new virtualenv",
        ))
    }
}
