//! The state `timezone.system`.

use brine_module_api::arguments::{Word, yes};
use brine_module_api::state::plan::{Plan, Result, State, Step};
use brine_module_api::state::scope::Scope;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::provider::{self, Zone};

/// Sets the host's time zone.
#[derive(Deserialize, JsonSchema)]
pub struct System {
    /// The time zone's name under `/usr/share/zoneinfo`, such as `Europe/Oslo`.
    name: Word,
    /// Whether the hardware clock is in UTC, and not in local time. It is recorded in
    /// `/etc/adjtime`. Default true.
    #[serde(default = "yes")]
    utc: bool,
}

impl State for System {
    fn plan<'a>(&'a self, _: &'a Scope) -> Result<Plan<'a>> {
        let name = &*self.name;
        let zone = Zone::find(name)?;
        let changes = json!({"timezone": name});
        let debian_file_edit = zone.debian_file_edit()?;
        let mut steps = Vec::new();
        if !zone.is_linked() {
            steps.push(Step::new(changes.clone(), move || zone.link()));
        }
        if let Some(edit) = debian_file_edit {
            steps.extend(edit.step_as(changes)?);
        }
        if let Some(edit) = provider::hardware_clock_edit(self.utc)? {
            steps.extend(edit.step_as(json!({"utc": self.utc}))?);
        }
        Ok(Plan::unchanged(format!("Timezone {name} already set")).or(
            steps,
            format!("Timezone {name} needs to be set"),
            format!("Set timezone {name}"),
        ))
    }
}
