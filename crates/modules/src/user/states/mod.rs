//! The states `user.present` and `user.absent`.

mod home;
mod password;

use std::collections::BTreeMap;
use std::path::Path;

use brine_module_api::arguments::{Line, Number, Texts, Word, yes};
use brine_module_api::state::footprint::Footprint;
use brine_module_api::state::plan::{Plan, Result, State, Step, missing_prerequisite};
use brine_module_api::state::scope::Scope;
use brine_sys::user::{group_name, groups_of};
use nix::unistd::{Gid, Group, User};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::info::{self, COMMENT_PARTS};
use crate::accounts::groups;
use crate::accounts::users::{self, Change, NewUser};
use password::Password;

/// Makes a user, or changes one that exists. A setting that is not given stays as it is, and for a
/// new user has the system's default.
#[derive(Deserialize, JsonSchema)]
pub struct Present {
    /// The user's name.
    name: Word,
    /// The user's numeric id. To change that of an existing user, set `allow_uid_change` too.
    uid: Option<Number>,
    /// The name or the id of the user's primary group, which must exist. To change that of an
    /// existing user, set `allow_gid_change` too.
    gid: Option<Word>,
    /// Whether a new user without `gid` gets a primary group of the user's own name. Default: the
    /// system's setting.
    usergroup: Option<bool>,
    /// The user's supplementary groups, as a list or with commas between them. Each must exist. The
    /// user leaves all others, unless `remove_groups` is false.
    groups: Option<Texts>,
    /// Supplementary groups like those of `groups`, except that one which does not exist is
    /// skipped.
    optional_groups: Option<Texts>,
    /// If false, the user stays in groups that neither `groups` nor `optional_groups` lists.
    /// Default true.
    #[serde(default = "yes")]
    remove_groups: bool,
    /// The path of the user's home folder.
    home: Option<Line>,
    /// Make the home folder if it is missing. Default true.
    #[serde(default = "yes")]
    createhome: bool,
    /// When `home` changes, move the old home's files there. The new folder must not exist yet.
    /// Default false.
    #[serde(default)]
    persist_home: bool,
    /// The path of the user's login shell.
    shell: Option<Line>,
    /// Make a new user a system account, with an id from the range for those. Default false.
    #[serde(default)]
    system: bool,
    /// If false, `uid` may be an id that another user has. Default true.
    #[serde(default = "yes")]
    unique: bool,
    /// Leave a new user out of the `lastlog` and `faillog` files. Default false.
    #[serde(default)]
    nologinit: bool,
    /// Let `uid` change an existing user's id. By default the state fails instead, since files keep
    /// the old id.
    #[serde(default)]
    allow_uid_change: bool,
    /// Let `gid` change an existing user's primary group. By default the state fails instead, since
    /// files keep the old group.
    #[serde(default)]
    allow_gid_change: bool,
    /// The user's full name: the first part of the comment (GECOS) field. It may hold no comma.
    fullname: Option<Line>,
    /// The user's room number: the second part of the comment field. It may hold no comma.
    roomnumber: Option<Line>,
    /// The user's work phone number: the third part of the comment field. It may hold no comma.
    workphone: Option<Line>,
    /// The user's home phone number: the fourth part of the comment field. It may hold no comma.
    homephone: Option<Line>,
    /// The rest of the comment field, after its fourth part. It may hold commas.
    other: Option<Line>,
    #[serde(flatten)]
    password: Password,
}

impl Present {
    /// The new comment (GECOS) field and Salt's changes for it, if any of its parts is to change.
    fn comment(&self, old: &str) -> Option<(String, Json)> {
        let given =
            [&self.fullname, &self.roomnumber, &self.workphone, &self.homephone, &self.other];
        let mut old_parts = old.splitn(COMMENT_PARTS.len(), ',');
        let mut parts = Vec::new();
        let mut changes = json!({});
        for (key, given) in COMMENT_PARTS.into_iter().zip(given) {
            let old_part = old_parts.next().unwrap_or_default();
            let part = given.as_deref().unwrap_or(old_part);
            if part != old_part {
                changes[key] = part.into();
            }
            parts.push(part);
        }
        let new = parts.join(",").trim_end_matches(',').to_owned();
        (changes != json!({})).then_some((new, changes))
    }

