//! The `clean` argument of `file.recurse` and `file.directory`, which removes from a folder what no
//! state wants there.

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

/// The paths that are to stay in a folder which is cleaned. They are stored with their links
/// resolved, since states may spell one path in several ways.
#[derive(Default)]
pub struct Kept {
    folder: PathBuf,
    real_folder: PathBuf,
    /// Single paths that stay, with every folder and link on the way to each.
    entries: HashSet<PathBuf>,
    /// Folders that stay with all their contents.
    trees: HashSet<PathBuf>,
    /// A cache of the real path of each of the `entries`, so that each link is read only once.
    resolved: HashMap<PathBuf, PathBuf>,
    /// All that the folder holds, each folder before its contents.
    present: Vec<PathBuf>,
}

impl Kept {
    /// Starts with the paths that `excluded` matches, with their contents, and the paths that the
    /// states which this state requires manage.
    pub fn in_folder(scope: &Scope, folder: &Path, excluded: &Patterns) -> Result<Self> {
        let mut kept = Self { folder: folder.into(), ..Self::default() };
        kept.real_folder = kept.keep(folder);
        for task in &scope.required {
            let footprint = footprint::of_required(task, scope, folder).map_err(|error| {
                let id = &task.chunk.id;
                let reason = format!(
                    "Nothing is cleaned, as what {id} manages is not known. {}",
                    error.reason
                );
                StateError { reason, ..error }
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

    /// Keeps folders such as `.git`. The master never lists those, so their absence from a source
    /// does not mean that they are unwanted.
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

    /// Keeps a path, and the folders and links on the way to it. Returns its real path.
    pub fn keep(&mut self, path: &Path) -> PathBuf {
        let mut links_left = MAX_LINKS;
        self.follow(path, &mut links_left)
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

    /// Keeps and resolves a path in which only the last component may be a link.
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

    /// The real path of an entry of `present`. The walk has followed no links, so only the folder
    /// itself needs resolving.
    fn real(&self, path: &Path) -> PathBuf {
        self.real_folder.join(path.strip_prefix(&self.folder).unwrap_or(path))
    }

    pub fn has(&self, path: &Path) -> bool {
        self.entries.contains(&self.real(path))
    }

    /// The step that removes everything which is not kept. `None` if there is nothing to remove.
    pub fn removal<'a>(&self) -> Option<Step<'a>> {
        // A folder is removed with its contents, so list only the topmost paths.
        let is_topmost_unwanted = |path: &&PathBuf| {
            !self.has(path) && path.parent().is_some_and(|parent| self.has(parent))
        };
        let unwanted: Vec<PathBuf> =
            self.present.iter().filter(is_topmost_unwanted).cloned().collect();
        let names: Vec<String> = unwanted.iter().map(|path| disk::name(path)).collect();
        let step = Step::reporting(json!({"removed": names}), move |report| {
            let mut removed = Vec::new();
            let result = unwanted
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
