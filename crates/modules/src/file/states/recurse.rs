//! The state `file.recurse`.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use brine_exec::master::fetch;
use brine_messages::v1::{FileEntry, FileName};
use brine_module_api::arguments::{FileMode, Mode, Number, Patterns, Texts, yes};
use brine_module_api::disk::source::{ResolvedSource, Template};
use brine_module_api::disk::{self, Access, Content, Links, Owner, Put, text};
use brine_module_api::state::footprint::{self, Footprint};
use brine_module_api::state::plan::{Plan, Result, State, Step};
use brine_module_api::state::scope::Scope;
use brine_module_api::types::HostPath;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::clean::Kept;
use super::steps::{create_folder, fix_access};
use super::writing::BackupSetting;

/// Copies a folder of the master's to the host, with everything under it. A link on the master is
/// copied as its target.
#[derive(Deserialize, JsonSchema)]
pub struct Recurse {
    /// The absolute path of the folder on the host. It is made if it is missing.
    name: HostPath,
    /// The folder on the master, as `salt://FOLDER`. Of a list, the first that exists is used.
    source: Texts,
    #[serde(flatten)]
    owner: Owner,
    /// The mode, in octal, of the folders. By default existing folders keep their modes.
    dir_mode: Option<Mode>,
    /// The mode, in octal, of the files, or `keep` for the mode of each file's source. By default
    /// existing files keep their modes.
    file_mode: Option<FileMode>,
    #[serde(flatten)]
    template: Template,
    /// Remove everything under `name` that is not from the source, except version-control folders,
    /// what `exclude_pat` matches and what the states that this one requires manage. Also replace a
    /// file where the source has a folder, and the other way round. Default false.
    #[serde(default)]
    clean: bool,
    /// Copy only the paths that match, relative to the source: a glob, a regular expression after
    /// `E@`, or a list of these. Default: all paths.
    #[serde(default)]
    include_pat: Patterns,
    /// Neither copy nor clean the paths that match, relative to the folder: a glob, a regular
    /// expression after `E@`, or a list of these.
    #[serde(default)]
    exclude_pat: Patterns,
    /// How many levels of subfolders to copy: 0 is only the source's own files. Default: no limit.
    maxdepth: Option<Number>,
    /// Also make the folders that are empty in the source. Default false.
    #[serde(default)]
    include_empty: bool,
    /// Replace the contents of existing files. If false, only their owners and modes are managed.
    /// Default true.
    #[serde(default = "yes")]
    replace: bool,
    /// `minion` keeps a copy of each file that is replaced, under `file_backup` in the minion's
    /// folder. By default no copy is kept.
    backup: Option<BackupSetting>,
    /// Show a diff of each file in the changes. Default true.
    #[serde(default = "yes")]
    show_changes: bool,
}

/// What the source puts on the host.
struct Layout {
    top: PathBuf,
    /// Includes `top`.
    folders: BTreeSet<PathBuf>,
    /// The path of each file on the host, with its source on the master.
    files: Vec<(PathBuf, FileName)>,
}

impl Recurse {
    /// Returns the first source that exists, and its entries. The source's path ends with a slash,
    /// unless it is the environment's root.
    fn listing(&self, scope: &Scope) -> Result<(FileName, Vec<FileEntry>)> {
        for url in &self.source.0 {
            let mut folder = fetch::parse(url, Some(scope.saltenv))?;
            let bare = folder.path.trim_end_matches('/').to_owned();
            folder.path = if bare.is_empty() { bare.clone() } else { format!("{bare}/") };
            // An empty folder lists itself, so an empty listing means that the folder is missing.
            let mut entries = fetch::list(scope.executor.minion(), &folder.saltenv, &folder.path)?;
            if bare.is_empty() || !entries.is_empty() {
                entries.retain(|entry| entry.path.starts_with(&folder.path));
                return Ok((folder, entries));
            }
        }
        Err(format!(
            "Recurse failed: the environment {} has no folder {}.",
            scope.saltenv,
            self.source.0.join(" or ")
        )
        .into())
    }

    /// Whether this entry of the source is to be copied.
    fn takes(&self, relative: &str, is_folder: bool) -> Result<bool> {
        let is_within_depth =
            self.maxdepth.is_none_or(|most| relative.matches('/').count() as i64 <= most.0);
        let is_included = self.include_pat.is_empty() || self.include_pat.matches(relative)?;
        Ok(is_within_depth
            && is_included
            && (self.include_empty || !is_folder)
            && !self.exclude_pat.matches(relative)?)
    }

    fn layout(&self, scope: &Scope) -> Result<Layout> {
        let top = self.name.plain()?;
        let (source, entries) = self.listing(scope)?;
        let mut folders = BTreeSet::from([top.clone()]);
        let mut files = Vec::new();
        for entry in entries {
            let relative = &entry.path[source.path.len()..];
            if !Path::new(relative).components().all(|part| matches!(part, Component::Normal(_))) {
                return Err(format!(
                    "The master lists {:.200}, which leaves its folder.",
                    entry.path
                )
                .into());
            }
            if !self.takes(relative, entry.is_folder)? {
                continue;
            }
            let path = top.join(relative);
            let on_the_way = path.ancestors().skip(usize::from(!entry.is_folder));
            folders.extend(on_the_way.take_while(|folder| *folder != top).map(PathBuf::from));
            if !entry.is_folder {
                files.push((path, FileName { path: entry.path, saltenv: source.saltenv.clone() }));
            }
        }
        match files.iter().find(|(path, _)| folders.contains(path)) {
            Some((_, name)) => Err(format!(
                "salt://{} is a file in one of file_roots and a folder in another: remove one.",
                name.path
            )
            .into()),
            None => Ok(Layout { top, folders, files }),
        }
    }

