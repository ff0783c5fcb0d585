//! `group.*`

use std::collections::BTreeSet;

use brine_module_api::arguments::{Number, Texts, Word};
use brine_module_api::state::plan::{Plan, Result, State, Step, missing_prerequisite};
use brine_module_api::state::scope::{Scope, program};
use nix::unistd::Group;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

pub fn find(name: &str) -> Result<Option<Group>> {
    Ok(Group::from_name(name)
        .map_err(|error| format!("The minion cannot look up groups: {error}."))?)
}

/// Makes a group, and sets its members.
#[derive(Deserialize, JsonSchema)]
pub struct Present {
    /// The group.
    name: Word,
    /// Its id.
    gid: Option<Number>,
    /// Take a new id from the system's range.
    #[serde(default)]
    system: bool,
    /// Another group may have the same id.
    #[serde(default)]
    non_unique: bool,
    /// All of its members.
    members: Option<Texts>,
    /// In place of `members`, users that must be among them.
    #[serde(default)]
    addusers: Texts,
    /// Users that must not.
    #[serde(default)]
    delusers: Texts,
}

impl State for Present {
    fn check(&self) -> std::result::Result<(), String> {
        let (added, removed) = (self.addusers.words()?, self.delusers.words()?);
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
        let (name, old, gid) = (&*self.name, find(&self.name)?, self.gid.map(|gid| gid.0));
        let with_gid = |program: &str| {
            Ok::<_, brine_module_api::state::plan::StateError>(
                self::program(&[program])?
                    .option("-g", gid)
                    .arg_if(self.non_unique && gid.is_some(), "-o"),
            )
        };
        let mut steps = Vec::new();
        match &old {
            None => steps.push(Step::new(
                json!({"name": name}),
                scope.work(with_gid("groupadd")?.arg_if(self.system, "-r").args([name])),
            )),
            Some(old) if gid.is_some_and(|gid| gid != i64::from(old.gid.as_raw())) => steps.push(
                Step::new(json!({"gid": gid}), scope.work(with_gid("groupmod")?.args([name]))),
            ),
            Some(_) => {}
        }
        let had: BTreeSet<String> = old.iter().flat_map(|old| old.mem.clone()).collect();
        let (added, removed) = (self.addusers.words()?, self.delusers.words()?);
        // Beside those, `members` can only be an empty list, such as a template's default.
        let given = self.members.as_ref().filter(|_| added.is_empty() && removed.is_empty());
        let mut members = given
            .map(Texts::words)
            .transpose()?
            .unwrap_or_else(|| old.iter().flat_map(|old| old.mem.clone()).collect());
        members.retain(|user| !removed.contains(user));
        members.extend(added.into_iter().filter(|user| !had.contains(user)));
        if had != members.iter().cloned().collect() {
            for user in members.iter().filter(|user| !had.contains(*user)) {
                crate::user::states::find(user)?.ok_or_else(|| {
                    missing_prerequisite(format!("User {user} is not available."))
                })?;
            }
            steps.push(Step::new(
                json!({"members": members}),
                scope.work(program(&["gpasswd"])?.args(["-M", &members.join(","), name])),
            ));
        }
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

/// Removes a group.
#[derive(Deserialize, JsonSchema)]
pub struct Absent {
    /// The group.
    name: Word,
}

impl State for Absent {
    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let name = &*self.name;
        let Some(_) = find(name)? else { return Ok(Plan::unchanged("Group not present")) };
        let step = Step::new(json!({name: ""}), scope.work(program(&["groupdel"])?.args([name])));
        Ok(Plan::of(
            step,
            format!("Group {name} is set for removal"),
            format!("Removed group {name}"),
        )
        .confirmed_by(self, scope))
    }
}
