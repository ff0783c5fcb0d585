//! The state `file.copy`.

use std::path::Path;

use brine_module_api::arguments::Mode;
use brine_module_api::disk::{self, Access, Content, Links, Owner, Put};
use brine_module_api::state::footprint::Footprint;
use brine_module_api::state::plan::{Plan, Result, State, Step, missing_prerequisite};
use brine_module_api::state::scope::Scope;
use brine_module_api::types::HostPath;
use brine_sys::files::At;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::writing::searchable;

/// Copies a file or folder on the host, unless something exists at the copy's path.
#[derive(Deserialize, JsonSchema)]
pub struct Copy {
    /// The absolute path of the copy.
    name: HostPath,
    /// The absolute path of the file or folder to copy, on the same host.
    source: HostPath,
    /// Replace what is at `name` if it differs from the source. A folder is replaced in every run.
    /// Default false.
    #[serde(default)]
    force: bool,
    /// Give the copy the owner, group and mode of the source, and ignore `user`, `group` and
    /// `mode`. Default false.
    #[serde(default)]
    preserve: bool,
    #[serde(flatten)]
    owner: Owner,
    /// The copy's mode, in octal, such as `'0644'`. Default: the mode of the source.
    mode: Option<Mode>,
    /// Make the copy's missing parent folders. Default false.
    #[serde(default)]
    makedirs: bool,
    /// The mode, in octal, of the folders that `makedirs` makes. Default: the copy's mode, with `x`
    /// added for each of user, group and others that has any permission.
    dir_mode: Option<Mode>,
    /// If `name` is an existing folder, put the copy inside it, under the source's name. Default
    /// false.
    #[serde(default)]
    subdir: bool,
}

impl State for Copy {
    fn footprint(&self, _: &Scope, _: &Path) -> Result<Vec<Footprint>> {
        let mut path = self.name.plain()?;
        if self.subdir && disk::is_folder(&path)? {
            path.extend(self.source.plain()?.file_name());
        }
        Ok(vec![Footprint::Tree(path)])
    }

    fn plan<'a>(&'a self, _: &'a Scope) -> Result<Plan<'a>> {
        let mut path = self.name.plain()?;
        let source = self.source.plain()?;
        let original = disk::metadata(&source, Links::Follow)?.ok_or_else(|| {
            missing_prerequisite(format!("Source file \"{}\" is not present", source.display()))
        })?;
        if self.subdir && disk::is_folder(&path)? {
            path.extend(source.file_name());
        }
        let name = disk::name(&path);
        let from = disk::name(&source);
        let source_access = Access::of(&original);
        let old = disk::metadata(&path, Links::Keep)?;
        if old.is_some() && !self.force {
            return Ok(Plan::unchanged(format!(
                "The target file \"{name}\" exists and will not be overwritten"
            )));
        }
        if disk::overlap(&path, &source)
            || disk::overlap(&path, &std::fs::canonicalize(&source).at("find", &source)?)
        {
            return Err("The copy and its source lie inside one another.".into());
        }
        let access = if self.preserve {
            source_access
        } else {
            let mode = self.mode.map(|mode| mode.0).or(source_access.mode);
            Access { mode, ..self.owner.or_minion_user(None)? }
        };
        let makedirs = self.makedirs.then_some(Access {
            mode: self.dir_mode.map(|mode| mode.0).or(access.mode.map(searchable)),
            ..access
        });
        let step = if original.is_dir() || old.is_some_and(|old| old.is_dir()) {
            let make_parent = disk::parent_maker(&path, makedirs)?;
            Some(Step::new(json!({&name: from}), move || {
                make_parent()?;
                disk::copy(&source, Links::Follow, &path, Some(access).filter(|_| !self.preserve))?;
                disk::set_access(&path, Links::Keep, access)
            }))
        } else {
            let put = Put {
                access,
                makedirs,
                links: Links::Keep,
                shows_changes: false,
                ..Put::new(&path, Content::File(source))
            };
            put.work()?.map(|(_, work)| Step::new(json!({&name: from}), work))
        };
        Ok(Plan::unchanged(format!("The target file \"{name}\" is the same as its source")).or(
            step,
            format!("File \"{from}\" is set to be copied to \"{name}\""),
            format!("Copied \"{from}\" to \"{name}\""),
        ))
    }
}
