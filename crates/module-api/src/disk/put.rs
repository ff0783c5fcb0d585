//! Gives a file its contents, owner and mode, in one step.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use brine_exec::master::fetch::Large;
use brine_exec::secrets::files as secret_files;
use brine_messages::v1::Status;
use brine_sls::python;
use brine_sls::secrets::lines::mask_in_diff;
use brine_sys::files::{self, At};
use brine_sys::paths::{Access, Attributes, Checksum, copy_summed};
use serde_json::{Value as Json, json};

use super::{Links, ResolvedPath, Text, differences, set_access, text};
use crate::state::plan::{Result, Step};
use crate::state::scope::{Scope, keywords};

#[derive(Clone)]
pub enum Content {
    /// What it has, or else nothing.
    Any,
    Bytes(Vec<u8>),
    /// The file's own text after an edit. All its hard links get it.
    Edited(Vec<u8>),
    /// A source, or its copy in the cache.
    File(PathBuf),
    /// A source that is not fetched yet, and that the file is known to differ from.
    Large(Box<Large>),
}

pub enum Backup {
    None,
    /// Beside the file, with this at the end of its name.
    Suffix(String),
    /// In this folder, which only the minion's user can enter.
    Apart(PathBuf),
}

/// A command that must accept the new contents first.
pub struct Check<'a> {
    pub command: &'a str,
    pub folder: Option<&'a str>,
    pub suffix: &'a str,
}

pub struct Put {
    pub path: PathBuf,
    pub content: Content,
    pub access: Access,
    /// For a new file whose `access` has none.
    pub mode: u32,
    /// For the folders on the way, if they are to be made.
    pub makedirs: Option<Access>,
    pub links: Links,
    pub backup: Backup,
    pub shows_changes: bool,
}

fn checksum(from: impl Read, path: &Path) -> Result<Checksum> {
    Ok(copy_summed(from, io::sink()).at("read", path)?.1)
}

pub fn write(
    path: &Path,
    links: Links,
    access: Access,
    mode: u32,
    from: &mut dyn Read,
) -> Result<()> {
    let atomic_file = ResolvedPath::find(path, links)
        .and_then(|resolved| resolved.atomic_file())
        .at("write", path)?;
    Ok(atomic_file
        .write_with(access, mode, |mut file| io::copy(from, &mut file).map(drop))
        .at("write", path)?)
}

/// Copies a file with its owner, mode and ACL, so that no one can read the copy who could not read it.
pub fn duplicate(from: &Path, to: &Path) -> Result<()> {
    let mut original = super::open(from)?;
    let attributes = Attributes::of(&original).at("read", from)?;
    let atomic_file = ResolvedPath::find(to, Links::Keep)
        .and_then(|resolved| resolved.atomic_file())
        .at("write", to)?;
    let fill = |mut file: &File| io::copy(&mut original, &mut file).map(drop);
    Ok(atomic_file.like(attributes).write(0, fill).at("write", to)?)
}

impl Content {
    fn reader(&self) -> Result<Box<dyn Read + '_>> {
        Ok(match self {
            Self::Any => Box::new(io::empty()),
            Self::Bytes(bytes) | Self::Edited(bytes) => Box::new(io::Cursor::new(bytes)),
            Self::File(path) => Box::new(super::open(path)?),
            Self::Large(large) => Box::new(super::open(&large.cache()?)?),
        })
    }

    fn is_in(&self, path: &Path, old: &Metadata) -> Result<bool> {
        let size = match self {
            Self::Any => return Ok(true),
            Self::Large(_) => return Ok(false),
            Self::Bytes(bytes) | Self::Edited(bytes) => Some(bytes.len() as u64),
            Self::File(source) => super::look(source, Links::Follow)?.map(|it| it.len()),
        };
        Ok(old.is_file()
            && size == Some(old.len())
            && checksum(self.reader()?, path)? == checksum(super::open(path)?, path)?)
    }
}

impl Put {
    pub fn new(path: &Path, content: Content) -> Self {
        let (path, access) = (path.into(), Access::default());
        Self {
            path,
            content,
            access,
            mode: 0o644,
            makedirs: None,
            links: Links::Follow,
            backup: Backup::None,
            shows_changes: true,
        }
    }

    /// Writes back a file that was read as a [`Text`]. It keeps its hard links, and all its attributes.
    pub fn edit(path: &Path, text: &Text) -> Self {
        Self::new(path, Content::Edited(text.to_bytes()))
    }

