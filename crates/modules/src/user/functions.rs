//! `user.info`

use std::collections::BTreeSet;

use brine_module_api::{Prepared, in_worker};
use brine_sys::user;
use nix::unistd::User;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

#[derive(Deserialize, JsonSchema)]
pub struct Name {
    /// The user.
    name: String,
}

pub fn info(Name { name }: Name) -> Result<Prepared, String> {
    in_worker(move |_| {
        let found = User::from_name(&name)
            .map_err(|error| format!("The minion cannot look up users: {error}."))?;
        let Some(entry) = found else { return Ok(json!({})) };
        let mut info = json!({
            "gid": entry.gid.as_raw(),
            "groups": BTreeSet::from_iter(user::groups_of(&entry)),
            "home": entry.dir.to_string_lossy(),
            "name": entry.name,
            "passwd": entry.passwd.to_string_lossy(),
            "shell": entry.shell.to_string_lossy(),
            "uid": entry.uid.as_raw(),
        });
        let gecos = entry.gecos.to_string_lossy();
        let mut parts = gecos.splitn(5, ',');
        for field in ["fullname", "roomnumber", "workphone", "homephone", "other"] {
            info[field] = parts.next().unwrap_or_default().into();
        }
        Ok(info)
    })
}
