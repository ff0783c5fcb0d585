//! Looks up users, and builds the commands that change their entries in `/etc/passwd`.

use std::path::{Path, PathBuf};

use brine_exec::{Command, Executor};
use brine_module_api::disk::{self, Access};
use brine_module_api::state::plan::{Result, missing_prerequisite};
use brine_module_api::state::scope::program;
use nix::unistd::{Gid, Uid, User};

pub fn find(name: &str) -> Result<Option<User>> {
    User::from_name(name)
        .map_err(|error| format!("The minion cannot look up users: {error}.").into())
}

/// Finds a user by name or by id. If there is none, that is a missing prerequisite.
pub fn require(name: &str) -> Result<User> {
    let by_id = || User::from_uid(Uid::from_raw(name.parse().ok()?)).ok()?;
    find(name)?
        .or_else(by_id)
        .ok_or_else(|| missing_prerequisite(format!("User {name} is not available.")))
}

/// The owner, group and mode for a file that is to belong to the user.
pub fn access(user: &User, mode: u32) -> Access {
    Access { uid: Some(user.uid.as_raw()), gid: Some(user.gid.as_raw()), mode: Some(mode) }
}

/// The settings of a user that is to be added. For a `None`, the system's default holds.
pub struct NewUser<'a> {
    pub name: &'a str,
    pub uid: Option<i64>,
    /// Another user may have the same `uid`.
    pub non_unique: bool,
    pub primary_group: Option<Gid>,
    /// Whether to make a group of the user's name. It counts only without a `primary_group`.
    pub makes_own_group: Option<bool>,
    /// The supplementary groups.
    pub groups: &'a [String],
    pub home: Option<&'a str>,
    pub makes_home: bool,
    pub shell: Option<&'a str>,
    /// The comment (GECOS) field.
    pub comment: Option<&'a str>,
    pub is_system: bool,
    /// Leave the user out of the `lastlog` and `faillog` files.
    pub skips_login_logs: bool,
}

pub fn add(user: &NewUser) -> Result<Command> {
    let makes_own_group = user.makes_own_group.filter(|_| user.primary_group.is_none());
    Ok(program(&["useradd"])?
        .option("-u", user.uid)
        .option("-g", user.primary_group)
        .args(makes_own_group.map(|wanted| if wanted { "-U" } else { "-N" }))
        .option("-G", (!user.groups.is_empty()).then(|| user.groups.join(",")))
        .option("-d", user.home)
        .option("-s", user.shell)
        .option("-c", user.comment)
        .arg_if(user.is_system, "-r")
        .arg_if(user.non_unique && user.uid.is_some(), "-o")
        .arg_if(user.skips_login_logs, "-l")
        .args([if user.makes_home { "-m" } else { "-M" }, user.name]))
}

/// One change to a user that exists.
pub enum Change<'a> {
    Uid {
        uid: i64,
        non_unique: bool,
    },
    PrimaryGroup(i64),
    /// The whole list of supplementary groups.
    Groups(&'a [String]),
    Shell(&'a str),
    /// The whole comment (GECOS) field.
    Comment(&'a str),
    /// The path of the home. No files move: [`HomeMove`] does that.
    Home(&'a Path),
}

pub fn modify(name: &str, change: Change) -> Result<Command> {
    let (flag, value) = match change {
        Change::Uid { uid, non_unique } => (if non_unique { "-ou" } else { "-u" }, uid.to_string()),
        Change::PrimaryGroup(gid) => ("-g", gid.to_string()),
        Change::Groups(groups) => ("-G", groups.join(",")),
        Change::Shell(shell) => ("-s", shell.into()),
        Change::Comment(comment) => ("-c", comment.into()),
        Change::Home(home) => ("-d", disk::name(home)),
    };
    Ok(program(&["usermod"])?.args([flag, &value, name]))
}

/// With `purge`, the user's home and mail go too. With `force`, even a user who is logged in goes.
pub fn remove(name: &str, purge: bool, force: bool) -> Result<Command> {
    Ok(program(&["userdel"])?.arg_if(purge, "-r").arg_if(force, "-f").args([name]))
}

/// Gives a user another home, and moves the files there.
pub struct HomeMove {
    new_home: PathBuf,
    command: Command,
    undo: Command,
}

impl HomeMove {
    pub fn new(user: &User, new_home: &Path) -> Result<Self> {
        Ok(Self {
            new_home: new_home.into(),
            command: program(&["usermod"])?.args(["-md", &disk::name(new_home), &user.name]),
            undo: modify(&user.name, Change::Home(&user.dir))?,
        })
    }

    /// `usermod` changes the user's entry before it moves the files. If the move fails, the entry
    /// is changed back: otherwise the next run would find nothing to do, and the files would stay.
    pub fn run(self, executor: &Executor) -> Result<()> {
        make_parent(&self.new_home)?;
        let moved = executor.check(self.command).map(drop);
        if moved.is_err() && !self.new_home.exists() {
            // The first failure is the one to report.
            let _ = executor.check(self.undo);
        }
        Ok(moved?)
    }
}

/// Makes an empty home that belongs to the user. The user is looked up now, as an earlier change
/// may have given it other ids.
pub fn make_home(name: &str, home: &Path) -> Result<()> {
    make_parent(home)?;
    disk::make_folders(home, access(&require(name)?, 0o755))
}

fn make_parent(home: &Path) -> Result<()> {
    disk::make_folders(home.parent().unwrap_or(home), Access::default())
}
