//! `clean`, of `file.recurse` and `file.directory`: removes from a folder what no state wants there.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Component, Path, PathBuf};

use brine_fileserver::is_version_control;
use brine_module_api::arguments::Patterns;
use brine_module_api::disk::{self, MAX_LINKS};
use brine_module_api::state::footprint::{self, Footprint};
use brine_module_api::state::plan::{Result, StateError, Step};
use brine_module_api::state::scope::Scope;
use serde_json::json;

/// What stays in a folder. Paths are kept by where they really are, since states may spell one
/// path in several ways, and reach it through links.
#[derive(Default)]
pub struct Kept {
    folder: PathBuf,
    real_folder: PathBuf,
    /// With every folder and link on the way to each.
    entries: HashSet<PathBuf>,
    trees: HashSet<PathBuf>,
    /// Where each of those leads, so that the disk is asked about it once.
    resolved: HashMap<PathBuf, PathBuf>,
    /// All that the folder holds, each folder before its contents.
    present: Vec<PathBuf>,
}

impl Kept {
    /// What is `excluded`, with all in it, and what the states that this one requires manage.
    pub fn in_folder(scope: &Scope, folder: &Path, excluded: &Patterns) -> Result<Self> {
        let mut kept = Self { folder: folder.into(), ..Self::default() };
        kept.real_folder = kept.keep(folder);
        for task in &scope.required {
            let footprint = footprint::of_required(task, scope, folder).map_err(|fault| {
                let id = &task.chunk.id;
                let reason = format!(
                    "Nothing is cleaned, as what {id} manages is not known. {}",
                    fault.reason
                );
                StateError { reason, ..fault }
            })?;
            footprint.into_iter().for_each(|path| kept.add(path));
        }
        kept.present = disk::walk(folder, None)?.into_iter().map(|(path, _)| path).collect();
        for path in &kept.present {
            let real = kept.real(path);
            if excluded.matches(&disk::name(path.strip_prefix(folder).unwrap_or(path)))? {
                kept.trees.insert(real.clone());
            }
            if real.ancestors().any(|tree| kept.trees.contains(tree)) {
                kept.entries.extend(real.ancestors().map(PathBuf::from));
            }
        }
        Ok(kept)
    }

    /// The master never lists version-control folders, so their absence from a source says nothing.
    pub fn keep_version_control(&mut self) {
        for path in &self.present {
            if path.strip_prefix(&self.folder).unwrap_or(path).iter().any(is_version_control) {
                let real = self.real(path);
                self.entries.extend(real.ancestors().map(PathBuf::from));
            }
        }
    }

    fn add(&mut self, footprint: Footprint) {
        match footprint {
            Footprint::Entry(path) => drop(self.keep(&path)),
            Footprint::Tree(path) => {
                let real = self.keep(&path);
                self.trees.insert(real);
            }
            Footprint::Named(path) => {
                let real = self.keep(&path);
                if !self.real_folder.starts_with(&real) {
                    self.trees.insert(real);
                }
            }
        }
    }

    /// Keeps a path and the way to it. Returns where it leads.
    pub fn keep(&mut self, path: &Path) -> PathBuf {
        self.follow(path, &mut { MAX_LINKS })
    }

    fn follow(&mut self, path: &Path, links_left: &mut usize) -> PathBuf {
        let mut real = PathBuf::new();
        for name in path.components() {
            if name == Component::ParentDir {
                real.pop();
                continue;
            }
            real.push(name);
            real = match self.resolved.get(&real) {
                Some(known) => known.clone(),
                None => self.follow_last_name(real, links_left),
            };
        }
        real
    }

    /// `path` has no link before its last name.
    fn follow_last_name(&mut self, path: PathBuf, links_left: &mut usize) -> PathBuf {
        self.entries.insert(path.clone());
        let real = match fs::read_link(&path) {
            Ok(target) if *links_left > 0 => {
                *links_left -= 1;
                self.follow(&path.parent().unwrap_or(&path).join(target), links_left)
            }
            _ => path.clone(),
        };
        self.resolved.insert(path, real.clone());
        real
    }

    /// Of a path that the walk of the folder has found, and which therefore has no link below it.
    fn real(&self, path: &Path) -> PathBuf {
        self.real_folder.join(path.strip_prefix(&self.folder).unwrap_or(path))
    }

    pub fn has(&self, path: &Path) -> bool {
        self.entries.contains(&self.real(path))
    }

    /// Removes all else. `None` if there is nothing else.
    pub fn removal<'a>(&self) -> Option<Step<'a>> {
        // A folder goes with all in it.
        let goes =
            |path: &&PathBuf| !self.has(path) && path.parent().is_some_and(|it| self.has(it));
        let doomed: Vec<PathBuf> = self.present.iter().filter(goes).cloned().collect();
        let names: Vec<String> = doomed.iter().map(|path| disk::name(path)).collect();
        let step = Step::open(json!({"removed": names}), move |report| {
            let mut removed = Vec::new();
            let result = doomed
                .iter()
                .try_for_each(|path| disk::remove(path).map(|()| removed.push(disk::name(path))));
            if !removed.is_empty() {
                report.add(json!({"removed": removed}));
            }
            result
        });
        (!names.is_empty()).then_some(step)
    }
}
