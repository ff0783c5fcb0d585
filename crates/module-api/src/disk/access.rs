//! The owner and mode of a file: the arguments that give them, and how to compare and set them.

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

/// The `user` and `group` arguments, which all states that make files share.
#[derive(Default, Deserialize, JsonSchema)]
pub struct Owner {
    /// The user that is to own the files, as a name or a uid. By default no owner is enforced,
    /// except that `file.copy` and `file.symlink` use the minion's user.
    pub user: Option<String>,
    /// The group that is to own the files, as a name or a gid. By default no group is enforced,
    /// except that `file.copy` and `file.symlink` use the owner's primary group.
    pub group: Option<String>,
    /// The owner's name or uid, as an alias of `user`. It is ignored if `user` is given.
    owner: Option<String>,
}

struct UserIds {
    uid: u32,
    /// `None` for a uid that has no account.
    primary_gid: Option<u32>,
}

fn find_user(name: &str) -> Result<UserIds> {
    let given_uid: Option<u32> = name.parse().ok();
    let by_uid = || User::from_uid(Uid::from_raw(given_uid?)).ok()?;
    match (User::from_name(name).ok().flatten().or_else(by_uid), given_uid) {
        (Some(user), _) => {
            Ok(UserIds { uid: user.uid.as_raw(), primary_gid: Some(user.gid.as_raw()) })
        }
        (None, Some(uid)) => Ok(UserIds { uid, primary_gid: None }),
        (None, None) => Err(missing_prerequisite(format!("User {name} is not available."))),
    }
}

fn find_group(name: &str) -> Result<u32> {
    let group = Group::from_name(name).ok().flatten();
    let gid = group.map(|group| group.gid.as_raw()).or(name.parse().ok());
    gid.ok_or_else(|| missing_prerequisite(format!("Group {name} is not available.")))
}

impl Owner {
    fn user_ids(&self) -> Result<Option<UserIds>> {
        let name = self.user.as_deref().or(self.owner.as_deref());
        name.filter(|name| !name.is_empty()).map(find_user).transpose()
    }

    /// Looks up the ids, and pairs them with `mode`. A user or group that is not given stays unset.
    pub fn with(&self, mode: Option<Mode>) -> Result<Access> {
        let group = self.group.as_deref().filter(|name| !name.is_empty());
        let gid = group.map(find_group).transpose()?;
        let uid = self.user_ids()?.map(|user| user.uid);
        Ok(Access { uid, gid, mode: mode.map(|mode| mode.0) })
    }

    /// Like [`with`](Self::with), but the user defaults to the minion's, and the group to the
    /// user's primary group.
    pub fn or_minion_user(&self, mode: Option<Mode>) -> Result<Access> {
        let minion_user =
            UserIds { uid: user::current_uid(), primary_gid: Some(Gid::effective().as_raw()) };
        let user = self.user_ids()?.unwrap_or(minion_user);
        let access = self.with(mode)?;
        Ok(Access { uid: Some(user.uid), gid: access.gid.or(user.primary_gid), ..access })
    }
}

/// The parts of `wanted` that the file `old` lacks, in the form of Salt's changes. With no file,
/// `wanted` is compared with the minion's own user and group. A link has no mode to compare.
pub fn differences(wanted: Access, old: Option<&Metadata>) -> Json {
    let current = old.map(Access::of).unwrap_or_default();
    let mut changes = json!({});
    if let Some(uid) = wanted.uid
        && uid != current.uid.unwrap_or_else(user::current_uid)
    {
        changes["user"] = user::name_of(uid).into();
    }
    if let Some(gid) = wanted.gid
        && gid != current.gid.unwrap_or_else(|| Gid::effective().as_raw())
    {
        changes["group"] = user::group_name(gid).into();
    }
    if let Some(mode) = wanted.mode
        && Some(mode) != current.mode
        && !old.is_some_and(Metadata::is_symlink)
    {
        changes["mode"] = format!("{mode:04o}").into();
    }
    changes
}

pub fn set_access(path: &Path, links: Links, access: Access) -> Result<()> {
    let set = ResolvedPath::find(path, links).and_then(|resolved| resolved.set_access(access));
    Ok(set.at("set the owner or mode of", path)?)
}
