//! The paths that a state manages. A state with `clean` does not delete the paths of the states
//! that it requires.

use std::fs;
use std::path::{Path, PathBuf};

use super::plan::Result;
use super::scope::Scope;
use super::task::Task;
use crate::types::HostPath;

/// One managed path. If it leads through symbolic links, or is one, their targets are managed too.
pub enum Footprint {
    /// This path alone. If it is a folder, the contents are not managed.
    Entry(PathBuf),
    /// This path and all under it, as the state has put its contents there.
    Tree(PathBuf),
    /// A path that the state makes without deciding its contents. Inside the folder that is
    /// cleaned, it counts as a tree. If it is that folder or a parent of it, it protects nothing.
    Named(PathBuf),
}

/// The footprint of `task`, which the state in `scope` requires. It includes the task's `creates`.
pub fn of_required(task: &Task, scope: &Scope, within: &Path) -> Result<Vec<Footprint>> {
    let task_scope = Scope {
        executor: scope.executor.clone(),
        chunk: &task.chunk,
        saltenv: task.saltenv(),
        variables: &task.variables,
        required: Vec::new(),
        changed: Vec::new(),
        ..*scope
    };
    let state = task.state.as_ref().map_err(String::clone)?;
    let mut footprint = state.footprint(&task_scope, within)?;
    let created = task.common.creates.0.iter().map(PathBuf::from).filter(|it| it.is_absolute());
    footprint.extend(created.map(Footprint::Named));
    Ok(footprint)
}

/// The footprint of the many states whose `name` is the path that they manage.
pub fn of_name(scope: &Scope) -> Vec<Footprint> {
    let path = HostPath::try_from(scope.chunk.name.clone()).ok().and_then(|it| it.plain().ok());
    path.map(Footprint::Named).into_iter().collect()
}

/// Whether both paths exist, and one is the other or lies inside it.
pub fn overlap(one: &Path, other: &Path) -> bool {
    match (fs::canonicalize(one), fs::canonicalize(other)) {
        (Ok(one), Ok(other)) => one.starts_with(&other) || other.starts_with(&one),
        _ => false,
    }
}
