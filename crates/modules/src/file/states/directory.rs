//! `file.directory`

use std::fs::Metadata;
use std::path::{Path, PathBuf};

use brine_module_api::arguments::{Mode, Number, Patterns, Texts, yes};
use brine_module_api::disk::{self, Access, Links, Owner};
use brine_module_api::state::plan::{Plan, Result, State, Step};
use brine_module_api::state::scope::Scope;
use brine_module_api::types::HostPath;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::clean::Kept;
use super::symlink::clear_the_way;

const RECURSE: [&str; 6] = ["user", "group", "mode", "ignore_files", "ignore_dirs", "silent"];

/// Makes a folder, and gives it an owner and a mode.
#[derive(Deserialize, JsonSchema)]
pub struct Directory {
    /// An absolute path.
    name: HostPath,
    #[serde(flatten)]
    owner: Owner,
    /// In octal.
    dir_mode: Option<Mode>,
    /// The same.
    mode: Option<Mode>,
    /// With `recurse`, the mode of the files. Default: that of the folders.
    file_mode: Option<Mode>,
    /// What to set on all under it too: `user`, `group` and `mode`. The list may also have `ignore_files`, `ignore_dirs` and `silent`. A file whose owner changes loses its setuid bit.
    #[serde(default)]
    recurse: Texts,
    /// How many levels down `recurse` goes: 0 is only the folder itself, and 1 also its entries.
    max_depth: Option<Number>,
    /// With `recurse`, leave the folder itself alone.
    #[serde(default)]
    children_only: bool,
    /// Make the folders on the way, with the same owner and mode.
    #[serde(default)]
    makedirs: bool,
    /// Remove all in it but what the states that it requires manage.
    #[serde(default)]
    clean: bool,
    /// What `clean` spares: globs, or regular expressions after `E@`.
    #[serde(default)]
    exclude_pat: Patterns,
    /// Set the owner and mode of what links point at.
    #[serde(default)]
    follow_symlinks: bool,
    /// Replace a file or link that is in the way.
    #[serde(default)]
    force: bool,
    /// Move it to this path instead.
    backupname: Option<PathBuf>,
    /// If false, a link to a folder is in the way.
    #[serde(default = "yes")]
    allow_symlink: bool,
}

pub fn creation<'a>(path: &Path, access: Access) -> Step<'a> {
    let path = path.to_owned();
    Step::new(json!({disk::name(&path): {"directory": "new"}}), move || {
        disk::make_folders(&path, access)
    })
}

/// `None` if it has that owner and mode.
pub fn adjustment<'a>(
    path: &Path,
    it: &Metadata,
    links: Links,
    access: Access,
) -> Option<Step<'a>> {
    let (path, changes) = (path.to_owned(), disk::differences(access, Some(it)));
    (changes != json!({}))
        .then(|| Step::new(changes, move || disk::set_access(&path, links, access)))
}

impl Directory {
    fn recurses(&self, what: &str) -> bool {
        self.recurse.0.iter().any(|name| name == what)
    }

    fn below<'a>(&self, folder: &Path, own: Access, links: Links) -> Result<Vec<Step<'a>>> {
        let (uid, gid) =
            (own.uid.filter(|_| self.recurses("user")), own.gid.filter(|_| self.recurses("group")));
        let mut steps = Vec::new();
        let entries = match self.max_depth.map(|levels| usize::try_from(levels.0).unwrap_or(0)) {
            Some(0) => Vec::new(),
            levels => disk::walk(folder, levels.map(|levels| levels - 1))?,
        };
        for (path, it) in entries {
            let Some(it) = (if it.is_symlink() { disk::look(&path, links)? } else { Some(it) })
            else {
                continue;
            };
            let mode = self
                .file_mode
                .map(|mode| mode.0)
                .filter(|_| !it.is_dir())
                .or(own.mode)
                .filter(|_| self.recurses("mode"));
            if !self.recurses(if it.is_dir() { "ignore_dirs" } else { "ignore_files" }) {
                let key =
                    if self.recurses("silent") { "recursion".into() } else { disk::name(&path) };
                steps.extend(
                    adjustment(&path, &it, links, Access { uid, gid, mode })
                        .map(|step| step.under(key)),
                );
            }
        }
        Ok(steps)
    }
}

impl State for Directory {
    fn check(&self) -> std::result::Result<(), String> {
        if self.clean && self.max_depth.is_some() {
            return Err("clean goes all the way down, so it cannot have a max_depth".into());
        }
        match self.recurse.0.iter().find(|name| !RECURSE.contains(&name.as_str())) {
            Some(name) => Err(format!("recurse has no `{name}`: it takes {}", RECURSE.join(", "))),
            None => Ok(()),
        }
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let (path, access) = (self.name.plain()?, self.owner.with(self.dir_mode.or(self.mode))?);
        let (name, links) =
            (path.display(), if self.follow_symlinks { Links::Follow } else { Links::Keep });
        let is_fit = |it: &Metadata| {
            Ok::<_, brine_module_api::state::plan::StateError>(
                it.is_dir()
                    || (it.is_symlink()
                        && self.allow_symlink
                        && !self.force
                        && disk::is_folder(&path)?),
            )
        };
        let (mut steps, mut warning) = (Vec::new(), None);
        match disk::look(&path, Links::Keep)? {
            Some(it) if is_fit(&it)? => {
                let it = disk::look(&path, links)?.unwrap_or(it);
                match adjustment(&path, &it, links, access).filter(|_| !self.children_only) {
                    // With another owner, the link could no longer be followed.
                    Some(_) if it.is_symlink() => {
                        warning = Some(format!(
                            "{name} is a link, so no owner is set: add `follow_symlinks: True`."
                        ))
                    }
                    step => steps.extend(step.map(|step| step.under(disk::name(&path)))),
                }
                if !self.recurse.0.is_empty() {
                    steps.extend(self.below(&path, access, links)?);
                }
                if self.clean {
                    steps.extend(Kept::in_folder(scope, &path, &self.exclude_pat)?.removal());
                }
            }
            Some(_) => steps.extend([
                clear_the_way(&path, self.backupname.as_deref(), self.force)?,
                creation(&path, access),
            ]),
            None => {
                disk::parent_maker(&path, self.makedirs.then_some(access)).map(drop)?;
                steps.push(creation(&path, access));
            }
        }
        Ok(Plan::unchanged(format!("The directory {name} is in the correct state"))
            .warn(warning)
            .or(
                steps,
                format!("The directory {name} is set to be changed"),
                format!("Directory {name} updated"),
            ))
    }
}
