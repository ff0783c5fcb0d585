//! The states of `file` that take a file as a whole.

use std::fs::{File, FileTimes};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use brine_module_api::arguments::{Mode, Number};
use brine_module_api::disk::{self, Access, Content, Links, MAX_LINKS, Owner, Put, ResolvedPath};
use brine_module_api::state::footprint::Footprint;
use brine_module_api::state::plan::{Plan, Result, State, Step, missing_prerequisite};
use brine_module_api::state::scope::Scope;
use brine_module_api::types::HostPath;
use brine_sys::files::At;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::managed::searchable;

/// Removes a file, a link, or a folder with all in it.
#[derive(Deserialize, JsonSchema)]
pub struct Absent {
    /// An absolute path.
    name: HostPath,
}

impl State for Absent {
    fn plan<'a>(&'a self, _: &'a Scope) -> Result<Plan<'a>> {
        let path = self.name.plain()?;
        let (name, old) = (disk::name(&path), disk::look(&path, Links::Keep)?);
        let Some(old) = old else {
            return Ok(Plan::unchanged(format!("File {name} is not present")));
        };
        disk::check_removable(&path)?;
        let kind = if old.is_dir() { "Directory" } else { "File" };
        let step = Step::new(json!({"removed": name}), move || disk::remove(&path));
        Ok(Plan::of(
            step,
            format!("{kind} {name} is set for removal"),
            format!("Removed {} {name}", kind.to_lowercase()),
        ))
    }
}

/// Fails unless the path exists.
#[derive(Deserialize, JsonSchema)]
pub struct Exists {
    /// An absolute path.
    name: HostPath,
}

impl State for Exists {
    fn plan<'a>(&'a self, _: &'a Scope) -> Result<Plan<'a>> {
        match self.name.resolve()? {
            path if path.exists() => Ok(Plan::unchanged(format!("Path {} exists", path.display()))),
            path => Err(missing_prerequisite(format!(
                "Specified path {} does not exist",
                path.display()
            ))),
        }
    }
}

/// Fails if the path exists.
#[derive(Deserialize, JsonSchema)]
pub struct Missing(Exists);

impl State for Missing {
    fn plan<'a>(&'a self, _: &'a Scope) -> Result<Plan<'a>> {
        match self.0.name.resolve()? {
            path if path.exists() => {
                Err(missing_prerequisite(format!("Specified path {} exists", path.display())))
            }
            path => Ok(Plan::unchanged(format!("Path {} is missing", path.display()))),
        }
    }
}

/// Makes an empty file, or sets the times of one that is there. Without both times, that is a change in every run.
#[derive(Deserialize, JsonSchema)]
pub struct Touch {
    /// An absolute path.
    name: HostPath,
    /// The time of access, in seconds since 1970. Default: now.
    atime: Option<Number>,
    /// The time of change. Default: now.
    mtime: Option<Number>,
    /// Make the folders on the way.
    #[serde(default)]
    makedirs: bool,
}

impl State for Touch {
    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let path = self.name.plain()?;
        let (name, old) = (disk::name(&path), disk::look(&path, Links::Follow)?);
        let time = |given: Option<Number>| {
            given
                .and_then(|given| UNIX_EPOCH.checked_add(given.seconds()))
                .unwrap_or_else(SystemTime::now)
        };
        let (accessed, modified) = (time(self.atime), time(self.mtime));
        if old.as_ref().is_some_and(|old| {
            (old.accessed().ok(), old.modified().ok()) == (Some(accessed), Some(modified))
        }) {
            return Ok(Plan::unchanged(format!("File {name} exists and has the correct times")));
        }
        let put = Put {
            mode: 0o666 & !scope.umask,
            makedirs: self.makedirs.then_some(Access::default()),
            ..Put::new(&path, Content::Any)
        };
        let creation = if old.is_none() { put.work()? } else { None };
        let (key, predicted, done) = match old {
            None => (
                "new",
                format!("File {name} is set to be created"),
                format!("Created empty file {name}"),
            ),
            Some(_) => (
                "touched",
                format!("Times set to be updated on file {name}"),
                format!("Updated times on file {name}"),
            ),
        };
        let step = Step::new(json!({key: name}), move || {
            creation.map_or(Ok(()), |(_, work)| work())?;
            let open =
                |resolved: ResolvedPath| resolved.open_folder().or_else(|_| resolved.open_file());
            let set = |file: File| {
                file.set_times(FileTimes::new().set_accessed(accessed).set_modified(modified))
            };
            Ok(ResolvedPath::find(&path, Links::Follow)
                .and_then(open)
                .and_then(set)
                .at("touch", &path)?)
        });
        Ok(Plan::of(step, predicted, done))
    }
}

