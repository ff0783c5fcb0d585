//! The steps that add and remove a repository of dnf or yum.

use std::path::PathBuf;

use brine_module_api::disk::{self, Access, Put};
use brine_module_api::state::plan::{Result, Step};
use serde_json::json;

use super::Managed;
use crate::pkgrepo::provider::dnf::{self, RepoFile};

/// The files that have the repository, and the one that the state names.
pub fn paths(state: &Managed) -> Result<Vec<PathBuf>> {
    let existing = RepoFile::read_all()?.into_iter().filter(|file| file.has(&state.name));
    Ok(existing.map(|file| file.path).chain(state.file.clone()).collect())
}

pub fn add<'a>(state: &Managed) -> Result<Vec<Step<'a>>> {
    let id = &*state.name;
    dnf::check_id(id)?;
    let existing = RepoFile::read_all()?.into_iter().find(|file| file.has(id));
    let is_new = existing.is_none();

    let mut options = state.options();
    let has_url =
        ["baseurl", "mirrorlist", "metalink"].iter().any(|key| options.contains_key(*key));
    if is_new && !has_url {
        return Err("A new repository needs a baseurl, a mirrorlist or a metalink.".into());
    }
    if let Some(humanname) = state.humanname.as_deref().or(is_new.then_some(id)) {
        options.shift_insert(0, "name".into(), humanname.into());
    }
    options.insert("enabled".into(), state.is_enabled().into());

    let path = existing.map(|file| file.path).or(state.file.clone());
    let mut file = RepoFile::read(path.unwrap_or_else(|| dnf::default_path(id)))?;
    if !file.set(id, options) {
        return Ok(Vec::new());
    }
    let put = Put { makedirs: Some(Access::default()), ..Put::edit(&file.path, file.text()) };
    Ok(put.step_as(json!({"repo": id}))?.into_iter().collect())
}

/// A file that is left with no repository is deleted.
pub fn remove<'a>(id: &str) -> Result<Vec<Step<'a>>> {
    let mut steps = Vec::new();
    for mut file in RepoFile::read_all()? {
        if !file.remove(id) {
            continue;
        }
        let changes = json!({"repo": id});
        if file.is_empty() {
            steps.push(Step::new(changes, move || disk::remove(&file.path)));
        } else {
            steps.extend(Put::edit(&file.path, file.text()).step_as(changes)?);
        }
    }
    Ok(steps)
}
