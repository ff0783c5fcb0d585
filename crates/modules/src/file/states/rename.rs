//! The state `file.rename`.

use std::path::{Path, PathBuf};

use brine_module_api::disk::{self, Access, Links, MAX_LINKS};
use brine_module_api::state::footprint::Footprint;
use brine_module_api::state::plan::{Plan, Result, State, Step};
use brine_module_api::state::scope::Scope;
use brine_module_api::types::HostPath;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

/// Moves a file or folder on the host. It does nothing if the source is gone.
#[derive(Deserialize, JsonSchema)]
pub struct Rename {
    /// The absolute path to move `source` to.
    name: HostPath,
    /// The absolute path of the file, link or folder to move.
    source: HostPath,
    /// Replace whatever is at `name`. If false and `name` exists, the state succeeds and moves
    /// nothing. Default false.
    #[serde(default)]
    force: bool,
    /// Make the missing parent folders of `name`. Default false.
    #[serde(default)]
    makedirs: bool,
}

impl State for Rename {
    fn footprint(&self, _: &Scope, _: &Path) -> Result<Vec<Footprint>> {
        Ok(vec![Footprint::Tree(self.name.plain()?)])
    }

    fn plan<'a>(&'a self, _: &'a Scope) -> Result<Plan<'a>> {
        let path = self.name.plain()?;
        let source = self.source.plain()?;
        let name = disk::name(&path);
        let from = disk::name(&source);
        let old = disk::metadata(&path, Links::Keep)?;
        if path == source || disk::metadata(&source, Links::Keep)?.is_none() {
            return Ok(Plan::unchanged(format!(
                "Source file \"{from}\" has already been moved out of place"
            )));
        }
        if old.is_some() && !self.force {
            return Ok(Plan::unchanged(format!(
                "The target file \"{name}\" exists and will not be overwritten"
            )));
        }
        if disk::overlap(&path, &source) {
            return Err("The two paths lie inside one another.".into());
        }
        // Moving a link over its own target would destroy the target.
        let target_of = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
        let mut targets = std::iter::successors(target_of(&source), target_of).take(MAX_LINKS);
        if old.is_some() && targets.any(|target| disk::overlap(&path, &target)) {
            return Err(
                "The source is a link, and its target and the new path lie inside one another."
                    .into(),
            );
        }
        let make_parent = disk::parent_maker(&path, self.makedirs.then_some(Access::default()))?;
        let step = Step::new(json!({&name: from}), move || {
            make_parent()?;
            disk::rename(&source, &path)
        });
        Ok(Plan::of(
            step,
            format!("File \"{from}\" is set to be moved to \"{name}\""),
            format!("Moved \"{from}\" to \"{name}\""),
        ))
    }
}
