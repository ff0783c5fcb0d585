//! Looks up groups, and builds the commands that change them.

use brine_exec::Command;
use brine_module_api::state::plan::{Result, missing_prerequisite};
use brine_module_api::state::scope::program;
use nix::unistd::{Gid, Group};

pub fn find(name: &str) -> Result<Option<Group>> {
    Group::from_name(name)
        .map_err(|error| format!("The minion cannot look up groups: {error}.").into())
}

/// Finds a group by its name or its id. If there is none, that is a missing prerequisite.
pub fn require(name: &str) -> Result<Group> {
    let by_id = || Group::from_gid(Gid::from_raw(name.parse().ok()?)).ok()?;
    find(name)?
        .or_else(by_id)
        .ok_or_else(|| missing_prerequisite(format!("Group {name} is not available.")))
}

/// With no `gid`, `groupadd` picks one: from the system's range if `is_system`.
pub fn add(name: &str, gid: Option<i64>, non_unique: bool, is_system: bool) -> Result<Command> {
    Ok(program(&["groupadd"])?
        .option("-g", gid)
        .arg_if(non_unique && gid.is_some(), "-o")
        .arg_if(is_system, "-r")
        .args([name]))
}

pub fn set_gid(name: &str, gid: i64, non_unique: bool) -> Result<Command> {
    Ok(program(&["groupmod"])?.option("-g", Some(gid)).arg_if(non_unique, "-o").args([name]))
}

/// Replaces the whole list of members.
pub fn set_members(name: &str, members: &[String]) -> Result<Command> {
    Ok(program(&["gpasswd"])?.args(["-M", &members.join(","), name]))
}

pub fn remove(name: &str) -> Result<Command> {
    Ok(program(&["groupdel"])?.args([name]))
}
