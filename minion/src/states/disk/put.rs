//! Gives a file its contents, owner and mode, in one step.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read, Seek};
use std::path::{Path, PathBuf};

use brine_files::{Access, Checksum, copy_summed};
use brine_proto::files::{self, At};
use brine_proto::v1::Status;
use brine_sls::python;
use serde_json::{Value as Json, json};

use super::{Links, Spot, access, differences, set_access, text};
use crate::states::plan::{Result, Step};
use crate::states::scope::{Scope, keywords};
use crate::worker::fetch::Large;

#[derive(Clone)]
pub enum Content {
    /// What it has, or else nothing.
    Any,
    Bytes(Vec<u8>),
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

pub trait Reread: Read + Seek {}

impl<T: Read + Seek> Reread for T {}

fn checksum(from: impl Read, path: &Path) -> Result<Checksum> {
    Ok(copy_summed(from, io::sink()).at("read", path)?.1)
}

pub fn write(
    path: &Path,
    links: Links,
    access: Access,
    mode: u32,
    from: &mut dyn Reread,
) -> Result<()> {
    let mut write = || {
        let spot = Spot::find(path, links)?;
        match spot.landing()?.write_with(access, mode, |mut file| io::copy(from, &mut file)) {
            // A file that is mounted, as /etc/hosts is in a container, cannot be replaced.
            Err(error) if error.kind() == ErrorKind::ResourceBusy => {
                let handle = spot.open_file()?;
                from.rewind()?;
                io::copy(from, &mut File::create(super::spot::path_of(&handle))?).map(|_| false)
            }
            written => written.map(|_| true),
        }
    };
    if write().at("write", path)? { Ok(()) } else { set_access(path, links, access) }
}

impl Content {
    fn reader(&self) -> Result<Box<dyn Reread + '_>> {
        Ok(match self {
            Self::Any => Box::new(io::empty()),
            Self::Bytes(bytes) => Box::new(io::Cursor::new(bytes)),
            Self::File(path) => Box::new(super::open(path)?),
            Self::Large(large) => Box::new(super::open(&large.cache()?)?),
        })
    }

    fn is_in(&self, path: &Path, old: &Metadata) -> Result<bool> {
        let size = match self {
            Self::Any => return Ok(true),
            Self::Large(_) => return Ok(false),
            Self::Bytes(bytes) => Some(bytes.len() as u64),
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

    pub fn text(path: &Path, text: &str) -> Self {
        Self::new(path, Content::Bytes(text::encode(text)))
    }

    fn diff(&self, old: &Metadata) -> Result<String> {
        let start_of = |from: &mut dyn Read| {
            let mut bytes = Vec::new();
            from.take(text::LARGEST_DIFFED as u64 + 1)
                .read_to_end(&mut bytes)
                .map(|_| bytes)
                .at("read", &self.path)
        };
        Ok(match () {
            () if !self.shows_changes => "<show_changes=False>".into(),
            () if old.is_symlink() => "Replace symbolic link with regular file".into(),
            () if matches!(self.content, Content::Large(_)) => text::TOO_LARGE.into(),
            () => text::diff(
                &start_of(&mut super::open(&self.path)?)?,
                &start_of(&mut self.content.reader()?)?,
            ),
        })
    }

    /// The changes, and the work that makes them. `None` if the file is right.
    pub fn work(self) -> Result<Option<(Json, impl FnOnce() -> Result<()> + use<>)>> {
        let old = super::look(&self.path, self.links)?;
        let mut changes = json!({});
        match &old {
            Some(old) if !old.is_file() && !old.is_symlink() => {
                return Err(format!(
                    "Specified target {} is a directory, or a special file.",
                    self.path.display()
                )
                .into());
            }
            Some(old) if self.content.is_in(&self.path, old)? => {}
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
        let make_parent = super::parent_maker(&self.path, self.makedirs)?;
        Ok(Some((changes, move || match is_written {
            true => make_parent().and_then(|()| self.write(old.filter(Metadata::is_file))),
            // The kernel clears the setuid bit when the owner changes.
            false => set_access(
                &self.path,
                self.links,
                Access {
                    mode: self.access.mode.or(old.and_then(|old| access::of(&old).mode)),
                    ..self.access
                },
            ),
        })))
    }

    pub fn step<'a>(self) -> Result<Option<Step<'a>>> {
        let name = super::name(&self.path);
        Ok(self.work()?.map(|(changes, work)| {
            let is_new = changes["diff"] == "New file" || changes["new"].is_string();
            Step::new(changes.clone(), work).foreseen_as(if is_new {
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
        if let Some((backup, old)) = backup.zip(old) {
            write(&backup, Links::Keep, access::of(&old), 0, &mut super::open(&self.path)?)?;
        }
        if let Content::Large(large) = &self.content {
            let landing = Spot::find(&self.path, self.links).and_then(|spot| spot.landing());
            let fill = |file: &File| large.write(file);
            match landing.and_then(|it| it.write_with(self.access, self.mode, fill)) {
                // The source has changed meanwhile, or the file is mounted: the cache mends both.
                Err(error)
                    if matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::ResourceBusy) => {
                }
                written => return Ok(written.at("write", &self.path)?),
            }
        }
        write(&self.path, self.links, self.access, self.mode, &mut self.content.reader()?)
    }
}

impl Check<'_> {
    fn run(&self, scope: &Scope, content: &Content, access: Access) -> Result<()> {
        let folder = self.folder.map_or_else(std::env::temp_dir, PathBuf::from);
        let mut draft = tempfile::Builder::new()
            .prefix("brine-check-")
            .suffix(self.suffix)
            .tempfile_in(&folder)
            .at("write in", &folder)?;
        scope.shell.delete_if_stopped(draft.path());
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
