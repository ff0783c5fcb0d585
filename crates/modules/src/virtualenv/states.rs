//! `virtualenv.managed`

use std::path::Path;

use brine_module_api::arguments::{Texts, Word};
use brine_module_api::disk;
use brine_module_api::state::footprint::Footprint;
use brine_module_api::state::plan::{Plan, Result, State, Step};
use brine_module_api::state::scope::{Scope, program};
use brine_module_api::types::HostPath;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::pip::states::{Fetching, Order, Running, flags};

/// Makes a Python virtualenv, and installs packages in it.
#[derive(Deserialize, JsonSchema)]
pub struct Virtualenv {
    /// Its folder.
    name: HostPath,
    /// Its Python. Default `python3`.
    python: Option<Word>,
    /// The program that makes it. Default: the Python's own `venv`.
    venv_bin: Option<Word>,
    /// Let it see the system's packages.
    #[serde(default)]
    system_site_packages: bool,
    /// The shell's prompt in it.
    prompt: Option<String>,
    /// Requirements to install.
    #[serde(default)]
    pip_pkgs: Texts,
    /// Take the newest versions that fit.
    #[serde(default)]
    pip_upgrade: bool,
    /// Keep no cache.
    #[serde(default)]
    pip_no_cache_dir: bool,
    #[serde(flatten)]
    fetching: Fetching,
    #[serde(flatten)]
    running: Running,
}

impl State for Virtualenv {
    fn footprint(&self, _: &Scope, _: &Path) -> Result<Vec<Footprint>> {
        Ok(vec![Footprint::Tree(self.name.plain()?)])
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let (folder, running) = (self.name.plain()?, &self.running);
        let flags =
            flags(&[("--upgrade", self.pip_upgrade), ("--no-cache-dir", self.pip_no_cache_dir)]);
        let (order, name) = (
            Order { fetching: &self.fetching, packages: self.pip_pkgs.0.clone(), flags },
            disk::name(&folder),
        );
        // pip comes last, so a folder that lacks it was never finished.
        if disk::is_folder(&folder)?
            && folder.join("bin/python").exists()
            && folder.join("bin/pip").exists()
        {
            let step = order.step(scope, running, running.pip(Some(&folder))?)?;
            return Ok(Plan::unchanged("virtualenv exists").or(
                step,
                "Python packages are set to be installed",
                "All packages were successfully installed",
            ));
        }
        let maker =
            match self.venv_bin.as_deref().filter(|maker| !["venv", "pyvenv"].contains(maker)) {
                Some(maker) => program(&[maker])?.option("--python", self.python.as_ref()),
                None => {
                    program(&[self.python.as_deref().unwrap_or("python3")])?.args(["-m", "venv"])
                }
            };
        let command = running.prepare(
            maker
                .arg_if(self.system_site_packages, "--system-site-packages")
                .option("--prompt", self.prompt.as_ref())
                .args([&name]),
        )?;
        let python = folder.join("bin/python");
        let make = Step::new(json!({"new": name}), move || {
            scope.check(command)?;
            if python.exists() {
                return Ok(());
            }
            Err(format!("The command has succeeded, yet there is no {}.", python.display()).into())
        });
        let fill = (!order.is_empty()).then(|| {
            Step::open(json!({}), move |report| {
                order.install(scope, running, &running.pip(Some(&folder))?, report)
            })
        });
        let steps = [make].into_iter().chain(fill);
        Ok(Plan::unchanged("").or(
            steps,
            format!("Virtualenv {name} is set to be created"),
            "Created new virtualenv",
        ))
    }
}
