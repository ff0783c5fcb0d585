//! The state `file.directory`.

use std::fs::Metadata;
use std::path::{Path, PathBuf};

use brine_module_api::arguments::{Mode, Number, Patterns, Texts, yes};
use brine_module_api::disk::{self, Access, Links, Owner};
use brine_module_api::state::plan::{Plan, Result, State, Step};
use brine_module_api::state::scope::Scope;
use brine_module_api::types::HostPath;
use schemars::JsonSchema;
use serde::Deserialize;

use super::clean::Kept;
use super::steps::{clear_the_way, create_folder, fix_access};

/// The words that the `recurse` argument may have.
const RECURSE: [&str; 6] = ["user", "group", "mode", "ignore_files", "ignore_dirs", "silent"];

/// Makes a folder, and gives it an owner and a mode.
#[derive(Deserialize, JsonSchema)]
pub struct Directory {
    /// The absolute path of the folder.
    name: HostPath,
    #[serde(flatten)]
    owner: Owner,
    /// The folder's mode, in octal, such as `'0755'`. By default an existing folder keeps its mode.
    dir_mode: Option<Mode>,
    /// The folder's mode, in octal, as an alias of `dir_mode`. It is ignored if `dir_mode` is
    /// given.
    mode: Option<Mode>,
    /// The mode, in octal, of the files under the folder, if `recurse` has `mode`. Default:
    /// `dir_mode`.
    file_mode: Option<Mode>,
    /// A list of what to set on everything under the folder too: `user`, `group` and `mode`. It may
    /// also have `ignore_files` or `ignore_dirs` to skip files or folders, and `silent` to keep the
    /// changed paths out of the changes. A file whose owner changes loses its setuid bit.
    #[serde(default)]
    recurse: Texts,
    /// How many levels down `recurse` goes: 0 is only the folder itself, and 1 also its entries. It
    /// cannot be combined with `clean`. Default: no limit.
    max_depth: Option<Number>,
    /// Leave the owner and mode of an existing folder alone, so that `recurse` changes only its
    /// contents. Default false.
    #[serde(default)]
    children_only: bool,
    /// Make missing parent folders, with the same owner and mode as the folder. Default false.
    #[serde(default)]
    makedirs: bool,
    /// Remove everything in the folder, except what `exclude_pat` matches and what the states that
    /// this one requires manage. Default false.
    #[serde(default)]
    clean: bool,
    /// Paths that `clean` keeps, relative to the folder: a glob, a regular expression after `E@`,
    /// or a list of these.
    #[serde(default)]
    exclude_pat: Patterns,
    /// Set the owner and mode of a link's target, and not of the link itself. Default false.
    #[serde(default)]
    follow_symlinks: bool,
    /// Replace a file or link that is at the folder's path. Default false.
    #[serde(default)]
    force: bool,
    /// Move a file or link that is at the folder's path to this path, which may be relative to the
    /// parent folder. Anything at this path is replaced only with `force`.
    backupname: Option<PathBuf>,
    /// Accept a link to a folder as the folder, unless `force` is true. Default true.
    #[serde(default = "yes")]
    allow_symlink: bool,
}

impl Directory {
    fn recurses(&self, what: &str) -> bool {
        self.recurse.0.iter().any(|name| name == what)
    }

    /// Whether what is at `path`, with the metadata `old`, can stay as the folder.
    fn accepts(&self, path: &Path, old: &Metadata) -> Result<bool> {
        let may_be_link = self.allow_symlink && !self.force;
        Ok(old.is_dir() || (old.is_symlink() && may_be_link && disk::is_folder(path)?))
    }

    /// The steps of `recurse`. `access` is the owner and mode of the folder itself.
    fn recursive_steps<'a>(
        &self,
        folder: &Path,
        access: Access,
        links: Links,
    ) -> Result<Vec<Step<'a>>> {
        let uid = access.uid.filter(|_| self.recurses("user"));
        let gid = access.gid.filter(|_| self.recurses("group"));
        let file_mode = self.file_mode.map(|mode| mode.0).or(access.mode);
        let mut steps = Vec::new();
        let entries = match self.max_depth.map(|levels| usize::try_from(levels.0).unwrap_or(0)) {
            Some(0) => Vec::new(),
            levels => disk::walk(folder, levels.map(|levels| levels - 1))?,
        };
        for (path, old) in entries {
            let old = if old.is_symlink() { disk::metadata(&path, links)? } else { Some(old) };
            let Some(old) = old else { continue };
            if self.recurses(if old.is_dir() { "ignore_dirs" } else { "ignore_files" }) {
                continue;
            }
            let mode = if old.is_dir() { access.mode } else { file_mode };
            let wanted = Access { uid, gid, mode: mode.filter(|_| self.recurses("mode")) };
            let key = if self.recurses("silent") { "recursion".into() } else { disk::name(&path) };
            steps.extend(fix_access(&path, &old, links, wanted).map(|step| step.under(key)));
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
        let path = self.name.plain()?;
        let access = self.owner.with(self.dir_mode.or(self.mode))?;
        let name = path.display();
        let links = if self.follow_symlinks { Links::Follow } else { Links::Keep };
        let mut steps = Vec::new();
        let mut warning = None;
        match disk::metadata(&path, Links::Keep)? {
            Some(old) if self.accepts(&path, &old)? => {
                let old = disk::metadata(&path, links)?.unwrap_or(old);
                match fix_access(&path, &old, links, access).filter(|_| !self.children_only) {
                    // If the link got another owner, the path policy could refuse to follow it.
                    Some(_) if old.is_symlink() => {
                        warning = Some(format!(
                            "{name} is a link, so no owner is set: add `follow_symlinks: True`."
                        ))
                    }
                    step => steps.extend(step.map(|step| step.under(disk::name(&path)))),
                }
                if !self.recurse.0.is_empty() {
                    steps.extend(self.recursive_steps(&path, access, links)?);
                }
                if self.clean {
                    steps.extend(Kept::in_folder(scope, &path, &self.exclude_pat)?.removal());
                }
            }
            Some(_) => steps.extend([
                clear_the_way(&path, self.backupname.as_deref(), self.force)?,
                create_folder(&path, access),
            ]),
            None => {
                // Only to fail if the parent is missing: `create_folder` makes parents itself.
                disk::parent_maker(&path, self.makedirs.then_some(access)).map(drop)?;
                steps.push(create_folder(&path, access));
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
