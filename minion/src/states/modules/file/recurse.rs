//! `file.recurse`

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use brine_proto::v1::{FileEntry, FileName};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::directory::{adjustment, cleaning, creation};
use super::managed::Keeper;
use crate::functions::types::HostPath;
use crate::states::arguments::{FileMode, Mode, Number, Patterns, Texts, yes};
use crate::states::disk::source::{Found, Source, Template};
use crate::states::disk::{self, Access, Content, Links, Owner, Put, text};
use crate::states::plan::{Plan, Result, State, Step};
use crate::states::scope::Scope;
use crate::worker::fetch;

/// Fills a folder from one of the master's. A link there is copied as what it points at.
#[derive(Deserialize, JsonSchema)]
pub struct Recurse {
    /// An absolute path.
    name: HostPath,
    /// `salt://FOLDER`. Of a list, the first that exists.
    source: Texts,
    #[serde(flatten)]
    owner: Owner,
    /// The mode of the folders.
    dir_mode: Option<Mode>,
    /// The mode of the files, or `keep` for that of each source.
    file_mode: Option<FileMode>,
    #[serde(flatten)]
    template: Template,
    /// Remove what the source lacks, unless a `file` state that it requires manages it.
    #[serde(default)]
    clean: bool,
    /// Take only these paths: globs, or regular expressions after `E@`.
    #[serde(default)]
    include_pat: Patterns,
    /// Neither take nor clean these.
    #[serde(default)]
    exclude_pat: Patterns,
    /// How many folders down it goes.
    maxdepth: Option<Number>,
    /// Make empty folders too.
    #[serde(default)]
    include_empty: bool,
    /// If false, files that are there keep their contents.
    #[serde(default = "yes")]
    replace: bool,
    /// With `minion`, keep what is replaced under `file_backup` in the minion's folder.
    backup: Option<Keeper>,
    /// Show diffs. Default true.
    #[serde(default = "yes")]
    show_changes: bool,
}

impl Recurse {
    /// Its path ends with a slash, unless it is empty.
    fn listing(&self, scope: &Scope) -> Result<(FileName, Vec<FileEntry>)> {
        for url in &self.source.0 {
            let mut folder = fetch::parse(url, Some(scope.saltenv))?;
            let bare = folder.path.trim_end_matches('/').to_owned();
            folder.path = if bare.is_empty() { bare.clone() } else { format!("{bare}/") };
            let mut entries = fetch::list(scope.shell.home(), &folder.saltenv, &bare)?;
            if bare.is_empty() || entries.iter().any(|entry| entry.is_folder && entry.path == bare)
            {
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

    fn takes(&self, relative: &str, is_folder: bool) -> Result<bool> {
        let is_near =
            self.maxdepth.is_none_or(|most| relative.matches('/').count() as i64 <= most.0);
        let is_included = self.include_pat.is_empty() || self.include_pat.matches(relative)?;
        Ok(is_near
            && is_included
            && (self.include_empty || !is_folder)
            && !self.exclude_pat.matches(relative)?)
    }

    fn content(&self, scope: &Scope, found: &Found, path: &Path) -> Result<Content> {
        if !self.replace && disk::look(path, Links::Follow)?.is_some() {
            return Ok(Content::Any);
        }
        // A picture among templates is only copied.
        if !self.template.is_wanted(false) || found.is_binary(scope)? {
            return found.content_for(scope, path, Links::Follow);
        }
        let own = json!({"name": path, "user": self.owner.user, "group": self.owner.group});
        Ok(Content::Bytes(text::encode(&self.template.render(
            scope,
            Some(found),
            &found.text(scope)?,
            own,
        )?)))
    }
}

impl State for Recurse {
    fn check(&self) -> std::result::Result<(), String> {
        self.source.0.iter().try_for_each(|url| fetch::parse(url, None).map(drop))
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let (top, (source, entries)) = (self.name.plain()?, self.listing(scope)?);
        let (for_folders, for_files) = (
            self.owner.with(self.dir_mode)?,
            self.owner.with(self.file_mode.and_then(|mode| mode.0))?,
        );
        let (mut folders, mut files) = (BTreeSet::from([top.clone()]), Vec::new());
        for entry in &entries {
            let relative = &entry.path[source.path.len()..];
            if Path::new(relative)
                .components()
                .all(|part| matches!(part, std::path::Component::Normal(_)))
                && self.takes(relative, entry.is_folder)?
            {
                let path = top.join(relative);
                folders.extend(
                    path.ancestors()
                        .skip(usize::from(!entry.is_folder))
                        .take_while(|folder| *folder != top)
                        .map(PathBuf::from),
                );
                files.extend((!entry.is_folder).then_some((path, &entry.path)));
            }
        }
        let mut steps: Vec<Step> = Vec::new();
        if self.clean && disk::is_folder(&top)? {
            let kept: HashSet<PathBuf> =
                folders.iter().chain(files.iter().map(|(path, _)| path)).cloned().collect();
            steps.extend(cleaning(scope, &top, kept, &self.exclude_pat)?);
        }
        for folder in &folders {
            steps.extend(match disk::look(folder, Links::Follow)? {
                Some(it) if it.is_dir() => adjustment(folder, &it, Links::Follow, for_folders)
                    .map(|step| step.under(disk::name(folder))),
                Some(_) => {
                    return Err(format!(
                        "The path {} exists and is not a directory",
                        folder.display()
                    )
                    .into());
                }
                None => Some(creation(folder, for_folders)),
            });
        }
        let name_of =
            |(_, served): &(_, &String)| FileName { path: (*served).clone(), ..source.clone() };
        scope.host.foresight.borrow_mut().expect(files.iter().map(name_of));
        for (path, served) in files {
            let found = Source::plain(&format!("salt://{served}?saltenv={}", source.saltenv))
                .find(scope)?;
            let kept =
                self.file_mode.filter(|mode| mode.0.is_none()).map(|_| found.mode()).transpose()?;
            let put = Put {
                access: Access { mode: kept.map(|mode| mode.0).or(for_files.mode), ..for_files },
                mode: 0o666 & !scope.umask,
                makedirs: Some(Access::default()),
                backup: Keeper::backup(&self.backup, scope),
                shows_changes: self.show_changes,
                ..Put::new(&path, self.content(scope, &found, &path)?)
            };
            steps.extend(put.step()?.map(|step| step.under(disk::name(&path))));
        }
        let name = top.display();
        Ok(Plan::settled(format!("The directory {name} is in the correct state")).or(
            steps,
            format!("The directory {name} is set to be changed"),
            format!("Recursively updated {name}"),
        ))
    }
}
