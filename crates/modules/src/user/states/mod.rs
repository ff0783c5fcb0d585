//! `user.*`, through `useradd` and its kin.

mod home;
mod password;

use std::collections::BTreeMap;
use std::path::Path;

use brine_module_api::arguments::{Line, Number, Texts, Word, yes};
use brine_module_api::disk::Access;
use brine_module_api::state::footprint::Footprint;
use brine_module_api::state::plan::{Plan, Result, State, Step, missing_prerequisite};
use brine_module_api::state::scope::{Scope, program};
use brine_sys::user::{group_name, groups_of};
use nix::unistd::{Gid, Group, Uid, User};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::group::states;
use password::Password;

pub fn find(name: &str) -> Result<Option<User>> {
    Ok(User::from_name(name)
        .map_err(|error| format!("The minion cannot look up users: {error}."))?)
}

pub fn require(name: &str) -> Result<User> {
    let by_id = || User::from_uid(Uid::from_raw(name.parse().ok()?)).ok()?;
    find(name)?
        .or_else(by_id)
        .ok_or_else(|| missing_prerequisite(format!("User {name} is not available.")))
}

pub fn access(user: &User, mode: u32) -> Access {
    Access { uid: Some(user.uid.as_raw()), gid: Some(user.gid.as_raw()), mode: Some(mode) }
}

/// Makes a user, or changes one. What is not given stays as it is.
#[derive(Deserialize, JsonSchema)]
pub struct Present {
    /// The user.
    name: Word,
    /// Its id.
    uid: Option<Number>,
    /// Its primary group's name or id.
    gid: Option<Word>,
    /// Whether a new user gets a group of its own name. Default: the system's setting.
    usergroup: Option<bool>,
    /// All of its other groups.
    groups: Option<Texts>,
    /// Further groups, as far as they exist.
    optional_groups: Option<Texts>,
    /// If false, it stays in groups that are not listed.
    #[serde(default = "yes")]
    remove_groups: bool,
    /// Its home.
    home: Option<Line>,
    /// Make the home. Default true.
    #[serde(default = "yes")]
    createhome: bool,
    /// When the home changes, move its files.
    #[serde(default)]
    persist_home: bool,
    /// Its login shell.
    shell: Option<Line>,
    /// Take a new id from the system's range.
    #[serde(default)]
    system: bool,
    /// If false, another user may have the same id.
    #[serde(default = "yes")]
    unique: bool,
    /// Leave a new user out of the `lastlog` and `faillog` files.
    #[serde(default)]
    nologinit: bool,
    /// Without it, another `uid` is a failure, since files keep the old one.
    #[serde(default)]
    allow_uid_change: bool,
    /// The same for `gid`.
    #[serde(default)]
    allow_gid_change: bool,
    /// The first part of its comment field.
    fullname: Option<Line>,
    /// The second.
    roomnumber: Option<Line>,
    /// The third.
    workphone: Option<Line>,
    /// The fourth.
    homephone: Option<Line>,
    /// The rest.
    other: Option<Line>,
    #[serde(flatten)]
    password: Password,
}

impl Present {
    /// The comment field, if it is to change, and Salt's changes.
    fn comment(&self, old: &str) -> Option<(String, Json)> {
        let given = [
            ("fullname", &self.fullname),
            ("roomnumber", &self.roomnumber),
            ("workphone", &self.workphone),
            ("homephone", &self.homephone),
            ("other", &self.other),
        ];
        let (mut had, mut changes) = (old.splitn(5, ','), json!({}));
        let parts = given.map(|(name, new)| {
            let had = had.next().unwrap_or_default();
            new.as_deref()
                .filter(|new| *new != had)
                .inspect(|new| changes[name] = (*new).into())
                .unwrap_or(had)
        });
        let new = parts.join(",").trim_end_matches(',').to_owned();
        (changes != json!({})).then_some((new, changes))
    }

