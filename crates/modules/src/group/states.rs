//! The states `group.present` and `group.absent`.

use std::collections::BTreeSet;

use brine_module_api::arguments::{Number, Texts, Word};
use brine_module_api::state::plan::{Plan, Result, State, Step, missing_prerequisite};
use brine_module_api::state::scope::Scope;
use nix::unistd::Group;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::accounts::{groups, users};

/// Makes a group, or changes the id and the members of one that exists.
#[derive(Deserialize, JsonSchema)]
pub struct Present {
    /// The group's name.
    name: Word,
    /// The group's numeric id. By default a new group gets a free one, and an existing group keeps
    /// its own.
    gid: Option<Number>,
    /// Give a new group an id from the range for system groups. Default false.
    #[serde(default)]
    system: bool,
    /// Allow `gid` to be an id that another group has. Default false.
    #[serde(default)]
    non_unique: bool,
    /// The full list of the group's members: any other user is removed from it. By default the
    /// members stay as they are.
    members: Option<Texts>,
    /// Users to add to the group, while its other members stay. It cannot be combined with
    /// `members`.
    #[serde(default)]
    addusers: Texts,
    /// Users to remove from the group, while its other members stay. It cannot be combined with
    /// `members`.
    #[serde(default)]
    delusers: Texts,
}

impl Present {
    /// The step that makes the group, or changes its id.
    fn entry_step<'a>(&self, scope: &'a Scope, old: Option<&Group>) -> Result<Option<Step<'a>>> {
        let name = &*self.name;
        let (changes, command) = match (old, self.gid.map(|gid| gid.0)) {
            (None, gid) => {
                (json!({"name": name}), groups::add(name, gid, self.non_unique, self.system)?)
            }
            (Some(old), Some(gid)) if gid != i64::from(old.gid.as_raw()) => {
                (json!({"gid": gid}), groups::set_gid(name, gid, self.non_unique)?)
            }
            (Some(_), _) => return Ok(None),
        };
        Ok(Some(Step::new(changes, scope.work(command))))
    }

    /// The members that the group is to have, given those that it has.
    fn wanted_members(&self, current: &[String]) -> Result<Vec<String>> {
        let added = self.addusers.words()?;
        let removed = self.delusers.words()?;
        // Beside `addusers` or `delusers`, `check` lets only an empty `members` pass, such as a
        // template's default. That must not empty the group.
        let mut members = match &self.members {
            Some(members) if added.is_empty() && removed.is_empty() => members.words()?,
            _ => current.to_vec(),
        };
        members.retain(|user| !removed.contains(user));
        members.extend(added.into_iter().filter(|user| !current.contains(user)));
        Ok(members)
    }

    fn members_step<'a>(&self, scope: &'a Scope, current: &[String]) -> Result<Option<Step<'a>>> {
        let members = self.wanted_members(current)?;
        if BTreeSet::from_iter(current) == BTreeSet::from_iter(&members) {
            return Ok(None);
        }
        for user in members.iter().filter(|user| !current.contains(user)) {
            if users::find(user)?.is_none() {
                return Err(missing_prerequisite(format!("User {user} is not available.")));
            }
        }
        let command = groups::set_members(&self.name, &members)?;
        Ok(Some(Step::new(json!({"members": members}), scope.work(command))))
    }
}

impl State for Present {
    fn check(&self) -> std::result::Result<(), String> {
        let added = self.addusers.words()?;
        let removed = self.delusers.words()?;
        if added.iter().any(|user| removed.contains(user)) {
            return Err("a user is in both addusers and delusers".into());
        }
        match self.members.as_ref().map(Texts::words).transpose()? {
            Some(members) if !members.is_empty() && added.len() + removed.len() > 0 => {
                Err("give either members, or addusers and delusers".into())
            }
            _ => Ok(()),
        }
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let name = &*self.name;
        let old = groups::find(name)?;
        let members = old.as_ref().map_or(&[][..], |old| &old.mem);
        let mut steps = Vec::from_iter(self.entry_step(scope, old.as_ref())?);
        steps.extend(self.members_step(scope, members)?);
        let (predicted, done) = match old {
            None => (format!("Group {name} set to be added"), format!("New group {name} created")),
            Some(_) => {
                (format!("Group {name} is set to be changed"), format!("Updated group {name}"))
            }
        };
        Ok(Plan::unchanged(format!("Group {name} is present and up to date"))
            .or(steps, predicted, done)
            .confirmed_by(self, scope))
    }
}

/// Removes a group, if it exists.
#[derive(Deserialize, JsonSchema)]
pub struct Absent {
    /// The group's name.
    name: Word,
}

impl State for Absent {
    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let name = &*self.name;
        if groups::find(name)?.is_none() {
            return Ok(Plan::unchanged("Group not present"));
        }
        let step = Step::new(json!({name: ""}), scope.work(groups::remove(name)?));
        Ok(Plan::of(
            step,
            format!("Group {name} is set for removal"),
            format!("Removed group {name}"),
        )
        .confirmed_by(self, scope))
    }
}