/// Copies a file or folder of the host, unless the copy exists.
#[derive(Deserialize, JsonSchema)]
pub struct Copy {
    /// The absolute path of the copy.
    name: HostPath,
    /// What to copy.
    source: HostPath,
    /// Replace a copy that differs. A folder is replaced in every run.
    #[serde(default)]
    force: bool,
    /// Keep the source's owner.
    #[serde(default)]
    preserve: bool,
    #[serde(flatten)]
    owner: Owner,
    /// Default: the source's.
    mode: Option<Mode>,
    /// Make the folders on the way.
    #[serde(default)]
    makedirs: bool,
    /// Their mode.
    dir_mode: Option<Mode>,
    /// If `name` is a folder, put the copy in it.
    #[serde(default)]
    subdir: bool,
}

impl State for Copy {
    fn footprint(&self, _: &Scope, _: &Path) -> Result<Vec<Footprint>> {
        let mut path = self.name.plain()?;
        if self.subdir && disk::is_folder(&path)? {
            path.extend(self.source.plain()?.file_name());
        }
        Ok(vec![Footprint::Tree(path)])
    }

    fn plan<'a>(&'a self, _: &'a Scope) -> Result<Plan<'a>> {
        let (mut path, source) = (self.name.plain()?, self.source.plain()?);
        let original = disk::look(&source, Links::Follow)?.ok_or_else(|| {
            missing_prerequisite(format!("Source file \"{}\" is not present", source.display()))
        })?;
        if self.subdir && disk::is_folder(&path)? {
            path.extend(source.file_name());
        }
        let (name, from, had) =
            (disk::name(&path), disk::name(&source), disk::access_of(&original));
        let old = disk::look(&path, Links::Keep)?;
        if old.is_some() && !self.force {
            return Ok(Plan::unchanged(format!(
                "The target file \"{name}\" exists and will not be overwritten"
            )));
        }
        if disk::overlap(&path, &source)
            || disk::overlap(&path, &std::fs::canonicalize(&source).at("find", &source)?)
        {
            return Err("The copy and its source lie inside one another.".into());
        }
        let access = if self.preserve {
            had
        } else {
            Access { mode: self.mode.map(|mode| mode.0).or(had.mode), ..self.owner.in_full(None)? }
        };
        let makedirs = self.makedirs.then_some(Access {
            mode: self.dir_mode.map(|mode| mode.0).or(access.mode.map(searchable)),
            ..access
        });
        let step = if original.is_dir() || old.is_some_and(|old| old.is_dir()) {
            let make_parent = disk::parent_maker(&path, makedirs)?;
            Some(Step::new(json!({&name: from}), move || {
                make_parent()?;
                disk::copy(&source, Links::Follow, &path, Some(access).filter(|_| !self.preserve))?;
                disk::set_access(&path, Links::Keep, access)
            }))
        } else {
            let put = Put {
                access,
                makedirs,
                links: Links::Keep,
                shows_changes: false,
                ..Put::new(&path, Content::File(source))
            };
            put.work()?.map(|(_, work)| Step::new(json!({&name: from}), work))
        };
        Ok(Plan::unchanged(format!("The target file \"{name}\" is the same as its source")).or(
            step,
            format!("File \"{from}\" is set to be copied to \"{name}\""),
            format!("Copied \"{from}\" to \"{name}\""),
        ))
    }
}

/// Moves a file or folder, if it is there.
#[derive(Deserialize, JsonSchema)]
pub struct Rename {
    /// Its new path.
    name: HostPath,
    /// Its old one.
    source: HostPath,
    /// Replace what has the new path.
    #[serde(default)]
    force: bool,
    /// Make the folders on the way.
    #[serde(default)]
    makedirs: bool,
}

impl State for Rename {
    fn footprint(&self, _: &Scope, _: &Path) -> Result<Vec<Footprint>> {
        Ok(vec![Footprint::Tree(self.name.plain()?)])
    }

    fn plan<'a>(&'a self, _: &'a Scope) -> Result<Plan<'a>> {
        let (path, source) = (self.name.plain()?, self.source.plain()?);
        let (name, from, old) =
            (disk::name(&path), disk::name(&source), disk::look(&path, Links::Keep)?);
        if path == source || disk::look(&source, Links::Keep)?.is_none() {
            return Ok(Plan::unchanged(format!(
                "Source file \"{from}\" has already been moved out of place"
            )));
        }
        if old.is_some() && !self.force {
            return Ok(Plan::unchanged(format!(
                "The target file \"{name}\" exists and will not be overwritten"
            )));
        }
        if disk::overlap(&path, &source) {
            return Err("The two paths lie inside one another.".into());
        }
        let target_of = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
        let mut targets = std::iter::successors(target_of(&source), target_of).take(MAX_LINKS);
        if old.is_some() && targets.any(|target| disk::overlap(&path, &target)) {
            return Err(
                "The source is a link, and its target and the new path lie inside one another."
                    .into(),
            );
        }
        let make_parent = disk::parent_maker(&path, self.makedirs.then_some(Access::default()))?;
        let step = Step::new(json!({&name: from}), move || {
            make_parent()?;
            disk::rename(&source, &path)
        });
        Ok(Plan::of(
            step,
            format!("File \"{from}\" is set to be moved to \"{name}\""),
            format!("Moved \"{from}\" to \"{name}\""),
        ))
    }
}
