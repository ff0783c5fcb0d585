//! Recognizes and makes Python virtualenvs.

use std::path::{Path, PathBuf};

use brine_exec::{Command, Executor};
use brine_module_api::disk;
use brine_module_api::state::plan::Result;
use brine_module_api::state::scope::program;

use crate::pip::provider::ProcessOptions;

/// Whether the folder is a finished virtualenv. pip is put there last, so a folder that lacks it
/// was left by an attempt that failed.
pub fn exists(folder: &Path) -> Result<bool> {
    Ok(disk::is_folder(folder)?
        && folder.join("bin/python").exists()
        && folder.join("bin/pip").exists())
}

/// How to make a virtualenv.
pub struct Settings<'a> {
    /// Default `python3`.
    pub python: Option<&'a str>,
    /// A program such as `virtualenv`. `None`, `venv` and `pyvenv` all mean `python -m venv`.
    pub tool: Option<&'a str>,
    pub system_site_packages: bool,
    pub prompt: Option<&'a str>,
}

/// The making of a virtualenv, for which the program and the user have been found.
pub struct Creation {
    command: Command,
    python: PathBuf,
}

impl Creation {
    pub fn new(folder: &Path, settings: &Settings, process: &ProcessOptions) -> Result<Self> {
        let command = match settings.tool {
            None | Some("venv" | "pyvenv") => {
                program(&[settings.python.unwrap_or("python3")])?.args(["-m", "venv"])
            }
            Some(tool) => program(&[tool])?.option("--python", settings.python),
        };
        let command = command
            .arg_if(settings.system_site_packages, "--system-site-packages")
            .option("--prompt", settings.prompt)
            .args([disk::name(folder)]);
        Ok(Self { command: process.apply(command)?, python: folder.join("bin/python") })
    }

    pub fn run(self, executor: &Executor) -> Result<()> {
        executor.check(self.command)?;
        if self.python.exists() {
            return Ok(());
        }
        Err(format!("The command has succeeded, yet there is no {}.", self.python.display()).into())
    }
}
