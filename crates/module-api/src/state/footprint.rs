//! The paths that a state manages. `clean` keeps those of the states that it requires.

use std::fs;
use std::path::{Path, PathBuf};

use super::plan::Result;
use super::scope::Scope;
use super::task::Task;
use crate::types::HostPath;

/// What a link on the way, or at the end, points at is managed too.
pub enum Footprint {
    /// This path alone. Of a folder, not its contents.
    Entry(PathBuf),
    /// This path and all under it, as the state has put its contents there.
    Tree(PathBuf),
    /// A path that the state only makes. It counts as a tree inside the folder that is cleaned. If
    /// it is that folder, or holds it, it says nothing about what belongs there.
    Named(PathBuf),
}

/// Of a state that the one in `scope` requires. What its `creates` names is part of it.
pub fn of_required(task: &Task, scope: &Scope, within: &Path) -> Result<Vec<Footprint>> {
    let its_scope = Scope {
        executor: scope.executor.clone(),
        chunk: &task.chunk,
        saltenv: task.saltenv(),
        variables: &task.variables,
        required: Vec::new(),
        changed: Vec::new(),
        ..*scope
    };
    let state = task.state.as_ref().map_err(String::clone)?;
    let mut footprint = state.footprint(&its_scope, within)?;
    let created = task.common.creates.0.iter().map(PathBuf::from).filter(|it| it.is_absolute());
    footprint.extend(created.map(Footprint::Named));
    Ok(footprint)
}

/// For the many states whose `name` is the path that they manage.
pub fn of_name(scope: &Scope) -> Vec<Footprint> {
    let path = HostPath::try_from(scope.chunk.name.clone()).ok().and_then(|it| it.plain().ok());
    path.map(Footprint::Named).into_iter().collect()
}

/// Whether both exist, and one holds the other.
pub fn overlap(one: &Path, other: &Path) -> bool {
    match (fs::canonicalize(one), fs::canonicalize(other)) {
        (Ok(one), Ok(other)) => one.starts_with(&other) || other.starts_with(&one),
        _ => false,
    }
}
