//! Owners and modes.

use std::fs::Metadata;
use std::path::Path;

use brine_sys::files::At;
use brine_sys::paths::Access;
use brine_sys::user;
use nix::unistd::{Gid, Group, Uid, User};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::{Links, ResolvedPath};
use crate::arguments::Mode;
use crate::state::plan::{Result, missing_prerequisite};

#[derive(Default, Deserialize, JsonSchema)]
pub struct Owner {
    /// The owner's name or id.
    pub user: Option<String>,
    /// The group's name or id.
    pub group: Option<String>,
    /// The same as `user`.
    owner: Option<String>,
}

impl Owner {
    fn find_user(&self) -> Result<Option<(u32, Option<u32>)>> {
        let find = |name: &String| {
            let known = User::from_name(name)
                .ok()
                .flatten()
                .or_else(|| User::from_uid(Uid::from_raw(name.parse().ok()?)).ok()?);
            let ids = known
                .map(|user| (user.uid.as_raw(), Some(user.gid.as_raw())))
                .or_else(|| Some((name.parse().ok()?, None)));
            ids.ok_or_else(|| missing_prerequisite(format!("User {name} is not available.")))
        };
        self.user
            .as_ref()
            .or(self.owner.as_ref())
            .filter(|name| !name.is_empty())
            .map(find)
            .transpose()
    }

    pub fn with(&self, mode: Option<Mode>) -> Result<Access> {
        let find = |name: &String| {
            let gid = Group::from_name(name)
                .ok()
                .flatten()
                .map(|group| group.gid.as_raw())
                .or(name.parse().ok());
            gid.ok_or_else(|| missing_prerequisite(format!("Group {name} is not available.")))
        };
        let gid = self.group.as_ref().filter(|name| !name.is_empty()).map(find).transpose()?;
        Ok(Access {
            uid: self.find_user()?.map(|(uid, _)| uid),
            gid,
            mode: mode.map(|mode| mode.0),
        })
    }

    /// The user defaults to the minion's, and the group to the user's.
    pub fn in_full(&self, mode: Option<Mode>) -> Result<Access> {
        let (uid, gid) =
            self.find_user()?.unwrap_or((user::current_uid(), Some(Gid::effective().as_raw())));
        let access = self.with(mode)?;
        Ok(Access { uid: Some(uid), gid: access.gid.or(gid), ..access })
    }
}

/// As Salt's changes. With no file, all that is set. A link has no mode.
pub fn differences(wanted: Access, old: Option<&Metadata>) -> Json {
    let (has, mut changes) = (old.map(Access::of).unwrap_or_default(), json!({}));
    let mode = wanted.mode.filter(|_| !old.is_some_and(Metadata::is_symlink));
    let parts = [
        (
            "user",
            wanted.uid,
            has.uid.or(Some(user::current_uid())),
            user::name_of as fn(u32) -> String,
        ),
        ("group", wanted.gid, has.gid.or(Some(Gid::effective().as_raw())), user::group_name),
        ("mode", mode, has.mode, |mode| format!("{mode:04o}")),
    ];
    for (key, wanted, has, show) in parts {
        wanted
            .filter(|_| wanted != has)
            .into_iter()
            .for_each(|value| changes[key] = show(value).into());
    }
    changes
}

pub fn set_access(path: &Path, links: Links, access: Access) -> Result<()> {
    let set = ResolvedPath::find(path, links).and_then(|resolved| resolved.set_access(access));
    Ok(set.at("set the owner or mode of", path)?)
}