    /// Commas divide the comment field, so only its last part can hold one. As in Salt, that fails
    /// this state, and does not stop the run.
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
        let by_number = || Group::from_gid(Gid::from_raw(name.parse().ok()?)).ok()?;
        Ok(Some(
            states::find(name)?
                .or_else(by_number)
                .ok_or_else(|| missing_prerequisite(format!("Group {name} is not available.")))?
                .gid,
        ))
    }

    /// `None` if its groups are to stay as they are.
    fn wanted_groups(&self) -> Result<Option<Vec<String>>> {
        let mut wanted = Vec::new();
        for (list, is_required) in [(&self.groups, true), (&self.optional_groups, false)] {
            for name in list.as_ref().map(Texts::words).transpose()?.unwrap_or_default() {
                match states::find(&name)? {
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
        // By id, since two names may have one.
        let by_id = |names: Vec<String>| -> Result<BTreeMap<u32, Group>> {
            let found = names.iter().map(|name| states::find(name)).collect::<Result<Vec<_>>>()?;
            let others = found.into_iter().flatten().filter(|group| group.gid != primary);
            Ok(others.map(|group| (group.gid.as_raw(), group)).collect())
        };
        let mut had = by_id(groups_of(old))?;
        let mut wanted = if self.remove_groups { BTreeMap::new() } else { had.clone() };
        wanted.extend(by_id(named)?);
        // The user leaves its former primary group, unless that lists it as a member.
        had.retain(|_, group| group.gid != old.gid || group.mem.contains(&old.name));
        let is_same = wanted.keys().eq(had.keys());
        let mut names: Vec<String> = wanted.into_values().map(|group| group.name).collect();
        names.sort();
        Ok((!is_same).then_some(names))
    }

    fn creation<'a>(&'a self, scope: &'a Scope) -> Result<Step<'a>> {
        let (name, mut groups) = (&*self.name, self.wanted_groups()?.unwrap_or_default());
        // Otherwise useradd would fail to make a group that exists.
        let own =
            states::find(name)?.filter(|_| self.usergroup != Some(false)).map(|group| group.gid);
        let gid = self.primary_group()?.or(own);
        // As in Salt, its primary group lists it as a member only beside other groups.
        if gid.is_some_and(|gid| groups == [group_name(gid.as_raw())]) {
            groups.clear();
        }
        let command = (program(&["useradd"])?
            .option("-u", self.uid.map(|uid| uid.0))
            .option("-g", gid))
        .args(
            self.usergroup.filter(|_| gid.is_none()).map(|wanted| if wanted { "-U" } else { "-N" }),
        )
        .option("-G", (!groups.is_empty()).then(|| groups.join(",")))
        .option("-d", self.home.as_ref())
        .option("-s", self.shell.as_ref())
        .option("-c", self.comment("").map(|(text, _)| text))
        .arg_if(self.system, "-r")
        .arg_if(!self.unique && self.uid.is_some(), "-o")
        .arg_if(self.nologinit, "-l")
        .args([if self.createhome { "-m" } else { "-M" }, name]);
        Ok(Step::open(json!({"name": name}), move |report| {
            scope.check(command)?;
            report.add(scope.call("user.info", json!({"name": name}))?);
            Ok(())
        }))
    }

    fn changes<'a>(&'a self, scope: &'a Scope, old: &User) -> Result<Vec<Step<'a>>> {
        let (name, mut steps) = (&*self.name, Vec::new());
        let mut modify = |changes: Json, words: &[&str]| {
            program(&["usermod"]).map(|command| {
                steps.push(Step::new(
                    changes,
                    scope.work(command.args(words.iter().copied()).args([name])),
                ))
            })
        };
        let uid = self.uid.map(|uid| uid.0).filter(|uid| *uid != i64::from(old.uid.as_raw()));
        let gid = self
            .primary_group()?
            .map(|gid| i64::from(gid.as_raw()))
            .filter(|gid| *gid != i64::from(old.gid.as_raw()));
        for (key, flag, new, is_allowed) in [
            ("uid", if self.unique { "-u" } else { "-ou" }, uid, self.allow_uid_change),
            ("gid", "-g", gid, self.allow_gid_change),
        ] {
            match new {
                Some(new) if is_allowed => modify(json!({key: new}), &[flag, &new.to_string()])?,
                Some(new) => return Err(format!("Changing the {key} to {new} is not permitted, as files keep the old one: set allow_{key}_change to True.").into()),
                None => {}
            }
        }
        if let Some(groups) = self.new_groups(old)? {
            modify(json!({"groups": groups}), &["-G", &groups.join(",")])?;
        }
        if let Some(shell) = self.shell.as_deref().filter(|shell| Path::new(shell) != old.shell) {
            modify(json!({"shell": shell}), &["-s", shell])?;
        }
        if let Some((text, changes)) = self.comment(&old.gecos.to_string_lossy()) {
            modify(changes, &["-c", &text])?;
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

impl State for Present {
    fn footprint(&self, _: &Scope, _: &Path) -> Result<Vec<Footprint>> {
        Ok(find(&self.name)?.map(|user| Footprint::Named(user.dir)).into_iter().collect())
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
        let (mut steps, predicted, done) = match find(name)? {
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

/// Removes a user.
#[derive(Deserialize, JsonSchema)]
pub struct Absent {
    /// The user.
    name: Word,
    /// Remove its home and its mail too.
    #[serde(default)]
    purge: bool,
    /// Even if it is logged in.
    #[serde(default)]
    force: bool,
}

impl State for Absent {
    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let name = &*self.name;
        let Some(_) = find(name)? else {
            return Ok(Plan::unchanged(format!("User {name} is not present")));
        };
        let command =
            program(&["userdel"])?.arg_if(self.purge, "-r").arg_if(self.force, "-f").args([name]);
        let step = Step::new(json!({name: "removed"}), scope.work(command));
        Ok(Plan::of(step, format!("User {name} set for removal"), format!("Removed user {name}"))
            .confirmed_by(self, scope))
    }
}
