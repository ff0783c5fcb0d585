//! Users and groups. These look-ups go through NSS, and may block.

use std::ffi::CString;
use std::path::PathBuf;

use nix::sys::prctl;
use nix::unistd::{
    Gid, Group, Uid, User, getegid, geteuid, getgrouplist, setegid, seteuid, setgid, setgroups,
    setuid,
};

#[derive(Debug, thiserror::Error)]
pub enum UserError {
    #[error("There is no user {0:?} on this minion.")]
    NoUser(String),
    #[error("There is no group {0:?} on this minion.")]
    NoGroup(String),
    #[error("The minion does not run as root, so it cannot use another user or group.")]
    NotRoot,
    #[error("The minion cannot look up users and groups: {0}.")]
    LookUp(#[from] nix::Error),
}

/// The ids that a launched program takes.
#[derive(Clone)]
pub struct Credentials {
    pub uid: Uid,
    pub gid: Gid,
    pub groups: Vec<Gid>,
}

impl Credentials {
    /// Gives this process these ids permanently.
    pub fn assume(&self) -> nix::Result<()> {
        keeping_death_signal(|| {
            setgroups(&self.groups)?;
            setgid(self.gid)?;
            setuid(self.uid)
        })
    }

    /// Makes this process act with these ids, until [`regain_root`].
    pub fn borrow(&self) -> nix::Result<()> {
        keeping_death_signal(|| {
            setgroups(&self.groups)?;
            setegid(self.gid)?;
            seteuid(self.uid)
        })
    }
}

/// Undoes [`Credentials::borrow`] for the user id.
pub fn regain_root() -> nix::Result<()> {
    keeping_death_signal(|| seteuid(Uid::from_raw(0)))
}

/// Changes ids, and restores the parent-death signal, which the kernel clears at each such change.
fn keeping_death_signal(change: impl FnOnce() -> nix::Result<()>) -> nix::Result<()> {
    let death_signal = prctl::get_pdeathsig()?;
    change()?;
    prctl::set_pdeathsig(death_signal)
}

/// The user as whom a command runs.
pub struct Account {
    pub name: String,
    pub home: PathBuf,
    pub shell: PathBuf,
    /// `None` if the command keeps this process's ids.
    pub credentials: Option<Credentials>,
}

impl Account {
    /// `user` defaults to this process's, and `group` to the user's. Each is a name or a number.
    pub fn resolve(user: Option<&str>, group: Option<&str>) -> Result<Self, UserError> {
        let entry = match user {
            Some(name) => Some(find_user(name)?),
            // In a container, the minion's own uid may have no entry.
            None => User::from_uid(geteuid()).ok().flatten(),
        };
        let (uid, own_gid) =
            entry.as_ref().map_or((geteuid(), getegid()), |user| (user.uid, user.gid));
        let gid = group.map(find_group).transpose()?;

        let credentials = if geteuid().is_root() && (user.is_some() || group.is_some()) {
            let mut groups = match entry.as_ref().and_then(|user| CString::new(&*user.name).ok()) {
                Some(name) => getgrouplist(&name, own_gid)?,
                None => vec![own_gid],
            };
            groups.extend(gid.filter(|gid| !groups.contains(gid)));
            Some(Credentials { uid, gid: gid.unwrap_or(own_gid), groups })
        } else if uid == geteuid() && gid.is_none_or(|gid| gid == getegid()) {
            None
        } else {
            return Err(UserError::NotRoot);
        };

        let (name, home, shell) = match entry {
            Some(user) => (user.name, user.dir, user.shell),
            None => (uid.to_string(), "/".into(), "/bin/sh".into()),
        };
        Ok(Self { name, home, shell, credentials })
    }
}

fn find_user(name: &str) -> Result<User, UserError> {
    let user = match (User::from_name(name)?, name.parse()) {
        (None, Ok(uid)) => User::from_uid(Uid::from_raw(uid))?,
        (user, _) => user,
    };
    user.ok_or_else(|| UserError::NoUser(name.into()))
}

fn find_group(name: &str) -> Result<Gid, UserError> {
    let group = match (Group::from_name(name)?, name.parse()) {
        (None, Ok(gid)) => Group::from_gid(Gid::from_raw(gid))?,
        (group, _) => group,
    };
    group.map(|group| group.gid).ok_or_else(|| UserError::NoGroup(name.into()))
}

pub fn current_uid() -> u32 {
    geteuid().as_raw()
}

/// The user's name, or else the number.
pub fn name_of(uid: u32) -> String {
    User::from_uid(Uid::from_raw(uid))
        .ok()
        .flatten()
        .map_or_else(|| uid.to_string(), |user| user.name)
}

/// The names of the user's groups, the primary one too.
pub fn group_names(uid: u32) -> Vec<String> {
    User::from_uid(Uid::from_raw(uid)).ok().flatten().as_ref().map(groups_of).unwrap_or_default()
}

pub fn groups_of(user: &User) -> Vec<String> {
    let groups = CString::new(&*user.name).ok().and_then(|name| getgrouplist(&name, user.gid).ok());
    groups.into_iter().flatten().map(|gid| group_name(gid.as_raw())).collect()
}

/// The group's name, or else the number.
pub fn group_name(gid: u32) -> String {
    Group::from_gid(Gid::from_raw(gid))
        .ok()
        .flatten()
        .map_or_else(|| gid.to_string(), |group| group.name)
}