    /// For `clean`: the step that removes unwanted paths, and the paths at which an entry of the
    /// wrong kind may be replaced, because no other state manages them.
    fn cleaning<'a>(
        &self,
        scope: &Scope,
        layout: &Layout,
    ) -> Result<(Option<Step<'a>>, BTreeSet<PathBuf>)> {
        let Layout { top, folders, files } = layout;
        if !self.clean || !disk::is_folder(top)? {
            return Ok((None, BTreeSet::new()));
        }
        let mut kept = Kept::in_folder(scope, top, &self.exclude_pat)?;
        kept.keep_version_control();
        let own = || folders.iter().chain(files.iter().map(|(path, _)| path));
        let replaceable = own().filter(|path| !kept.has(path)).cloned().collect();
        own().for_each(|path| drop(kept.keep(path)));
        Ok((kept.removal(), replaceable))
    }

    fn put(&self, scope: &Scope, path: &Path, source: &FileName, access: Access) -> Result<Put> {
        let found = ResolvedSource::on_master(scope, source)?.ok_or_else(|| {
            format!(
                "salt://{} cannot be copied: it is a special file, its name is not UTF-8, or it is a link \
                 that dangles, loops or leads into a version-control folder. Remove it, or name it in exclude_pat.",
                source.path
            )
        })?;
        let keeps_mode = self.file_mode.is_some_and(|mode| mode.0.is_none());
        let mode = if keeps_mode { Some(found.mode()?.0) } else { access.mode };
        Ok(Put {
            access: Access { mode, ..access },
            mode: 0o666 & !scope.umask,
            makedirs: Some(Access::default()),
            backup: BackupSetting::backup(&self.backup, scope),
            shows_changes: self.show_changes,
            ..Put::new(path, self.content(scope, &found, path)?)
        })
    }

    fn content(&self, scope: &Scope, found: &ResolvedSource, path: &Path) -> Result<Content> {
        if !self.replace && disk::metadata(path, Links::Follow)?.is_some() {
            return Ok(Content::Any);
        }
        // A binary file among templates, such as a picture, is copied unrendered.
        if !self.template.is_wanted(false) || found.is_binary(scope)? {
            return found.content_for(scope, path, Links::Follow);
        }
        let variables = json!({"name": path, "user": self.owner.user, "group": self.owner.group});
        let rendered = self.template.render(scope, Some(found), &found.text(scope)?, variables)?;
        Ok(Content::Bytes(text::encode(&rendered)))
    }
}

/// The step that removes an entry of the wrong kind, and calls `then` to make the right one. `then`
/// cannot be planned beforehand, as planning would find the old entry at `path`.
fn replacement<'a>(path: &Path, diff: &str, then: impl FnOnce() -> Result<()> + 'a) -> Step<'a> {
    let path = path.to_owned();
    Step::new(json!({disk::name(&path): {"diff": diff}}), move || {
        disk::remove(&path)?;
        then()
    })
}

impl State for Recurse {
    fn check(&self) -> std::result::Result<(), String> {
        self.source.0.iter().try_for_each(|url| fetch::parse(url, None).map(drop))
    }

    fn footprint(&self, scope: &Scope, within: &Path) -> Result<Vec<Footprint>> {
        if !footprint::overlap(&self.name.plain()?, within) {
            return Ok(Vec::new());
        }
        let Layout { folders, files, .. } = self.layout(scope)?;
        let paths = folders.into_iter().chain(files.into_iter().map(|(path, _)| path));
        Ok(paths.map(Footprint::Entry).collect())
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let layout = self.layout(scope)?;
        let for_folders = self.owner.with(self.dir_mode)?;
        let for_files = self.owner.with(self.file_mode.and_then(|mode| mode.0))?;
        let (removal, replaceable) = self.cleaning(scope, &layout)?;
        let Layout { top, folders, files } = layout;

        let mut steps = Vec::from_iter(removal);
        for folder in folders {
            steps.extend(match disk::metadata(&folder, Links::Follow)? {
                Some(old) if old.is_dir() => fix_access(&folder, &old, Links::Follow, for_folders)
                    .map(|step| step.under(disk::name(&folder))),
                None if disk::metadata(&folder, Links::Keep)?.is_none() => {
                    Some(create_folder(&folder, for_folders))
                }
                _ if replaceable.contains(&folder) => Some(replacement(
                    &folder.clone(),
                    "Replaced file with a directory",
                    move || disk::make_folders(&folder, for_folders),
                )),
                _ => {
                    let folder = folder.display();
                    return Err(format!("The path {folder} exists and is not a directory").into());
                }
            });
        }
        scope.run.prefetch.borrow_mut().expect(files.iter().map(|(_, source)| source.clone()));
        for (path, source) in files {
            let put = self.put(scope, &path, &source, for_files)?;
            if self.replace
                && replaceable.contains(&path)
                && disk::metadata(&path, Links::Follow)?.is_some_and(|metadata| !metadata.is_file())
            {
                let write = move || put.work()?.map_or(Ok(()), |(_, work)| work());
                steps.push(replacement(&path, "Replaced directory with a new file", write));
            } else {
                steps.extend(put.step()?.map(|step| step.under(disk::name(&path))));
            }
        }
        let name = top.display();
        Ok(Plan::unchanged(format!("The directory {name} is in the correct state")).or(
            steps,
            format!("The directory {name} is set to be changed"),
            format!("Recursively updated {name}"),
        ))
    }
}
