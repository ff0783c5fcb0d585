//! The states `file.absent`, `file.exists` and `file.missing`.

use brine_module_api::disk::{self, Links};
use brine_module_api::state::plan::{Plan, Result, State, Step, missing_prerequisite};
use brine_module_api::state::scope::Scope;
use brine_module_api::types::HostPath;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

/// Removes a file, a link, or a folder with its contents.
#[derive(Deserialize, JsonSchema)]
pub struct Absent {
    /// The absolute path to remove. For a link, only the link is removed.
    name: HostPath,
}

impl State for Absent {
    fn plan<'a>(&'a self, _: &'a Scope) -> Result<Plan<'a>> {
        let path = self.name.plain()?;
        let name = disk::name(&path);
        let Some(old) = disk::metadata(&path, Links::Keep)? else {
            return Ok(Plan::unchanged(format!("File {name} is not present")));
        };
        disk::check_removable(&path)?;
        let kind = if old.is_dir() { "Directory" } else { "File" };
        let step = Step::new(json!({"removed": name}), move || disk::remove(&path));
        Ok(Plan::of(
            step,
            format!("{kind} {name} is set for removal"),
            format!("Removed {} {name}", kind.to_lowercase()),
        ))
    }
}

/// Fails unless the path exists.
#[derive(Deserialize, JsonSchema)]
pub struct Exists {
    /// The absolute path to test. A link counts only if its target exists.
    name: HostPath,
}

impl State for Exists {
    fn plan<'a>(&'a self, _: &'a Scope) -> Result<Plan<'a>> {
        match self.name.resolve()? {
            path if path.exists() => Ok(Plan::unchanged(format!("Path {} exists", path.display()))),
            path => Err(missing_prerequisite(format!(
                "Specified path {} does not exist",
                path.display()
            ))),
        }
    }
}

/// Fails if the path exists.
#[derive(Deserialize, JsonSchema)]
pub struct Missing(Exists);

impl State for Missing {
    fn plan<'a>(&'a self, _: &'a Scope) -> Result<Plan<'a>> {
        match self.0.name.resolve()? {
            path if path.exists() => {
                Err(missing_prerequisite(format!("Specified path {} exists", path.display())))
            }
            path => Ok(Plan::unchanged(format!("Path {} is missing", path.display()))),
        }
    }
}
