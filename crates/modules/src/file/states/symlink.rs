//! `file.symlink`

use std::path::{Path, PathBuf};

use brine_module_api::arguments::Mode;
use brine_module_api::disk::{self, Access, Links, Owner};
use brine_module_api::state::plan::{Plan, Result, State, Step, missing_prerequisite};
use brine_module_api::state::scope::Scope;
use brine_module_api::types::HostPath;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::directory::adjustment;

/// Makes a symbolic link. One that points elsewhere is replaced in one step.
#[derive(Deserialize, JsonSchema)]
pub struct Symlink {
    /// An absolute path.
    name: HostPath,
    /// What it points at.
    target: String,
    #[serde(flatten)]
    owner: Owner,
    /// Let a link that is there keep its owner, unless one is given. By default it is the minion's user.
    #[serde(default)]
    inherit_user_and_group: bool,
    /// Replace a file or folder that is in the way.
    #[serde(default)]
    force: bool,
    /// Move it to this path or name instead.
    backupname: Option<PathBuf>,
    /// Make the folders on the way.
    #[serde(default)]
    makedirs: bool,
    /// Their mode.
    mode: Option<Mode>,
}

/// For something of the wrong kind.
pub fn clear_the_way<'a>(path: &Path, backup: Option<&Path>, force: bool) -> Result<Step<'a>> {
    let (path, name) = (path.to_owned(), disk::name(path));
    let backup = backup.filter(|backup| !["", "False"].map(Path::new).contains(backup));
    match backup.map(|backup| path.parent().unwrap_or(&path).join(backup)) {
        Some(backup) if disk::overlap(&path, &backup) => {
            Err("The backupname and the path lie inside one another.".into())
        }
        Some(backup) if !force && disk::look(&backup, Links::Keep)?.is_some() => {
            Err(format!("File exists where the backup target {} should go", backup.display())
                .into())
        }
        Some(backup) => Ok(Step::new(
            json!({"backup": format!("{name} renamed to {}", backup.display())}),
            move || disk::rename(&path, &backup),
        )),
        None if force => {
            Ok(Step::new(json!({"forced": "What was in the way was removed"}), move || {
                disk::remove(&path)
            }))
        }
        None => Err(missing_prerequisite(format!(
            "Something else exists where {name} should be: add `force: True`, or a backupname."
        ))),
    }
}

impl State for Symlink {
    fn plan<'a>(&'a self, _: &'a Scope) -> Result<Plan<'a>> {
        let (path, target) = (self.name.plain()?, &self.target);
        let (name, old) = (disk::name(&path), disk::look(&path, Links::Keep)?);
        let link = old.as_ref().filter(|old| old.is_symlink());
        let access = match link.filter(|_| self.inherit_user_and_group) {
            Some(link) => {
                let (given, had) = (self.owner.with(None)?, disk::access_of(link));
                Access { uid: given.uid.or(had.uid), gid: given.gid.or(had.gid), mode: None }
            }
            None => self.owner.in_full(None)?,
        };
        if let Some(link) = link
            && disk::read_link(&path)? == Path::new(target)
        {
            let step = adjustment(&path, link, Links::Keep, access)
                .map(|step| step.under("ownership".into()));
            return Ok(Plan::unchanged(format!("Symlink {name} is present")).or(
                step,
                format!("The ownership of symlink {name} would be changed"),
                format!("Set ownership of symlink {name}"),
            ));
        }
        if disk::leads_through(&path.parent().unwrap_or(&path).join(target), &path) {
            return Err(format!(
                "{target} is reached through {name}, so the link would point at itself."
            )
            .into());
        }
        let room = old
            .filter(|old| !old.is_symlink())
            .map(|_| clear_the_way(&path, self.backupname.as_deref(), self.force))
            .transpose()?;
        let make_parent = disk::parent_maker(
            &path,
            self.makedirs.then_some(Access { mode: self.mode.map(|mode| mode.0), ..access }),
        )?;
        let step = Step::new(json!({"new": name}), move || {
            make_parent()?;
            disk::make_link(&path, target.as_ref())?;
            disk::set_access(&path, Links::Keep, access)
        });
        Ok(Plan::unchanged("").or(
            room.into_iter().chain([step]),
            format!("Symlink {name} to {target} is set for creation"),
            format!("Created new symlink {name} -> {target}"),
        ))
    }
}
