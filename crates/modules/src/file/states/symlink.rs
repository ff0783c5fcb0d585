//! The state `file.symlink`.

use std::path::{Path, PathBuf};

use brine_module_api::arguments::Mode;
use brine_module_api::disk::{self, Access, Links, Owner};
use brine_module_api::state::plan::{Plan, Result, State, Step};
use brine_module_api::state::scope::Scope;
use brine_module_api::types::HostPath;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::steps::{clear_the_way, fix_access};

/// Makes a symbolic link. An existing link with another target is replaced atomically.
#[derive(Deserialize, JsonSchema)]
pub struct Symlink {
    /// The absolute path of the link.
    name: HostPath,
    /// The path that the link points at, absolute or relative to the link's folder. It need not
    /// exist.
    target: String,
    #[serde(flatten)]
    owner: Owner,
    /// Let an existing link keep its user and group, where `user` and `group` are not given.
    /// Otherwise the link goes to the minion's user. Default false.
    #[serde(default)]
    inherit_user_and_group: bool,
    /// Replace a file or folder that is at the link's path. Default false.
    #[serde(default)]
    force: bool,
    /// Move a file or folder that is at the link's path to this path, which may be relative to the
    /// link's folder. Anything at this path is replaced only with `force`.
    backupname: Option<PathBuf>,
    /// Make the link's missing parent folders, with the link's owner. Default false.
    #[serde(default)]
    makedirs: bool,
    /// The mode, in octal, of the folders that `makedirs` makes. A link has no mode of its own.
    mode: Option<Mode>,
}

impl State for Symlink {
    fn plan<'a>(&'a self, _: &'a Scope) -> Result<Plan<'a>> {
        let path = self.name.plain()?;
        let target = &self.target;
        let name = disk::name(&path);
        let old = disk::metadata(&path, Links::Keep)?;
        let link = old.as_ref().filter(|old| old.is_symlink());
        let access = match link.filter(|_| self.inherit_user_and_group) {
            Some(link) => {
                let given = self.owner.with(None)?;
                let current = Access::of(link);
                Access {
                    uid: given.uid.or(current.uid),
                    gid: given.gid.or(current.gid),
                    mode: None,
                }
            }
            None => self.owner.or_minion_user(None)?,
        };
        if let Some(link) = link
            && disk::read_link(&path)? == Path::new(target)
        {
            let step = fix_access(&path, link, Links::Keep, access)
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
        let clearing = old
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
            clearing.into_iter().chain([step]),
            format!("Symlink {name} to {target} is set for creation"),
            format!("Created new symlink {name} -> {target}"),
        ))
    }
}