    /// Commas divide the comment field, so only its last part can hold one. This is checked while
    /// planning, so that, as in Salt, it fails only this state and not the whole run.
    fn check_commas(&self) -> Result<()> {
        let parts = [&self.fullname, &self.roomnumber, &self.workphone, &self.homephone];
        match parts.into_iter().flatten().find(|part| part.contains(',')) {
            Some(part) => Err(format!(
                "Unsupported char ',' in {part}: it divides the parts of the comment field."
            )
            .into()),
            None => Ok(()),
        }
    }

    fn primary_group(&self) -> Result<Option<Gid>> {
        let Some(name) = self.gid.as_deref() else { return Ok(None) };
        Ok(Some(groups::require(name)?.gid))
    }

    /// The existing groups that `groups` and `optional_groups` name. `None` if neither is given.
    fn wanted_groups(&self) -> Result<Option<Vec<String>>> {
        let mut wanted = Vec::new();
        for (list, is_required) in [(&self.groups, true), (&self.optional_groups, false)] {
            for name in list.as_ref().map(Texts::words).transpose()?.unwrap_or_default() {
                match groups::find(&name)? {
                    Some(_) => wanted.push(name),
                    None if is_required => {
                        return Err(missing_prerequisite(format!(
                            "The following group(s) are not present: {name}"
                        )));
                    }
                    None => {}
                }
            }
        }
        Ok((self.groups.is_some() || self.optional_groups.is_some()).then_some(wanted))
    }

    /// All of the user's supplementary groups, if they are to change. The former primary group is
    /// among them only if the state names it, or with `remove_groups: False`.
    fn new_groups(&self, old: &User) -> Result<Option<Vec<String>>> {
        let Some(named) = self.wanted_groups()? else { return Ok(None) };
        let primary = self.primary_group()?.unwrap_or(old.gid);
        // Groups are compared by id, since two names may share an id.
        let by_id = |names: Vec<String>| -> Result<BTreeMap<u32, Group>> {
            let found = names.iter().map(|name| groups::find(name)).collect::<Result<Vec<_>>>()?;
            let others = found.into_iter().flatten().filter(|group| group.gid != primary);
            Ok(others.map(|group| (group.gid.as_raw(), group)).collect())
        };
        let mut current = by_id(groups_of(old))?;
        let mut wanted = if self.remove_groups { BTreeMap::new() } else { current.clone() };
        wanted.extend(by_id(named)?);
        // The former primary group is a supplementary one now only if it lists the user as a
        // member.
        current.retain(|_, group| group.gid != old.gid || group.mem.contains(&old.name));
        let is_same = wanted.keys().eq(current.keys());
        let mut names: Vec<String> = wanted.into_values().map(|group| group.name).collect();
        names.sort();
        Ok((!is_same).then_some(names))
    }

    /// The step that adds the user.
    fn creation<'a>(&'a self, scope: &'a Scope) -> Result<Step<'a>> {
        let name = &*self.name;
        let mut other_groups = self.wanted_groups()?.unwrap_or_default();
        // If a group has the user's name, use it: `useradd` would try to make it, and fail.
        let own_group = groups::find(name)?.filter(|_| self.usergroup != Some(false));
        let primary_group = self.primary_group()?.or(own_group.map(|group| group.gid));
        // As in Salt, the primary group lists the user as a member only if `groups` has others too.
        if primary_group.is_some_and(|gid| other_groups == [group_name(gid.as_raw())]) {
            other_groups.clear();
        }
        let comment = self.comment("").map(|(text, _)| text);
        let command = users::add(&NewUser {
            name,
            uid: self.uid.map(|uid| uid.0),
            non_unique: !self.unique,
            primary_group,
            makes_own_group: self.usergroup,
            groups: &other_groups,
            home: self.home.as_deref(),
            makes_home: self.createhome,
            shell: self.shell.as_deref(),
            comment: comment.as_deref(),
            is_system: self.system,
            skips_login_logs: self.nologinit,
        })?;
        Ok(Step::reporting(json!({"name": name}), move |report| {
            scope.check(command)?;
            report.add(info::of(name)?);
            Ok(())
        }))
    }

