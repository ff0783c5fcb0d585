//! `ini.options_present`

use brine_module_api::disk::{Put, Text};
use brine_module_api::state::plan::{Plan, Result, State};
use brine_module_api::state::scope::Scope;
use brine_module_api::types::HostPath;
use brine_sls::{Keywords, data, python};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use super::line::{heading, is_comment};
use super::{Ini, check_names};

/// Sets options in an INI file. A missing file is made.
#[derive(Deserialize, JsonSchema)]
pub struct OptionsPresent {
    /// An absolute path.
    name: HostPath,
    /// A map of options for each section. Options outside any section stand beside them.
    #[serde(default)]
    sections: Keywords,
    /// Default `=`.
    separator: Option<String>,
    /// Write no spaces around it.
    #[serde(default)]
    no_spaces: bool,
    /// Remove the other options of these sections.
    #[serde(default)]
    strict: bool,
}

impl OptionsPresent {
    fn separator(&self) -> &str {
        self.separator.as_deref().filter(|separator| !separator.is_empty()).unwrap_or("=")
    }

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
        check_names(
            top.keys()
                .chain(sections.values().filter_map(Json::as_object).flat_map(Keywords::keys)),
            self.separator(),
        )
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let (path, (sections, top)) = (self.name.plain()?, self.parts());
        let mut ini =
            Ini::new(Text::read(&path)?.unwrap_or_default(), self.separator(), !self.no_spaces);
        let mut changes = ini.set(None, &top, self.strict && !top.is_empty());
        for (name, options) in
            sections.iter().filter_map(|(name, options)| Some((name, options.as_object()?)))
        {
            changes.extend(
                Some(ini.set(Some(name), options, self.strict))
                    .filter(|own| !own.is_empty())
                    .map(|own| (name.clone(), own.into())),
            );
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
