//! A user in the shape of Salt's `user.info`, which `user.present` also reports for a new user.

use std::collections::BTreeSet;

use brine_module_api::state::plan::Result;
use brine_sys::user::groups_of;
use serde_json::{Value as Json, json};

use crate::accounts::users;

/// Salt's names for the parts of the comment (GECOS) field, which has commas between them. The last
/// part is all the rest.
pub const COMMENT_PARTS: [&str; 5] = ["fullname", "roomnumber", "workphone", "homephone", "other"];

/// An empty map if there is no such user.
pub fn of(name: &str) -> Result<Json> {
    let Some(user) = users::find(name)? else { return Ok(json!({})) };
    let mut info = json!({
        "gid": user.gid.as_raw(),
        "groups": BTreeSet::from_iter(groups_of(&user)),
        "home": user.dir.to_string_lossy(),
        "name": user.name,
        "passwd": user.passwd.to_string_lossy(),
        "shell": user.shell.to_string_lossy(),
        "uid": user.uid.as_raw(),
    });
    let comment = user.gecos.to_string_lossy();
    let mut parts = comment.splitn(COMMENT_PARTS.len(), ',');
    for key in COMMENT_PARTS {
        info[key] = parts.next().unwrap_or_default().into();
    }
    Ok(info)
}
