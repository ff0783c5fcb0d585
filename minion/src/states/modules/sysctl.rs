//! `sysctl.present`

use std::fs;
use std::path::PathBuf;

use brine_proto::files::At;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::init::systemd_is_running;
use crate::states::arguments::{Line, Word};
use crate::states::disk::{Access, Put, text};
use crate::states::plan::{Plan, Result, State, Step, lack};
use crate::states::scope::Scope;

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

impl Present {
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
}

impl State for Present {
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
            return Err(lack(format!("The kernel has no parameter {name}.")));
        }
        let changes = json!({&**name: &**value});
        let is_set = self.is_value(&fs::read_to_string(&file).at("read", &file)?);
        let now = (!is_set).then(|| {
            Step::new(changes.clone(), move || {
                Ok(fs::write(&file, format!("{value}\n")).at("write", &file)?)
            })
        });

        let path = self.config.clone().unwrap_or_else(|| {
            if systemd_is_running() { "/etc/sysctl.d/99-salt.conf" } else { "/etc/sysctl.conf" }
                .into()
        });
        let (old, own) = (
            text::read(&path)?.unwrap_or("#\n# Kernel sysctl configuration\n#\n".into()),
            format!("{name} = {value}"),
        );
        let value_in = |line: &str| {
            line.split_once('=')
                .filter(|(key, _)| key.trim() == &**name)
                .map(|(_, had)| self.is_value(had))
        };
        let lines = old.lines().map(|line| if value_in(line) == Some(false) { &own } else { line });
        let new = text::of_lines(
            lines.chain(old.lines().all(|line| value_in(line).is_none()).then_some(&*own)),
        );
        let kept = if new.trim_end() == old.trim_end() {
            None
        } else {
            Put { makedirs: Some(Access::default()), ..Put::text(&path, &new) }.step_as(changes)?
        };
        Ok(Plan::settled(format!("Sysctl value {own} is already set")).or(
            now.into_iter().chain(kept),
            format!("Sysctl option {name} set to be changed to {value}"),
            format!("Updated sysctl value {own}"),
        ))
    }
}
