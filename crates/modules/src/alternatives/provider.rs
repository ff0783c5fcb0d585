//! Reads and changes groups of alternatives, through `update-alternatives` or Red Hat's
//! `alternatives`.

use std::fs;

use brine_exec::{Command, Executor};
use brine_module_api::disk;
use brine_module_api::state::plan::Result;
use brine_module_api::state::scope::program;

/// What `--display` says of one path in a group.
pub struct Status {
    /// `None` if the path is not registered in the group.
    pub priority: Option<i64>,
    /// The group's target was chosen by hand, and does not follow the priorities.
    pub is_manual: bool,
}

fn tool() -> Result<Command> {
    Ok(program(&["update-alternatives", "alternatives"])?.env("LC_ALL", "C"))
}

pub fn status(executor: &Executor, group: &str, path: &str) -> Result<Status> {
    let shown = executor.run(tool()?.args(["--display", group]))?.stdout;
    let line = shown.lines().find(|line| {
        line.strip_prefix(path)
            .is_some_and(|rest| rest.starts_with(" - ") && rest.contains("priority"))
    });
    let is_manual = shown
        .lines()
        .next()
        .is_some_and(|first| first.ends_with("manual mode") || first.ends_with("manual."));
    let priority = line.and_then(|line| line.rsplit(' ').next()?.parse().ok());
    Ok(Status { priority, is_manual })
}

/// The path that the group points at now.
pub fn current_target(group: &str) -> Option<String> {
    fs::read_link(format!("/etc/alternatives/{group}")).ok().map(|target| disk::name(&target))
}

/// Whether `link` is the group's link. If a real file is in its place, update-alternatives only
/// warns.
pub fn is_linked(group: &str, link: &str) -> bool {
    fs::read_link(link).is_ok_and(|target| target.ends_with(group))
}

pub fn install_command(group: &str, link: &str, path: &str, priority: i64) -> Result<Command> {
    Ok(tool()?.args(["--install", link, group, path, &priority.to_string()]))
}

pub fn set_command(group: &str, path: &str) -> Result<Command> {
    Ok(tool()?.args(["--set", group, path]))
}