    /// The steps that change a user who exists, apart from the password.
    fn changes<'a>(&'a self, scope: &'a Scope, old: &User) -> Result<Vec<Step<'a>>> {
        let modify = |changes: Json, change: Change| {
            users::modify(&self.name, change).map(|command| Step::new(changes, scope.work(command)))
        };
        let uid = self.uid.map(|uid| uid.0).filter(|uid| *uid != i64::from(old.uid.as_raw()));
        let gid = self.primary_group()?.filter(|gid| *gid != old.gid);

        let mut steps = Vec::new();
        if let Some(uid) = uid {
            check_id_change("uid", uid, self.allow_uid_change)?;
            steps.push(modify(json!({"uid": uid}), Change::Uid { uid, non_unique: !self.unique })?);
        }
        if let Some(gid) = gid.map(|gid| i64::from(gid.as_raw())) {
            check_id_change("gid", gid, self.allow_gid_change)?;
            steps.push(modify(json!({"gid": gid}), Change::PrimaryGroup(gid))?);
        }
        if let Some(groups) = self.new_groups(old)? {
            steps.push(modify(json!({"groups": groups}), Change::Groups(&groups))?);
        }
        if let Some(shell) = self.shell.as_deref().filter(|shell| Path::new(shell) != old.shell) {
            steps.push(modify(json!({"shell": shell}), Change::Shell(shell))?);
        }
        if let Some((text, changes)) = self.comment(&old.gecos.to_string_lossy()) {
            steps.push(modify(changes, Change::Comment(&text))?);
        }
        let home = self.home.as_deref().map(Path::new);
        if let Some(new) = home.filter(|home| *home != old.dir) {
            steps.push(home::change(scope, old, new, self.persist_home)?);
        }
        if self.createhome {
            steps.extend(home::creation(old, home));
        }
        Ok(steps)
    }
}

/// `key` is `uid` or `gid`.
fn check_id_change(key: &str, new: i64, is_allowed: bool) -> Result<()> {
    if is_allowed {
        return Ok(());
    }
    Err(format!("Changing the {key} to {new} is not permitted, as files keep the old one: set allow_{key}_change to True.").into())
}

impl State for Present {
    fn footprint(&self, _: &Scope, _: &Path) -> Result<Vec<Footprint>> {
        Ok(users::find(&self.name)?.map(|user| Footprint::Named(user.dir)).into_iter().collect())
    }

    fn check(&self) -> std::result::Result<(), String> {
        [&self.groups, &self.optional_groups]
            .into_iter()
            .flatten()
            .try_for_each(|list| list.words().map(drop))
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        self.check_commas()?;
        let name = &*self.name;
        let (mut steps, predicted, done) = match users::find(name)? {
            None => (
                vec![self.creation(scope)?],
                format!("User {name} set to be added"),
                format!("New user {name} created"),
            ),
            Some(old) => (
                self.changes(scope, &old)?,
                format!("User {name} is set to be changed"),
                format!("Updated user {name}"),
            ),
        };
        steps.extend(self.password.steps(scope, name)?);
        Ok(Plan::unchanged(format!("User {name} is present and up to date"))
            .or(steps, predicted, done)
            .confirmed_by(self, scope))
    }
}

/// Removes a user, if there is one of that name.
#[derive(Deserialize, JsonSchema)]
pub struct Absent {
    /// The user's name.
    name: Word,
    /// Remove the user's home folder and mail too. Default false.
    #[serde(default)]
    purge: bool,
    /// Remove the user even while logged in, as `userdel -f` does. Default false.
    #[serde(default)]
    force: bool,
}

impl State for Absent {
    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let name = &*self.name;
        if users::find(name)?.is_none() {
            return Ok(Plan::unchanged(format!("User {name} is not present")));
        }
        let command = users::remove(name, self.purge, self.force)?;
        let step = Step::new(json!({name: "removed"}), scope.work(command));
        Ok(Plan::of(step, format!("User {name} set for removal"), format!("Removed user {name}"))
            .confirmed_by(self, scope))
    }
}
