//! `sysctl.present`

use std::fs;
use std::path::{Path, PathBuf};

use brine_module_api::arguments::{Line, Word};
use brine_module_api::disk::{Access, Put, Text};
use brine_module_api::state::footprint::Footprint;
use brine_module_api::state::plan::{Plan, Result, State, Step, missing_prerequisite};
use brine_module_api::state::scope::Scope;
use brine_sys::files::At;
use brine_sys::host::systemd_is_running;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

/// Sets a parameter of the kernel, now and for each boot.
#[derive(Deserialize, JsonSchema)]
pub struct Present {
    /// For example `vm.swappiness`.
    name: Word,
    /// Its value.
    value: Line,
    /// The file. Default `/etc/sysctl.d/99-salt.conf` under systemd, as in Salt, and otherwise `/etc/sysctl.conf`.
    config: Option<PathBuf>,
}

/// `None` unless the text is whole numbers, which may be in hex.
fn numbers(text: &str) -> Option<Vec<i128>> {
    let number = |word: &str| match word.strip_prefix("0x") {
        Some(hex) => i128::from_str_radix(hex, 16).ok(),
        None => word.parse().ok(),
    };
    let all: Vec<i128> = text.split_whitespace().map(number).collect::<Option<_>>()?;
    (!all.is_empty()).then_some(all)
}

impl Present {
    fn config_file(&self) -> PathBuf {
        self.config.clone().unwrap_or_else(|| {
            if systemd_is_running() { "/etc/sysctl.d/99-salt.conf" } else { "/etc/sysctl.conf" }
                .into()
        })
    }

    /// If a dot comes before any slash, the two swap their meanings.
    fn file(&self) -> PathBuf {
        let swaps = self.name.matches(['.', '/']).next() == Some(".");
        let swap = |c| match c {
            '.' if swaps => '/',
            '/' if swaps => '.',
            other => other,
        };
        format!("/proc/sys/{}", self.name.chars().map(swap).collect::<String>()).into()
    }

    fn is_value(&self, text: &str) -> bool {
        text.split_whitespace().eq(self.value.split_whitespace())
    }

    /// The kernel shows numbers in decimal, and a short list of them sets only the first ones.
    fn is_in_force(&self, shown: &str) -> bool {
        match (numbers(&self.value), numbers(shown)) {
            (Some(wanted), Some(shown)) => shown.starts_with(&wanted),
            _ => self.is_value(shown),
        }
    }

    fn read(&self) -> Result<String> {
        let file = self.file();
        Ok(fs::read_to_string(&file).at("read", &file)?.trim_end().into())
    }

    /// The kernel may accept a number and take another, as when it lacks memory for huge pages.
    /// Other values it may only spell in its own way.
    fn confirm(&self) -> Result<()> {
        let shown = self.read()?;
        if numbers(&self.value).is_none() || self.is_in_force(&shown) {
            return Ok(());
        }
        Err(format!("The kernel has accepted {}, yet {} is {shown}.", self.value, self.name).into())
    }
}

impl State for Present {
    fn footprint(&self, _: &Scope, _: &Path) -> Result<Vec<Footprint>> {
        Ok(vec![Footprint::Entry(self.config_file())])
    }

    fn check(&self) -> std::result::Result<(), String> {
        if self.file().components().any(|part| part.as_os_str() == "..") {
            Err("this is not the name of a parameter".into())
        } else {
            Ok(())
        }
    }

    fn plan<'a>(&'a self, _: &'a Scope) -> Result<Plan<'a>> {
        let (Self { name, value, .. }, file) = (self, self.file());
        if !file.is_file() {
            return Err(missing_prerequisite(format!("The kernel has no parameter {name}.")));
        }
        let changes = json!({&**name: &**value});
        let before = self.read()?;
        let is_set = self.is_in_force(&before);
        let now = (!is_set).then(|| {
            let changes = changes.clone();
            Step::open(changes.clone(), move |report| {
                fs::write(&file, format!("{value}\n")).at("write", &file)?;
                if self.read()? != before {
                    report.add(changes);
                }
                Ok(())
            })
        });
        // It comes after the file is written, as the value may well take effect at boot.
        let confirm = (!is_set).then(|| Step::new(json!({}), || self.confirm()));

        let path = self.config_file();
        let own = format!("{name} = {value}");
        let mut text = Text::read(&path)?.unwrap_or_else(|| {
            let mut text = Text::default();
            text.extend(["#", "# Kernel sysctl configuration", "#"]);
            text
        });
        let value_in = |line: &str| {
            line.split_once('=')
                .filter(|(key, _)| key.trim() == &**name)
                .map(|(_, had)| self.is_value(had))
        };
        text.rewrite(|line| {
            Some(if value_in(line) == Some(false) { own.clone() } else { line.into() })
        });
        if text.lines().all(|line| value_in(line).is_none()) {
            text.extend([&own]);
        }
        let kept = Put { makedirs: Some(Access::default()), ..Put::edit(&path, &text) }
            .step_as(changes)?;
        Ok(Plan::unchanged(format!("Sysctl value {own} is already set")).or(
            now.into_iter().chain(kept).chain(confirm),
            format!("Sysctl option {name} set to be changed to {value}"),
            format!("Updated sysctl value {own}"),
        ))
    }
}