    /// As much as a diff could show, and one byte more.
    fn start_of(&self, from: impl Read) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        from.take(text::LARGEST_DIFFED as u64 + 1)
            .read_to_end(&mut bytes)
            .at("read", &self.path)?;
        Ok(bytes)
    }

    /// Contents in memory are looked at even if the file has them already, so that a file which
    /// another tool wrote is known too. A source is read only if it is to be written.
    fn mark_if_secret(&self, is_right: bool) -> Result<()> {
        let has_secret = match &self.content {
            Content::Bytes(bytes) | Content::Edited(bytes) => secret_files::holds_secret(bytes),
            Content::File(source) if !is_right => {
                secret_files::is_marked(source)
                    || secret_files::holds_secret(&self.start_of(self.content.reader()?)?)
            }
            _ => false,
        };
        if has_secret {
            secret_files::mark(&self.path);
        }
        Ok(())
    }

    /// Call it after the diff is made, in which such values are only blanked.
    fn mark_if_given(&self) -> Result<()> {
        if secret_files::has_given_values()
            && !matches!(self.content, Content::Large(_))
            && secret_files::holds_given(&self.start_of(self.content.reader()?)?)
        {
            secret_files::mark(&self.path);
        }
        Ok(())
    }

    fn diff(&self, old: &Metadata) -> Result<String> {
        Ok(match () {
            () if !self.shows_changes => "<show_changes=False>".into(),
            () if old.is_symlink() => "Replace symbolic link with regular file".into(),
            () if matches!(self.content, Content::Large(_)) => text::TOO_LARGE.into(),
            () if secret_files::is_marked(&self.path) => secret_files::NO_DIFF.into(),
            () => {
                let old = self.start_of(super::open(&self.path)?)?;
                let new = self.start_of(self.content.reader()?)?;
                let is_hidden = secret_files::holds_secret(&old)
                    || secret_files::holds_given_lines(&old)
                    || secret_files::holds_given_lines(&new);
                if is_hidden {
                    secret_files::NO_DIFF.into()
                } else {
                    mask_in_diff(&text::diff(&old, &new))
                }
            }
        })
    }

    /// The changes, and the work that makes them. `None` if the file is right.
    pub fn work(self) -> Result<Option<(Json, impl FnOnce() -> Result<()> + use<>)>> {
        let old = super::look(&self.path, self.links)?;
        let is_right = old.as_ref().map_or(Ok(false), |old| self.content.is_in(&self.path, old))?;
        self.mark_if_secret(is_right)?;
        let mut changes = json!({});
        match &old {
            Some(old) if !old.is_file() && !old.is_symlink() => {
                return Err(format!(
                    "Specified target {} is a directory, or a special file.",
                    self.path.display()
                )
                .into());
            }
            Some(_) if is_right => {}
            Some(old) => changes["diff"] = self.diff(old)?.into(),
            None if matches!(self.content, Content::Any) => {
                changes["new"] = format!("file {} created", self.path.display()).into()
            }
            None => changes["diff"] = "New file".into(),
        }
        let is_written = changes != json!({});
        let replaced = old.as_ref().filter(|old| !(is_written && old.is_symlink()));
        brine_sls::pillar::Merging::default()
            .merge(&mut changes, differences(self.access, replaced));
        if changes == json!({}) {
            return Ok(None);
        }
        // So that `test=True` foresees the refusal, and no backup is made in vain.
        if let Ok(resolved) = ResolvedPath::find(&self.path, self.links) {
            resolved.owner_for(self.access.uid).at("write", &self.path)?;
        }
        let make_parent = super::parent_maker(&self.path, self.makedirs)?;
        Ok(Some((changes, move || match is_written {
            true => {
                let path = self.path.clone();
                let is_edit = matches!(self.content, Content::Edited(_));
                self.mark_if_given()?;
                make_parent()?;
                self.write(old.filter(Metadata::is_file))?;
                secret_files::written(&path, is_edit);
                Ok(())
            }
            // The kernel clears the setuid bit when the owner changes.
            false => set_access(
                &self.path,
                self.links,
                Access {
                    mode: self.access.mode.or(old.and_then(|old| Access::of(&old).mode)),
                    ..self.access
                },
            ),
        })))
    }

    pub fn step<'a>(self) -> Result<Option<Step<'a>>> {
        let name = super::name(&self.path);
        Ok(self.work()?.map(|(changes, work)| {
            let is_new = changes["diff"] == "New file" || changes["new"].is_string();
            Step::new(changes.clone(), work).predicted_as(if is_new {
                json!({"newfile": name})
            } else {
                changes
            })
        }))
    }

    /// For a file whose changes Salt reports in other terms than a diff.
    pub fn step_as<'a>(self, changes: Json) -> Result<Option<Step<'a>>> {
        Ok(Self { shows_changes: false, ..self }.work()?.map(|(_, work)| Step::new(changes, work)))
    }

    /// The step of `check`, if there is one and anything is to change, and then its own.
    pub fn checked_steps<'a>(
        mut self,
        scope: &'a Scope,
        check: Option<Check<'a>>,
    ) -> Result<Vec<Step<'a>>> {
        // What is checked must be what is written.
        if let (Some(_), Content::Large(large)) = (&check, &self.content) {
            self.content = Content::File(large.cache()?);
        }
        let (path, access) = (self.path.clone(), self.access);
        let twin = match (&check, &self.content) {
            (None, _) => Content::Any,
            (_, Content::Any) if super::look(&path, Links::Follow)?.is_some() => {
                Content::File(path)
            }
            (_, content) => content.clone(),
        };
        let Some(step) = self.step()? else { return Ok(Vec::new()) };
        Ok(check
            .map(|check| Step::new(json!({}), move || check.run(scope, &twin, access)))
            .into_iter()
            .chain([step])
            .collect())
    }

    fn write(self, old: Option<Metadata>) -> Result<()> {
        let backup = match &self.backup {
            Backup::None => None,
            Backup::Suffix(suffix) => Some(PathBuf::from(super::name(&self.path) + suffix)),
            Backup::Apart(folder) if old.is_some() => {
                let time = chrono::Local::now().format("%a_%b_%d_%H:%M:%S_%6f_%Y");
                let copy =
                    PathBuf::from(format!("{}{}_{time}", folder.display(), self.path.display()));
                files::create_private_dir(copy.parent().unwrap_or(folder))?;
                Some(copy)
            }
            Backup::Apart(_) => None,
        };
        if let Some(backup) = backup.filter(|_| old.is_some()) {
            duplicate(&self.path, &backup)?;
        }
        let resolved = ResolvedPath::find(&self.path, self.links).at("write", &self.path)?;
        let mut atomic_file = resolved.atomic_file().at("write", &self.path)?;
        match &self.content {
            Content::Edited(_) => atomic_file = atomic_file.keeping_hard_links(),
            Content::Large(large) => {
                match atomic_file.write_with(self.access, self.mode, |file| large.write(file)) {
                    // The source has changed meanwhile, and the cache will fetch it anew.
                    Err(error) if error.kind() == ErrorKind::InvalidData => {}
                    written => return Ok(written.at("write", &self.path)?),
                }
            }
            _ => {}
        }
        let mut reader = self.content.reader()?;
        let fill = |mut file: &File| io::copy(&mut reader, &mut file).map(drop);
        Ok(atomic_file.write_with(self.access, self.mode, fill).at("write", &self.path)?)
    }
}

