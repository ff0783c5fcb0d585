//! The arguments and comments that the states which edit part of a file share.

use std::path::Path;

use brine_module_api::arguments::yes;
use brine_module_api::disk::{Backup, Put, Text};
use brine_module_api::state::plan::{Plan, Result};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
pub struct Editing {
    /// The suffix of a copy of the old file, which is kept beside it, or `False` for no copy.
    /// Default `.bak`.
    backup: Option<String>,
    /// Show a diff of the file in the changes. Default true.
    #[serde(default = "yes")]
    show_changes: bool,
}

impl Editing {
    pub fn put(&self, path: &Path, text: &Text) -> Put {
        let backup = match self.backup.as_deref().unwrap_or(".bak") {
            "" | "False" => Backup::None,
            suffix => Backup::Suffix(suffix.replace('/', "_")),
        };
        Put { backup, shows_changes: self.show_changes, ..Put::edit(path, text) }
    }
}

/// The plan that writes an edited file, with Salt's comments.
pub fn edit_plan<'a>(put: Put) -> Result<Plan<'a>> {
    Ok(Plan::unchanged("No changes needed to be made").or(
        put.step()?,
        "Changes would be made",
        "Changes were made",
    ))
}
