//! `timezone.system`

use std::path::{Path, PathBuf};

use brine_module_api::arguments::{Word, yes};
use brine_module_api::disk::{self, Put, Text};
use brine_module_api::state::plan::{Plan, Result, State, Step, missing_prerequisite};
use brine_module_api::state::scope::Scope;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::pkg::provider::Family;

const ZONES: &str = "/usr/share/zoneinfo";

/// Sets the host's time zone.
#[derive(Deserialize, JsonSchema)]
pub struct System {
    /// For example `Europe/Oslo`.
    name: Word,
    /// Whether the hardware clock is read as UTC. Default true.
    #[serde(default = "yes")]
    utc: bool,
}

impl State for System {
    fn plan<'a>(&'a self, _: &'a Scope) -> Result<Plan<'a>> {
        let (name, link) = (&*self.name, Path::new("/etc/localtime"));
        let zone = PathBuf::from(format!("{ZONES}/{name}"));
        if !zone.is_file() || name.contains("..") {
            return Err(missing_prerequisite(format!(
                "There is no time zone {name} in {ZONES}: check the name, and that tzdata is installed."
            )));
        }
        let (changes, mut steps) = (json!({"timezone": name}), Vec::new());
        if !std::fs::read_link(link)
            .is_ok_and(|target| target.ends_with(format!("zoneinfo/{name}")))
        {
            steps.push(Step::new(changes.clone(), move || disk::make_link(link, &zone)));
        }
        let of_debian = Path::new("/etc/timezone");
        if Family::find().is_ok_and(|family| family == Family::Apt)
            && let Some(mut text) = Text::read(of_debian)?
            && text.with_lf().trim() != name
        {
            text.splice(0..usize::MAX, [name]);
            steps.extend(Put::edit(of_debian, &text).step_as(changes)?);
        }
        let adjtime = Path::new("/etc/adjtime");
        let mut text = Text::read(adjtime)?.unwrap_or_default();
        if (text.lines().nth(2) != Some("LOCAL")) != self.utc {
            text.extend(["0.0 0 0.0", "0"].into_iter().skip(text.lines().count()));
            text.set(2, if self.utc { "UTC" } else { "LOCAL" });
            steps.extend(Put::edit(adjtime, &text).step_as(json!({"utc": self.utc}))?);
        }
        Ok(Plan::unchanged(format!("Timezone {name} already set")).or(
            steps,
            format!("Timezone {name} needs to be set"),
            format!("Set timezone {name}"),
        ))
    }
}