impl Check<'_> {
    fn run(&self, scope: &Scope, content: &Content, access: Access) -> Result<()> {
        let folder = self.folder.map_or_else(std::env::temp_dir, PathBuf::from);
        let folder = ResolvedPath::find(&folder, Links::Follow)
            .and_then(|it| it.real_path())
            .at("write in", &folder)?;
        let mut draft = tempfile::Builder::new()
            .prefix("brine-check-")
            .suffix(self.suffix)
            .tempfile_in(&folder)
            .at("write in", &folder)?;
        scope.executor.delete_if_stopped(draft.path());
        io::copy(&mut content.reader()?, &mut draft).at("write in", &folder)?;
        let draft = draft.into_temp_path();
        set_access(&draft, Links::Keep, access)?;
        let command = format!(
            "{} {}",
            self.command.trim_end(),
            shlex::try_quote(&super::name(&draft)).unwrap_or_default()
        );
        match scope.outcome("cmd.run", Vec::new(), keywords(json!({"cmd": command})))? {
            outcome if outcome.status() == Status::Succeeded => Ok(()),
            outcome => {
                let output =
                    outcome.value.map_or(outcome.reason, |value| python::text(&value.into_json()));
                Err(format!("check_cmd execution failed\n{output}").into())
            }
        }
    }
}
