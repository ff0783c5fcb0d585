//! The state `ini.options_present`.

use brine_module_api::disk::{Put, Text};
use brine_module_api::state::plan::{Plan, Result, State};
use brine_module_api::state::scope::Scope;
use brine_module_api::types::HostPath;
use brine_sls::{Keywords, data, python};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use super::provider::line::{heading, is_comment};
use super::provider::{Ini, check_names};

/// Sets options in an INI file. A missing file is made.
#[derive(Deserialize, JsonSchema)]
pub struct OptionsPresent {
    /// The absolute path of the INI file.
    name: HostPath,
    /// A map from each section's name to a map of its options. An item whose value is no map is an
    /// option that goes before the first section.
    #[serde(default)]
    sections: Keywords,
    /// The text between an option's name and its value. Default `=`.
    separator: Option<String>,
    /// Write no spaces around the separator. Default false.
    #[serde(default)]
    no_spaces: bool,
    /// Remove all other options from the sections that `sections` names. Other sections stay as
    /// they are. Default false.
    #[serde(default)]
    strict: bool,
}

impl OptionsPresent {
    fn separator(&self) -> &str {
        self.separator.as_deref().filter(|separator| !separator.is_empty()).unwrap_or("=")
    }

    /// Splits `sections` into the real sections, and the options that go before the first section.
    fn parts(&self) -> (Keywords, Keywords) {
        let all = brine_module_api::arguments::merged(&data::untyped(self.sections.clone().into()));
        all.into_iter().partition(|(_, value)| value.is_object())
    }
}

impl State for OptionsPresent {
    fn check(&self) -> std::result::Result<(), String> {
        let (sections, top) = self.parts();
        check_names(sections.keys(), "")?;
        let options = sections.values().filter_map(Json::as_object).flatten().chain(&top);
        for (key, value) in options {
            let is_misread = |line: &str| is_comment(line) || heading(line).is_some();
            if python::text(value).trim_start().lines().skip(1).any(is_misread) {
                return Err(format!(
                    "a line in the value of {key:?} would be read as a comment or a section"
                ));
            }
        }
        let in_sections = sections.values().filter_map(Json::as_object).flat_map(Keywords::keys);
        check_names(top.keys().chain(in_sections), self.separator())
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let path = self.name.plain()?;
        let (sections, top) = self.parts();
        let mut ini =
            Ini::new(Text::read(&path)?.unwrap_or_default(), self.separator(), !self.no_spaces);
        let mut changes = ini.set(None, &top, self.strict && !top.is_empty());
        for (name, options) in &sections {
            let Some(options) = options.as_object() else { continue };
            let section_changes = ini.set(Some(name), options, self.strict);
            if !section_changes.is_empty() {
                changes.insert(name.clone(), section_changes.into());
            }
        }
        let put = Put { mode: 0o666 & !scope.umask, ..Put::edit(&path, ini.text()) };
        let step = if changes.is_empty() { None } else { put.step_as(changes.into())? };
        Ok(Plan::unchanged("No anomaly detected").or(
            step,
            "Changes would be made",
            "Changes take effect",
        ))
    }
}
