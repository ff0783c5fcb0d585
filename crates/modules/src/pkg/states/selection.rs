//! The arguments by which a `pkg` state names its packages.

use brine_module_api::arguments::merged;
use brine_module_api::binder::numbers_as_text;
use brine_module_api::state::plan::Result;
use brine_module_api::state::scope::Scope;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use super::query;
use crate::pkg::arguments::{Name, Packages, with_version};
use crate::pkg::provider::Wanted;

#[derive(Deserialize, JsonSchema)]
pub struct Selection {
    /// The package's name, or several names with commas between them. `pkgs` overrides it.
    pub name: String,
    /// The version of the package in `name`: exact (`1.2-3`), with a wildcard (`1.2*`), with a
    /// comparison (`>=1.2`), or `latest`. Default: any version.
    pub version: Option<String>,
    /// A list of packages to use instead of `name`. Each is a name, or a map of a name to its
    /// version: `[curl, {nginx: 1.22.1-9}]`.
    pub pkgs: Option<Json>,
}

impl Selection {
    pub fn parse(&self) -> std::result::Result<Vec<Wanted>, String> {
        if let Some(list) = &self.pkgs {
            return Ok(Packages::try_from(numbers_as_text(list.clone()))?.0);
        }
        let Name(names) = self.name.clone().try_into()?;
        let version = self.version.as_deref().unwrap_or_default();
        names.into_iter().map(|name| with_version(name, version)).collect()
    }

    /// The packages, under the names that the inventory has for them.
    pub fn wanted(&self, scope: &Scope) -> Result<Vec<Wanted>> {
        let wanted = self.parse()?;
        query(scope, |manager| manager.with_canonical_names(wanted))
    }

    /// Whether the package's version is given as `latest`, and not merely left out.
    pub fn wants_latest(&self, name: &str) -> bool {
        match &self.pkgs {
            Some(list) => merged(list).get(name).is_some_and(|version| version == "latest"),
            None => self.version.as_deref() == Some("latest"),
        }
    }
}
